/* The time to a first answer, and its parts. All come from the worker that was timed. */
#include "report/views/views.h"

#include "base/units.h"

/* A smaller part is left to --by load. */
#define LEAST_SHOWN_SHARE 0.1

typedef struct {
    const char *id, *brief, *label;
    double ns;
} part;

static double stage_ns(const osc_startup *startup, osc_load_stage stage)
{
    return startup->has_stages ? (double)startup->stage_ns[stage] : NAN;
}

void osc_view_start(const osc_view *view)
{
    const osc_latency *latency = view->facts->live->latency;
    const osc_startup *startup = &view->facts->live->footprint->startup;
    double rest_ns = (double)latency->load_ns;
    for (osc_load_stage stage = 0; stage < OSC_LOAD_STAGES; stage++)
        rest_ns -= fmax(stage_ns(startup, stage), 0);
    const part parts[] = {
        {"runtime", "ONNX Runtime", "loading ONNX Runtime", (double)startup->runtime_ns},
        {"reading", "reading", "reading the model", stage_ns(startup, OSC_LOAD_READING)},
        {"optimizing", "optimizing", "optimizing the graph",
         stage_ns(startup, OSC_LOAD_OPTIMIZING)},
        {"placing", "placing weights", "placing the weights", stage_ns(startup, OSC_LOAD_PLACING)},
        {"prepacking", "prepacking", "prepacking, and creating kernels",
         stage_ns(startup, OSC_LOAD_PREPACKING)},
        {"rest", "rest of the load", "the rest of the load", rest_ns},
        {"first_run", "first run", "the first run", (double)latency->first_ns},
    };
    double total_ns = (double)(startup->runtime_ns + latency->load_ns + latency->first_ns);
    osc_record_add(osc_report_record(view->report, "latency"), "first_answer_us",
                   osc_time(total_ns));
    osc_table *data = osc_report_data(view->report, "load_parts", "part,dur_us,share",
                                      osc_screen_in_csv(view->screen, OSC_BY_LOAD));
    osc_table *screen = osc_screen_rows(view->screen, OSC_BY_LOAD, 0)
                            ? osc_report_screen(view->report, "Before the first answer,Time,Share")
                            : NULL;
    osc_buf line = {.arena = view->scratch};
    for (const part *p = parts; p < parts + OSC_COUNT_OF(parts); p++) {
        OSC_CELLS(data, osc_text(p->id), osc_time(p->ns), osc_share(p->ns / total_ns));
        OSC_CELLS(screen, osc_text(p->label), osc_time(p->ns), osc_share(p->ns / total_ns));
        if (p->ns >= LEAST_SHOWN_SHARE * total_ns)
            osc_buf_printf(&line, "%s%s %.0f%%", line.len ? ", " : "", p->brief,
                           100 * p->ns / total_ns);
    }
    OSC_CELLS(screen, osc_text("total"), osc_time(total_ns), osc_share(1));
    osc_report_line(view->report, "Start", "%s to a first answer: %s%s",
                    osc_show_time(total_ns).text, osc_buf_string(&line),
                    screen ? "" : " (--by load)");
    if (screen && !startup->has_stages)
        osc_report_note(view->report, "This build of ONNX Runtime does not log the stages of a "
                                      "load, so their times are unknown.");
}

/* Medians say how large a cost is. Its ratio comes from pairs of rounds, and has the interval. */
#include "report/views/goal.h"

#include "base/units.h"
#include "report/views/device_memory.h"

#define NOTABLE_GROWTH 1.05

const char *osc_cost_gain_text(osc_arena *arena, osc_goal goal, const osc_variant *before,
                               const osc_variant *after)
{
    double from = osc_variant_cost(before, goal).value.value;
    double to = osc_variant_cost(after, goal).value.value;
    return goal == OSC_GOAL_LOAD
               ? osc_arena_printf(arena, "gives its first answer after %s, in place of %s",
                                  osc_show_time(to).text, osc_show_time(from).text)
               : osc_arena_printf(
                     arena, "peaks at %s%s, in place of %s", osc_show_bytes(to).text,
                     after->costs.eventual_bytes > NOTABLE_GROWTH * to
                         ? osc_arena_printf(arena, " (%s once all weights are read)",
                                            osc_show_bytes(after->costs.eventual_bytes).text)
                         : "",
                     osc_show_bytes(from).text);
}

const char *osc_time_cost_text(osc_arena *arena, const osc_variant *after)
{
    const osc_race_result *whole = &after->results[OSC_WHOLE];
    const char *work = after->results[OSC_FIRST_TOKEN].time_ns.value > 0 ? "generation" : "run";
    if (whole->verdict == OSC_SLOWER || whole->verdict == OSC_FASTER)
        return osc_arena_printf(arena, "a %s is %s", work,
                                osc_difference_text(arena, whole->ratio.value));
    return whole->verdict == OSC_SAME ? osc_arena_printf(arena, "a %s takes the same time", work)
                                      : osc_arena_printf(arena, "a %s takes %s the time", work,
                                                         osc_ratio_text(arena, whole->ratio));
}

static void add_change(osc_report *report, const char *label, osc_shown (*show)(double),
                       const osc_compared *before, const osc_compared *after)
{
    if (after->value.value > 0)
        osc_report_line(report, label, "%s in place of %s, which is %s",
                        show(after->value.value).text, show(before->value.value).text,
                        osc_ratio_text(&report->arena, after->ratio));
}

void osc_view_cost_changes(osc_report *report, const osc_variant *before, const osc_variant *after)
{
    const osc_costs *from = &before->costs, *to = &after->costs;
    add_change(report, "Load", osc_show_time, &from->load_ns, &to->load_ns);
    add_change(report, "First answer", osc_show_time, &from->first_answer_ns, &to->first_answer_ns);
    add_change(report, "Peak memory", osc_show_bytes, &from->peak_bytes, &to->peak_bytes);
    if (osc_shown_device_bytes(&to->device_memory) > 0)
        osc_report_line(report, OSC_DEVICE_HEADING, "%s in place of %s%s",
                        osc_show_bytes(osc_shown_device_bytes(&to->device_memory)).text,
                        osc_show_bytes(osc_shown_device_bytes(&from->device_memory)).text,
                        to->device_memory.process_bytes > 0 ? "" : ", in ONNX Runtime's arena");
    if (to->eventual_bytes > NOTABLE_GROWTH * to->peak_bytes.value.value)
        osc_report_line(report, "Later",
                        "up to %s, as requests read more of the mapped weights; processes share "
                        "those pages, and the system can drop them",
                        osc_show_bytes(to->eventual_bytes).text);
}

void osc_view_tie(osc_report *report, const char *path, const char *tied_to, bool was_tied)
{
    osc_arena *arena = &report->arena;
    osc_report_callout(
        report,
        (osc_callout){
            .title = was_tied ? "The model is still tied to one CPU and one release"
                              : "The model is tied to this CPU and this release",
            .message = osc_arena_printf(arena,
                                        "%s holds the graph as optimized by %s. Anywhere else it "
                                        "may be slower, or fail to load or to run.",
                                        path, tied_to),
            .fix = was_tied
                       ? "The input was tied already, and no rewrite undoes that. For a model that "
                         "runs anywhere, start from the original."
                       : "Keep the original, and run this command again on each kind of machine "
                         "and after "
                         "each upgrade. For a model that runs anywhere, add --skip "
                         "preoptimize,prepack."});
}

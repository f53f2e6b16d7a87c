/* The parts of the peak of memory, and the tensors that are alive when a run holds the most. */
#include "report/views/views.h"

#include "base/units.h"

/* A smaller part is left to --by memory. */
#define LEAST_SHOWN_SHARE 0.1

static const struct {
    const char *id, *brief, *label;
} names[OSC_MEMORY_PARTS] = {
    [OSC_MEMORY_RUNTIME] = {"runtime", "ONNX Runtime", "the process with ONNX Runtime"},
    [OSC_MEMORY_WEIGHTS] = {"weights", "weights", "weights"},
    [OSC_MEMORY_PREPACKED] = {"prepacked", "prepacked", "prepacked copies of weights"},
    [OSC_MEMORY_TENSORS] = {"tensors", "tensors", "live tensors"},
    [OSC_MEMORY_SLACK] = {"slack", "slack", "the arena's slack, and scratch"},
    [OSC_MEMORY_FREED] = {"freed", "kept by malloc", "freed, but kept by malloc"},
    [OSC_MEMORY_LOADING] = {"loading", "held briefly", "held briefly while loading"},
    [OSC_MEMORY_UNEXPLAINED] = {"unexplained", "unexplained", "unexplained"},
};

static const osc_memory_split *higher_split(const osc_memory_parts *parts)
{
    return osc_memory_peaks_in_load(parts) ? &parts->loading : &parts->running;
}

static const char *time_of_peak(const osc_memory_parts *parts)
{
    return osc_memory_peaks_in_load(parts) ? "loading" : "running";
}

static void add_parts(const osc_view *view, const osc_memory_parts *parts, bool on_screen)
{
    const osc_memory_split *peak = higher_split(parts);
    osc_table *data = osc_report_data(view->report, "memory_parts",
                                      "part,bytes,share,loading_bytes,running_bytes", false);
    osc_table *screen =
        on_screen ? osc_report_screen(view->report, "Memory,While loading,While running") : NULL;
    osc_buf line = {.arena = view->scratch};
    for (int part = 0; part < OSC_MEMORY_PARTS; part++) {
        osc_cell loading = osc_bytes(parts->loading.bytes[part]);
        osc_cell running = osc_bytes(parts->running.bytes[part]);
        double share = peak->bytes[part] / peak->peak_bytes;
        OSC_CELLS(data, osc_text(names[part].id), osc_bytes(peak->bytes[part]), osc_share(share),
                  loading, running);
        bool is_of_runs = part == OSC_MEMORY_TENSORS || part == OSC_MEMORY_SLACK;
        OSC_CELLS(screen, osc_text(names[part].label), is_of_runs ? osc_blank() : loading,
                  part == OSC_MEMORY_LOADING ? osc_blank() : running);
        if (fabs(share) >= LEAST_SHOWN_SHARE)
            osc_buf_printf(&line, "%s%s %.0f%%", line.len ? ", " : "", names[part].brief,
                           100 * share);
    }
    OSC_CELLS(screen, osc_text("measured peak"), osc_bytes(parts->loading.peak_bytes),
              osc_bytes(parts->running.peak_bytes));
    const osc_footprint *footprint = view->facts->live->footprint;
    if (screen && footprint && !footprint->startup.peak_was_reset &&
        osc_memory_peaks_in_load(parts))
        osc_report_note(view->report,
                        "This system keeps only one peak for a process, and the load has set it. "
                        "So the peak while running is what the runs left in memory, and they may "
                        "have used more for a moment.");
    if (line.len)
        osc_report_line(view->report, "Memory", "%s peak%s while %s: %s%s",
                        osc_show_bytes(peak->peak_bytes).text,
                        view->facts->live->on_device ? " on the host" : "", time_of_peak(parts),
                        osc_buf_string(&line), screen ? "" : " (--by memory)");
}

static void add_tensors(const osc_view *view, const osc_fullest_moment *fullest, size_t rows)
{
    osc_table *data =
        osc_report_data(view->report, "live_tensors", "name,node,op,shape,bytes", false);
    osc_table *screen =
        rows && fullest->step
            ? osc_report_screen(view->report, "Live tensor from,Operator,Shape,Size")
            : NULL;
    if (screen)
        osc_report_line(view->report, "Tensors", "%s are alive at most, in the %s node %s",
                        osc_show_bytes(fullest->bytes).text, fullest->step->op,
                        fullest->step->name);
    for (size_t i = 0; i < fullest->tensors.len; i++) {
        const osc_live_tensor *tensor = &fullest->tensors.at[i];
        const osc_step *maker = tensor->maker;
        osc_cell shape = osc_text(osc_shape_text(view->scratch, tensor->shape));
        OSC_CELLS(data, osc_text(tensor->name), osc_text(maker ? maker->name : NULL),
                  osc_text(maker ? maker->op : NULL), shape, osc_bytes(tensor->bytes));
        OSC_CELLS(i < rows ? screen : NULL, osc_text(maker ? maker->name : tensor->name),
                  osc_text(maker ? maker->op : "(input)"), shape, osc_bytes(tensor->bytes));
    }
    if (screen && fullest->tensors.len > rows)
        osc_report_note(view->report, "%s more are alive, which --top all shows.",
                        osc_show_count((double)(fullest->tensors.len - rows)).text);
}

void osc_view_memory_parts(const osc_view *view)
{
    const osc_memory_parts *parts = &view->facts->memory;
    const osc_step *step = parts->fullest.step;
    osc_table *record = osc_report_record(view->report, "memory_peak");
    osc_record_add(record, "during", osc_text(time_of_peak(parts)));
    osc_record_add(record, "loading_bytes", osc_bytes(parts->loading.peak_bytes));
    osc_record_add(record, "running_bytes", osc_bytes(parts->running.peak_bytes));
    osc_record_add(record, "node", osc_text(step ? step->name : NULL));
    osc_record_add(record, "op", osc_text(step ? step->op : NULL));
    size_t rows = osc_screen_rows(view->screen, OSC_BY_MEMORY, 0);
    add_parts(view, parts, rows > 0);
    add_tensors(view, &parts->fullest, rows);
    if (rows && view->facts->live->on_device)
        osc_report_note(view->report,
                        "Memory is that of the host alone. What the provider keeps there for its "
                        "device counts as slack or is unexplained.");
    if (rows && !view->facts->optimized)
        osc_report_note(view->report, "Without the optimized graph, the memory of weights and "
                                      "tensors is unknown, and counts as unexplained.");
}

/* Where a live model ran: its runtime, provider and machine. */
#include "report/views/views.h"

#include "base/units.h"

void osc_view_runtime(osc_report *report, const osc_used_runtime *used, const char *model_path,
                      const osc_live *live)
{
    static const char *const bindings[] = {"none", "inputs", "inputs and outputs"};
    osc_machine machine = live->machine;
    const char *provider = live->provider;
    int threads = live->threads;
    osc_record_add(osc_report_record(report, "model"), "path", osc_text(model_path));
    osc_table *record = osc_report_record(report, "runtime");
    osc_record_add(record, "version", osc_text(used->version));
    osc_record_add(record, "path", osc_text(used->runtime.path));
    osc_record_add(record, "origin", osc_text(used->runtime.origin));
    osc_record_add(record, "provider", osc_text_or_unknown(provider));
    osc_record_add(record, "threads", osc_count(threads ? (double)threads : NAN));
    osc_record_add(record, "io_binding", osc_text(bindings[used->binding]));
    osc_record_add(record, "cuda_graph", osc_flag(used->replays_graph));
    record = osc_report_record(report, "machine");
    osc_record_add(record, "cpu", osc_text_or_unknown(machine.cpu_name));
    osc_record_add(record, "cpus", osc_count(machine.allowed_cpus));
    osc_record_add(record, "memory_bytes", osc_bytes(machine.memory_bytes));

    osc_buf line = {.arena = &report->arena};
    osc_buf_printf(&line, "ONNX Runtime %s (%s), %s", used->version,
                   osc_same(used->runtime.origin, "cache") ? "cache" : used->runtime.path,
                   *provider ? provider : "the folder's providers");
    if (used->binding != OSC_BINDING_NONE && !live->generates)
        osc_buf_text(&line, used->binding == OSC_BINDING_BOTH
                                ? " with inputs and outputs on the device"
                                : " with bound inputs and outputs read back");
    if (used->shares_caches && !live->generates)
        osc_buf_text(&line, ", past and present in one buffer");
    if (used->replays_graph)
        osc_buf_text(&line, live->generates ? ", each step after the first replayed as a CUDA graph"
                                            : ", replayed as a CUDA graph");
    if (threads)
        osc_buf_printf(&line, ", %s", osc_show_many((size_t)threads, "thread").text);
    osc_report_line(report, "Runtime", "%s", osc_buf_string(&line));
    if (used->replays_graph)
        osc_report_note(report,
                        "A CUDA graph's replay records no nodes. So the profile is of runs without "
                        "the graph, which also pay for launching each kernel, while the headline "
                        "is the replay's.");
}

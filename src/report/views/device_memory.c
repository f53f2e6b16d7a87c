/* The driver's figure is the whole truth, but a container often hides it. The arena's is then shown
 * for what it is. */
#include "report/views/device_memory.h"

#include "base/provider.h"
#include "base/units.h"

#define UNLISTED "the driver does not list the process, so CUDA's own memory is not counted"

static double if_known(double bytes)
{
    return bytes > 0 ? bytes : NAN;
}

double osc_shown_device_bytes(const osc_device_memory *memory)
{
    return memory->process_bytes > 0 ? memory->process_bytes : if_known(memory->arena_bytes);
}

void osc_add_device_cells(osc_table *data, const osc_device_memory *memory)
{
    OSC_CELLS(data, osc_bytes(if_known(memory->process_bytes)),
              osc_bytes(if_known(memory->arena_bytes)));
}

void osc_add_device_fields(osc_table *record, const osc_device_memory *memory)
{
    osc_record_add(record, "device_memory_bytes", osc_bytes(if_known(memory->process_bytes)));
    osc_record_add(record, "device_arena_bytes", osc_bytes(if_known(memory->arena_bytes)));
}

bool osc_add_device_column(osc_report *report, osc_table *screen, const osc_device_memory *example)
{
    if (!screen || isnan(osc_shown_device_bytes(example)))
        return false;
    osc_table_column(screen, OSC_DEVICE_HEADING);
    const char *note =
        "\"" OSC_DEVICE_HEADING "\" is what ONNX Runtime's arena holds; " UNLISTED ".";
    bool is_needed = !(example->process_bytes > 0);
    for (size_t i = 0; i < report->notes.len; i++)
        is_needed &= !osc_same(report->notes.at[i], note);
    if (is_needed)
        osc_report_note(report, "%s", note);
    return true;
}

void osc_view_device_memory(osc_report *report, const osc_device_memory *memory)
{
    osc_buf line = {.arena = &report->arena};
    if (memory->process_bytes > 0)
        osc_buf_printf(&line, "%s in all", osc_show_bytes(memory->process_bytes).text);
    if (memory->arena_bytes > 0)
        osc_buf_printf(&line, "%s%s in ONNX Runtime's arena", line.len ? ", with " : "",
                       osc_show_bytes(memory->arena_bytes).text);
    if (memory->arena_bytes > 0 && memory->in_use_bytes > 0)
        osc_buf_printf(&line, ", of which at most %s was in use",
                       osc_show_bytes(memory->in_use_bytes).text);
    if (line.len)
        osc_report_line(report, OSC_DEVICE_HEADING, "%s%s", osc_buf_string(&line),
                        memory->process_bytes > 0 ? "" : "; " UNLISTED);
}

void osc_note_host_memory(osc_report *report, const osc_setup *setup)
{
    if (setup->ep && !osc_provider_uses_host_memory(setup->ep))
        osc_report_note(report, "--goal memory and --max-memory mean the host's memory. The "
                                "device's is neither minimised nor limited.");
}

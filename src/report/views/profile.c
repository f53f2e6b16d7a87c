/* The report of `profile`. */
#include "report/views/commands.h"

#include "report/views/device_memory.h"

osc_status osc_view_profile(osc_report *report, const osc_screen *screen,
                            osc_profile_result *result, osc_error *err)
{
    osc_view view = osc_view_of_analysis(&result->analysis, screen, report);
    osc_view_runtime(report, &result->runtime, result->model_path, &result->live);
    osc_view_inputs(&view, &result->inputs);
    osc_view_measured(&view, result->model_path, &result->latency, &result->workload);
    osc_view_start(&view);
    osc_view_memory_parts(&view);
    osc_add_device_fields(osc_report_record(report, "latency"), &result->device_memory);
    osc_view_device_memory(report, &result->device_memory);
    osc_report_notes(report, &result->notes);
    return osc_view_analysis(&result->analysis, &view, err);
}

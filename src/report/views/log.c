/* What a log said about where the nodes went. */
#include "report/views/views.h"

#include "base/provider.h"
#include "base/units.h"
#include "os/path.h"

void osc_view_log(const osc_view *view)
{
    const osc_trace *trace = view->timeline->trace;
    const osc_log *log = &trace->log;
    osc_table *data = osc_report_data(view->report, "placements", "provider,nodes", false);
    osc_buf placed = {.arena = view->scratch};
    for (size_t i = 0; i < log->providers.len; i++) {
        const osc_log_count *count = &log->providers.at[i];
        OSC_CELLS(data, osc_text(count->provider), osc_count(count->nodes));
        osc_buf_printf(&placed, "%s%s on %s", i ? ", " : "",
                       osc_show_many(count->nodes, "node").text,
                       osc_provider_label(view->scratch, count->provider));
    }
    if (trace->sessions.len || !log->file)
        return;
    if (!placed.len && log->shader_keys.keys.len) {
        osc_report_headline(view->report, "%s: a log of %s", osc_basename(log->file),
                            osc_show_many(log->shader_keys.keys.len, "WebGPU shader").text);
        osc_report_note(view->report, "A log holds no times; pass the profile beside it.%s",
                        log->dispatches.len
                            ? ""
                            : " With no [ProgramManager] lines, only shaders that follow a length "
                              "token by token can be told from warm-up.");
        return;
    }
    osc_report_headline(view->report, "%s: a log%s%s", osc_basename(log->file),
                        placed.len ? " that places " : " with no placements",
                        osc_buf_string(&placed));
    osc_report_note(view->report, "A log holds no times; pass the profile beside it.%s",
                    placed.len ? "" : " Placements need log_severity_level 0.");
}

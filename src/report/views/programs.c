/* The WebGPU programs of a browser capture. */
#include "report/views/views.h"

enum { SCREEN_PROGRAMS = 6 };

void osc_view_programs(const osc_view *view)
{
    const osc_trace *trace = view->timeline->trace;
    const osc_programs *programs = &view->facts->programs;
    bool in_csv = osc_view_has_only_programs(view)
                      ? osc_screen_in_csv(view->screen, OSC_BY_OP | OSC_BY_KERNEL)
                      : programs->all.len && osc_screen_in_csv(view->screen, OSC_BY_KERNEL);
    osc_table *data = osc_report_data(
        view->report, "programs", "program,session,dispatches,pipelines,last_compiled_run", in_csv);
    size_t rows =
        programs->all.len ? osc_screen_rows(view->screen, OSC_BY_KERNEL, SCREEN_PROGRAMS) : 0;
    osc_table *screen =
        rows ? osc_report_screen(view->report,
                                 "WebGPU program,Dispatches,Pipelines made,Last in run")
             : NULL;
    for (size_t i = 0; i < programs->all.len; i++) {
        const osc_shader_program *program = &programs->all.at[i];
        const char *label = osc_trace_label(trace, trace->sessions.at[program->session].label);
        osc_cell dispatches = osc_count(program->dispatches), made = osc_count(program->pipelines);
        osc_cell last = program->last_run ? osc_count(program->last_run) : osc_blank();
        OSC_CELLS(data, osc_text(program->name), osc_text(label), dispatches, made, last);
        if (i < rows)
            OSC_CELLS(screen,
                      osc_text(label && trace->labels.keys.len > 1
                                   ? osc_arena_printf(view->scratch, "%s: %s", label, program->name)
                                   : program->name),
                      dispatches, made, last);
    }
    if (programs->all.len > rows) {
        OSC_CELLS(screen, osc_text(osc_arena_printf(view->scratch, "(%zu more)",
                                                    programs->all.len - rows)));
        osc_table_end_row(screen);
    }
}

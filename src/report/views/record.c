/* The report of `record`: that of its trace, and what the program did. */
#include "report/views/commands.h"

#include "base/printable.h"
#include "base/units.h"
#include "diagnose/output_name.h"
#include "os/path.h"
#include "os/shell.h"

static void add_unsaved_requests(osc_report *report, const osc_record_result *result)
{
    const osc_recorded *got = &result->program;
    if (got->requests_filled)
        osc_report_note(report,
                        "Saving requests stopped at the limit of %s; --save-limit raises it.",
                        osc_show_bytes((double)result->save_limit_bytes).text);
    if (got->unreadable_requests)
        osc_report_note(
            report,
            "The inputs of %s were not saved: they came through an I/O binding, were on "
            "a device, or were not all tensors of a type that NumPy has. Save those "
            "with numpy.savez, one file for each request.",
            osc_show_many(got->unreadable_requests, "run").text);
    if (got->unwritten_requests)
        osc_report_note(report, "The inputs of %s could not be written: %s.",
                        osc_show_many(got->unwritten_requests, "run").text,
                        strerror(got->request_problem));
}

static void add_saved_requests(osc_report *report, const osc_record_result *result)
{
    osc_arena *arena = &report->arena;
    osc_table *data =
        osc_report_data(report, "saved_requests", "folder,model,requests,bytes,command", false);
    for (size_t i = 0; i < result->saved.len; i++) {
        const osc_saved_requests *saved = &result->saved.at[i];
        const char *model = saved->model ? saved->model : "MODEL";
        const char *command = osc_arena_printf(
            arena, "ortscope optimize %s %s --data %s --quality %s", osc_shell_word(arena, model),
            osc_optimized_name(arena, model, false, ""), osc_shell_word(arena, saved->folder),
            saved->usual_limit);
        OSC_CELLS(data, osc_text(saved->folder), osc_text(saved->model), osc_count(saved->requests),
                  osc_bytes(saved->bytes), osc_text(command));
        osc_report_callout(
            report,
            (osc_callout){.title = osc_arena_printf(arena, "Saved %s in %s (%s)",
                                                    osc_show_many(saved->requests, "request").text,
                                                    saved->folder,
                                                    osc_show_bytes((double)saved->bytes).text),
                          .message = "Any command that runs the model takes them as --data.",
                          .fix = osc_arena_printf(arena, "Optimize it for these requests:\n%s",
                                                  osc_printable(arena, command, false))});
    }
    osc_report_note(report,
                    result->saved.len
                        ? "The saved requests hold your users' data. Only your account can read "
                          "them; delete them when you are done."
                        : "No request was saved.");
    add_unsaved_requests(report, result);
    osc_record_add(osc_report_record(report, "record"), "save_limit_reached",
                   osc_flag(result->program.requests_filled));
}

osc_status osc_view_record(osc_report *report, const osc_screen *screen, osc_record_result *result,
                           osc_error *err)
{
    const osc_recorded *got = &result->program;
    OSC_TRY(osc_view_report(report, screen, &result->captured, err));
    if (!got->admitted)
        osc_report_headline(report, "%s: no run was captured", osc_basename(result->command.at[0]));
    osc_table *record = osc_report_record(report, "record");
    osc_record_add(record, "command", osc_list(&result->command));
    osc_record_add(record, "exit_status", osc_count(got->exit_status));
    osc_record_add(record, "wall_us", osc_time(got->wall_ns));
    osc_record_add(record, "runs", osc_count(got->runs));
    osc_record_add(record, "window_runs", osc_count(got->admitted));
    osc_record_add(record, "sessions", osc_count(got->sessions));
    if (got->admitted)
        osc_report_line(report, "Program", "%s in %s; exit status %d",
                        osc_show_many(got->runs, "run").text,
                        osc_show_time((double)got->wall_ns).text, got->exit_status);
    if (result->save_limit_bytes)
        add_saved_requests(report, result);
    return OSC_OK;
}

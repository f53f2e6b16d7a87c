/* The program: signals, the terminal, and the exit status. */
#include "cli/commands.h"
#include "cli/help.h"
#include "io/file.h"
#include "io/protection.h"
#include "os/environment.h"
#include "os/program.h"
#include "os/signal.h"
#include "os/stream.h"
#include "runtime/worker/worker.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { NARROWEST = 60, WIDEST = 160 };

static size_t terminal_width(FILE *stream)
{
    size_t columns = osc_stream_columns(stream);
    return columns ? OSC_MIN(OSC_MAX(columns, NARROWEST), WIDEST) : OSC_USUAL_WIDTH;
}

static bool is_capable_terminal(FILE *stream)
{
    const char *kind = osc_environment_get("TERM");
    return osc_stream_is_terminal(stream) && !(kind && osc_same(kind, "dumb"));
}

static void show_progress(const char *text)
{
    osc_arena arena = {0};
    fprintf(stderr, "\r\x1b[K%.*s", (int)terminal_width(stderr) - 1,
            osc_printable(&arena, text, false));
    fflush(stderr);
    osc_arena_free(&arena);
}

static void tell(const char *text)
{
    osc_arena arena = {0};
    fprintf(stderr, "ortscope: %s\n", osc_printable(&arena, text, false));
    fflush(stderr);
    osc_arena_free(&arena);
}

static osc_status print(const osc_buf *text, osc_error *err)
{
    OSC_TRY(osc_arena_status(text->arena, err));
    fflush(stderr);
    if (!osc_stream_write(stdout, text->at, text->len) || fflush(stdout) != 0)
        return OSC_FAIL(err, OSC_BAD_INPUT, "cannot write to stdout: %s; use -o FILE",
                        strerror(errno));
    return OSC_OK;
}

static osc_status write_further_reports(osc_invocation *call, const osc_report *report,
                                        osc_error *err)
{
    for (size_t i = 0; i < call->also.len; i++) {
        osc_buf text = {.arena = &call->arena};
        osc_format_of_path(call->also.at[i])
            ->render(report, &(osc_style){.width = OSC_USUAL_WIDTH}, &text);
        OSC_TRY(osc_arena_status(&call->arena, err));
        OSC_TRY(osc_file_write(call->also.at[i], (osc_str){text.at, text.len}, err));
    }
    return OSC_OK;
}

static osc_status deliver(osc_invocation *call, const osc_answer *answer, osc_error *err)
{
    const osc_report *report = &answer->report;
    const char *no_colour = osc_environment_get("NO_COLOR");
    bool to_terminal = !call->output && is_capable_terminal(stdout);
    osc_style style = {to_terminal ? terminal_width(stdout) : OSC_USUAL_WIDTH,
                       to_terminal && !(no_colour && *no_colour)};
    osc_buf text = {.arena = &call->arena};
    call->format->render(report, &style, &text);
    OSC_TRY(osc_arena_status(&call->arena, err));
    /* A table has no place for them, and they may say that it is incomplete. */
    for (size_t i = 0;
         (call->format == &osc_format_csv || answer->notes_only) && i < report->notes.len; i++)
        fprintf(stderr, "Note: %s\n", osc_printable(&call->arena, report->notes.at[i], false));
    if (answer->notes_only)
        return OSC_OK;
    if (!call->output)
        return print(&text, err);
    OSC_TRY(osc_file_write(call->output, (osc_str){text.at, text.len}, err));
    if (report->headline && is_capable_terminal(stderr))
        fprintf(stderr, "%s\nThe report is in %s\n",
                osc_printable(&call->arena, report->headline, false),
                osc_printable(&call->arena, call->output, false));
    return OSC_OK;
}

static osc_status run(osc_invocation *call, osc_task *task, int *exit_status, osc_error *err)
{
    osc_buf text = {.arena = &call->arena};
    if (call->wants_version)
        osc_buf_text(&text, "ortscope " OSC_VERSION "\n");
    else if (call->wants_help)
        osc_write_help(call->command, &text);
    else if (call->wants_document)
        OSC_TRY(osc_write_document(call->args.operands.at[0], &text, err));
    if (call->wants_version || call->wants_help || call->wants_document)
        return print(&text, err);
    const char *output = call->output ? call->output : call->args.events.output_path;
    if (output)
        OSC_TRY(osc_file_check_writable(output, err));
    for (size_t i = 0; i < call->also.len; i++)
        OSC_TRY(osc_file_check_writable(call->also.at[i], err));

    task->cancelled = osc_signals_catch_interrupts();
    const char *max_events = osc_environment_get("ORTSCOPE_MAX_EVENTS");
    osc_workspace workspace = {.program = osc_program_path(&call->arena),
                               .timeout_ns = call->timeout_ns,
                               .task = task,
                               .max_events = max_events ? strtoull(max_events, NULL, 10) : 0};
    if (call->output)
        OSC_PUSH(&call->arena, workspace.outputs, call->output);
    for (size_t i = 0; i < call->also.len; i++)
        OSC_PUSH(&call->arena, workspace.outputs, call->also.at[i]);
    if (call->args.save_trace)
        OSC_PUSH(&call->arena, workspace.outputs, call->args.save_trace);
    OSC_TRY(osc_arena_status(&call->arena, err));
    osc_answer answer = {.report.command = call->command->name};
    osc_status status = call->command->run(&call->args, &workspace, &answer, err);
    if (workspace.reused_engines)
        osc_report_note(
            &answer.report,
            "TensorRT built each engine once, and later workers reused it. So a "
            "profile's own load and first run, and a race's memory, leave out the build, "
            "and a race gives no load time. --ep-option trt_engine_cache_enable=0 builds "
            "every time.");
    osc_workspace_close(&workspace);
    osc_task_progress(task, "%s", "");
    if (status == OSC_OK)
        status = osc_task_check(task, err);
    if (status == OSC_OK)
        status = osc_arena_status(&answer.report.arena, err);
    if (status == OSC_OK)
        status = deliver(call, &answer, err);
    if (status == OSC_OK)
        status = write_further_reports(call, &answer.report, err);
    *exit_status = answer.exit_status;
    osc_report_close(&answer.report);
    return status;
}

int main(int argc, char **argv)
{
    argv = osc_program_begin(&argc, argv);
    if (argc == 2 && osc_same(argv[1], OSC_WORKER_FLAG))
        return osc_worker_main();
    osc_protection_enable(true);
    osc_invocation call;
    osc_task task = {.progress = is_capable_terminal(stderr) ? show_progress : NULL, .tell = tell};
    int exit_status = EXIT_SUCCESS;
    osc_error err;
    osc_status status = osc_parse_arguments(argc, argv, &call, &err);
    if (status == OSC_OK)
        status = run(&call, &task, &exit_status, &err);
    if (status != OSC_OK && !osc_task_is_cancelled(&task)) {
        bool plain = status == OSC_NO_MEMORY;
        fprintf(stderr, "ortscope: %s\n",
                plain ? err.message : osc_printable(&call.arena, err.message, true));
        if (status == OSC_USAGE)
            fprintf(stderr, "See `ortscope %s%s--help`.\n", call.command ? call.command->name : "",
                    call.command ? " " : "");
    }
    osc_arena_free(&call.arena);
    /* Dying of the signal tells a calling shell to stop its script too. */
    if (osc_task_is_cancelled(&task))
        osc_signal_die_of(*task.cancelled);
    if (status == OSC_OK)
        return exit_status;
    return status == OSC_USAGE ? OSC_EXIT_USAGE : OSC_EXIT_TROUBLE;
}

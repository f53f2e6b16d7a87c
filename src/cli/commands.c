/* Joins each workflow to its flags, to its view and to the exit status. */
#include "cli/commands.h"

#include "io/file.h"
#include "report/render/render.h"
#include "report/views/optimize.h"

static int findings_gate(const osc_arguments *args, const osc_analysis *analysis)
{
    bool fails =
        args->fail_on != OSC_NO_FINDING && osc_worst_severity(&analysis->findings) >= args->fail_on;
    return fails ? OSC_EXIT_GATE : 0;
}

osc_status osc_command_profile(const osc_arguments *args, osc_workspace *workspace,
                               osc_answer *answer, osc_error *err)
{
    osc_profile_request request = {
        .run = args->run, .selection = args->selection, .save_trace = args->save_trace};
    osc_profile_result result;
    osc_status status = osc_profile(workspace, &request, &result, err);
    if (status == OSC_OK)
        status = osc_view_profile(&answer->report, &args->screen, &result, err);
    answer->exit_status = findings_gate(args, &result.analysis);
    osc_profile_result_close(&result);
    return status;
}

osc_status osc_command_report(const osc_arguments *args, osc_workspace *workspace,
                              osc_answer *answer, osc_error *err)
{
    OSC_TRY(osc_screen_check_for_trace(&args->screen, err));
    osc_report_request request = {
        .paths = args->operands, .model = args->traced_model, .selection = args->selection};
    osc_report_result result;
    osc_status status = osc_report_traces(workspace, &request, &result, err);
    if (status == OSC_OK)
        status = osc_view_report(&answer->report, &args->screen, &result, err);
    answer->exit_status = findings_gate(args, &result.analysis);
    osc_report_result_close(&result);
    return status;
}

osc_status osc_command_generate(const osc_arguments *args, osc_workspace *workspace,
                                osc_answer *answer, osc_error *err)
{
    osc_generate_request request = {
        .run = args->run, .generation = args->generation, .save_trace = args->save_trace};
    osc_generate_result result;
    osc_status status = osc_generate(workspace, &request, &result, err);
    if (status == OSC_OK)
        status = osc_view_generate(&answer->report, &args->screen, &result, err);
    for (osc_model_part part = 0; part < OSC_PARTS; part++)
        answer->exit_status |= findings_gate(args, osc_analysis_of_part(&result.model, part));
    osc_generate_result_close(&result);
    return status;
}

osc_status osc_command_record(const osc_arguments *args, osc_workspace *workspace,
                              osc_answer *answer, osc_error *err)
{
    OSC_TRY(osc_screen_check_for_trace(&args->screen, err));
    osc_record_request request = args->record;
    request.command = args->operands;
    request.save_trace = args->save_trace;
    request.model = args->traced_model;
    request.selection = args->selection;
    osc_record_result result;
    osc_status status = osc_record(workspace, &request, &result, err);
    if (status == OSC_OK)
        status = osc_view_record(&answer->report, &args->screen, &result, err);
    answer->exit_status = result.program.exit_status
                              ? result.program.exit_status
                              : findings_gate(args, &result.captured.analysis);
    osc_record_result_close(&result);
    return status;
}

osc_status osc_command_compare(const osc_arguments *args, osc_workspace *workspace,
                               osc_answer *answer, osc_error *err)
{
    osc_compare_request request = args->compare;
    request.paths = args->operands;
    request.run = args->run;
    request.generation = args->generation;
    request.traced_model = args->traced_model;
    request.selection = args->selection;
    request.margin = args->margin;
    request.quality = args->quality;
    osc_compare_result result;
    osc_status status = osc_compare(workspace, &request, &result, err);
    if (status == OSC_OK)
        osc_view_compare(&answer->report, &args->screen, &result);
    answer->exit_status = result.gate.outcome == OSC_GATE_FAILED ? OSC_EXIT_GATE : 0;
    osc_compare_result_close(&result);
    return status;
}

/* The bug report is the same report in Markdown, with the steps to reproduce. */
static osc_status show_bisect(osc_report *report, const osc_screen *screen,
                              const osc_bisect_result *result, osc_error *err)
{
    const char *path =
        result->folder ? osc_path_join(&report->arena, result->folder, OSC_REPRO_REPORT) : NULL;
    osc_view_bisect(report, screen, result, path);
    OSC_TRY(osc_arena_status(&report->arena, err));
    if (!path)
        return OSC_OK;
    osc_buf markdown = {.arena = &report->arena};
    osc_format_markdown.render(report, &(osc_style){.width = OSC_USUAL_WIDTH}, &markdown);
    osc_view_bisect_steps(&markdown, result);
    OSC_TRY(osc_arena_status(&report->arena, err));
    OSC_TRY(osc_file_write(path, (osc_str){.at = markdown.at, .len = markdown.len}, err));
    osc_report_line(report, "Bug report", "%s", path);
    return OSC_OK;
}

osc_status osc_command_bisect(const osc_arguments *args, osc_workspace *workspace,
                              osc_answer *answer, osc_error *err)
{
    osc_bisect_request request = args->bisect;
    request.run = args->run;
    request.margin = args->margin;
    osc_bisect_result result;
    osc_status status = osc_bisect(workspace, &request, &result, err);
    if (status == OSC_OK)
        status = show_bisect(&answer->report, &args->screen, &result, err);
    osc_bisect_result_close(&result);
    return status;
}

osc_status osc_command_tune(const osc_arguments *args, osc_workspace *workspace, osc_answer *answer,
                            osc_error *err)
{
    osc_tune_request request = args->tune;
    request.goal = args->goal;
    request.run = args->run;
    request.margin = args->margin;
    request.generation = args->generation;
    request.quality = args->quality;
    osc_tune_result result;
    osc_status status = osc_tune(workspace, &request, &result, err);
    if (status == OSC_OK)
        osc_view_tune(&answer->report, &args->screen, &result);
    answer->exit_status = result.outcome == OSC_TUNE_UNMET ? OSC_EXIT_GATE : 0;
    osc_tune_result_close(&result);
    return status;
}

osc_status osc_command_optimize(const osc_arguments *args, osc_workspace *workspace,
                                osc_answer *answer, osc_error *err)
{
    osc_optimize_request request = args->optimize;
    request.goal = args->goal;
    request.run = args->run;
    request.output_path = args->operands.at[1];
    request.quality = args->quality;
    request.margin = args->margin;
    request.generation = args->generation;
    osc_optimize_result result;
    OSC_TRY(osc_optimize(workspace, &request, &result, err));
    osc_view_optimize(&answer->report, &args->screen, &result);
    return OSC_OK;
}

osc_status osc_command_export(const osc_arguments *args, osc_workspace *workspace,
                              osc_answer *answer, osc_error *err)
{
    osc_export_request request = args->events;
    request.paths = args->operands;
    request.selection = args->selection;
    osc_export_result result;
    osc_status status = osc_export_traces(workspace, &request, &result, err);
    if (status == OSC_OK)
        osc_view_export(&answer->report, &result);
    answer->notes_only = !request.output_path;
    osc_export_result_close(&result);
    return status;
}

osc_status osc_command_runtimes(const osc_arguments *args, osc_workspace *workspace,
                                osc_answer *answer, osc_error *err)
{
    const osc_texts *words = &args->operands;
    if (words->len && !osc_same(words->at[0], "install"))
        return OSC_FAIL(err, OSC_USAGE, "runtimes takes no operand but `install RELEASE`");
    const char *pinned = OSC_PINNED_RELEASE;
    osc_runtimes_request request = {.ort = args->run.ort, .ep = args->run.setup.ep};
    if (words->len == 1)
        request.install = (osc_texts){.at = &pinned, .len = 1};
    else if (words->len > 1)
        request.install = (osc_texts){.at = words->at + 1, .len = words->len - 1};
    osc_runtimes_result result;
    OSC_TRY(osc_runtimes_check(workspace, &request, &result, err));
    osc_view_runtimes(&answer->report, &result);
    return OSC_OK;
}

osc_status osc_command_explain(const osc_arguments *args, osc_workspace *workspace,
                               osc_answer *answer, osc_error *err)
{
    osc_explain_request request = {.scope = OSC_LIST_RULES};
    if (args->operands.len) {
        request.rule_id = args->operands.at[0];
        request.scope =
            osc_same(request.rule_id, "all") ? OSC_EXPLAIN_ALL_RULES : OSC_EXPLAIN_ONE_RULE;
    }
    osc_explain_result result;
    OSC_TRY(osc_explain(workspace, &request, &result, err));
    osc_view_explain(&answer->report, &result);
    return OSC_OK;
}

/* The headline and the result of `optimize`, and the order of its sections. */
#include "report/views/optimize.h"

#include "base/units.h"
#include "os/path.h"
#include "os/shell.h"
#include "report/views/device_memory.h"
#include "report/views/goal.h"
#include "report/views/optimize_attempts.h"
#include "report/views/optimize_gains.h"
#include "report/views/optimize_output.h"
#include "report/views/optimize_quality.h"

static void add_speedup(osc_table *record, const char *key, const osc_optimize_result *r,
                        osc_metric metric)
{
    osc_interval gain = {.value = 1, .low = 1, .high = 1};
    if (r->is_changed || (metric == OSC_FIRST_TOKEN && !r->prompt_tokens))
        gain = r->is_timed ? osc_speedup(r->rows[1].variant.results, metric) : OSC_NO_INTERVAL;
    osc_record_add(record, key, osc_number(gain.value));
    osc_record_add(record, osc_arena_printf(record->arena, "%s_low", key), osc_number(gain.low));
    osc_record_add(record, osc_arena_printf(record->arena, "%s_high", key), osc_number(gain.high));
}

static void add_result(osc_report *report, const osc_optimize_result *r)
{
    const osc_agreement *agreement = &r->rows[1].agreement;
    osc_table *record = osc_report_record(report, "result");
    if (!record)
        return;
    add_speedup(record, "speedup", r, osc_main_metric(r));
    add_speedup(record, "prefill_speedup", r, OSC_FIRST_TOKEN);
    add_speedup(record, "total_speedup", r, OSC_WHOLE);
    osc_record_add(record, "tokens_match",
                   r->tokens.verdict == OSC_NOT_COMPARED ? osc_blank()
                                                         : osc_flag(!r->tokens.difference));
    osc_record_add(record, "max_abs_error", osc_number(agreement->max_abs_error));
    osc_record_add(record, "max_relative_error", osc_number(agreement->max_relative_error));
    osc_record_add(record, "ops_library", osc_text(r->ops_library));
    osc_record_add(record, "path", osc_text(r->output_path));
    osc_record_add(record, "changed", osc_flag(r->is_changed));
    osc_record_add(record, "version", osc_text(r->version));
    osc_record_add(record, "checked_at", osc_list(&r->checked_inputs));
    osc_record_add(record, "own_relative_error",
                   osc_number(r->own_relative_error > 0 ? r->own_relative_error : NAN));
    osc_record_add(record, "deadline_reached", osc_flag(r->missed_deadline_ns != 0));
    osc_record_add(record, "goal", osc_text(osc_goal_name(r->goal)));
    osc_interval ratio = {.value = 1, .low = 1, .high = 1};
    if (r->is_changed)
        ratio =
            r->is_timed ? osc_variant_cost(&r->rows[1].variant, r->goal).ratio : OSC_NO_INTERVAL;
    osc_record_add(record, "goal_ratio", osc_number(ratio.value));
    osc_record_add(record, "goal_ratio_low", osc_number(ratio.low));
    osc_record_add(record, "goal_ratio_high", osc_number(ratio.high));
    osc_record_add(record, "tied_to", osc_text(r->tied_to));
}

static const char *gain_text(osc_arena *arena, const osc_race_result *result)
{
    return result->verdict == OSC_FASTER || result->verdict == OSC_SLOWER
               ? osc_difference_text(arena, result->ratio.value)
               : "not clearly faster";
}

/* Whether a rewrite was dropped only because its race ended without a verdict. */
static bool is_undecided(const osc_optimize_result *r)
{
    for (size_t i = 0; i < OSC_REWRITE_COUNT; i++)
        if (r->attempts[i].outcome == OSC_ATTEMPT_HAS_NO_CLEAR_GAIN)
            return true;
    return false;
}

static void add_headline(osc_report *report, const osc_optimize_result *r)
{
    osc_arena *arena = &report->arena;
    const osc_race_result *results = r->rows[1].variant.results;
    const char *in = osc_basename(r->input_path), *out = r->output_path;
    if (!r->is_changed)
        osc_report_headline(report, "%s: %s is an unchanged copy of %s",
                            r->missed_deadline_ns ? "Out of time"
                            : is_undecided(r)     ? "Cannot tell whether the rewrites help"
                                                  : "Nothing to gain",
                            out, in);
    else if (!r->is_timed)
        osc_report_headline(report, "Out of time: %s is checked, but not timed against %s", out,
                            in);
    else if (osc_goal_is_a_cost(r->goal))
        osc_report_headline(
            report, "%s %s; %s%s", out,
            osc_cost_gain_text(arena, r->goal, &r->rows[0].variant, &r->rows[1].variant),
            osc_time_cost_text(arena, &r->rows[1].variant), osc_quality_clause(arena, r));
    else if (r->prompt_tokens)
        osc_report_headline(report, "%s against %s: decoding is %s, and the %s is %s%s", out, in,
                            gain_text(arena, &results[OSC_DECODE_STEP]),
                            osc_result_has_encoder(r) ? "first token" : "prefill",
                            gain_text(arena, &results[OSC_FIRST_TOKEN]),
                            osc_quality_clause(arena, r));
    else
        osc_report_headline(report, "%s is %s than %s%s", out, gain_text(arena, results), in,
                            osc_quality_clause(arena, r));
}

static void add_next_step(osc_report *report, const osc_optimize_result *r)
{
    if (r->missed_deadline_ns) {
        osc_report_line(report, "Deadline",
                        "%s was not enough, so this is the best model proved by then; a longer "
                        "--deadline may give a better one",
                        osc_show_time((double)r->missed_deadline_ns).text);
        return;
    }
    bool has_matched = false;
    for (size_t i = 0; i < OSC_REWRITE_COUNT; i++)
        has_matched |= osc_attempt_found_something(&r->attempts[i]);
    if (!has_matched)
        osc_report_line(report, "Why", "no rewrite that was tried matches anything in this graph");
    if (!r->is_changed && is_undecided(r) && r->other_cores >= OSC_BUSY_CORES)
        osc_report_line(report, "Why",
                        "the machine was busy: other processes used %.1f cores; run this again "
                        "when they are idle, or with a longer --time",
                        r->other_cores);
    else if (!r->is_changed && is_undecided(r))
        osc_report_line(report, "Why",
                        "the times varied too much to show a gain or to rule one out; run this "
                        "again with a longer --time");
    osc_buf flags = {.arena = &report->arena};
    for (size_t i = 0; i < r->conditions.len; i++)
        osc_buf_text(&flags, r->conditions.at[i]);
    if (r->is_changed && r->goal == OSC_GOAL_LATENCY)
        return;
    if (r->goal != OSC_GOAL_LATENCY) {
        osc_report_line(report, "Next",
                        "the session's options may help too: ortscope tune %s%s --goal %s",
                        osc_shell_word(&report->arena, r->output_path), osc_buf_string(&flags),
                        osc_goal_name(r->goal));
        return;
    }
    const char *operands =
        osc_arena_printf(&report->arena, "%s%s", osc_shell_word(&report->arena, r->input_path),
                         osc_buf_string(&flags));
    osc_report_line(report, "Next", "the session's options may still help: ortscope tune %s",
                    operands);
    osc_report_line(report, "Next",
                    "the findings may show what a new export could cure: ortscope %s %s",
                    r->prompt_tokens ? "generate" : "profile", operands);
}

static void add_what_was_timed(osc_report *report, const osc_optimize_result *r)
{
    osc_view_mix(report, r->mix);
    bool has_raced = r->is_timed;
    for (const osc_attempt *a = r->attempts; a < r->attempts + OSC_REWRITE_COUNT; a++)
        has_raced |= a->outcome >= OSC_ATTEMPT_LOSES_IN_PROFILE && !osc_attempt_is_kept(a);
    if (has_raced && r->folder && r->prompt_tokens)
        osc_report_line(report, "Timed", "in ONNX Runtime %s, %s, on %s", r->version,
                        r->folder->is_genai         ? "through genai"
                        : osc_result_has_encoder(r) ? "with the encoder"
                                                    : "greedily",
                        r->timed_inputs);
    else if (has_raced && r->prompt_tokens)
        osc_report_line(report, "Timed",
                        "in ONNX Runtime %s, on a prefill of %lld tokens and the steps after it",
                        r->version, (long long)r->prompt_tokens);
    else if (has_raced)
        osc_report_line(report, "Timed", "in ONNX Runtime %s, on %s", r->version, r->timed_inputs);
}

static void add_generation(osc_report *report, const osc_optimize_result *r)
{
    const osc_variant *variant = &r->rows[1].variant;
    if (r->tokens.verdict == OSC_NOT_COMPARED)
        return;
    osc_report_line(report, "In all", "a whole generation runs at %s the speed; %s",
                    osc_ratio_text(&report->arena, osc_speedup(variant->results, OSC_WHOLE)),
                    r->tokens.difference ? r->tokens.difference : "its tokens are the same");
}

static void add_errors(osc_report *report, const osc_optimize_result *r)
{
    const osc_agreement *agreement = &r->rows[1].agreement;
    osc_shown inputs = osc_show_many(r->checked_inputs.len, "different input");
    if (agreement->max_abs_error == 0 && !agreement->difference)
        osc_report_line(report, "Outputs", "equal, over %s", inputs.text);
    else
        osc_report_line(report, "Outputs",
                        "largest error %.2g, or %.2g of the largest value, over %s",
                        agreement->max_abs_error, agreement->max_relative_error, inputs.text);
    if (r->own_relative_error > 0)
        osc_report_note(report,
                        "This model amplifies rounding: at another optimization level, or with its "
                        "weights moved by a millionth, the "
                        "original differs from itself by %.2g of the largest value. Errors up to "
                        "%d times that are accepted%s.",
                        r->own_relative_error, OSC_OWN_ERROR_FACTOR,
                        OSC_OWN_ERROR_FACTOR * r->own_relative_error < 1
                            ? ""
                            : ", so the check says little here; real --inputs may say more");
}

void osc_view_optimize(osc_report *report, const osc_screen *screen, const osc_optimize_result *r)
{
    add_headline(report, r);
    if (r->tied_to)
        osc_view_tie(report, r->output_path, r->tied_to, r->was_tied);
    if (r->is_timed && osc_goal_is_a_cost(r->goal))
        osc_view_cost_changes(report, &r->rows[0].variant, &r->rows[1].variant);
    if (r->is_timed && r->goal == OSC_GOAL_MEMORY)
        osc_note_host_memory(report, &r->rows[0].variant.setup);
    add_next_step(report, r);
    add_what_was_timed(report, r);
    /* Errors on generated inputs say nothing of a model that is quantized for real ones. */
    if (r->is_changed && !osc_attempt_is_kept(&r->attempts[OSC_QUANTIZE]))
        add_errors(report, r);
    osc_view_optimize_quality(report, r, osc_main_metric(r));
    add_generation(report, r);
    osc_view_optimize_gains(report, r, osc_main_metric(r));
    osc_view_optimize_attempts(report, r);
    osc_view_kept_rewrites(report, r);
    add_result(report, r);
    osc_view_optimize_output(report, r);
    osc_comparison comparison = {.margin = r->margin, .other_cores = r->other_cores};
    for (int i = 0; r->is_timed && i < 2; i++)
        OSC_PUSH(&report->arena, comparison.rows, &r->rows[i]);
    if (comparison.rows.len == 2)
        osc_view_comparison(report, &(osc_screen){.by = OSC_BY_RUN, .top = screen->top},
                            &comparison);
    else
        osc_report_data(report, "variants", "label", false);
    osc_report_notes(report, &r->notes);
}

/* What `optimize` tried, what it kept, and what that gained. */
#include "report/views/optimize.h"

#include "base/units.h"
#include "os/path.h"
#include "os/shell.h"
#include "report/views/device_memory.h"
#include "report/views/goal.h"
#include "report/views/optimize_gains.h"
#include "report/views/optimize_output.h"
#include "report/views/optimize_quality.h"

static osc_interval speedup(const osc_race_result *results, osc_metric metric)
{
    return osc_interval_inverse(results[metric].ratio);
}

static osc_metric main_metric(const osc_optimize_result *r)
{
    return r->prompt_tokens ? OSC_DECODE_STEP : OSC_WHOLE;
}

static bool has_encoder(const osc_optimize_result *r)
{
    return r->folder && r->folder->parts[OSC_PART_ENCODER];
}

static const char *why_not_applied(osc_arena *arena, const osc_optimize_result *r,
                                   const osc_attempt *attempt)
{
    const osc_rewrite *rewrite = attempt->rewrite;
    switch (attempt->matching.outcome) {
    case OSC_REWRITE_NOT_CHOSEN:
        return "not chosen";
    case OSC_REWRITE_NEEDS_DEVICE:
        return rewrite->cuda_only ? "it is only for --ep cuda" : "it is only for a device";
    case OSC_REWRITE_DECLINED:
        return attempt->matching.first_near_miss;
    case OSC_REWRITE_NEEDS_OPSET:
        return osc_arena_printf(arena, "it needs opset %lld, and the model has %lld",
                                (long long)rewrite->least_opset, (long long)r->opset);
    case OSC_REWRITE_NEEDS_RELEASE:
        return osc_arena_printf(arena, "%s ONNX Runtime %s or later",
                                rewrite->uses_kernels ? "our kernels need" : "it needs",
                                osc_rewrite_least_release(rewrite));
    case OSC_REWRITE_NEEDS_CPU:
        if (rewrite->has_cuda_kernels)
            return "our kernels for it run on the CPU and on CUDA, but not on this device";
        return rewrite->uses_kernels
                   ? "our kernels run on the CPU, so they would pull this work off the device"
                   : "it helps only on the CPU";
    case OSC_REWRITE_NEEDS_KERNELS:
        return "it needs our kernels, which --kernels off rules out";
    case OSC_REWRITE_NEEDS_CUDA_KERNELS:
        return r->has_other_library
                   ? "it needs our CUDA kernels, which cannot be loaded beside the other library "
                     "of "
                     "operators"
                   : "it needs our CUDA kernels, and this ortscope was built without them; build "
                     "it where nvcc is on the PATH";
    case OSC_REWRITE_NEEDS_TIMING:
        return "our CUDA kernels are kept only if they are faster on this GPU, so leave out "
               "--keep-all";
    case OSC_REWRITE_NEEDS_ALLOWING:
        if (rewrite->needs_quality_limit || rewrite == osc_rewrites[OSC_FP32_TO_FP16])
            return osc_arena_printf(arena, "needs a limit such as %s, since %s",
                                    r->prompt_tokens && !has_encoder(r) ? "--quality kl=0.005"
                                    : r->prompt_tokens ? "--quality kl=0.005 with --data PATH"
                                                       : "--quality cosine=0.995 with --data PATH",
                                    rewrite->changes);
        return osc_arena_printf(arena, "needs --allow %s, since %s", rewrite->name,
                                rewrite->changes);
    case OSC_REWRITE_NO_MATCH:
    case OSC_REWRITE_APPLIED:
        break;
    }
    return "no match";
}

static const char *words_for_goal(osc_goal goal, osc_attempt_outcome outcome, const char *usual)
{
    if (osc_goal_is_a_cost(goal) && outcome == OSC_ATTEMPT_IS_SLOWER)
        return goal == OSC_GOAL_LOAD ? "it starts later" : "it takes more memory";
    if (osc_goal_is_a_cost(goal) && outcome == OSC_ATTEMPT_IS_FASTER)
        return goal == OSC_GOAL_LOAD ? "it starts sooner" : "it takes less memory";
    if (osc_goal_is_a_cost(goal) && outcome == OSC_ATTEMPT_MAKES_NO_DIFFERENCE)
        return goal == OSC_GOAL_LOAD ? "it starts no sooner" : "it saves no memory";
    if (goal == OSC_GOAL_MEMORY && outcome == OSC_ATTEMPT_LOSES_IN_PROFILE)
        return "no layer would get smaller";
    return usual;
}

static const char *reason(osc_arena *arena, const osc_optimize_result *r,
                          const osc_attempt *attempt)
{
    static const char *const words[] = {
        [OSC_ATTEMPT_OUT_OF_TIME] = "the deadline came first",
        [OSC_ATTEMPT_CANNOT_BE_CHECKED] = "the outputs cannot be checked",
        [OSC_ATTEMPT_DOES_NOT_RUN] = "the result does not run",
        [OSC_ATTEMPT_DOES_NOT_RUN_WITHOUT_KERNELS] = "the result does not run without our kernels",
        [OSC_ATTEMPT_CHANGES_OUTPUTS] = "the outputs differ",
        [OSC_ATTEMPT_MISSES_QUALITY] = "it misses the limit on the held-out requests",
        [OSC_ATTEMPT_FINDS_NO_ROOM] = "no layer can be quantized within the limit",
        [OSC_ATTEMPT_NEEDS_FP16] = "it applies only together with fp32-to-fp16",
        [OSC_ATTEMPT_FAILS_WHEN_TIMED] = "the result failed while it was timed",
        [OSC_ATTEMPT_LOSES_IN_PROFILE] =
            "it is slower here: in a profile, its nodes take longer than those that they replace",
        [OSC_ATTEMPT_IS_SLOWER] = "it is slower here",
        [OSC_ATTEMPT_HELPS_AND_HURTS] = "it helps one phase and hurts the other",
        [OSC_ATTEMPT_SLOWS_RUNS] = "it starts sooner, but every run is slower",
        [OSC_ATTEMPT_MAKES_NO_DIFFERENCE] = "it makes no difference here",
        [OSC_ATTEMPT_HAS_NO_CLEAR_GAIN] = "no clear gain; more --time may show one",
        [OSC_ATTEMPT_IS_FASTER] = "it is faster",
        [OSC_ATTEMPT_KEPT_UNTIMED] = "--keep-all",
    };
    osc_attempt_outcome outcome = attempt->outcome;
    if (outcome == OSC_ATTEMPT_NOT_APPLIED)
        return why_not_applied(arena, r, attempt);
    if (outcome == OSC_ATTEMPT_FINDS_NO_ROOM && attempt->rewrite == osc_rewrites[OSC_FP32_TO_FP16])
        return "no layer can be converted within the limit";
    if (attempt->detail)
        return osc_arena_printf(arena, "%s: %s", words[outcome],
                                osc_one_line(arena, attempt->detail));
    bool is_shared = attempt->raced_with_others && outcome >= OSC_ATTEMPT_IS_SLOWER;
    return osc_arena_printf(arena, "%s%s", is_shared ? "together with other rewrites, " : "",
                            words_for_goal(r->goal, outcome, words[outcome]));
}

static bool has_found_something(const osc_attempt *attempt)
{
    return attempt->matching.matches || attempt->matching.near_misses;
}

static void add_rewrites_data(osc_report *report, const osc_optimize_result *r)
{
    osc_table *data = osc_report_data(
        report, "rewrites",
        "name,matches,kept,reason,declined,speedup,speedup_low,speedup_high,prefill_speedup,"
        "max_abs_error,estimated_speedup,estimated_prefill_speedup,goal_ratio",
        true);
    for (const osc_attempt *a = r->attempts; a < r->attempts + OSC_REWRITE_COUNT; a++) {
        osc_interval gain = speedup(a->results, main_metric(r));
        OSC_CELLS(data, osc_text(a->rewrite->name),
                  osc_count(a->was_matched ? (double)a->matching.matches : NAN),
                  osc_flag(osc_attempt_is_kept(a)), osc_text(reason(&report->arena, r, a)),
                  osc_count(a->was_matched ? (double)a->matching.near_misses : NAN),
                  osc_number(gain.value), osc_number(gain.low), osc_number(gain.high),
                  osc_number(speedup(a->results, OSC_FIRST_TOKEN).value),
                  osc_number(a->max_abs_error), osc_number(a->estimated_speedups[main_metric(r)]),
                  osc_number(a->estimated_speedups[OSC_FIRST_TOKEN]),
                  osc_number(a->goal_result.ratio.value));
    }
}

static osc_cell speedup_cell(osc_arena *arena, const osc_attempt *attempt, osc_metric metric)
{
    osc_interval measured = speedup(attempt->results, metric);
    double estimated = attempt->estimated_speedups[metric];
    if (!isnan(measured.value))
        return osc_text(osc_ratio_text(arena, measured));
    return isnan(estimated) ? osc_blank()
                            : osc_text(osc_arena_printf(arena, "%.2fx, estimated", estimated));
}

static void add_rewrite_notes(osc_report *report, const osc_attempt *attempt)
{
    const osc_rewrite_result *matching = &attempt->matching;
    if (matching->first_near_miss)
        osc_report_note(report, "%s left out %s; for one, %s.", attempt->rewrite->name,
                        osc_show_many(matching->near_misses, "likely place").text,
                        matching->first_near_miss);
    osc_report_notes(report, &matching->notes);
}

static const char *rewrite_columns(const osc_optimize_result *r)
{
    if (osc_goal_is_a_cost(r->goal))
        return r->goal == OSC_GOAL_LOAD ? "Rewrite,Matches,Kept,First answer ratio,Speed-up"
                                        : "Rewrite,Matches,Kept,Peak ratio,Speed-up";
    return r->prompt_tokens ? "Rewrite,Matches,Kept,Decode speed-up,Prefill speed-up"
                            : "Rewrite,Matches,Kept,Speed-up";
}

static void add_rewrites_screen(osc_report *report, const osc_optimize_result *r)
{
    osc_arena *arena = &report->arena;
    osc_table *screen = osc_report_screen(report, rewrite_columns(r));
    osc_buf for_cpu = {.arena = arena};
    for (const osc_attempt *a = r->attempts; a < r->attempts + OSC_REWRITE_COUNT; a++) {
        if (!has_found_something(a))
            continue;
        if (a->matching.outcome == OSC_REWRITE_NEEDS_CPU) {
            osc_buf_join(&for_cpu, ", ", a->rewrite->name);
            continue;
        }
        OSC_CELLS(screen, osc_text(a->rewrite->name), osc_count(a->matching.matches),
                  osc_flag(osc_attempt_is_kept(a)));
        osc_interval saving = a->goal_result.ratio;
        if (osc_goal_is_a_cost(r->goal))
            OSC_CELLS(screen,
                      isnan(saving.value) ? osc_blank() : osc_text(osc_ratio_text(arena, saving)),
                      speedup_cell(arena, a, OSC_WHOLE));
        else if (r->prompt_tokens)
            OSC_CELLS(screen, speedup_cell(arena, a, OSC_DECODE_STEP),
                      speedup_cell(arena, a, OSC_FIRST_TOKEN));
        else
            OSC_CELLS(screen, speedup_cell(arena, a, OSC_WHOLE));
        if (osc_attempt_is_kept(a))
            add_rewrite_notes(report, a);
        else
            osc_report_line(report, "Not kept", "%s: %s", a->rewrite->name, reason(arena, r, a));
    }
    if (for_cpu.len)
        osc_report_line(report, "Not kept", "%s: only for the CPU", osc_buf_string(&for_cpu));
}

void osc_view_optimize_attempts(osc_report *report, const osc_optimize_result *r)
{
    add_rewrites_data(report, r);
    add_rewrites_screen(report, r);
}

static osc_cell saving_cell(osc_arena *arena, osc_goal goal, const osc_attempt *attempt)
{
    if (!osc_goal_is_a_cost(goal) || isnan(attempt->goal_result.ratio.value))
        return osc_blank();
    return osc_text(
        osc_arena_printf(arena, "%s the %s", osc_ratio_text(arena, attempt->goal_result.ratio),
                         goal == OSC_GOAL_LOAD ? "time to a first answer" : "peak memory"));
}

/* For the page, which opens with them. */
static void add_kept_rewrites(osc_report *report, const osc_optimize_result *r)
{
    osc_arena *arena = &report->arena;
    osc_table *chart = osc_report_chart(
        report, "kept_rewrites", "name,summary,matches,speedup,prefill_speedup,nodes,saving");
    for (const osc_attempt *a = r->attempts; a < r->attempts + OSC_REWRITE_COUNT; a++) {
        if (!osc_attempt_is_kept(a))
            continue;
        /* They were listed from the graph's end to its start. */
        osc_texts nodes = {0};
        for (size_t i = a->matching.replaced_nodes.len; i-- > 0;)
            OSC_PUSH(arena, nodes, a->matching.replaced_nodes.at[i]);
        OSC_CELLS(chart, osc_text(a->rewrite->name), osc_text(a->rewrite->summary),
                  osc_count(a->matching.matches), speedup_cell(arena, a, main_metric(r)),
                  r->prompt_tokens ? speedup_cell(arena, a, OSC_FIRST_TOKEN) : osc_blank(),
                  osc_list(&nodes), saving_cell(arena, r->goal, a));
    }
}

static void add_speedup(osc_table *record, const char *key, const osc_optimize_result *r,
                        osc_metric metric)
{
    osc_interval gain = {.value = 1, .low = 1, .high = 1};
    if (r->is_changed || (metric == OSC_FIRST_TOKEN && !r->prompt_tokens))
        gain = r->is_timed ? speedup(r->rows[1].variant.results, metric) : OSC_NO_INTERVAL;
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
    add_speedup(record, "speedup", r, main_metric(r));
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

static void add_headline(osc_report *report, const osc_optimize_result *r)
{
    osc_arena *arena = &report->arena;
    const osc_race_result *results = r->rows[1].variant.results;
    const char *in = osc_basename(r->input_path), *out = r->output_path;
    if (!r->is_changed)
        osc_report_headline(report, "%s: %s is an unchanged copy of %s",
                            r->missed_deadline_ns ? "Out of time" : "Nothing to gain", out, in);
    else if (!r->is_timed)
        osc_report_headline(report, "Out of time: %s is checked, but not timed against %s", out,
                            in);
    else if (osc_goal_is_a_cost(r->goal))
        osc_report_headline(
            report, "%s %s; %s%s", out,
            osc_cost_gain_text(arena, r->goal, &r->rows[0].variant, &r->rows[1].variant),
            osc_time_cost_text(arena, &r->rows[1].variant), osc_quality_clause(arena, r));
    else if (r->prompt_tokens)
        osc_report_headline(
            report, "%s against %s: decoding is %s, and the %s is %s%s", out, in,
            gain_text(arena, &results[OSC_DECODE_STEP]), has_encoder(r) ? "first token" : "prefill",
            gain_text(arena, &results[OSC_FIRST_TOKEN]), osc_quality_clause(arena, r));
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
        has_matched |= has_found_something(&r->attempts[i]);
    if (!has_matched)
        osc_report_line(report, "Why", "no rewrite that was tried matches anything in this graph");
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
                        r->folder->is_genai ? "through genai"
                        : has_encoder(r)    ? "with the encoder"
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
                    osc_ratio_text(&report->arena, speedup(variant->results, OSC_WHOLE)),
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
    osc_view_optimize_quality(report, r, main_metric(r));
    add_generation(report, r);
    osc_view_optimize_gains(report, r, main_metric(r));
    osc_view_optimize_attempts(report, r);
    add_kept_rewrites(report, r);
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

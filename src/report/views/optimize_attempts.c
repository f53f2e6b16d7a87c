/* Words the outcome of each rewrite. */
#include "report/views/optimize_attempts.h"

#include "base/units.h"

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
            return osc_arena_printf(
                arena, "needs a limit such as --quality %s%s, since %s",
                r->prompt_tokens ? "kl=0.005" : r->usual_limit,
                r->prompt_tokens && !osc_result_has_encoder(r) ? "" : " with --data PATH",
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

static void add_rewrites_data(osc_report *report, const osc_optimize_result *r)
{
    osc_table *data = osc_report_data(
        report, "rewrites",
        "name,matches,kept,reason,declined,speedup,speedup_low,speedup_high,prefill_speedup,"
        "max_abs_error,estimated_speedup,estimated_prefill_speedup,goal_ratio",
        true);
    for (const osc_attempt *a = r->attempts; a < r->attempts + OSC_REWRITE_COUNT; a++) {
        osc_interval gain = osc_speedup(a->results, osc_main_metric(r));
        OSC_CELLS(data, osc_text(a->rewrite->name),
                  osc_count(a->was_matched ? (double)a->matching.matches : NAN),
                  osc_flag(osc_attempt_is_kept(a)), osc_text(reason(&report->arena, r, a)),
                  osc_count(a->was_matched ? (double)a->matching.near_misses : NAN),
                  osc_number(gain.value), osc_number(gain.low), osc_number(gain.high),
                  osc_number(osc_speedup(a->results, OSC_FIRST_TOKEN).value),
                  osc_number(a->max_abs_error),
                  osc_number(a->estimated_speedups[osc_main_metric(r)]),
                  osc_number(a->estimated_speedups[OSC_FIRST_TOKEN]),
                  osc_number(a->goal_result.ratio.value));
    }
}

static osc_cell speedup_cell(osc_arena *arena, const osc_attempt *attempt, osc_metric metric)
{
    osc_interval measured = osc_speedup(attempt->results, metric);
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
        if (!osc_attempt_found_something(a))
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

void osc_view_kept_rewrites(osc_report *report, const osc_optimize_result *r)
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
                  osc_count(a->matching.matches), speedup_cell(arena, a, osc_main_metric(r)),
                  r->prompt_tokens ? speedup_cell(arena, a, OSC_FIRST_TOKEN) : osc_blank(),
                  osc_list(&nodes), saving_cell(arena, r->goal, a));
    }
}

/* Lists the rules, checks each, and ranks their findings. */
#include "diagnose/rules/context.h"

#include "base/sort.h"

extern const osc_rule osc_rule_logged_failure, osc_rule_provider_not_used,
    osc_rule_shader_recompile, osc_rule_thread_contention, osc_rule_cpu_fallback,
    osc_rule_graph_partitions, osc_rule_host_device_copies, osc_rule_underused_gpu,
    osc_rule_denormals, osc_rule_quantized_slow_path, osc_rule_fp16_on_cpu, osc_rule_constant_work,
    osc_rule_loop_overhead, osc_rule_beam_search_refeed, osc_rule_unused_logits,
    osc_rule_attention_dominates, osc_rule_kv_cache_copies, osc_rule_slow_attention_kernel,
    osc_rule_layout_churn, osc_rule_fusion_available, osc_rule_slow_kernel,
    osc_rule_unfused_attention, osc_rule_memory_bound, osc_rule_cold_start,
    osc_rule_profiler_overhead, osc_rule_changing_shapes, osc_rule_unjudged_operator,
    osc_rule_slow_load, osc_rule_high_memory, osc_rule_padding_waste,
    osc_rule_quantization_available, osc_rule_slow_convolutions, osc_rule_fp16_available,
    osc_rule_optimized_for_cpu;

const osc_rule *const osc_rules[] = {
    &osc_rule_logged_failure,
    &osc_rule_provider_not_used,
    &osc_rule_shader_recompile,
    &osc_rule_thread_contention,
    &osc_rule_cpu_fallback,
    &osc_rule_graph_partitions,
    &osc_rule_host_device_copies,
    &osc_rule_underused_gpu,
    &osc_rule_slow_convolutions,
    &osc_rule_denormals,
    &osc_rule_quantized_slow_path,
    &osc_rule_fp16_on_cpu,
    &osc_rule_constant_work,
    &osc_rule_loop_overhead,
    &osc_rule_beam_search_refeed,
    &osc_rule_unused_logits,
    &osc_rule_attention_dominates,
    &osc_rule_kv_cache_copies,
    &osc_rule_slow_attention_kernel,
    &osc_rule_fusion_available,
    &osc_rule_layout_churn,
    &osc_rule_slow_kernel,
    &osc_rule_unfused_attention,
    &osc_rule_memory_bound,
    &osc_rule_padding_waste,
    &osc_rule_unjudged_operator,
    &osc_rule_slow_load,
    &osc_rule_high_memory,
    &osc_rule_cold_start,
    &osc_rule_profiler_overhead,
    &osc_rule_changing_shapes,
    &osc_rule_optimized_for_cpu,
    &osc_rule_quantization_available,
    &osc_rule_fp16_available,
};
const size_t osc_rule_count = OSC_COUNT_OF(osc_rules);

static bool has_more_at_stake(const void *context, uint32_t a, uint32_t b)
{
    const osc_finding *x = (const osc_finding *)context + a, *y = (const osc_finding *)context + b;
    if (x->rule->is_offer != y->rule->is_offer)
        return y->rule->is_offer;
    if (isnan(x->at_stake_ns) && isnan(y->at_stake_ns))
        return x->severity > y->severity;
    if (!isnan(x->generation_share) && !isnan(y->generation_share))
        return x->generation_share > y->generation_share;
    if (!isnan(x->program_share) && !isnan(y->program_share))
        return x->program_share > y->program_share;
    return isnan(y->at_stake_ns) || x->at_stake_ns > y->at_stake_ns;
}

osc_findings osc_rank_findings(osc_arena *arena, osc_findings found)
{
    osc_findings ranked = {0};
    osc_ids order = {0};
    for (uint32_t i = 0; i < found.len; i++)
        OSC_PUSH(arena, order, i);
    osc_sort_ids(arena, &order, has_more_at_stake, found.at);
    for (size_t i = 0; i < OSC_MIN(order.len, found.len); i++)
        OSC_PUSH(arena, ranked, found.at[order.at[i]]);
    return ranked;
}

osc_findings osc_diagnose(osc_arena *arena, const osc_facts *facts)
{
    osc_findings found = {0};
    /* Without nodes, nothing tells the model's work from the rest of the program's. */
    if (osc_trace_is_of_nsight(facts->timeline->trace))
        return found;
    /* The rules know ORT's kernels, and QNN's file has neither those nor shapes. */
    if (osc_trace_has_qnn(facts->timeline->trace))
        return found;
    /* The graph that the user gave says nothing of a program's other models. */
    osc_facts without_source = *facts;
    without_source.source = NULL;
    osc_matcher matcher = {.arena = arena, .facts = facts},
                no_matcher = {.arena = arena, .facts = &without_source};
    for (size_t s = 0; s < facts->scopes.len; s++) {
        const osc_scope *scope = &facts->scopes.at[s];
        bool has_source = osc_join_covers(&facts->join, scope->label);
        osc_diagnosis c = {.arena = arena,
                           .facts = has_source ? facts : &without_source,
                           .live = facts->live,
                           .timeline = facts->timeline,
                           .log = &facts->timeline->trace->log,
                           .label = scope->label,
                           .steps = &scope->steps,
                           .attention = &scope->attention,
                           .search = &scope->search,
                           .capture = &scope->capture,
                           .explained = OSC_NEW(arena, bool, scope->steps.count),
                           .matcher = has_source ? &matcher : &no_matcher,
                           .findings = &found};
        bool new_model = scope->label != OSC_NONE;
        for (size_t i = 0; i < s; i++)
            new_model &= facts->scopes.at[i].label != scope->label;
        for (size_t r = 0; c.explained && r < osc_rule_count; r++) {
            c.rule = osc_rules[r];
            if (!s || (scope->selected ? c.rule->each_phase || (new_model && c.rule->each_model)
                                       : c.rule->even_warmup))
                c.rule->check(&c);
        }
    }
    return osc_rank_findings(arena, found);
}

osc_severity osc_worst_severity(const osc_findings *findings)
{
    osc_severity worst = OSC_NO_FINDING;
    for (size_t i = 0; i < findings->len; i++)
        if (!findings->at[i].rule->is_offer)
            worst = OSC_MAX(worst, findings->at[i].severity);
    return worst;
}

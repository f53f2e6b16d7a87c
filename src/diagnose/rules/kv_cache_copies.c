/* A KV cache that is copied in every step. */
#include "diagnose/rules/attention_waste.h"

/* Fusing the whole block saves more than grouping its queries, but needs a cache that grows. */
static osc_remedy choose_remedy(osc_diagnosis *c, const osc_suspects *copies, bool repeats)
{
    osc_remedy fused = osc_attention_remedy(c, copies, "Concat Expand Tile");
    if (fused.applies == OSC_APPLIES || fused.kind == OSC_REMEDY_SETTING || !repeats)
        return fused;
    osc_remedy grouped = osc_rewrite_remedy(c, "kv-repeat", copies, "Expand Tile");
    return grouped.applies != OSC_APPLIES && osc_steps_append_to_cache(c->steps) ? fused : grouped;
}

static void check(osc_diagnosis *c)
{
    osc_suspects nodes = {0};
    osc_cache_copies copies = osc_suspect_cache_copies(c, &nodes);
    if (!osc_matters(c, &nodes) || osc_attention_failed_guard(c))
        return;
    osc_remedy remedy = choose_remedy(c, &nodes, copies.repeats_heads);
    osc_finding_draft draft = {
        .suspects = &nodes,
        .message = osc_say(
            c,
            "In %s (%s), the average run copies %s of keys and values%s. That grows with the "
            "context.",
            osc_say_ops(c, &nodes), osc_show_many(nodes.steps.len, "node").text,
            osc_show_bytes(copies.bytes).text,
            copies.repeats_heads ? ", repeating them for each query head" : ""),
        .remedy = remedy,
        .fix = osc_say_attention_fix(c, &remedy),
    };
    osc_raise(c, &draft);
}

const osc_rule osc_rule_kv_cache_copies = {
    .id = "kv-cache-copies",
    .summary = "The KV cache is copied in every step.",
    .evidence = "A model with attention has a Concat that appends to a longer cache, an Expand "
                "that repeats the cache's heads, or a Transpose of the result. If "
                "attention-dominates is raised, it reports these nodes instead.",
    .stake = "The time of those nodes.",
    .advice = "Run `ortscope optimize`. On the CPU, its fused-attention rewrite inserts ortscope's "
              "own operator. On a device or with `--kernels off`, its decoder-attention rewrite "
              "inserts GroupQueryAttention, which needs 16-bit floats on CUDA. Both still copy the "
              "cache once in each step. To avoid that copy, bind the past input and the present "
              "output to one buffer, as onnxruntime-genai does.",
    .each_phase = true,
    .check = check,
};

/* A KV cache that is copied in every step. */
#include "diagnose/rules/context.h"

/* [batch, heads, 1, keys, size] repeated along its third axis, once for each query head. */
static bool repeats_heads(const osc_step *step)
{
    const osc_shape *in = osc_step_input(step, 0), *out = osc_step_output(step, 0);
    return osc_step_is(step, "Expand Tile") && in->rank == 5 && out->rank == 5 &&
           in->dims[2] == 1 && out->dims[2] > 1 && in->dims[3] == out->dims[3] &&
           osc_dtype_is_float(in->type);
}

/* Fusing the whole block saves more than grouping its queries, but needs a cache that grows. */
static osc_remedy choose_remedy(osc_diagnosis *c, const osc_suspects *copies, bool repeats)
{
    osc_remedy fused = osc_rewrite_remedy(c, "decoder-attention", copies, "Concat Expand Tile");
    if (fused.applies == OSC_APPLIES || !repeats)
        return fused;
    osc_remedy grouped = osc_rewrite_remedy(c, "kv-repeat", copies, "Expand Tile");
    return grouped.applies != OSC_APPLIES && osc_steps_append_to_cache(c->steps) ? fused : grouped;
}

static void check(osc_diagnosis *c)
{
    int64_t keys = 0;
    /* The first two blocks cover a layer's self-attention and its cross-attention. */
    for (size_t i = 0; i < OSC_MIN(c->attention->len, 2); i++)
        OSC_EACH_STEP (c->steps, step)
            if (!keys && c->attention->at[i].queries < c->attention->at[i].keys &&
                osc_step_cache_length(step, false) == c->attention->at[i].keys)
                keys = c->attention->at[i].keys;
    osc_suspects copies = {0};
    double bytes = 0;
    bool repeats = false;
    OSC_EACH_STEP (c->steps, step) {
        const osc_step *before = osc_step_before(step, 0, "Reshape Unsqueeze");
        bool turns = osc_same(step->op, "Transpose") && before &&
                     (repeats_heads(before) || osc_step_cache_length(before, false) == keys);
        if (!c->attention->len ||
            !(repeats_heads(step) ||
              (keys && (turns || osc_step_cache_length(step, false) == keys))))
            continue;
        repeats |= repeats_heads(step);
        osc_suspect(c, &copies, step, 1);
        /* The step's shapes are one run's, but its cost is the mean over runs, as its time is. */
        double written = osc_shape_bytes(osc_step_output(step, 0));
        double read =
            osc_same(step->op, "Concat") ? written : osc_shape_bytes(osc_step_input(step, 0));
        bytes += step->cost.bytes * written / (written + read);
    }
    if (osc_matters(c, &copies)) {
        osc_remedy remedy = choose_remedy(c, &copies, repeats);
        const char *lead =
            osc_same(remedy.name, "kv-repeat")
                ? "Group the queries by KV head, so that keys and values are not repeated"
                : OSC_FIX_GROUPED_ATTENTION;
        osc_finding_draft draft = {
            .suspects = &copies,
            .message = osc_say(
                c,
                "In %s (%s), the average run copies %s of keys and values%s. That grows with the "
                "context.",
                osc_say_ops(c, &copies), osc_show_many(copies.steps.len, "node").text,
                osc_show_bytes(bytes).text, repeats ? ", repeating them for each query head" : ""),
            .remedy = remedy,
            .fix = osc_say_rewrite_fix(c, &remedy, lead, OSC_FIX_GROUPED_EXPORT),
        };
        osc_raise(c, &draft);
    }
}

const osc_rule osc_rule_kv_cache_copies = {
    .id = "kv-cache-copies",
    .summary = "The KV cache is copied in every step.",
    .evidence = "In a model with attention: a Concat that appends to a longer cache, an Expand "
                "that repeats its heads, or a Transpose of the result.",
    .stake = "The time of those nodes.",
    .advice = "Use GroupQueryAttention. The decoder-attention rewrite leaves one copy in each "
              "step. To avoid that one too, build the model with onnxruntime-genai, which keeps "
              "past and present in one buffer.",
    .each_phase = true,
    .check = check,
};

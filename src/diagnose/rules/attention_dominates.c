/* A decode step whose time goes to attention over a long context. */
#include "diagnose/rules/attention_waste.h"

#define LEAST_SHARE (1 / 3.0)
/* A smaller KV cache stays in the processor's caches. */
#define LEAST_CACHE_BYTES 8e6
/* A step may have a few queries: those of a group of heads, or of tokens that it verifies. */
enum { MOST_QUERIES = 16, LEAST_KEYS = 256 };

/* Our kernel's time, in readings of the cache. The first is its target in `make bench`, and the
 * second was measured on SmolLM2 at a context of 1,024. */
#define READINGS_IF_SHARED 1.6
#define READINGS_IF_COPIED 2.5
/* The measured bandwidth is only the best of a few tries, so less than this proves nothing. */
#define LEAST_PART_SAVED 0.2

typedef struct {
    osc_suspects nodes;
    double ns, cache_bytes, keys;
    double reading_ns;   /* of the cache, once; NaN if the bandwidth is unknown */
    bool keys_are_fixed; /* the most keys are an encoder's, and not those of a growing cache */
    bool is_spelled_out, is_ours, copies_cache;
} attention_time;

/* A trace may come from any machine. Its own yardstick is how fast it reads float weights. */
static double bandwidth(const osc_diagnosis *c)
{
    if (c->live)
        return c->live->limits.all_threads.bytes_per_ns;
    double bytes = 0, ns = 0;
    OSC_EACH_STEP (c->steps, step) {
        if (osc_step_weight_bits(step) >= 16) {
            bytes += step->cost.bytes;
            ns += step->ns;
        }
    }
    return bytes >= LEAST_CACHE_BYTES ? bytes / ns : NAN;
}

static bool is_decode_step(const osc_attention_block *block)
{
    return block->anchor->on_cpu && !(block->anchor->cost.calls > 1) && block->queries > 0 &&
           block->queries <= MOST_QUERIES && block->cache_bytes > 0;
}

static bool appends_to_cache(const osc_attention_block *block)
{
    for (size_t i = 0; i < block->parts.len; i++)
        if (osc_step_cache_length(block->parts.at[i], true) > 0)
            return true;
    return block->has_cache;
}

static attention_time sum_attention(osc_diagnosis *c)
{
    attention_time sum = {.is_ours = true};
    bool has_cache = osc_steps_append_to_cache(c->steps);
    for (size_t b = 0; b < c->attention->len; b++) {
        const osc_attention_block *block = &c->attention->at[b];
        if (!is_decode_step(block))
            continue;
        osc_suspect(c, &sum.nodes, block->anchor, 1);
        for (size_t i = 0; i < block->parts.len; i++)
            osc_suspect(c, &sum.nodes, block->parts.at[i], 1);
        sum.cache_bytes += block->cache_bytes;
        if (block->mean_keys > sum.keys) {
            sum.keys = block->mean_keys;
            sum.keys_are_fixed = !appends_to_cache(block);
        }
        sum.is_spelled_out |= block->scores != NULL;
        sum.is_ours &= block->is_ours;
        sum.copies_cache |= block->copies_cache;
        has_cache |= block->has_cache;
    }
    if (!has_cache)
        return (attention_time){0};
    if (sum.is_spelled_out) {
        sum.copies_cache |= osc_suspect_cache_copies(c, &sum.nodes).bytes > 0;
        osc_suspect_attention_glue(c, &sum.nodes);
    }
    for (size_t i = 0; i < sum.nodes.steps.len; i++)
        sum.ns += sum.nodes.steps.at[i]->ns;
    sum.reading_ns = sum.cache_bytes / bandwidth(c);
    return sum;
}

static const char *say_evidence(osc_diagnosis *c, const attention_time *sum)
{
    return osc_say(
        c, "%s %s tokens, attention takes %s, or %s of a step. %s",
        sum->keys_are_fixed ? "Over an input of" : "At a context of",
        osc_show_count(round(sum->keys)).text, osc_show_time(sum->ns).text,
        osc_show_share(fmin(sum->ns / c->steps->run_ns, 1)).text,
        isnan(sum->reading_ns)
            ? osc_say(c, "The KV cache holds %s.", osc_show_bytes(sum->cache_bytes).text)
            : osc_say(c, "Reading its %s of keys and values once would take %s, at %s %s GB/s.",
                      osc_show_bytes(sum->cache_bytes).text, osc_show_time(sum->reading_ns).text,
                      c->live ? "this machine's" : "this trace's",
                      osc_show_number(sum->cache_bytes / sum->reading_ns).text));
}

/* What any fused operator saves. */
static double waste_ns(osc_diagnosis *c)
{
    osc_suspects waste = {0};
    osc_suspect_cache_copies(c, &waste);
    osc_suspect_attention_glue(c, &waste);
    return waste.ns;
}

/* False if no rewrite would help. `*obstacle` may then say why. */
static bool advise_rewrite(osc_diagnosis *c, const attention_time *sum, osc_finding_draft *draft,
                           const char **obstacle)
{
    double saved_ns =
        sum->ns - sum->reading_ns * (sum->copies_cache ? READINGS_IF_COPIED : READINGS_IF_SHARED);
    if (sum->is_ours || (!sum->is_spelled_out && saved_ns < LEAST_PART_SAVED * sum->ns))
        return false;
    osc_remedy remedy = sum->is_spelled_out
                            ? osc_attention_remedy(c, &sum->nodes, OSC_SOFTMAXES)
                            : osc_rewrite_remedy(c, "fused-attention", &sum->nodes, NULL);
    if (remedy.applies == OSC_DOES_NOT_APPLY) {
        *obstacle = osc_say_obstacle(c, &remedy);
        return false;
    }
    double least_ns = sum->is_spelled_out ? waste_ns(c) : NAN;
    draft->at_stake_ns =
        osc_same(remedy.name, "decoder-attention") ? least_ns : fmax(saved_ns, least_ns);
    draft->remedy = remedy;
    draft->fix = osc_say_attention_fix(c, &remedy);
    /* On its usual short prompt, `optimize` might see no gain. */
    if (remedy.kind == OSC_REMEDY_REWRITE && c->live && c->live->prompt_tokens)
        draft->fix =
            osc_say(c, "%s --prompt-tokens %lld", draft->fix, (long long)c->live->prompt_tokens);
    return true;
}

static void advise_by_hand(const attention_time *sum, osc_finding_draft *draft)
{
    if (sum->copies_cache) {
        draft->at_stake_ns = fmin(sum->reading_ns * (READINGS_IF_COPIED - READINGS_IF_SHARED),
                                  sum->ns * (1 - READINGS_IF_SHARED / READINGS_IF_COPIED));
        draft->remedy = osc_setting_remedy("past_present_share_buffer");
        draft->fix =
            "Each step also copies the cache. Make it as long as it may get, and bind past "
            "and present to that one buffer. With onnxruntime-genai, set "
            "search.past_present_share_buffer in genai_config.json.";
        return;
    }
    draft->at_stake_ns = sum->ns / 2;
    draft->inherent = true;
    draft->remedy = osc_manual_remedy("shorten-context");
    draft->fix = "Shorten the context: half as many tokens would save the time at stake. A model "
                 "with fewer KV heads, or with a sliding window, reads less too.";
}

static void check(osc_diagnosis *c)
{
    attention_time sum = sum_attention(c);
    if (sum.keys < LEAST_KEYS || sum.cache_bytes < LEAST_CACHE_BYTES ||
        sum.ns < LEAST_SHARE * c->steps->run_ns)
        return;
    osc_finding_draft draft = {.suspects = &sum.nodes, .message = say_evidence(c, &sum)};
    const char *obstacle = NULL;
    if (!advise_rewrite(c, &sum, &draft, &obstacle)) {
        /* Spelled-out attention that cannot be fused may still lose some of its copies. */
        if (sum.is_spelled_out)
            return;
        advise_by_hand(&sum, &draft);
        draft.fix = obstacle ? osc_say(c, "%s %s", draft.fix, obstacle) : draft.fix;
    }
    draft.unmeasured = !(draft.at_stake_ns > 0);
    osc_raise(c, &draft);
}

const osc_rule osc_rule_attention_dominates = {
    .id = "attention-dominates",
    .summary = "Much of a decode step goes to attention over a long context.",
    .evidence = "On the CPU, attention takes a third of a decode step or more. It covers at least "
                "256 keys, and 8 MB of keys and values. The rule compares its time with that of "
                "reading those bytes once. A live run uses this machine's measured bandwidth for "
                "that, and a trace the rate at which its float weights were read. Spelled-out "
                "attention includes its copies and small nodes. If no rewrite can fuse it, "
                "kv-cache-copies and unfused-attention report those instead.",
    .stake = "The time beyond what ortscope's own kernel would need. That kernel takes as long as "
             "reading the cache 1.6 times, or 2.5 times if the cache is copied. If the fix is the "
             "decoder-attention rewrite, only the copies and small nodes count. If no rewrite "
             "helps, only the copy of the cache counts. With no such copy, half of the time "
             "counts, and the finding is only info.",
    .advice = "Run `ortscope optimize`. Its fused-attention rewrite replaces spelled-out attention "
              "and GroupQueryAttention. After that, bind the cache's past input and its present "
              "output to one buffer, and shorten the context.",
    .each_phase = true,
    .check = check,
};

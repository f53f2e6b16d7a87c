/* Collects the copies and the small nodes that spelled-out attention adds to its two products. */
#include "diagnose/rules/attention_waste.h"

#include "base/provider.h"

/* A fused kernel still does the products and the exponentials. It saves the passes between them:
 * on minilm that is 78% of the nodes and 5% of the time. */
#define SOFTMAX_PART_SAVED 0.5

static osc_str module_of(const osc_step *step)
{
    const char *slash = strrchr(step->name, '/');
    return (osc_str){step->name, slash ? (size_t)(slash - step->name) : 0};
}

static void add_block(osc_diagnosis *c, osc_suspects *saved, const osc_attention_block *block)
{
    osc_suspect(c, saved, block->anchor, SOFTMAX_PART_SAVED);
    for (const osc_step *step = block->scores->next; step && step < block->mixing;
         step = step->next)
        if (step->kind != OSC_OP_MATMUL)
            osc_suspect(c, saved, step, 1);
    const osc_step *heads[] = {osc_step_before(block->scores, 0, "Mul Div"),
                               osc_step_before(block->scores, 1, "Mul Div"),
                               osc_step_before(block->mixing, 1, ""), block->mixing->next};
    for (size_t i = 0; i < OSC_COUNT_OF(heads); i++)
        if (osc_step_is(heads[i], "Transpose"))
            osc_suspect(c, saved, heads[i], 1);
}

size_t osc_suspect_attention_glue(osc_diagnosis *c, osc_suspects *suspects)
{
    osc_intern modules = {.arena = c->arena};
    size_t blocks = 0;
    for (const osc_attention_block *b = c->attention->at;
         b && b < c->attention->at + c->attention->len; b++) {
        if (!b->scores)
            continue;
        blocks++;
        add_block(c, suspects, b);
        if (osc_mentions(osc_after_last_slash(osc_str_copy(c->arena, module_of(b->anchor))),
                         "att self"))
            osc_intern_add(&modules, module_of(b->anchor));
    }
    /* The rest of an attention module is head splitting, rotary embedding and their shapes. */
    OSC_EACH_STEP (c->steps, step)
        if (step->kind != OSC_OP_MATMUL && step->kind != OSC_OP_CONV &&
            step->kind != OSC_OP_UNKNOWN && osc_intern_find(&modules, module_of(step)) != OSC_NONE)
            osc_suspect(c, suspects, step, 1);
    return blocks;
}

osc_cache_copies osc_suspect_cache_copies(osc_diagnosis *c, osc_suspects *suspects)
{
    int64_t keys = 0;
    /* The first two blocks cover a layer's self-attention and its cross-attention. */
    for (size_t i = 0; i < OSC_MIN(c->attention->len, 2); i++)
        OSC_EACH_STEP (c->steps, step)
            if (!keys && c->attention->at[i].queries < c->attention->at[i].keys &&
                osc_step_cache_length(step, false) == c->attention->at[i].keys)
                keys = c->attention->at[i].keys;
    osc_cache_copies copies = {0};
    OSC_EACH_STEP (c->steps, step) {
        const osc_step *before = osc_step_before(step, 0, "Reshape Unsqueeze");
        bool transposes =
            osc_same(step->op, "Transpose") && before &&
            (osc_step_head_repeats(before) || osc_step_cache_length(before, false) == keys);
        if (!c->attention->len ||
            !(osc_step_head_repeats(step) ||
              (keys && (transposes || osc_step_cache_length(step, false) == keys))))
            continue;
        copies.repeats_heads |= osc_step_head_repeats(step) > 0;
        osc_suspect(c, suspects, step, 1);
        /* The step's shapes are one run's, but its cost is the mean over runs, as its time is. */
        double written = osc_shape_bytes(osc_step_output(step, 0));
        double read =
            osc_same(step->op, "Concat") ? written : osc_shape_bytes(osc_step_input(step, 0));
        copies.bytes += step->cost.bytes * written / (written + read);
    }
    return copies;
}

osc_remedy osc_attention_remedy(osc_diagnosis *c, const osc_suspects *suspects, const char *ops)
{
    osc_remedy ours = osc_rewrite_remedy(c, "fused-attention", suspects, ops);
    bool kernels_can_run = !c->steps->has_device && !(c->live && c->live->without_kernels);
    if (ours.kind == OSC_REMEDY_SETTING || (kernels_can_run && ours.applies != OSC_DOES_NOT_APPLY))
        return ours;
    osc_remedy stock = osc_rewrite_remedy(c, "decoder-attention", suspects, ops);
    return kernels_can_run && stock.applies == OSC_DOES_NOT_APPLY ? ours : stock;
}

bool osc_attention_runs_on_cuda(const osc_diagnosis *c)
{
    return c->attention->len && osc_same_provider(c->attention->at[0].anchor->provider, "CUDA");
}

bool osc_attention_failed_guard(const osc_diagnosis *c)
{
    for (size_t i = 0; i < c->attention->len; i++)
        if (c->attention->at[i].scores && osc_step_is_guarded(c->attention->at[i].anchor))
            return true;
    return false;
}

static const char *say_lead(const char *rewrite, bool needs_fp16)
{
    if (osc_same(rewrite, "kv-repeat"))
        return "Group the queries by KV head, so that keys and values are not repeated";
    if (osc_same(rewrite, "stock-attention"))
        return "Turn it into MultiHeadAttention, and measure the gain";
    if (osc_same(rewrite, "fused-attention"))
        return "Use ortscope's attention, which reads the keys and values once and loses no "
               "precision";
    return needs_fp16 ? "Turn it into GroupQueryAttention, which fuses the block. CUDA has that "
                        "only in 16 bits, so it takes a limit on quality"
                      : "Turn it into GroupQueryAttention, which fuses the block and copies the "
                        "cache only once in a step";
}

const char *osc_say_attention_fix(osc_diagnosis *c, const osc_remedy *remedy)
{
    bool is_on_cuda = osc_attention_runs_on_cuda(c);
    bool needs_fp16 = is_on_cuda && osc_same(remedy->name, "decoder-attention") &&
                      c->attention->at[0].type == OSC_FLOAT32;
    const char *lead = say_lead(remedy->name, needs_fp16);
    if (!is_on_cuda || remedy->applies == OSC_DOES_NOT_APPLY)
        return osc_say_rewrite_fix(c, remedy, lead,
                                   osc_same(remedy->name, "stock-attention")
                                       ? "No remedy is known for this spelling."
                                       : OSC_FIX_GROUPED_EXPORT);
    const char *flags = osc_say(c, "%s%s", needs_fp16 ? osc_say_quality_flags(c, false) : "",
                                c->live ? "" : " --ep cuda");
    return osc_say(c, "%s:\n%s", lead, osc_say_optimize_with(c, flags));
}

/* Attention spelled out as MatMul, Softmax, MatMul. */
#include "diagnose/rules/context.h"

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

static void check(osc_diagnosis *c)
{
    osc_suspects saved = {0};
    osc_intern modules = {.arena = c->arena};
    size_t blocks = 0;
    for (const osc_attention_block *b = c->attention->at;
         b && b < c->attention->at + c->attention->len; b++) {
        if (!b->scores)
            continue;
        blocks++;
        add_block(c, &saved, b);
        if (osc_mentions(osc_basename(osc_str_copy(c->arena, module_of(b->anchor))), "att self"))
            osc_intern_add(&modules, module_of(b->anchor));
    }
    /* The rest of an attention module is head splitting, rotary embedding and their shapes. */
    OSC_EACH_STEP (c->steps, step)
        if (step->kind != OSC_OP_MATMUL && step->kind != OSC_OP_CONV &&
            step->kind != OSC_OP_UNKNOWN && osc_intern_find(&modules, module_of(step)) != OSC_NONE)
            osc_suspect(c, &saved, step, 1);
    if (!blocks || !saved.steps.len)
        return;
    osc_finding_draft draft = {
        .suspects = &saved,
        .message = osc_say(c,
                           "Attention is spelled out as MatMul, Softmax, MatMul in %s. A fused "
                           "operator would save the %s around them, not the products.",
                           osc_show_many(blocks, "block").text,
                           osc_show_many(saved.steps.len, "smaller node").text),
    };
    if (osc_steps_append_to_cache(c->steps)) {
        draft.remedy = osc_rewrite_remedy(c, "decoder-attention", &saved, "Softmax");
        draft.fix = osc_say_rewrite_fix(c, &draft.remedy, OSC_FIX_GROUPED_ATTENTION,
                                        OSC_FIX_GROUPED_EXPORT);
    } else {
        draft.remedy = osc_manual_remedy("export-fused-attention");
        draft.fix = osc_say(c,
                            "Fuse it with ONNX Runtime's optimizer, which needs torch, and "
                            "measure the result:\n"
                            "python -m onnxruntime.transformers.optimizer --input %s --output "
                            "fused.onnx\n"
                            "ortscope compare %s fused.onnx%s",
                            osc_say_operand(c), osc_say_operand(c), osc_say_conditions(c, NULL));
    }
    osc_name_once(c, &draft.ops, "Softmax");
    osc_raise(c, &draft);
}

const osc_rule osc_rule_unfused_attention = {
    .id = "unfused-attention",
    .summary = "Attention is spelled out as MatMul, Softmax, MatMul.",
    .evidence = "A Softmax lies between two MatMuls of activations, with only scaling, masking and "
                "reshaping in between.",
    .stake = "Half of the Softmax, and the scaling, masking, transposing and shape nodes of the "
             "block. The MatMuls remain after fusion, so on a CPU the gain is small.",
    .advice =
        "Export with a fused attention operator, or run the transformer optimizer of ONNX Runtime.",
    .each_phase = true,
    .check = check,
};

/* Attention spelled out as MatMul, Softmax, MatMul. */
#include "diagnose/rules/attention_waste.h"

static void check(osc_diagnosis *c)
{
    osc_suspects saved = {0};
    size_t blocks = osc_suspect_attention_glue(c, &saved);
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
    draft.remedy = osc_attention_remedy(c, &saved, "Softmax");
    if (osc_steps_append_to_cache(c->steps) || draft.remedy.applies == OSC_APPLIES ||
        draft.remedy.kind == OSC_REMEDY_SETTING) {
        draft.fix = osc_say_attention_fix(c, &draft.remedy);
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
                "reshaping in between. Where attention-dominates is raised, it covers these nodes.",
    .stake = "Half of the Softmax, and the scaling, masking, transposing and shape nodes of the "
             "block. The MatMuls remain after fusion, so on a CPU the gain is small.",
    .advice = "Run `ortscope optimize`, for its fused-attention rewrite on the CPU, and for "
              "decoder-attention on a device or with `--kernels off`. Where neither applies, "
              "export with a fused attention operator, or run the transformer optimizer of ONNX "
              "Runtime.",
    .each_phase = true,
    .check = check,
};

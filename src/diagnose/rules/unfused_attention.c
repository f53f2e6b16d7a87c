/* Attention spelled out as MatMul, Softmax, MatMul. */
#include "diagnose/rules/attention_waste.h"

/* ORT's own optimizer fuses few of the spellings that we cannot, and its operators are no faster on
 * the CPU where there is a mask. */
static void advise_on_cpu(osc_diagnosis *c, const osc_suspects *saved, osc_finding_draft *draft)
{
    osc_remedy stock = osc_rewrite_remedy(c, "stock-attention", saved, OSC_SOFTMAXES);
    draft->inherent = stock.applies == OSC_DOES_NOT_APPLY;
    draft->remedy =
        draft->inherent ? osc_rewrite_remedy(c, "fused-attention", saved, OSC_SOFTMAXES) : stock;
    draft->fix = osc_say_rewrite_fix(c, &draft->remedy,
                                     "Turn it into MultiHeadAttention, and measure the gain",
                                     "No remedy is known for this spelling.");
}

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
    draft.remedy = osc_attention_remedy(c, &saved, OSC_SOFTMAXES);
    bool has_cache = osc_steps_append_to_cache(c->steps);
    bool can_try = draft.remedy.applies != OSC_DOES_NOT_APPLY &&
                   (draft.remedy.applies == OSC_APPLIES || !c->steps->has_device);
    if (osc_attention_failed_guard(c)) {
        osc_suspect_cache_copies(c, &saved);
        draft.remedy = osc_manual_remedy("pad-less");
        draft.fix = "The model has GroupQueryAttention, but its guard chose the original nodes for "
                    "these inputs. Batch only sequences of one length, so that none is padded, and "
                    "keep within any sliding window.";
    } else if (has_cache || can_try || draft.remedy.kind == OSC_REMEDY_SETTING) {
        draft.fix = osc_say_attention_fix(c, &draft.remedy);
    } else if (osc_attention_runs_on_cuda(c)) {
        draft.remedy = osc_rewrite_remedy(c, "stock-attention", &saved, OSC_SOFTMAXES);
        draft.fix = osc_say_attention_fix(c, &draft.remedy);
    } else if (!c->steps->has_device) {
        advise_on_cpu(c, &saved, &draft);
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
    .evidence =
        "A Softmax lies between two MatMuls of activations, with only scaling, masking and "
        "reshaping in between. If attention-dominates is raised, it reports these nodes instead.",
    .stake = "Half of the Softmax's time, plus that of the block's scaling, masking, transposing "
             "and shape nodes. The MatMuls remain after fusion, so on a CPU the gain is small.",
    .advice = "Run `ortscope optimize`. On the CPU it uses the fused-attention rewrite. On CUDA or "
              "with `--kernels off`, it uses decoder-attention or stock-attention. If none of them "
              "applies, the finding is only info on the CPU. For other devices, run ONNX Runtime's "
              "transformer optimizer.",
    .each_phase = true,
    .check = check,
};

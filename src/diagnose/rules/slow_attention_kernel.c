/* Fused attention that gets one of CUDA's slower kernels. */
#include "diagnose/rules/attention_waste.h"

/* Where the kernel that ran is slower than the expected one. */
static void advise_on_switches(osc_diagnosis *c, osc_finding_draft *draft)
{
    draft->remedy = osc_setting_remedy("ep-option.sdpa_kernel");
    draft->fix = c->live && c->live->sm
                     ? "Its shapes allow a faster kernel. Check that no ORT_DISABLE_*_ATTENTION "
                       "variable turns it off."
                     : "Its shapes allow a faster kernel on SM 8.0 or later. Check that neither "
                       "the sdpa_kernel option nor an ORT_DISABLE_*_ATTENTION variable turns it "
                       "off, and that the GPU is that new.";
}

static void advise_kernel_option(osc_diagnosis *c, const char *lead, int kernels,
                                 osc_finding_draft *draft)
{
    const char *option = osc_say(c, "sdpa_kernel=%d", kernels);
    draft->remedy = osc_setting_remedy("ep-option.sdpa_kernel");
    draft->fix =
        osc_say(c, "%s:\n%s", lead, osc_say_session(c, "CUDA", (const char *[]){option, NULL}));
}

static void advise_shared_cache(const osc_attention_block *block, osc_finding_draft *draft)
{
    if (osc_step_is(block->anchor->parent, "If") && !osc_step_is_guarded(block->anchor)) {
        draft->remedy = osc_manual_remedy("export-fused-attention");
        draft->fix = "It lies inside an If, whose other branch cannot share the cache. Export the "
                     "decoder with GroupQueryAttention in its main graph, as the model builder of "
                     "onnxruntime-genai does.";
        return;
    }
    draft->remedy = osc_setting_remedy("past_present_share_buffer");
    draft->fix = "Bind past and present to the same buffer, which needs a model whose "
                 "attention_mask tells how much of it is in use. In genai_config.json:\n"
                 "\"search\": {\"past_present_share_buffer\": true}";
}

static void advise_by_hand(const char *remedy, const char *fix, osc_finding_draft *draft)
{
    draft->remedy = osc_manual_remedy(remedy);
    draft->fix = fix;
}

static void advise_cure(osc_diagnosis *c, const osc_attention_block *block,
                        osc_finding_draft *draft)
{
    switch (block->expected.cure) {
    case OSC_CURE_KERNEL_OPTION:
        advise_kernel_option(c, "Leave the choice to ONNX Runtime", 0, draft);
        break;
    case OSC_CURE_FLASH_LENGTH:
        advise_kernel_option(c, "Name the kernels, which lifts that limit, and measure the gain",
                             OSC_SDPA_USUAL_KERNELS, draft);
        break;
    case OSC_CURE_PADDING:
        advise_by_hand("pad-inputs",
                       "Pad the requests to such a length, as a tokenizer does with "
                       "pad_to_multiple_of.",
                       draft);
        break;
    case OSC_CURE_SHARED_CACHE:
        advise_shared_cache(block, draft);
        break;
    case OSC_CURE_MASK:
        advise_by_hand("export-without-mask",
                       "Export it without that mask. If requests are padded, pass the mask as an "
                       "attention bias, as `ortscope optimize` does for an unfused export.",
                       draft);
        break;
    case OSC_CURE_BIAS:
        advise_by_hand("export-without-mask",
                       "If the bias is only a causal mask, or the requests are not padded, export "
                       "the model without it.",
                       draft);
        break;
    case OSC_CURE_TYPE:
        if (block->type == OSC_FLOAT32)
            osc_advise_fp16(c, "Convert the model to fp16, with any KV cache", draft);
        else
            advise_by_hand("convert-to-fp16", "Export the model in fp16.", draft);
        break;
    case OSC_CURE_HEAD_SIZE:
        advise_by_hand("change-head-size",
                       block->head_size % 8 ? "Pad the heads to a multiple of 8 when exporting."
                                            : "Flash, cuDNN and XQA stop at 256, so only a model "
                                              "with more and smaller heads can use them.",
                       draft);
        break;
    case OSC_CURE_OPERATOR:
        advise_by_hand("export-fused-attention", OSC_FIX_GROUPED_EXPORT, draft);
        break;
    case OSC_CURE_NOTHING:
        draft->inherent = true;
        advise_by_hand("export-fused-attention",
                       "ONNX Runtime has no faster kernel for this node here. A later release, a "
                       "newer GPU or another attention operator may have one.",
                       draft);
        break;
    }
}

static void advise(osc_diagnosis *c, const osc_attention_block *block, osc_finding_draft *draft)
{
    /* Only a live run tells that cuDNN is off. */
    bool has_surer_cure =
        block->expected.cure == OSC_CURE_PADDING || block->expected.cure == OSC_CURE_FLASH_LENGTH;
    if (block->expected.suits_cudnn && c->live && !has_surer_cure)
        advise_kernel_option(c,
                             "cuDNN's kernel takes it, but is off by default here. Turn that on, "
                             "and measure the gain",
                             OSC_SDPA_KERNELS_WITH_CUDNN, draft);
    else if (block->observed >= OSC_SDPA_EFFICIENT && block->observed > block->expected.kernel)
        advise_on_switches(c, draft);
    else
        advise_cure(c, block, draft);
}

static bool is_slow(const osc_attention_block *block)
{
    osc_sdpa kernel = block->observed ? block->observed : block->expected.kernel;
    return block->expected.kernel &&
           (kernel >= OSC_SDPA_EFFICIENT || block->expected.cure == OSC_CURE_SHARED_CACHE);
}

static void check_trace(osc_diagnosis *c, bool observed)
{
    osc_suspects slow = {0};
    const osc_attention_block *worst = NULL;
    for (const osc_attention_block *b = c->attention->at;
         b && b < c->attention->at + c->attention->len; b++) {
        if (!is_slow(b) || observed != (b->observed != OSC_SDPA_UNKNOWN))
            continue;
        osc_suspect(c, &slow, b->anchor, 1);
        worst = !worst || b->anchor->ns > worst->anchor->ns ? b : worst;
    }
    if (!worst || !slow.steps.len)
        return;
    const char *who =
        osc_say(c, "%s (%s)", osc_say_ops(c, &slow), osc_show_many(slow.steps.len, "node").text);
    const char *obstacle = worst->expected.obstacle;
    const char *why = obstacle ? osc_say(c, ": %s", obstacle) : "";
    osc_finding_draft draft = {
        .suspects = &slow,
        .unmeasured = !observed || !(worst->anchor->cost.device_ns > 0),
        .message = observed ? osc_say(c, "Observed: %s ran the %s kernel%s.", who,
                                      osc_sdpa_name(worst->observed), why)
                            : osc_say(c, "Expected, not observed: %s gets the %s kernel%s.%s", who,
                                      osc_sdpa_name(worst->expected.kernel), why,
                                      c->live ? ""
                                              : " To see which ran, set "
                                                "ORT_ENABLE_ATTENTION_KERNEL_DEBUG_INFO=1 and pass "
                                                "the output too."),
    };
    advise(c, worst, &draft);
    osc_raise(c, &draft);
}

static void check_log(osc_diagnosis *c)
{
    osc_finding_draft draft = {
        .remedy = osc_manual_remedy("pass-profile"),
        .fix = "Pass the profile too: its shapes and types show what rules out a faster kernel."};
    osc_texts kernels = {0};
    for (size_t i = 0; i < c->log->attention.len; i++) {
        const osc_log_entry *entry = &c->log->attention.at[i];
        osc_sdpa kernel = osc_sdpa_of_debug_name(entry->detail);
        if (kernel < OSC_SDPA_EFFICIENT)
            continue;
        osc_name_once(c, &kernels, osc_sdpa_name(kernel));
        osc_name_once(c, &draft.ops, entry->op);
        OSC_PUSH(c->arena, draft.nodes, entry->node);
    }
    draft.message = osc_say(c,
                            "Observed: %s (%s) ran the %s kernel. Older releases also log XQA as "
                            "MATH, the unfused one.",
                            osc_say_list(c, &draft.ops),
                            osc_show_many(draft.nodes.len, "node").text, osc_say_list(c, &kernels));
    if (kernels.len)
        osc_raise(c, &draft);
}

static void check(osc_diagnosis *c)
{
    check_trace(c, true);
    check_trace(c, false);
    if (!c->steps->count)
        check_log(c);
}

const osc_rule osc_rule_slow_attention_kernel = {
    .id = "slow-attention-kernel",
    .summary = "A fused attention node on CUDA gets a slow kernel.",
    .evidence =
        "Kernel names or debug lines show the memory-efficient or the unfused kernel, or a decode "
        "step copies its cache. Without names or debug lines, the kernel is predicted from shapes "
        "and types, and the finding says so. From fastest to slowest, the kernels are XQA, cuDNN, "
        "Flash, TensorRT-fused, memory-efficient and unfused. The finding names the condition of a "
        "faster kernel that the node does not meet.",
    .stake = "The device time of those nodes, if the kernel was observed and timed.",
    .advice = "Use float16, a head size of at most 256, no 2-D mask, and one buffer for the "
              "cache's past and present. If the attention has a bias, pad the requests to a "
              "multiple of 8 tokens, or turn on cuDNN's kernel.",
    .each_phase = true,
    .check = check,
};

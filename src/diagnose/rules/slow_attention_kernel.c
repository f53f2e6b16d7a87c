/* Fused attention that gets one of CUDA's slower kernels. */
#include "diagnose/rules/context.h"

static const char unexplained[] =
    "Its shapes allow a faster kernel. Check that the GPU is SM 8.0 or later, and that neither the "
    "sdpa_kernel option nor an ORT_DISABLE_*_ATTENTION variable turns it off.";

static const char *say_fix(osc_diagnosis *c, const osc_attention_block *block)
{
    if (!block->fix || !osc_same(block->remedy.name, "convert-to-fp16"))
        return block->fix ? block->fix : unexplained;
    return osc_say(
        c,
        "%s\nfrom onnxruntime.transformers.float16 import convert_float_to_float16\n"
        "onnx.save(convert_float_to_float16(onnx.load(%s), keep_io_types=True), \"fp16.onnx\")",
        block->fix, osc_say_model(c));
}

static void check_trace(osc_diagnosis *c, bool observed)
{
    osc_suspects slow = {0};
    const osc_attention_block *worst = NULL;
    for (const osc_attention_block *b = c->attention->at;
         b && b < c->attention->at + c->attention->len; b++) {
        osc_sdpa kernel = observed ? b->observed : b->expected;
        if (b->scores || observed != (b->observed != OSC_SDPA_UNKNOWN) ||
            !(kernel >= OSC_SDPA_EFFICIENT || (b->expected == OSC_SDPA_FLASH && b->obstacle)))
            continue;
        osc_suspect(c, &slow, b->anchor, 1);
        worst = !worst || b->anchor->ns > worst->anchor->ns ? b : worst;
    }
    if (!worst || !slow.steps.len)
        return;
    const char *who =
        osc_say(c, "%s (%s)", osc_say_ops(c, &slow), osc_show_many(slow.steps.len, "node").text);
    const char *why = worst->obstacle ? osc_say(c, ": %s", worst->obstacle) : "";
    osc_finding_draft draft = {
        .suspects = &slow,
        .unmeasured = !observed || !(worst->anchor->cost.device_ns > 0),
        .message =
            observed ? osc_say(c, "Observed: %s ran the %s kernel%s.", who,
                               osc_sdpa_name(worst->observed), why)
                     : osc_say(c,
                               "Expected, not observed: %s can get no faster kernel than the %s "
                               "one%s. To see which ran, set "
                               "ORT_ENABLE_ATTENTION_KERNEL_DEBUG_INFO=1 and pass the output too.",
                               who, osc_sdpa_name(worst->expected), why),
        .remedy = worst->fix ? worst->remedy : osc_setting_remedy("ep-option.sdpa_kernel"),
        .fix = say_fix(c, worst),
    };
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
    .evidence = "Kernel names or debug lines show the memory-efficient or the unfused kernel, or a "
                "decode step copies its cache. With neither, shapes and types give only an "
                "expectation, and the finding says so. From fastest to slowest: XQA, cuDNN, Flash, "
                "TensorRT-fused, memory-efficient, unfused. This is tested on the documented names "
                "only: no real trace with these kernels was at hand.",
    .stake = "The device time of those nodes, if the kernel was observed and timed.",
    .advice = "Use fp16 or bf16, a head size of at most 256, no 2-D mask or bias, and one buffer "
              "for past and present.",
    .each_phase = true,
    .check = check,
};

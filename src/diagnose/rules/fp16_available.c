/* A float32 model on a GPU, whose tensor cores are built for float16. */
#include "diagnose/rules/context.h"

#include "base/provider.h"

/* With smaller weights, the casts at the model's ends cost what the products save. */
#define LEAST_WEIGHT_BYTES 1e6

static void check_cuda(osc_diagnosis *c)
{
    osc_finding_draft draft = {.inherent = true};
    double bytes = 0, other_bytes = 0;
    OSC_EACH_STEP (c->steps, step) {
        if ((step->kind != OSC_OP_MATMUL && step->kind != OSC_OP_CONV) ||
            !(step->cost.weight_bytes > 0) || !osc_same_provider(step->provider, "CUDA"))
            continue;
        bool is_float32 = osc_step_input(step, 0)->type == OSC_FLOAT32;
        *(is_float32 ? &bytes : &other_bytes) += step->cost.weight_bytes;
        if (is_float32)
            osc_name_once(c, &draft.ops, step->op);
    }
    if (bytes < LEAST_WEIGHT_BYTES || bytes < 2 * other_bytes)
        return;
    draft.message = osc_say(
        c,
        "Layers with %s of weights compute in float32. float16 halves the bytes, and opens the "
        "fastest kernels. The gain is not measured%s.",
        osc_show_bytes(bytes).text,
        osc_was_raised(c, "underused-gpu", OSC_INFO) ? ", and is small while launches bound the run"
                                                     : "");
    osc_advise_fp16(c, "Convert and measure it, within a loss of quality that you choose", &draft);
    if (draft.remedy.applies != OSC_DOES_NOT_APPLY)
        osc_raise(c, &draft);
}

/* An engine hides its types, so the model's weights have to tell. */
static void check_tensorrt(osc_diagnosis *c)
{
    const osc_model *model = c->facts->source;
    if (!model || osc_pair_value(&c->live->ep_options, "trt_fp16_enable", NULL) ||
        osc_pair_is_on(&c->live->ep_options, "trt_bf16_enable"))
        return;
    double bytes = 0;
    for (size_t i = 0; i < model->weights.len; i++)
        if (model->weights.at[i].shape.type == OSC_FLOAT32)
            bytes += osc_shape_bytes(&model->weights.at[i].shape);
    if (!(bytes >= LEAST_WEIGHT_BYTES))
        return;
    osc_finding_draft draft = {
        .inherent = true,
        .message = osc_say(c,
                           "The model has %s of float32 weights, and TensorRT uses float16 only "
                           "with trt_fp16_enable. The gain is not measured.",
                           osc_show_bytes(bytes).text),
        .remedy = osc_setting_remedy("ep-option.trt_fp16_enable"),
        .fix = osc_say(
            c, "Measure it, within a loss of quality that you choose:\nortscope tune %s%s%s",
            osc_say_operand(c), osc_say_quality_flags(c, false), osc_say_conditions(c, NULL)),
    };
    osc_raise(c, &draft);
}

static void check(osc_diagnosis *c)
{
    if (c->live && osc_same_provider(c->live->provider, "TensorRT"))
        check_tensorrt(c);
    else if (!c->search->passes.len)
        check_cuda(c);
}

const osc_rule osc_rule_fp16_available = {
    .id = "fp16-available",
    .summary = "A float32 model runs on a GPU that is faster in float16.",
    .evidence = "On CUDA, float32 matrix products and convolutions read at least 1 MB of weights, "
                "and at least two thirds of all the weights. Or, in a live run on TensorRT, the "
                "model has 1 MB of float32 weights and trt_fp16_enable is not set.",
    .stake = "None is claimed, since only a measurement can tell. This is an offer and not a "
             "fault: it is always info, comes last, and never trips --fail-on.",
    .advice = "Run `ortscope optimize IN OUT --ep cuda --data PATH --quality cosine=0.995`, which "
              "tries the fp32-to-fp16 rewrite. For TensorRT, give the same --data and --quality to "
              "`ortscope tune`.",
    .is_offer = true,
    .check = check,
};

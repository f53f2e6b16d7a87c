/* A run that is mostly products with float weights, which `optimize` can quantize. */
#include "diagnose/rules/context.h"

#define LEAST_SHARE 0.5
/* With smaller weights, quantizing the activations costs what the product saves. */
#define LEAST_WEIGHT_BYTES 1e6
/* Products of 8-bit integers take about half the time, and less with VNNI. */
#define SAVED 0.5

static bool is_float_layer(const osc_step *step)
{
    return step->on_cpu && step->kind == OSC_OP_MATMUL && step->cost.weight_bytes > 0 &&
           osc_step_input(step, 0)->type == OSC_FLOAT32 &&
           !osc_mentions(step->op, "Quant NBits Bnb4 FpQ4");
}

/* Steps that other rules have explained count too: their cure does not rule this one out. */
static void check(osc_diagnosis *c)
{
    if (!c->live || c->live->on_device || c->search->passes.len)
        return;
    osc_finding_draft draft = {.inherent = true};
    double ns = 0, bytes = 0;
    OSC_EACH_STEP (c->steps, step) {
        if (!is_float_layer(step))
            continue;
        ns += step->ns;
        bytes += step->cost.weight_bytes;
        osc_name_once(c, &draft.ops, step->op);
    }
    if (ns < LEAST_SHARE * c->steps->run_ns || bytes < LEAST_WEIGHT_BYTES)
        return;
    draft.at_stake_ns = SAVED * ns;
    draft.message =
        osc_say(c, "Products with %s of float weights take %s of the run.",
                osc_show_bytes(bytes).text, osc_show_share(fmin(ns / c->steps->run_ns, 1)).text);
    osc_advise_quantizing(c, "Quantize them, within a loss of quality that you choose", &draft);
    osc_raise(c, &draft);
}

const osc_rule osc_rule_quantization_available = {
    .id = "quantization-available",
    .summary = "Matrix products with float weights take most of the run, and can be quantized.",
    .evidence =
        "In a live run on the CPU, MatMuls, Gemms or ortscope's own linear layers read 1 MB "
        "or more of float weights, and take half of the run.",
    .stake = "Half of their time, as an estimate. This is an offer and not a fault: it is always "
             "info, comes last, and never trips --fail-on.",
    .advice =
        "Run `ortscope optimize IN OUT --data PATH --quality cosine=0.995`. For a classifier, use "
        "top1=0.98 as the limit, and for a single score, snr=30. For a language model, use "
        "kl=0.005, which needs no --data.",
    .is_offer = true,
    .check = check,
};

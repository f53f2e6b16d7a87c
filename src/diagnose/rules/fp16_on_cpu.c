/* A float16 model on a CPU that computes in float32. */
#include "diagnose/rules/context.h"

#define OTHER_EXPORT "Ship the float32 export to CPUs, or an int8 one if size matters"

static void check(osc_diagnosis *c)
{
    osc_suspects all = {0};
    size_t casts = 0;
    OSC_EACH_STEP (c->steps, step) {
        osc_dtype in = osc_step_input(step, 0)->type, out = osc_step_output(step, 0)->type;
        bool converts = osc_same(step->op, "Cast") && ((in == OSC_FLOAT16 && out == OSC_FLOAT32) ||
                                                       (in == OSC_FLOAT32 && out == OSC_FLOAT16));
        if (!step->on_cpu || osc_step_is_bookkeeping(step))
            continue;
        casts += converts;
        if (converts || (in == OSC_FLOAT16 &&
                         (step->kind == OSC_OP_ELEMENTWISE || step->kind == OSC_OP_REDUCE)))
            osc_suspect(c, &all, step, 1);
    }
    /* A processor with real float16 kernels needs no casts but those at the model's two ends. */
    if (casts > 2 && osc_matters(c, &all)) {
        osc_remedy remedy = osc_rewrite_remedy(c, "fp16-to-fp32", &all, NULL);
        osc_finding_draft draft = {
            .suspects = &all,
            .message = osc_say(c,
                               "The CPU computes in float32, so each run converts to or from "
                               "float16 %zu times, and what stays in float16 has slow kernels: %s.",
                               casts, osc_say_ops(c, &all)),
            .remedy = remedy,
            .fix = osc_say_rewrite_fix(c, &remedy, OTHER_EXPORT ", or convert this one",
                                       OTHER_EXPORT "."),
        };
        osc_raise(c, &draft);
    }
}

const osc_rule osc_rule_fp16_on_cpu = {
    .id = "fp16-on-cpu",
    .summary = "A float16 model runs on a CPU, which computes in float32.",
    .evidence = "More than two Casts between float16 and float32 run on the CPU.",
    .stake = "The time of those Casts, and of the elementwise nodes that run in float16.",
    .advice = "Use the float32 model on CPUs.",
    .each_phase = true,
    .check = check,
};

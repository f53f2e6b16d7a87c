/* A model that was optimized for the CPU runs on a device. */
#include "diagnose/rules/context.h"

#include "base/provider.h"
#include "model/onnx/optimized_for.h"
#include "os/shell.h"

/* The flags that choose the device, or NULL if the model ran on none. */
static const char *device_flags(osc_diagnosis *c)
{
    osc_buf flags = {.arena = c->arena};
    for (size_t i = 0; c->live && i < c->live->conditions.len; i++)
        osc_buf_text(&flags, c->live->conditions.at[i]);
    if (c->live)
        return c->live->on_device ? osc_buf_string(&flags) : NULL;
    OSC_EACH_STEP (c->steps, step)
        if (!step->on_cpu)
            return osc_say(c, " --ep %s",
                           osc_shell_word(c->arena, osc_provider_label(c->arena, step->provider)));
    return NULL;
}

static void check(osc_diagnosis *c)
{
    /* `generate` has one note for all the parts of a model. */
    if (c->live && c->live->generates)
        return;
    const char *flags = device_flags(c);
    const char *changes =
        flags ? osc_optimized_for_read(c->arena, c->facts->source).cpu_only : NULL;
    if (!changes)
        return;
    osc_finding_draft draft = {
        .inherent = true,
        .message = osc_say(c,
                           "The model was optimized for the CPU (%.300s), and may be slower here "
                           "than its original.",
                           changes),
        .remedy = osc_manual_remedy("optimize-original"),
        .fix = osc_say(c, "Run `ortscope optimize` on the original, with%s.", flags),
    };
    osc_raise(c, &draft);
}

const osc_rule osc_rule_optimized_for_cpu = {
    .id = "optimized-for-cpu",
    .summary = "A model that was optimized for the CPU runs on another provider.",
    .evidence = "The model's metadata lists rewrites that suit only the CPU. Or it has no such "
                "metadata, but uses ortscope's operators or ONNX Runtime's blocked (NCHWc) layout.",
    .stake = "Unknown without the original model. The finding is always info, and never trips "
             "--fail-on.",
    .advice = "Run `ortscope optimize` on the original, with the same --ep.",
    .each_model = true,
    .is_offer = true,
    .check = check,
};

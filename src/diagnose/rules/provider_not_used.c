/* The provider that was asked for ran nothing. */
#include "diagnose/rules/context.h"

#include "base/provider.h"

static bool ran_on(const osc_diagnosis *c, const char *provider)
{
    OSC_EACH_STEP (c->steps, step)
        if (osc_same_provider(step->provider, provider))
            return true;
    for (size_t i = 0; i < c->log->providers.len; i++)
        if (osc_same_provider(c->log->providers.at[i].provider, provider))
            return true;
    return false;
}

/* Any other provider may have run in its place, so each is asked for by name. */
static const char *say_asserts(osc_diagnosis *c, const osc_texts *providers)
{
    osc_buf code = {.arena = c->arena};
    for (size_t i = 0; i < providers->len; i++)
        osc_buf_printf(&code, "\nassert %s in session.get_providers()",
                       osc_say_quoted(c, providers->at[i]));
    return osc_buf_string(&code);
}

static void check(osc_diagnosis *c)
{
    osc_texts missing = {0}, used = {0};
    for (size_t i = 0; i < c->log->missing_providers.len; i++)
        if (!ran_on(c, c->log->missing_providers.at[i]))
            osc_name_once(c, &missing, c->log->missing_providers.at[i]);
    bool idle = c->live && *c->live->provider && c->steps->count && !ran_on(c, c->live->provider);
    if (!missing.len && !idle)
        return;
    OSC_EACH_STEP (c->steps, step)
        osc_name_once(c, &used, step->provider);
    for (size_t i = 0; i < c->log->providers.len; i++)
        osc_name_once(c, &used, c->log->providers.at[i].provider);
    const char *instead =
        used.len ? osc_say(c, ", so the model ran on %s", osc_say_list(c, &used)) : "";
    osc_finding_draft draft = {
        .at_stake_ns = c->steps->run_ns,
        .least = OSC_HIGH,
        .message = idle ? osc_say(c, "%s loaded but took no node%s. These are not its times.",
                                  c->live->provider, instead)
                        : osc_say(c, "%s was asked for but is not available%s.",
                                  osc_say_list(c, &missing), instead),
        .remedy =
            idle ? osc_manual_remedy("replace-operators") : osc_manual_remedy("install-provider"),
        .fix = idle ? "Check its list of supported operators and types; many providers also need "
                      "fixed shapes:\n"
                      "python -m onnxruntime.tools.make_dynamic_shape_fixed --help"
                    : osc_say(
                          c,
                          "Install the build that has it (for CUDA and TensorRT, onnxruntime-gpu "
                          "alone, with their libraries on the path), and make the program check:%s",
                          say_asserts(c, &missing)),
    };
    osc_raise(c, &draft);
}

const osc_rule osc_rule_provider_not_used = {
    .id = "provider-not-used",
    .summary = "The provider that was asked for ran nothing.",
    .evidence = "A log says that a provider is not available or could not be created, and no node "
                "ran on it. Or, in a live run, the provider loaded but took no node. A trace alone "
                "does not show which provider was asked for.",
    .stake = "The whole run, so the severity is always high.",
    .advice =
        "Install a build that has the provider, and the libraries that it needs. In Python, check "
        "session.get_providers(), because a session falls back to the CPU with only a warning.",
    .check = check,
};

/* Convolutions that cuDNN runs faster under another option of the provider. */
#include "diagnose/rules/context.h"

static void take_gain(osc_diagnosis *c, const osc_device_trial *trial, osc_finding_draft *draft)
{
    draft->run_ns = c->live->latency->run_ns.median;
    draft->at_stake_ns = (1 - trial->ratio.value) * draft->run_ns;
    osc_name_once(c, &draft->ops, "Conv");
}

static void check_fallback_mode(osc_diagnosis *c)
{
    if (!c->log->slow_convolutions)
        return;
    osc_finding_draft draft = {
        .least = OSC_MEDIUM,
        .message =
            "ONNX Runtime warns that convolutions run in cuDNN's fallback mode, which "
            "cudnn_conv_algo_search=DEFAULT selects. Despite its name, that is not the default.",
        .remedy = osc_setting_remedy("ep-option.cudnn_conv_algo_search"),
        .fix = osc_say(c, "Leave the option out, or let cuDNN choose its algorithms:\n%s",
                       osc_say_session(
                           c, "CUDA", (const char *[]){"cudnn_conv_algo_search=EXHAUSTIVE", NULL})),
    };
    const osc_device_trial *trial =
        c->live ? &c->live->device_trials[OSC_TRY_CUDNN_HEURISTICS] : NULL;
    if (trial && osc_trial_is_measured(trial)) {
        draft.least = OSC_INFO;
        draft.message = osc_say(c, "%s Without it, %s.", draft.message, osc_say_trial(c, trial));
        if (osc_trial_gains(trial))
            take_gain(c, trial, &draft);
    }
    osc_raise(c, &draft);
}

static void check_layout(osc_diagnosis *c)
{
    const osc_device_trial *trial = c->live ? &c->live->device_trials[OSC_TRY_NHWC] : NULL;
    if (!trial || !osc_trial_gains(trial))
        return;
    osc_finding_draft draft = {
        .message =
            osc_say(c,
                    "Tensor cores take the channels last, and the model has them first. With "
                    "prefer_nhwc, %s.",
                    osc_say_trial(c, trial)),
        .remedy = osc_setting_remedy("ep-option.prefer_nhwc"),
        .fix =
            osc_say(c, "Have ONNX Runtime change the layout. Inputs and outputs keep theirs:\n%s",
                    osc_say_session(c, "CUDA", (const char *[]){"prefer_nhwc=1", NULL})),
    };
    take_gain(c, trial, &draft);
    osc_raise(c, &draft);
}

static void check(osc_diagnosis *c)
{
    check_fallback_mode(c);
    check_layout(c);
}

const osc_rule osc_rule_slow_convolutions = {
    .id = "slow-convolutions",
    .summary = "A different option of the CUDA provider would make cuDNN's convolutions faster.",
    .evidence = "A log says that a convolution is \"running in Fallback mode\". Or a live run on "
                "CUDA is at least 10% shorter with prefer_nhwc, and gives the same outputs.",
    .stake = "The time that the option saved in a live run. A log gives no time, and its fallback "
             "mode is of medium severity.",
    .advice = "Do not set cudnn_conv_algo_search to DEFAULT. Set prefer_nhwc if a measurement "
              "shows a gain. `ortscope tune` tries it together with a CUDA graph.",
    .check = check,
};

/* Subnormal weights, which some processors multiply a hundred times more slowly. */
#include "diagnose/rules/context.h"

/* The fastest runs of two processes differ by less than this, even on a busy machine. */
#define LEAST_MEASURED_GAIN 0.4
#define LEAST_MEASURED_NS (50 * OSC_US)

static void check(osc_diagnosis *c)
{
    const osc_model *model = c->facts->source;
    const double *shares = c->facts->subnormal_shares;
    if (!model || !shares || (c->steps->count && !c->live && !c->facts->join.matched) ||
        (c->live && c->live->flushes_denormals) || osc_steps_leave_cpu_idle(c->steps))
        return;
    osc_finding_draft draft = {0};
    size_t count = 0;
    double most = 0;
    const char *worst = "";
    for (size_t v = 0; v < model->values.len; v++) {
        const osc_value *value = &model->values.at[v];
        if (value->weight == OSC_NONE || shares[value->weight] < OSC_NOTABLE_SUBNORMALS ||
            !value->consumer_count)
            continue;
        count++;
        osc_name_once(c, &draft.ops, model->nodes.at[value->consumers[0]].op);
        OSC_PUSH(c->arena, draft.nodes, model->nodes.at[value->consumers[0]].name);
        worst = shares[value->weight] > most ? value->name : worst;
        most = fmax(most, shares[value->weight]);
    }
    if (!count)
        return;
    double gain = c->live ? 1 - c->live->flushed_fastest_ns / c->live->latency->run_ns.min : NAN;
    gain = c->live && gain * c->live->latency->run_ns.min < LEAST_MEASURED_NS ? 0 : gain;
    draft.at_stake_ns = gain >= LEAST_MEASURED_GAIN ? gain * c->steps->run_ns : 0;
    draft.message = osc_say(
        c, "Subnormal numbers are in %s, up to %s of %s. %s", osc_show_many(count, "weight").text,
        osc_show_share(most).text, worst,
        gain >= LEAST_MEASURED_GAIN
            ? osc_say(c, "Flushing them to zero made a run %s shorter.", osc_show_share(gain).text)
        : isnan(gain)
            ? "What they cost depends on the processor, and was not measured."
            : "Flushing them gained nothing clear on this processor; on others they are slow.");
    draft.remedy = osc_setting_remedy("config.session.set_denormal_as_zero");
    draft.fix = "Treat them as zero, which changes results very slightly:\n"
                "options.add_session_config_entry(\"session.set_denormal_as_zero\", \"1\")";
    osc_raise(c, &draft);
}

const osc_rule osc_rule_denormals = {
    .id = "denormals",
    .summary = "Weights hold subnormal numbers, which are very slow on some processors.",
    .evidence = "In a sample of a float32 weight, at least 1% of the values are subnormal. The "
                "rule needs the model, and does not see subnormal activations.",
    .stake = "A live run is measured again with subnormals flushed to zero. The gain counts if it "
             "is at least 40% and 50 us. Otherwise none is claimed.",
    .advice = "Set session.set_denormal_as_zero to 1 in the first session of the process, or zero "
              "those weights when exporting.",
    .each_model = true,
    .check = check,
};

/* Words the commands that lower a model's precision, with a limit that suits its kind. */
#include "diagnose/rules/context.h"

#include "model/inputs/usual_limit.h"

static bool has_input(const osc_model *model, const char *words, uint32_t rank)
{
    const osc_ids *ports = model ? &model->graphs.at[OSC_MAIN_GRAPH].inputs : NULL;
    for (size_t i = 0; ports && i < ports->len; i++) {
        const osc_value *port = &model->values.at[ports->at[i]];
        if (port->shape.rank == rank && osc_mentions(port->name, words))
            return true;
    }
    return false;
}

const char *osc_say_quality_flags(osc_diagnosis *c, bool allows_more_loss)
{
    const osc_model *model = c->facts->source;
    /* Without attention, a Concat that looks like a cache's joins the channels of images. */
    bool has_cache = c->attention->len && osc_steps_append_to_cache(c->steps);
    bool decodes = (c->live && c->live->generates) || has_cache || has_input(model, "past", 4);
    /* A language model can be judged on its own text, unless that follows from an encoder's input.
     */
    bool needs_data = !decodes || has_input(model, "encoder", 3) || has_input(model, "encoder", 4);
    const char *limit =
        decodes ? (allows_more_loss ? "kl=0.06" : "kl=0.005") : osc_usual_limit(model);
    return osc_say(c, "%s --quality %s",
                   needs_data && !(c->live && c->live->has_data) ? " --data PATH" : "", limit);
}

void osc_advise_quantizing(osc_diagnosis *c, const char *lead, osc_finding_draft *draft)
{
    draft->remedy = (osc_remedy){.kind = OSC_REMEDY_REWRITE,
                                 .name = "quantize",
                                 .applies = c->facts->source ? OSC_APPLIES : OSC_NOT_JUDGED};
    draft->fix =
        osc_say(c, "%s:\n%s", lead, osc_say_optimize_with(c, osc_say_quality_flags(c, false)));
}

void osc_advise_quantizing_again(osc_diagnosis *c, const char *lead, bool allows_more_loss,
                                 osc_finding_draft *draft)
{
    draft->remedy = (osc_remedy){.kind = OSC_REMEDY_REWRITE, .name = "quantize"};
    draft->fix = osc_say(c, "%s:\nortscope optimize FLOAT_MODEL OUT%s%s", lead,
                         osc_say_quality_flags(c, allows_more_loss), osc_say_conditions(c, NULL));
}

void osc_advise_fp16(osc_diagnosis *c, const char *lead, osc_finding_draft *draft)
{
    draft->remedy = osc_matcher_judge(c->matcher, "fp32-to-fp16", &(osc_rewrite_targets){0});
    const char *flags =
        osc_say(c, "%s%s", osc_say_quality_flags(c, false), c->live ? "" : " --ep cuda");
    draft->fix =
        draft->remedy.applies == OSC_DOES_NOT_APPLY
            ? osc_say(c, "Export the model in float16. %s", osc_say_obstacle(c, &draft->remedy))
            : osc_say(c, "%s:\n%s", lead, osc_say_optimize_with(c, flags));
}

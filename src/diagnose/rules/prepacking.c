/* The words and the remedy for weights that are prepacked many times, which two rules share. */
#include "diagnose/rules/context.h"

const char *osc_say_repeated_copies(osc_diagnosis *c)
{
    const osc_held_weights *weights = &c->facts->memory.weights;
    return osc_say(c,
                   "Each node prepacks its own copy of a weight that they share, so %s of weights "
                   "become %s.",
                   osc_show_bytes(weights->original_bytes).text,
                   osc_show_bytes(weights->made_bytes).text);
}

void osc_advise_no_prepacking(osc_diagnosis *c, const char *goal, osc_finding_draft *draft)
{
    draft->remedy = osc_setting_remedy("config.session.disable_prepacking");
    draft->fix = osc_say(c,
                         "Turn prepacking off. Runs may get slower, and `ortscope tune --goal %s` "
                         "measures by how much:\n"
                         "options.add_session_config_entry(\"session.disable_prepacking\", \"1\")",
                         goal);
}

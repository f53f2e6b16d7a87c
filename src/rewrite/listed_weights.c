/* A weight that is also a graph input may be replaced in any run, so ORT cannot fold or prepack it.
 */
#include "rewrite/rewrite.h"

static void find(osc_scene *s)
{
    const osc_ids *inputs = &s->model->graphs.at[OSC_MAIN_GRAPH].inputs;
    const osc_feeds *fed = &s->samples->at[0].feeds;
    for (size_t i = 0; i < inputs->len; i++) {
        uint32_t value = inputs->at[i];
        bool stays = !osc_value_weight(s->model, value) || osc_constant(s, value);
        for (size_t f = 0; f < fed->len; f++)
            stays |= osc_same(fed->at[f].name, osc_name_of(s, value));
        if (stays)
            continue;
        osc_match m;
        osc_match_begin(&m, s, NULL);
        if (m.patch)
            OSC_PUSH(s->arena, m.patch->not_inputs, value);
    }
    OSC_PUSH(s->arena, s->notes, "The weights that were listed as inputs can no longer be fed.");
}

const osc_rewrite osc_rewrite_listed_weights = {
    .name = "listed-weights",
    .summary = "Takes weights off the list of inputs, so that they can be folded and prepacked.",
    .find = find,
};

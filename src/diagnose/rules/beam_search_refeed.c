/* A search that feeds its decoder the whole sequence at every step. */
#include "diagnose/rules/context.h"

enum { LEAST_PASSES = 4 };

static void check(osc_diagnosis *c)
{
    const osc_search *search = c->search;
    const osc_search_pass *passes = search->passes.at;
    size_t count = search->passes.len;
    if (count < LEAST_PASSES || passes[2].tokens_fed < 2)
        return;
    double extra_ns = 0, all_ns = (double)search->own_ns;
    for (size_t i = 0; i < count; i++) {
        if (i > 2 && passes[i].tokens_fed != passes[i - 1].tokens_fed + 1)
            return;
        /* The first step is fed least, and so is nearest to what every step could cost. */
        extra_ns += i > 1 ? passes[i].nodes_ns - passes[1].nodes_ns : 0;
        all_ns += passes[i].nodes_ns;
    }
    osc_finding_draft draft = {
        .at_stake_ns = extra_ns / all_ns * c->steps->run_ns,
        .message = osc_say(c,
                           "%s feeds its decoder the whole sequence at every step, up to %lld "
                           "tokens, though the cache holds all but the "
                           "last. Steps grow from %s to %s.",
                           search->node->op, (long long)passes[count - 1].tokens_fed,
                           osc_show_time(passes[1].nodes_ns).text,
                           osc_show_time(passes[count - 1].nodes_ns).text),
        .remedy = osc_manual_remedy("export-one-token-decoder"),
        .fix = "ONNX Runtime does this unless axis 1 of the decoder's input_ids is the constant 1. "
               "Export a decoder that takes one token:\n"
               "dynamic_axes[\"input_ids\"] = {0: \"batch_size\"}",
    };
    osc_name_once(c, &draft.ops, search->node->op);
    osc_name_once(c, &draft.nodes, search->node->name);
    osc_raise(c, &draft);
}

const osc_rule osc_rule_beam_search_refeed = {
    .id = "beam-search-refeed",
    .summary =
        "A BeamSearch or GreedySearch node feeds its decoder the whole sequence at every step.",
    .evidence = "The decoder's embedding gets one more token id at each step.",
    .stake = "The extra time that the later steps take, compared with the first.",
    .advice = "Export the decoder with a constant 1 as the length of its input_ids.",
    .each_phase = true,
    .check = check,
};

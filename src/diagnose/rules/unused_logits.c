/* A prefill that computes logits for every position. */
#include "diagnose/rules/context.h"

enum { LEAST_VOCABULARY = 2048, WIDTHS_ALONE = 8, WIDTHS_WITH_CACHE = 2 };

#define SLICE_IN_EXPORT                                                                         \
    "Unless you score every position, slice before the head, when exporting (in transformers, " \
    "logits_to_keep=1)"

static bool keeps_a_cache(const osc_diagnosis *c)
{
    const osc_model *model = c->facts->source;
    for (size_t i = 0; model && i < model->graphs.at[OSC_MAIN_GRAPH].outputs.len; i++)
        if (osc_mentions(model->values.at[model->graphs.at[OSC_MAIN_GRAPH].outputs.at[i]].name,
                         "present past cache"))
            return true;
    for (size_t i = 0; i < c->attention->len; i++)
        if (c->attention->at[i].has_cache)
            return true;
    return c->attention->len && osc_steps_append_to_cache(c->steps);
}

/* Whether the model itself goes on to use the logits of every position. */
static bool reads_all(const osc_diagnosis *c, const osc_step *head, const osc_shape *logits)
{
    OSC_EACH_STEP (c->steps, step)
        if (step > head && osc_mentions(step->op, "ArgMax Softmax TopK") &&
            osc_shape_elements(osc_step_input(step, 0)) >= osc_shape_elements(logits))
            return true;
    return false;
}

/* With no cache, these are a masked, speech or text-recognition model's, which uses every position.
 */
static bool may_read_all(const osc_diagnosis *c)
{
    OSC_EACH_STEP (c->steps, step)
        if (step->kind == OSC_OP_CONV || osc_mentions(step->op, "LSTM GRU"))
            return true;
    return c->attention->len > 0;
}

/* One position still reads all the weights, which only a decode step can put a time to. */
static double needed_part(const osc_diagnosis *c, const osc_step *head, int64_t positions)
{
    double part = 1 / (double)positions;
    for (size_t i = 0; i < c->facts->scopes.len; i++) {
        const osc_steps *other = &c->facts->scopes.at[i].steps;
        uint32_t decode_head = other != c->steps && other->phase && osc_same(other->phase, "decode")
                                   ? other->step_of_place[head->place]
                                   : OSC_NONE;
        if (decode_head != OSC_NONE)
            part = fmax(part, other->steps[decode_head].ns / head->ns);
    }
    return fmin(part, 1);
}

static void check(osc_diagnosis *c)
{
    const osc_step *head = NULL;
    OSC_EACH_STEP (c->steps, step)
        if (step->kind == OSC_OP_MATMUL || step->kind == OSC_OP_CONV ||
            step->kind == OSC_OP_ATTENTION)
            head = step;
    if (!head || head->kind != OSC_OP_MATMUL ||
        (!(head->cost.weight_bytes > 0) && osc_step_input(head, 1)->rank != 2))
        return;
    const osc_shape *logits = osc_step_output(head, 0);
    if (logits->rank == 2 && osc_step_is(head->next, "Reshape"))
        logits = osc_step_output(head->next, 0);
    int64_t positions = osc_shape_dim(logits, 1), vocabulary = osc_shape_dim(logits, 2);
    int64_t width = osc_shape_dim(osc_step_input(head, 0), -1);
    bool cached = keeps_a_cache(c);
    if (logits->rank != 3 || positions < 2 || width < 1 ||
        (cached ? vocabulary / WIDTHS_WITH_CACHE < width
                : vocabulary / WIDTHS_ALONE < width || vocabulary < LEAST_VOCABULARY))
        return;
    osc_suspects suspects = {0};
    osc_suspect(c, &suspects, head, 1 - needed_part(c, head, positions));
    if (osc_matters(c, &suspects) && (cached || !reads_all(c, head, logits))) {
        osc_remedy remedy = osc_rewrite_remedy(c, "last-token-logits", &suspects, NULL);
        osc_finding_draft draft = {
            .suspects = &suspects,
            .inherent = !cached && may_read_all(c),
            .message = osc_say(c,
                               "%s computes %s logits for each of %s positions. Generation reads "
                               "only the last position's.",
                               head->name, osc_show_count((double)vocabulary).text,
                               osc_show_count((double)positions).text),
            .remedy = remedy,
            .fix = osc_say_rewrite_fix(c, &remedy, SLICE_IN_EXPORT " or with", SLICE_IN_EXPORT "."),
        };
        osc_raise(c, &draft);
    }
}

const osc_rule osc_rule_unused_logits = {
    .id = "unused-logits",
    .summary = "A prefill computes logits for every position, though only the last is used.",
    .evidence = "The last MatMul turns several positions into scores for a whole vocabulary. A "
                "model without a KV cache may need every position. For such a model, the finding "
                "is only info if it has attention, convolutions or recurrences. The rule is not "
                "raised if the model itself reads all the logits.",
    .stake = "The time of that MatMul, less its time in a decode step. Without a decode step, one "
             "position's share is taken off instead.",
    .advice = "Slice out the last position before the language-model head.",
    .each_phase = true,
    .even_warmup = true,
    .check = check,
};

/* Finds the nodes of deformable attention, however many reshapes an exporter puts between them. */
#include "rewrite/deformable/deformable.h"

#include "rewrite/match/query.h"

#define RESHAPES "Reshape Flatten Squeeze Unsqueeze Cast"

typedef struct {
    osc_rewrite_context *c;
    osc_deformable *d;
} tracer;

static uint32_t before_reshapes(tracer *t, uint32_t value)
{
    for (const osc_node *node; (node = osc_made_by(t->c, value, RESHAPES));) {
        t->d->has_cast |= osc_node_is(node, "Cast");
        value = osc_node_input(node, 0);
    }
    return value;
}

/* The node that a value is a reshaped result of. It is one of those that the fusion removes. */
static const osc_node *reshaped_from(tracer *t, uint32_t value, const char *ops)
{
    uint32_t result = before_reshapes(t, value);
    const osc_node *node = osc_made_by(t->c, result, ops);
    for (; node; value = osc_value_producer(t->c->model, value)->inputs[0]) {
        t->d->is_shared |= !osc_only_reader(t->c, value);
        if (value == result)
            break;
    }
    return node;
}

static bool trace_route(tracer *t, uint32_t value, bool may_be_cut, osc_route *r)
{
    *r = (osc_route){.source = value, .piece = OSC_NONE};
    while (!r->transpose || (may_be_cut && r->piece == OSC_NONE)) {
        value = before_reshapes(t, r->source);
        const osc_node *node = osc_made_by(t->c, value, "Transpose Slice Split Gather");
        bool is_transpose = osc_node_is(node, "Transpose");
        if (!node || (is_transpose ? r->transpose != NULL : r->piece != OSC_NONE))
            break;
        if (is_transpose) {
            r->transpose = node;
        } else {
            r->piece = value;
            r->is_cut_first = r->transpose != NULL;
        }
        r->source = osc_node_input(node, 0);
    }
    return r->transpose != NULL;
}

static bool trace_level(tracer *t, uint32_t value)
{
    osc_feature_level level = {.sample = reshaped_from(t, value, "GridSample")};
    if (!level.sample || !trace_route(t, osc_node_input(level.sample, 0), true, &level.image) ||
        !trace_route(t, osc_node_input(level.sample, 1), true, &level.grid))
        return false;
    /* A lone level is not cut out, so nothing marks where its reshapes begin. */
    for (const osc_node *reshape; level.image.piece == OSC_NONE &&
                                  osc_rank_of(t->c, level.image.source) != 4 &&
                                  (reshape = osc_made_by(t->c, level.image.source, "Reshape"));)
        level.image.source = osc_node_input(reshape, 0);
    return OSC_PUSH(t->c->arena, t->d->levels, level);
}

static bool trace_factors(tracer *t, uint32_t samples, uint32_t factors)
{
    osc_deformable *d = t->d;
    d->samples = samples;
    d->factors = factors;
    d->stack = reshaped_from(t, samples, "Concat");
    for (uint32_t i = 0; i < (d->stack ? d->stack->input_count : 1); i++)
        if (!trace_level(t, d->stack ? d->stack->inputs[i] : samples))
            return false;
    return d->levels.len && trace_route(t, factors, false, &d->weights);
}

bool osc_deformable_trace(osc_rewrite_context *c, const osc_node *last, osc_deformable *out)
{
    tracer t = {.c = c, .d = out};
    for (uint32_t side = 0; side < 2; side++) {
        *out = (osc_deformable){.last = last};
        out->sum = reshaped_from(&t, osc_node_input(last, 0), "ReduceSum");
        out->product = out->sum ? reshaped_from(&t, osc_node_input(out->sum, 0), "Mul") : NULL;
        if (out->product && trace_factors(&t, osc_node_input(out->product, side),
                                          osc_node_input(out->product, !side)))
            return true;
    }
    return false;
}

/* Chooses the values of an input. Data is random and of mixed sign, because kernels that branch on
 * the sign are several times faster on all ones. Whatever steers the model gets a valid setting. */
#include "model/inputs/input_slots.h"

#include "model/inputs/demands.h"

#include <math.h>

enum { SEARCH_TOKENS = 32, UNKNOWN_VOCABULARY = 100, MOST_SETTINGS = 4 };

static void constant(osc_feed *feed, double value)
{
    feed->fill = OSC_FILL_CONSTANT;
    feed->low = value;
}

static void uniform(osc_feed *feed, double low, double high)
{
    feed->fill = OSC_FILL_UNIFORM;
    feed->low = low;
    feed->high = high;
}

/* What a "lengths" input counts: the longest free axis of the data, else its second. */
static double data_length(const osc_chooser *c, const osc_slot *asking)
{
    for (const osc_slot *slot = c->slots.at; slot < c->slots.at + c->slots.len; slot++) {
        const osc_shape *shape = &slot->feed.shape;
        if (slot == asking || shape->rank < 2 || slot->role == OSC_ROLE_CACHE)
            continue;
        int64_t longest = 0;
        for (uint32_t axis = 0; axis < slot->port->shape.rank; axis++)
            if (slot->port->shape.dims[axis] < 0 && axis != slot->batch_axis)
                longest = OSC_MAX(longest, shape->dims[axis]);
        return (double)(longest ? longest : shape->dims[slot->batch_axis == 1 ? 0 : 1]);
    }
    return 1;
}

/* All the steps that a recurrent operator gets. If the graph does not tell, one is always valid. */
static double recurrent_steps(osc_chooser *c, const osc_slot *asking, const osc_node *node)
{
    osc_feeds feeds = {0};
    for (size_t i = 0; i < c->slots.len; i++)
        OSC_PUSH(c->arena, feeds, c->slots.at[i].feed);
    int64_t steps = osc_inner_size(&c->inner, &feeds, osc_node_input(node, 0),
                                   osc_node_int(node, "layout", 0) ? 1 : 0);
    return steps >= 0 ? (double)steps : c->preset.plain_values ? 1 : data_length(c, asking);
}

static void choose_mask(osc_feed *feed)
{
    /* An additive mask keeps a position with 0, and so does PyTorch's padding mask. */
    bool additive = osc_dtype_is_float(feed->shape.type) &&
                    (osc_mentions(feed->name, "bias") ||
                     (feed->shape.rank > 2 && osc_mentions(feed->name, "att causal")));
    constant(feed, additive || osc_mentions(feed->name, "key_padding") ? 0 : 1);
}

static bool choose_setting(osc_chooser *c, osc_slot *slot)
{
    osc_feed *feed = &slot->feed;
    const char *name = feed->name;
    double new_tokens = (double)OSC_MAX(c->new_tokens, 1), past = (double)c->past_tokens;
    const osc_node *recurrent = osc_demand_lengths(c->request->model, slot->value);
    if (recurrent)
        constant(feed, recurrent_steps(c, slot, recurrent));
    else if (osc_among(name, "max_length min_length"))
        constant(feed, new_tokens + SEARCH_TOKENS);
    else if (osc_mentions(name, "seqlens_k"))
        constant(feed, past + new_tokens - 1);
    else if (osc_mentions(name, "total_seq"))
        constant(feed, past + new_tokens);
    else if (osc_mentions(name, OSC_PAST_LENGTH_WORDS))
        constant(feed, past);
    else if (osc_has_word(name, OSC_LENGTH_WORDS) && feed->shape.rank <= 1)
        constant(feed, data_length(c, slot));
    else if (osc_mentions(name, "size shape") && osc_shape_dim(&feed->shape, -1) == 2)
        constant(feed, data_length(c, slot) > 4 ? data_length(c, slot) : (double)c->preset.image);
    else if (osc_mentions(name, "type_id segment"))
        constant(feed, 0);
    else
        return false;
    return true;
}

static void choose_integers(osc_chooser *c, osc_slot *slot)
{
    osc_feed *feed = &slot->feed;
    const osc_model *model = c->request->model;
    double bound = (double)osc_demand_index_bound(model, slot->value);
    unsigned bits = osc_dtype_bits(feed->shape.type);
    bool is_signed = feed->shape.type == OSC_INT8 || feed->shape.type == OSC_INT16;
    if (slot->role == OSC_ROLE_POSITIONS) {
        feed->fill = OSC_FILL_COUNTING;
        feed->low = (double)c->past_tokens;
    } else if (choose_setting(c, slot)) {
        return;
    } else if (bound > 0) {
        uniform(feed, 0, bound);
    } else if (bits <= 16) {
        uniform(feed, is_signed ? -ldexp(1, (int)bits - 1) : 0, ldexp(1, (int)bits - is_signed));
    } else if (osc_demand_positive(model, slot->value) ||
               osc_shape_elements(&feed->shape) <= MOST_SETTINGS) {
        constant(feed, c->preset.plain_values ? 0 : 1);
    } else {
        uniform(feed, 0, c->preset.plain_values ? 1 : UNKNOWN_VOCABULARY);
    }
}

void osc_inputs_choose_values(osc_chooser *c, osc_slot *slot)
{
    osc_feed *feed = &slot->feed;
    bool few = osc_shape_elements(&feed->shape) <= MOST_SETTINGS;
    bool is_float = osc_dtype_is_float(feed->shape.type);
    int64_t rate = c->request->audio.sample_rate;
    if (osc_has_word(feed->name, "mask masks attention_bias attn_bias"))
        choose_mask(feed);
    else if (feed->shape.type == OSC_BOOL && osc_mentions(feed->name, "cache"))
        constant(feed, c->past_tokens > 0);
    else if (feed->shape.type == OSC_BOOL && few)
        constant(feed, !osc_mentions(feed->name, "train"));
    else if (feed->shape.type == OSC_BOOL)
        uniform(feed, 0, 2);
    else if (few && osc_names_sample_rate(feed->name))
        constant(feed, rate > 0 ? (double)rate : OSC_USUAL_SAMPLE_RATE);
    else if (!is_float)
        choose_integers(c, slot);
    else if (few && osc_mentions(feed->name, "speed scale temp penalty rate alpha sigma factor"))
        constant(feed, 1);
    else if (osc_demand_positive(c->request->model, slot->value))
        uniform(feed, 0.5, 1.5);
    else
        uniform(feed, c->preset.plain_values ? 0 : -1, 1);
}

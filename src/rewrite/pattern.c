/* The steps that patterns are made of. */
#include "rewrite/rewrite.h"

#include <math.h>

const osc_node *osc_made_by(const osc_scene *s, uint32_t value, const char *ops)
{
    const osc_node *node = osc_value_producer(s->model, value);
    return osc_node_is(node, ops) ? node : NULL;
}

const osc_node *osc_input_by(const osc_scene *s, const osc_node *node, uint32_t input,
                             const char *ops)
{
    return node ? osc_made_by(s, osc_node_input(node, input), ops) : NULL;
}

const osc_weight *osc_constant(const osc_scene *s, uint32_t value)
{
    for (const osc_node *copy; (copy = osc_made_by(s, value, "Identity"));)
        value = osc_node_input(copy, 0);
    const osc_weight *weight = osc_value_weight(s->model, value);
    bool is_default = weight && s->model->values.at[value].is_input &&
                      s->model->ir_version >= OSC_FIRST_IR_WITH_OVERRIDES;
    return is_default ? NULL : weight;
}

double osc_scalar(const osc_scene *s, uint32_t value)
{
    const osc_weight *weight = osc_constant(s, value);
    return weight && weight->small && osc_shape_elements(&weight->shape) == 1 ? weight->small[0]
                                                                              : NAN;
}

bool osc_node_ints(const osc_scene *s, const osc_node *node, const char *attribute, uint32_t input,
                   osc_ints *out)
{
    const osc_attribute *listed = node ? osc_node_attribute(node, attribute) : NULL;
    const osc_weight *weight = node ? osc_constant(s, osc_node_input(node, input)) : NULL;
    *out = listed ? listed->ints : (osc_ints){0};
    if (listed || !weight || !weight->small)
        return listed != NULL;
    for (size_t i = 0; i < (size_t)osc_shape_elements(&weight->shape); i++) {
        int64_t value;
        osc_element_set(OSC_INT64, &value, 0, weight->small[i]);
        OSC_PUSH(s->arena, *out, value);
    }
    return true;
}

void osc_look_at(osc_scene *s, const osc_ids *values)
{
    size_t count = s->samples->len;
    osc_intern listed = {.arena = s->arena};
    osc_ids wanted = {0};
    for (size_t i = 0; i < values->len; i++)
        if (values->at[i] != OSC_NONE && !osc_seen(s, values->at[i], 0) &&
            osc_intern_add(&listed, OSC_KEY(values->at[i])) == wanted.len)
            OSC_PUSH(s->arena, wanted, values->at[i]);
    osc_feeds *got = OSC_NEW(s->arena, osc_feeds, count);
    if (!s->seen)
        s->seen = osc_arena_alloc(s->arena, s->model->values.len * count, sizeof(void *));
    if (!wanted.len || s->arena->failed || !s->watch(s, &wanted, s->samples, false, got))
        return;
    for (size_t i = 0; i < wanted.len * count; i++)
        s->seen[wanted.at[i / count] * count + i % count] = &got[i % count].at[i / count];
}

const osc_feed *osc_seen(const osc_scene *s, uint32_t value, size_t sample)
{
    return s->seen && value != OSC_NONE ? s->seen[value * s->samples->len + sample] : NULL;
}

int64_t osc_seen_size(const osc_scene *s, uint32_t value, int64_t axis)
{
    int64_t size = -1;
    for (size_t i = 0; osc_seen(s, value, 0) && i < s->samples->len; i++) {
        int64_t own = osc_shape_dim(&osc_seen(s, value, i)->shape, axis);
        if (i && own != size)
            return -1;
        size = own;
    }
    return size;
}

void osc_decline(osc_scene *s, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OSC_PUSH(s->arena, s->declined, osc_arena_vprintf(s->arena, format, args));
    va_end(args);
}

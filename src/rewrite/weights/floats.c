/* A large new weight is computed only while it is written, a piece at a time. */
#include "rewrite/weights/floats.h"

#include "model/onnx/weights.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

#include <math.h>

enum { MOST_HELD_ELEMENTS = 4096, MOST_LISTED_ELEMENTS = 1 << 24 };

bool osc_floats_of(const osc_rewrite_context *c, uint32_t value, osc_floats *out)
{
    const osc_weight *weight = osc_value_constant(c->model, value);
    osc_str elements = {0};
    if (!weight || weight->shape.type != OSC_FLOAT32 || !(osc_shape_elements(&weight->shape) > 0) ||
        (!weight->compute && !osc_weight_data(c->model, weight, &elements)))
        return false;
    *out = (osc_floats){.shape = weight->shape,
                        .count = (size_t)osc_shape_elements(&weight->shape),
                        .elements = elements.at,
                        .compute = weight->compute,
                        .recipe = weight->recipe};
    return true;
}

float osc_float_at(const osc_floats *floats, int64_t index)
{
    float value = 0;
    if (floats->compute)
        floats->compute(floats->recipe, (size_t)index, 1, &value);
    else if (floats->elements)
        memcpy(&value, floats->elements + (size_t)index * sizeof value, sizeof value);
    return value;
}

bool osc_floats_along(const osc_rewrite_context *c, uint32_t value, uint32_t like, int64_t axis,
                      const float **out)
{
    osc_floats floats;
    int64_t rank = osc_rank_of(c, like), size = osc_fixed_dim_of(c, like, axis);
    if (size <= 0 || size > MOST_LISTED_ELEMENTS || !osc_floats_of(c, value, &floats) ||
        floats.shape.rank > rank)
        return false;
    bool varies = floats.count > 1;
    if (varies && (floats.count != (size_t)size ||
                   osc_shape_dim(&floats.shape, osc_axis_of(c, like, axis) - rank) != size))
        return false;
    float *list = OSC_NEW(c->arena, float, (size_t)size);
    bool is_finite = list != NULL;
    for (int64_t i = 0; is_finite && i < size; i++) {
        list[i] = osc_float_at(&floats, varies ? i : 0);
        is_finite = isfinite(list[i]);
    }
    if (is_finite)
        *out = list;
    return is_finite;
}

typedef struct {
    int64_t dims[OSC_MOST_NEW_WEIGHT_AXES];
    uint32_t rank;
    osc_float_rule *rule;
    const void *recipe;
} new_weight;

static void compute(const void *recipe, size_t first, size_t count, void *out)
{
    const new_weight *w = recipe;
    int64_t index[OSC_MOST_NEW_WEIGHT_AXES] = {0};
    for (uint32_t axis = w->rank; axis-- > 0; first /= (size_t)w->dims[axis])
        index[axis] = (int64_t)(first % (size_t)w->dims[axis]);
    for (size_t i = 0; i < count; i++) {
        float value = w->rule(w->recipe, index);
        memcpy((char *)out + i * sizeof value, &value, sizeof value);
        for (uint32_t axis = w->rank; axis-- > 0 && ++index[axis] == w->dims[axis];)
            index[axis] = 0;
    }
}

uint32_t osc_emit_floats(osc_rewrite_context *c, const int64_t *dims, uint32_t rank,
                         osc_float_rule *rule, osc_str recipe)
{
    new_weight *w = OSC_NEW(&c->model->arena, new_weight, 1);
    void *kept = osc_arena_alloc(&c->model->arena, 1, recipe.len);
    if (!w || !kept)
        return OSC_NONE;
    *w = (new_weight){.rank = rank, .rule = rule, .recipe = memcpy(kept, recipe.at, recipe.len)};
    memcpy(w->dims, dims, rank * sizeof *dims);
    osc_shape shape = {.type = OSC_FLOAT32, .rank = rank, .dims = w->dims};
    if (osc_shape_elements(&shape) > MOST_HELD_ELEMENTS)
        return osc_emit_computed(c, shape, compute, w);
    float elements[MOST_HELD_ELEMENTS];
    compute(w, 0, (size_t)osc_shape_elements(&shape), elements);
    return osc_emit_tensor(c, &shape, elements);
}

uint32_t osc_emit_float_list(osc_rewrite_context *c, const float *values, int64_t count, float fill)
{
    float *filled = values ? NULL : OSC_NEW(c->arena, float, (size_t)count);
    if (!values && !filled)
        return OSC_NONE;
    for (int64_t i = 0; filled && i < count; i++)
        filled[i] = fill;
    return osc_emit_tensor(c, &(osc_shape){.type = OSC_FLOAT32, .rank = 1, .dims = &count},
                           values ? values : filled);
}

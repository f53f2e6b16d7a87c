/* Some processors take a hundred times as long on a subnormal number. A weight below 1.2e-38 adds
 * less to a layer's sums than their rounding does, so it becomes 0. */
#include "rewrite/match/emit.h"
#include "rewrite/weights/floats.h"

#include <float.h>
#include <math.h>

/* A sample is enough, since a few of them slow no layer down. */
static bool has_subnormals(const osc_floats *floats)
{
    enum { RUNS = 8, RUN = 128, LEAST_FOUND = 2 };
    size_t found = 0;
    for (size_t i = 0; i < OSC_MIN(floats->count, (size_t)RUNS * RUN); i++) {
        size_t at = i / RUN * OSC_MAX(floats->count / RUNS, RUN) + i % RUN;
        found += fpclassify(osc_float_at(floats, (int64_t)at)) == FP_SUBNORMAL;
    }
    return found >= LEAST_FOUND;
}

static void compute_flushed(const void *recipe, size_t first, size_t count, void *out)
{
    for (size_t i = 0; i < count; i++) {
        float value = osc_float_at(recipe, (int64_t)(first + i));
        value = fabsf(value) < FLT_MIN ? 0 : value;
        memcpy((char *)out + i * sizeof value, &value, sizeof value);
    }
}

static void rewrite_model(osc_rewrite_context *c)
{
    uint32_t *flushed = osc_arena_links(c->arena, c->model->values.len);
    OSC_EACH_ANCHOR (c, node) {
        uint32_t weight = osc_node_input(node, 1);
        osc_floats old;
        if (!flushed || !osc_node_is(node, "Conv ConvTranspose MatMul Gemm") ||
            !osc_floats_of(c, weight, &old) || !has_subnormals(&old))
            continue;
        if (flushed[weight] == OSC_NONE) {
            osc_floats *floats = OSC_NEW(&c->model->arena, osc_floats, 1);
            if (!floats)
                return;
            *floats = old;
            c->graph = OSC_MAIN_GRAPH;
            flushed[weight] = osc_emit_computed(c, floats->shape, compute_flushed, floats);
            c->graph = node->graph;
        }
        uint32_t y = osc_emit_copy(c, node);
        osc_set_input(c, 1, flushed[weight]);
        osc_replace(c, node->outputs[0], y);
    }
}

const osc_rewrite osc_rewrite_zero_subnormals = {
    .name = "zero-subnormals",
    .family = OSC_FAMILY_WEIGHTS_TYPES,
    .summary = "Sets subnormal weights to 0, since some processors are very slow on them.",
    .cpu_only = true,
    .rewrite_model = rewrite_model,
};

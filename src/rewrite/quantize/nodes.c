/* What our operators and the stock ones have in common. */
#include "rewrite/quantize/nodes.h"

#include "rewrite/match/emit.h"

uint32_t osc_emit_level_weight(osc_rewrite_context *c, const osc_quantized_node *node,
                               osc_dtype type, const int64_t *dims, uint32_t rank,
                               osc_weight_computer *compute)
{
    osc_arena *arena = &c->model->arena;
    osc_shape shape = {
        .type = type, .rank = rank, .dims = osc_arena_copy(arena, dims, rank * sizeof *dims)};
    const osc_quantized_node *recipe = osc_arena_copy(arena, node, sizeof *node);
    uint32_t graph = c->graph;
    c->graph = OSC_MAIN_GRAPH;
    uint32_t weight =
        recipe && shape.dims ? osc_emit_computed(c, shape, compute, recipe) : OSC_NONE;
    c->graph = graph;
    return weight;
}

static void copy_input_scales(const void *recipe, size_t first, size_t count, void *out)
{
    const osc_quantized_node *node = recipe;
    memcpy(out, node->level->weights.input_scales + first, count * sizeof(float));
}

uint32_t osc_emit_input_scales(osc_rewrite_context *c, const osc_quantized_node *node)
{
    int64_t size = (int64_t)osc_input_size(&node->layer->weights);
    return osc_emit_level_weight(c, node, OSC_FLOAT32, &size, 1, copy_input_scales);
}

uint32_t osc_addend_of(const osc_node *old)
{
    enum { BIAS = 2, BIAS_OF_BLOCKS = 5 };
    return osc_node_input(old, osc_same(old->op, "MatMulNBits") ? BIAS_OF_BLOCKS : BIAS);
}

/* ORT runs convolutions on channels that are cut into blocks, and copies a tensor out of that
 * layout and back around each node that does not know it. Two such nodes have equals that do:
 *
 *     ReduceMean over a picture               ->  GlobalAveragePool
 *     Mul by one number for each channel      ->  Mul by those numbers, resized to the picture
 */
#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/query.h"

enum { PICTURE_AXES = 1 << 2 | 1 << 3, MOST_STEPS = 4 };

/* Past this many pixels, writing and reading the resized gate costs more than the two copies. */
enum { MOST_GATED_PIXELS = 64 * 64 };

static bool follows_conv(const osc_rewrite_context *c, uint32_t value)
{
    const osc_node *node = osc_value_producer(c->model, value);
    for (int step = 0;
         step < MOST_STEPS && (osc_is_elementwise(node) || osc_node_is(node, "BatchNormalization"));
         step++)
        node = osc_value_producer(c->model, osc_node_input(node, 0));
    return osc_node_is(node, "Conv") && osc_is_float32(c, value) && osc_rank_of(c, value) == 4;
}

static void pool(osc_rewrite_context *c, const osc_node *mean)
{
    uint32_t x = osc_node_input(mean, 0);
    if (!follows_conv(c, x) || osc_reduced_axes(c, mean) != PICTURE_AXES ||
        !osc_may_round(c, mean->outputs[0]))
        return;
    uint32_t y = OSC_EMIT(c, "GlobalAveragePool", x);
    osc_stand_for(c, mean);
    osc_replace(c, mean->outputs[0],
                osc_node_int(mean, "keepdims", 1) ? y : OSC_EMIT(c, "Flatten", y));
}

static void resize_gate(osc_rewrite_context *c, const osc_node *product, uint32_t x, uint32_t gate)
{
    int64_t height = osc_fixed_dim_of(c, x, 2), width = osc_fixed_dim_of(c, x, 3);
    osc_size one = osc_fixed(c, 1);
    if (!follows_conv(c, x) || !follows_conv(c, gate) || height < 2 || width < 2 ||
        height > MOST_GATED_PIXELS / width ||
        !OSC_HAS_DIMS(c, gate, osc_dim_of(c, x, 0), osc_dim_of(c, x, 1), one, one))
        return;
    osc_shape list = {.type = OSC_FLOAT32, .rank = 1, .dims = (int64_t[]){4}};
    uint32_t scales = osc_emit_tensor(c, &list, (float[]){1, 1, (float)height, (float)width});
    list.dims[0] = 0;
    uint32_t resized = OSC_EMIT(c, "Resize", gate, osc_emit_tensor(c, &list, ""), scales);
    osc_set_text(c, "coordinate_transformation_mode", "asymmetric");
    osc_set_text(c, "nearest_mode", "floor");
    uint32_t y = OSC_EMIT(c, "Mul", x, resized);
    osc_stand_for(c, product);
    osc_replace(c, product->outputs[0], y);
}

static void rewrite_model(osc_rewrite_context *c)
{
    OSC_EACH_ANCHOR (c, node) {
        if (osc_node_is(node, "ReduceMean"))
            pool(c, node);
        for (uint32_t i = 0; i < 2 && osc_node_is(node, "Mul"); i++)
            resize_gate(c, node, osc_node_input(node, i), osc_node_input(node, !i));
    }
}

const osc_rewrite osc_rewrite_blocked_layout = {
    .name = "blocked-layout",
    .family = OSC_FAMILY_CONVOLUTIONS,
    .summary = "Spells pooling and channel gates so that ONNX Runtime stays in its blocked layout.",
    .least_opset = 11,
    .cpu_only = true,
    .rounds_differently = true,
    .rewrite_model = rewrite_model,
};

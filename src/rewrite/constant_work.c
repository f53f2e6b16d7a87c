/* ORT folds all constant work at load but DequantizeLinear, which it keeps for its integer kernels.
 * Spelled as Cast, Sub and Mul it is folded too, and the file keeps its small weights. */
#include "rewrite/rewrite.h"

/* With quantized activations, the DequantizeLinear may be part of an integer kernel. */
static bool meets_quantized_input(const osc_scene *s, const osc_node *node)
{
    const osc_value *made = &s->model->values.at[node->outputs[0]];
    for (uint32_t c = 0; c < made->consumer_count; c++) {
        const osc_node *other =
            osc_input_by(s, &s->model->nodes.at[made->consumers[c]], 0, "DequantizeLinear");
        if (other && !osc_constant(s, osc_node_input(other, 0)))
            return true;
    }
    return false;
}

static const char *as_float(osc_match *m, uint32_t value, const osc_ints *sizes)
{
    const char *result = OSC_EMIT(m, "Cast", NULL, osc_name_of(m->scene, value));
    osc_onnx_put_int(OSC_ATTRIBUTES(m), "to", OSC_FLOAT32);
    return sizes->len
               ? OSC_EMIT(m, "Reshape", NULL, result, osc_emit_ints(m, sizes->at, sizes->len))
               : result;
}

static void find(osc_scene *s)
{
    OSC_EACH_NODE (s, node) {
        if (!osc_node_is(node, "DequantizeLinear") || osc_node_output(node, 0) == OSC_NONE)
            continue;
        uint32_t zero = osc_node_input(node, 2);
        const osc_weight *data = osc_constant(s, osc_node_input(node, 0)),
                         *scale = osc_constant(s, osc_node_input(node, 1));
        if (!data || !scale || (zero != OSC_NONE && !osc_constant(s, zero)) ||
            scale->shape.type != OSC_FLOAT32 || scale->shape.rank > 1 ||
            osc_node_int(node, "block_size", 0) ||
            osc_node_int(node, "output_dtype", OSC_FLOAT32) != OSC_FLOAT32 ||
            meets_quantized_input(s, node))
            continue;
        int64_t rank = data->shape.rank, axis = osc_node_int(node, "axis", 1);
        osc_ints sizes = {0};
        for (int64_t a = 0; scale->shape.rank && a < rank; a++)
            OSC_PUSH(s->arena, sizes, a == axis || a == axis + rank ? -1 : 1);
        osc_match m;
        osc_match_begin(&m, s, node);
        const char *x = as_float(&m, node->inputs[0], &(osc_ints){0});
        if (zero != OSC_NONE)
            x = OSC_EMIT(&m, "Sub", NULL, x, as_float(&m, zero, &sizes));
        OSC_EMIT(&m, "Mul", osc_name_of(s, node->outputs[0]), x,
                 as_float(&m, node->inputs[1], &sizes));
    }
    OSC_PUSH(s->arena, s->notes,
             "Dequantized weights are now held as floats in memory; the file stays as small.");
}

const osc_rewrite osc_rewrite_constant_work = {
    .name = "constant-work",
    .summary = "Has weights dequantized once, at load, and not in every run.",
    .least_opset = 10,
    .find = find,
};

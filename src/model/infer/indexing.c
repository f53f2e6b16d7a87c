/* Operators that pick elements by index or by value. */
#include "model/infer/operators.h"

static osc_dim_list gathered_dims(const osc_rule_context *c, osc_dim_list data, int64_t given_axis)
{
    uint32_t axis;
    if (!osc_resolve_axis(given_axis, data.rank, &axis))
        return (osc_dim_list){0};
    return osc_dims_join(osc_dims_join(osc_dims_part(data, 0, axis), osc_input_dims(c, 1)),
                         osc_dims_part(data, axis + 1, data.rank));
}

void osc_infer_gather(const osc_rule_context *c)
{
    osc_give_dims(c, 0, gathered_dims(c, osc_input_dims(c, 0), osc_node_int(c->node, "axis", 0)));
}

void osc_infer_gather_quantized(const osc_rule_context *c)
{
    osc_dim_list data = osc_input_dims(c, 0);
    int64_t bits = osc_node_int(c->node, "bits", 4);
    osc_dtype type = osc_input(c, 0)->type;
    if (type == OSC_UNDEFINED || bits <= 0)
        return;
    if (type == OSC_UINT8) /* Several elements are packed into each byte of the last axis. */
        data = osc_dims_with(
            data, -1, osc_size_affine(c->sizes, osc_dim(c, osc_input(c, 0), -1), 8 / bits, 0));
    osc_give_dims(c, 0, gathered_dims(c, data, osc_node_int(c->node, "gather_axis", 0)));
}

void osc_evaluate_gather(const osc_rule_context *c)
{
    const osc_inferred *data = osc_input(c, 0), *indices = osc_input(c, 1);
    uint32_t axis, rows = 1;
    if (!data->count || !indices->integers ||
        !osc_resolve_axis(osc_node_int(c->node, "axis", 0), data->rank, &axis))
        return;
    for (uint32_t i = 0; i < axis; i++)
        rows *= osc_small_dim(c, data, i);
    uint32_t length = osc_small_dim(c, data, axis), width = data->count / rows / length;
    osc_elements list = {.is_known = true};
    for (uint32_t row = 0; row < rows; row++) {
        for (uint32_t i = 0; i < indices->count; i++) {
            int64_t given;
            uint32_t index;
            if (!osc_size_is_fixed(c->sizes, indices->integers[i], &given) ||
                !osc_resolve_axis(given, length, &index))
                return;
            for (uint32_t e = 0; e < width; e++)
                osc_elements_push(&list, data->elements[(row * length + index) * width + e]);
        }
    }
    osc_give_elements(c, 0, &list);
}

void osc_infer_gather_elements(const osc_rule_context *c)
{
    osc_give_dims(c, 0, osc_input_dims(c, 1));
}

void osc_infer_gather_nd(const osc_rule_context *c)
{
    osc_dim_list data = osc_input_dims(c, 0), indices = osc_input_dims(c, 1);
    int64_t depth, batch_axes = osc_node_int(c->node, "batch_dims", 0);
    if (osc_size_is_fixed(c->sizes, osc_dim(c, osc_input(c, 1), -1), &depth) && depth <= data.rank)
        osc_give_dims(c, 0,
                      osc_dims_join(osc_dims_remove(indices, -1),
                                    osc_dims_part(data, batch_axes + depth, data.rank)));
}

void osc_infer_top_k(const osc_rule_context *c)
{
    osc_size count = osc_has_input(c, 1) ? osc_scalar_input(c, 1).size : osc_attribute_size(c, "k");
    osc_dim_list dims =
        osc_dims_with(osc_input_dims(c, 0), osc_node_int(c->node, "axis", -1), count);
    osc_give_dims(c, 0, dims);
    osc_give_dims(c, 1, dims);
}

void osc_infer_non_zero(const osc_rule_context *c)
{
    /* For a scalar, ONNX specifies no rows and ONNX Runtime gives one. */
    uint32_t rank = osc_input(c, 0)->rank;
    osc_size rows = rank ? osc_size_of(c->sizes, rank) : osc_unknown_size(c);
    osc_size found = osc_data_size(c);
    osc_give_dims(c, 0, OSC_DIMS(rows, found));
}

void osc_infer_non_max_suppression(const osc_rule_context *c)
{
    osc_size kept = osc_data_size(c), columns = osc_size_of(c->sizes, 3);
    osc_give_dims(c, 0, OSC_DIMS(kept, columns));
}

/* With an axis, `count` slices of the input along it. Without, `count` of its elements. */
static osc_dim_list selected_dims(const osc_rule_context *c, osc_size count)
{
    return osc_node_attribute(c->node, "axis")
               ? osc_dims_with(osc_input_dims(c, 0), osc_node_int(c->node, "axis", 0), count)
               : OSC_DIMS(count);
}

void osc_infer_compress(const osc_rule_context *c)
{
    osc_give_dims(c, 0, selected_dims(c, osc_data_size(c)));
}

void osc_infer_unique(const osc_rule_context *c)
{
    osc_size distinct = osc_data_size(c);
    osc_size all = osc_node_attribute(c->node, "axis")
                       ? osc_dim(c, osc_input(c, 0), osc_node_int(c->node, "axis", 0))
                       : osc_dims_product(c, osc_input_dims(c, 0));
    osc_give_dims(c, 0, selected_dims(c, distinct));
    osc_give_dims(c, 1, OSC_DIMS(distinct));
    osc_give_dims(c, 2, OSC_DIMS(all));
    osc_give_dims(c, 3, OSC_DIMS(distinct));
}

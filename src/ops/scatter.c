/* Adds rows to those of a tensor. One thread takes them in order, so a row may be added to many
 * times.
 */
#include "ops/op.h"

#include <inttypes.h>

enum { DATA, INDICES, UPDATES };

static OrtStatus *compute(osc_op_call *call)
{
    const osc_op_tensor *data = &call->inputs[DATA], *indices = &call->inputs[INDICES],
                        *updates = &call->inputs[UPDATES];
    if (!data->rank || updates->rank != data->rank || (int64_t)indices->count != updates->dims[0] ||
        memcmp(data->dims + 1, updates->dims + 1, (data->rank - 1) * sizeof *data->dims) != 0)
        return osc_op_fail(call->node,
                           "data is %s, indices is %s and updates is %s; updates must have a row "
                           "of data for each index",
                           osc_op_dims_text(call, data), osc_op_dims_text(call, indices),
                           osc_op_dims_text(call, updates));
    void *out;
    OSC_OP_TRY(osc_op_output(call, 0, data->dims, data->rank, &out));
    if (data->count)
        memcpy(out, data->data, data->count * sizeof(float));
    int64_t rows = data->dims[0];
    for (size_t i = 0; updates->count && i < indices->count; i++) {
        int64_t index = ((const int64_t *)indices->data)[i];
        size_t width = updates->count / indices->count;
        if (index < -rows || index >= rows)
            return osc_op_fail(call->node,
                               "the index %" PRId64 " is out of bounds: data has %" PRId64 " rows",
                               index, rows);
        float *row = (float *)out + (size_t)(index < 0 ? index + rows : index) * width;
        call->node->kernels->add_row((const float *)updates->data + i * width, width, row);
    }
    return NULL;
}

static void shape(const osc_op_node *node, const osc_op_shape *inputs, osc_op_shape *out)
{
    (void)node;
    osc_op_broadcast_shapes(&inputs[DATA], 1, out);
}

const osc_op osc_ops_scatter[] = {
    {.name = "ScatterAddRows",
     .inputs = OSC_OP_PORTS({.name = "data"}, {.name = "indices", .type = OSC_INT64},
                            {.name = "updates"}),
     .outputs = OSC_OP_PORTS({.name = "y"}),
     .compute = compute,
     .shape = shape},
    {.name = NULL},
};

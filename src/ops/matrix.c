/* The checks and the shapes that operators on a matrix of weights share. */
#include "ops/matrix.h"

#include <inttypes.h>

enum { X };
enum { COLUMNS };

OrtStatus *osc_matrix_check_rows(osc_op_call *call, size_t depth)
{
    const osc_op_tensor *x = &call->inputs[X];
    if (!x->rank || x->dims[x->rank - 1] != (int64_t)depth)
        return osc_op_fail(call->node, "x is %s, and its last axis must have the size %zu",
                           osc_op_dims_text(call, x), depth);
    return NULL;
}

OrtStatus *osc_matrix_check_indices(osc_op_call *call)
{
    const int64_t *indices = call->inputs[X].data;
    int64_t columns = call->node->attributes[COLUMNS].integer;
    for (size_t i = 0; i < call->inputs[X].count; i++)
        if (indices[i] < -columns || indices[i] >= columns)
            return osc_op_fail(call->node,
                               "the index %" PRId64 " is out of bounds: it must be within the "
                               "inclusive range [%" PRId64 ",%" PRId64 "]",
                               indices[i], -columns, columns - 1);
    return NULL;
}

OrtStatus *osc_matrix_output(osc_op_call *call, size_t kept, size_t size, float **out)
{
    void *memory;
    OSC_OP_TRY(osc_op_scratch(call, kept + 1, sizeof(int64_t), &memory));
    int64_t *dims = memory;
    for (size_t axis = 0; axis < kept; axis++)
        dims[axis] = call->inputs[X].dims[axis];
    dims[kept] = (int64_t)size;
    OSC_OP_TRY(osc_op_output(call, 0, dims, kept + 1, &memory));
    *out = memory;
    return NULL;
}

void osc_matrix_product_shape(const osc_op_node *node, const osc_op_shape *inputs,
                              osc_op_shape *out)
{
    out->rank = node->attributes[COLUMNS].integer > 0 ? inputs[X].rank : 0;
    for (size_t axis = 0; axis < out->rank; axis++)
        out->dims[axis] = axis + 1 < out->rank
                              ? inputs[X].dims[axis]
                              : (osc_op_dim){.size = node->attributes[COLUMNS].integer};
}

void osc_matrix_gather_shape(const osc_op_shape *indices, osc_op_dim depth, osc_op_shape *out)
{
    out->rank = indices->rank ? indices->rank + 1 : 0;
    for (size_t axis = 0; axis < out->rank; axis++)
        out->dims[axis] = axis < indices->rank ? indices->dims[axis] : depth;
}

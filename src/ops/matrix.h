/* For operators on a matrix of weights, however it is stored. Their first input is the rows that
 * multiply it, or the indices that pick its columns, and their first attribute is `columns`. */
#ifndef OSC_OPS_MATRIX_H
#define OSC_OPS_MATRIX_H

#include "ops/op.h"

/* Fails unless the last axis of the first input has this size. */
OrtStatus *osc_matrix_check_rows(osc_op_call *call, size_t depth);

/* Fails unless each index is that of a column. A negative one counts from the end. */
OrtStatus *osc_matrix_check_indices(osc_op_call *call);

/* The output has the first `kept` axes of the first input, and then one of `size`. */
OrtStatus *osc_matrix_output(osc_op_call *call, size_t kept, size_t size, float **out);

void osc_matrix_product_shape(const osc_op_node *node, const osc_op_shape *inputs,
                              osc_op_shape *out);
void osc_matrix_gather_shape(const osc_op_shape *indices, osc_op_dim depth, osc_op_shape *out);

#endif

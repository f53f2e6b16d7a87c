/* For convolutions whose channels come last, however their filter is stored. Their inputs begin
 * with x, the panels, whose taps follow their first axis, and a list with one value for each
 * column. */
#ifndef OSC_OPS_WINDOW_H
#define OSC_OPS_WINDOW_H

#include "ops/op.h"

/* Their first attributes. */
/* clang-format off */
#define OSC_WINDOW_ATTRIBUTES \
    {"strides", OSC_OP_INTS}, {"dilations", OSC_OP_INTS}, {"pads", OSC_OP_INTS}
/* clang-format on */
enum { OSC_WINDOW_ATTRIBUTE_COUNT = 3 };

/* 1 or 2, or 0 if those attributes are not valid. */
size_t osc_window_count_axes(const osc_op_node *node);

/* Fills the job's axes, once the attributes and the panels' rank have been checked. Their sizes
 * mean nothing unless x is there and has the right rank. */
void osc_window_read_axes(const osc_op_call *call, osc_conv_job *job);

/* Checks x and the residual, which may be absent, against the job's axes, channels and columns.
 * Then gives the job those two and the output. */
OrtStatus *osc_window_output(osc_op_call *call, size_t residual_input, osc_conv_job *job);

/* Besides the taps, the panels have `other_axes`. */
void osc_window_shape(const osc_op_node *node, const osc_op_shape *inputs, size_t other_axes,
                      osc_op_shape *out);

#endif

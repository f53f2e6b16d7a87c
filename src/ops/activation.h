/* The activation that a product or a convolution ends with. */
#ifndef OSC_OPS_ACTIVATION_H
#define OSC_OPS_ACTIVATION_H

#include "ops/op.h"

/* clang-format off */
#define OSC_ACTIVATION_ATTRIBUTES \
    {"activation", OSC_OP_TEXT}, {"alpha", OSC_OP_FLOAT}, {"beta", OSC_OP_FLOAT}
/* clang-format on */

/* Reads those three attributes, of which `first` is the position. */
static inline OrtStatus *osc_op_read_activation(const osc_op_node *node, size_t first,
                                                osc_fused_activation *out)
{
    const osc_op_value *values = node->attributes + first;
    *out = (osc_fused_activation){
        .function = osc_step_function_named(values[0].text, strlen(values[0].text)),
        .alpha = values[1].number,
        .beta = values[2].number};
    if (out->function != OSC_FUNCTION_COUNT)
        return NULL;
    return osc_op_fail(node, "activation is \"%.100s\", which is not a known function",
                       values[0].text);
}

#endif

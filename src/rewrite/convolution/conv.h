/* A float32 Conv or ConvTranspose over one or two axes, with constant weights. */
#ifndef OSC_REWRITE_CONVOLUTION_CONV_H
#define OSC_REWRITE_CONVOLUTION_CONV_H

#include "rewrite/weights/floats.h"

typedef struct {
    size_t axes; /* spatial ones */
    int64_t taps[2], strides[2], dilations[2];
    int64_t pads[4]; /* before each axis, and then after each */
    int64_t group;
} osc_conv_window;

typedef struct {
    uint32_t x, y;
    osc_conv_window window;
    int64_t channels, columns; /* of the input and of the output, over all groups */
    osc_floats weights, bias;  /* the latter may be all zeros, with a count of 0 */
} osc_conv;

/* Reads the attributes of a node with a window over `x`, whose `axes` and `taps` are filled. False
 * if one is not valid, or its automatic padding depends on a size that is not fixed. */
bool osc_read_window(const osc_rewrite_context *c, const osc_node *node, osc_conv_window *window);

/* Whether the node at hand is such an `op`, which ORT does not compute at load. It must not be part
 * of a quantized group either. */
bool osc_conv_at(osc_rewrite_context *c, const char *op, osc_conv *out);

bool osc_is_padded(const osc_conv_window *window);

/* Gives the latest node the attributes `strides`, `dilations`, `pads` and `group`. */
void osc_set_window(osc_rewrite_context *c, const osc_conv_window *window);

/* A window over one axis as one over a picture of one row. ORT's blocked kernels need two axes, and
 * are slow on a picture of one column. */
osc_conv_window osc_window_in_2d(osc_conv_window window);

/* From [batch, channels, ...] to [batch, ..., channels], and back. */
uint32_t osc_emit_channels_to_end(osc_rewrite_context *c, uint32_t x, int64_t rank);
uint32_t osc_emit_channels_to_front(osc_rewrite_context *c, uint32_t x, int64_t rank);

#endif

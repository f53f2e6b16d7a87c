/* ORT has fast, blocked kernels only for convolutions over two axes.
 *
 *     Conv([batch, channels, length])  ->  Conv([batch, channels, 1, length])
 */
#include "rewrite/convolution/conv.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"

/* A block has 8 or 16 channels, and a filter of one tap is a plain product already. */
enum { LEAST_CHANNELS = 16 };

static void rewrite_model(osc_rewrite_context *c)
{
    OSC_EACH_ANCHOR (c, node) {
        osc_conv conv;
        if (!osc_conv_at(c, "Conv", &conv) || conv.window.axes != 1 || conv.window.taps[0] == 1 ||
            conv.channels < LEAST_CHANNELS || !osc_may_round(c, conv.y))
            continue;
        osc_conv_window window = osc_window_in_2d(conv.window);
        uint32_t inputs[] = {osc_emit_on_axis(c, "Unsqueeze", conv.x, 2),
                             osc_emit_on_axis(c, "Unsqueeze", node->inputs[1], 2),
                             osc_node_input(node, 2)};
        uint32_t y = osc_emit(c, "Conv", inputs, conv.bias.count ? 3 : 2);
        osc_stand_for(c, node);
        osc_set_window(c, &window);
        osc_replace(c, conv.y, osc_emit_on_axis(c, "Squeeze", y, 2));
    }
}

const osc_rewrite osc_rewrite_conv_as_2d = {
    .name = "conv-as-2d",
    .family = OSC_FAMILY_CONVOLUTIONS,
    .summary = "Runs convolutions over one axis as ones over two, for which ONNX Runtime has "
               "faster kernels.",
    .least_opset = 9,
    .cpu_only = true,
    .rounds_differently = true,
    .rewrite_model = rewrite_model,
};

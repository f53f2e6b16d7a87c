/* MatMulNBits multiplies in floats unless its accuracy_level allows 8-bit activations. */
#include "rewrite/rewrite.h"

enum { INT8_LEVEL = 4 };

static void find(osc_scene *s)
{
    OSC_EACH_NODE (s, node) {
        if (!osc_node_is(node, "com.microsoft:MatMulNBits") ||
            osc_node_int(node, "accuracy_level", 0) == INT8_LEVEL)
            continue;
        osc_match m;
        osc_match_begin(&m, s, node);
        osc_emit_copy(&m, node, "accuracy_level");
        osc_onnx_put_int(OSC_ATTRIBUTES(&m), "accuracy_level", INT8_LEVEL);
    }
}

const osc_rewrite osc_rewrite_nbits_accuracy = {
    .name = "accuracy-level",
    .summary = "Sets MatMulNBits' accuracy_level to 4.",
    .changes = "it rounds activations to 8 bits",
    .find = find,
};

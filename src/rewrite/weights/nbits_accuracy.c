/* MatMulNBits multiplies in floats unless its accuracy_level allows 8-bit activations. */
#include "rewrite/match/emit.h"
#include "rewrite/match/pattern.h"

enum { INT8_LEVEL = 4 };

static const char *const PATTERNS[] = {"product=com.microsoft:MatMulNBits(...)", NULL};

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    if (osc_node_int(c->anchor, "accuracy_level", 0) == INT8_LEVEL)
        return;
    if (c->target.provider == OSC_FOR_CUDA) {
        osc_decline(c, "CUDA's kernel ignores the accuracy_level");
        return;
    }
    uint32_t product = osc_emit_copy(c, c->anchor);
    osc_set_int(c, "accuracy_level", INT8_LEVEL);
    osc_replace(c, osc_captured(match, "product"), product);
}

const osc_rewrite osc_rewrite_nbits_accuracy = {
    .name = "accuracy-level",
    .family = OSC_FAMILY_WEIGHTS_TYPES,
    .summary = "Sets MatMulNBits' accuracy_level to 4.",
    .changes = "it rounds activations to 8 bits",
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
};

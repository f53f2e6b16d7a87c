/* The CPU's PRelu kernel branches on every element in some releases, 1.27 and 1.31 among them. */
#include "rewrite/rewrite.h"

static void find(osc_scene *s)
{
    OSC_EACH_NODE (s, node) {
        const osc_weight *slope =
            osc_node_is(node, "PRelu") ? osc_constant(s, osc_node_input(node, 1)) : NULL;
        if (!slope || slope->shape.type != OSC_FLOAT32)
            continue;
        osc_match m;
        osc_match_begin(&m, s, node);
        const char *x = osc_name_of(s, node->inputs[0]);
        const char *below = OSC_EMIT(&m, "Min", NULL, x, osc_emit_scalar(&m, OSC_FLOAT32, 0));
        below = OSC_EMIT(&m, "Mul", NULL, below, osc_name_of(s, node->inputs[1]));
        OSC_EMIT(&m, "Add", osc_name_of(s, osc_node_output(node, 0)), OSC_EMIT(&m, "Relu", NULL, x),
                 below);
    }
}

const osc_rewrite osc_rewrite_prelu = {
    .name = "prelu",
    .summary = "Spells PRelu as Relu(x) + slope * Min(x, 0), which some releases run faster.",
    .least_opset = 8,
    .cpu_only = true,
    .find = find,
};

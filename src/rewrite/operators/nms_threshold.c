/* NonMaxSuppression takes time with the square of the boxes that it is given. Where weak boxes are
 * dropped after it, it can drop them first: a box is suppressed only by stronger ones. */
#include "rewrite/match/emit.h"
#include "rewrite/match/pattern.h"
#include "rewrite/match/query.h"
#include "rewrite/weights/floats.h"

#include <math.h>

enum { SCORE_THRESHOLD = 4 };

static const char *const PATTERNS[] = {
    "strong=Greater(picked=GatherND(scores, picks=NonMaxSuppression(boxes, scores, ...)), #least)",
    NULL};

/* Whether a node keeps the strong rows of the picks or of their scores. */
static bool is_filter(const osc_node *node, const osc_match *match)
{
    uint32_t rows = osc_node_input(node, 0);
    return osc_node_is(node, "Compress") && osc_node_int(node, "axis", -1) == 0 &&
           osc_node_input(node, 1) == osc_captured(match, "strong") &&
           (rows == osc_captured(match, "picks") || rows == osc_captured(match, "picked"));
}

/* Whether a value is read only by filters, and by the node that makes `next`. */
static bool is_only_filtered(const osc_rewrite_context *c, const osc_match *match, uint32_t value,
                             uint32_t next)
{
    const osc_value *v = &c->model->values.at[value];
    for (uint32_t i = 0; i < v->consumer_count; i++) {
        const osc_node *reader = &c->model->nodes.at[v->consumers[i]];
        if (osc_node_output(reader, 0) != next && !is_filter(reader, match))
            return false;
    }
    return !v->is_output;
}

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    uint32_t picks = osc_captured(match, "picks"), picked = osc_captured(match, "picked");
    uint32_t strong = osc_captured(match, "strong");
    const osc_node *node = c->anchor = osc_value_producer(c->model, picks);
    double least = osc_scalar(c, osc_captured(match, "least"));
    uint32_t own = osc_node_input(node, SCORE_THRESHOLD);
    if (osc_node_int(osc_value_producer(c->model, picked), "batch_dims", 0) || !isfinite(least) ||
        (own != OSC_NONE && !(osc_scalar(c, own) < least)))
        return;
    if (!is_only_filtered(c, match, picks, picked) || !is_only_filtered(c, match, picked, strong) ||
        !is_only_filtered(c, match, strong, strong)) {
        osc_decline(c, "its weak boxes are needed elsewhere");
        return;
    }
    uint32_t threshold = osc_emit_float_list(c, NULL, 1, (float)least);
    uint32_t y = OSC_EMIT(c, "NonMaxSuppression", node->inputs[0], node->inputs[1],
                          osc_node_input(node, 2), osc_node_input(node, 3), threshold);
    osc_set_int(c, "center_point_box", osc_node_int(node, "center_point_box", 0));
    uint32_t scores = OSC_EMIT(c, "GatherND", node->inputs[1], y);
    osc_value mask = c->model->values.at[strong];
    for (uint32_t i = 0; i < mask.consumer_count; i++) {
        const osc_node *filter = &c->model->nodes.at[mask.consumers[i]];
        osc_replace(c, osc_node_output(filter, 0), filter->inputs[0] == picks ? y : scores);
    }
}

const osc_rewrite osc_rewrite_nms_threshold = {
    .name = "nms-threshold",
    .family = OSC_FAMILY_SLOW_OPERATORS,
    .summary = "Gives NonMaxSuppression the score threshold that the model applies after it.",
    .least_opset = 11,
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
};

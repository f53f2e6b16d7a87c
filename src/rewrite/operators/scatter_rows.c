/* PyTorch exports index_add and scatter_add with an index for every element, although whole rows
 * move. ScatterND takes an index for each row, but ORT's threads race in it where an index repeats
 * (releases 1.20 and 1.32 lose sums), so this is one of our operators. */
#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/function.h"
#include "rewrite/match/pattern.h"
#include "rewrite/match/query.h"

static const char *const PATTERNS[] = {
    "y=ScatterElements(data, expanded=Expand|Tile(indices, _), updates)", NULL};

static void define(osc_rewrite_context *c)
{
    osc_function_body body;
    if (!osc_function_begin(c, &body, "ScatterAddRows"))
        return;
    uint32_t data = osc_function_input(c, &body, "data"),
             indices = osc_function_input(c, &body, "indices");
    uint32_t updates = osc_function_input(c, &body, "updates");
    uint32_t y = OSC_EMIT(c, "ScatterElements", data,
                          OSC_EMIT(c, "Expand", indices, OSC_EMIT(c, "Shape", updates)), updates);
    osc_set_text(c, "reduction", "add");
    osc_function_end(c, &body, &y, 1);
}

static bool moves_whole_rows(const osc_rewrite_context *c, uint32_t data, uint32_t indices,
                             uint32_t expanded, uint32_t updates)
{
    int64_t rank = osc_rank_of(c, data);
    bool fits = rank >= 2 && osc_axis_of(c, data, osc_node_int(c->anchor, "axis", 0)) == 0 &&
                osc_rank_of(c, indices) == rank && osc_rank_of(c, expanded) == rank &&
                osc_dim_of(c, indices, 0) == osc_dim_of(c, expanded, 0);
    for (int64_t axis = 1; fits && axis < rank; axis++)
        fits = osc_fixed_dim_of(c, indices, axis) == 1 &&
               (osc_dim_of(c, data, axis) == osc_dim_of(c, updates, axis) ||
                osc_dim_of(c, data, axis) == osc_dim_of(c, expanded, axis));
    return fits;
}

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    uint32_t data = osc_captured(match, "data"), indices = osc_captured(match, "indices");
    uint32_t updates = osc_captured(match, "updates"), old = osc_captured(match, "y");
    if (!osc_is_float32(c, data) || osc_is_folded(c, old) ||
        !osc_node_text_is(c->anchor, "reduction", "none", "add"))
        return;
    if (!moves_whole_rows(c, data, indices, osc_captured(match, "expanded"), updates)) {
        osc_decline(c, "it is not proved to add whole rows along the first axis");
        return;
    }
    define(c);
    uint32_t y = OSC_EMIT(c, OSC_OPS_DOMAIN ":ScatterAddRows", data,
                          osc_emit_cast(c, indices, OSC_INT64), updates);
    osc_declare_like(c, y, OSC_AS_INNER, old);
    osc_replace(c, old, y);
}

const osc_rewrite osc_rewrite_scatter_rows = {
    .name = "scatter-rows",
    .family = OSC_FAMILY_SLOW_OPERATORS,
    .summary =
        "Adds whole rows at once where ScatterElements has an index for each of their elements.",
    .least_opset = 16,
    .uses_kernels = true,
    .assumption = OSC_ASSUME_DECLARED_SIZES,
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
};

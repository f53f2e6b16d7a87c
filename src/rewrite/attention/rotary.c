/* Any other rotary embedding stays as it is, in front of the attention. */
#include "rewrite/attention/rotary.h"

#include "model/onnx/weights.h"
#include "rewrite/match/pattern.h"
#include "rewrite/match/query.h"

enum { HEAD_AXIS = -3, MOST_TABLE_STEPS = 16 };

static const char ROTATION[] = "Add(Mul(Concat[axis=-1](Neg(second=Slice|Split(x, ...)),"
                               "                        first=Slice|Split(x, ...)), sines),"
                               "    Mul(x, cosines))";

static bool is_run_of(const osc_rewrite_context *c, uint32_t value, uint32_t whole, int64_t first,
                      int64_t count)
{
    osc_tensor_part part;
    return osc_is_part(c, value, &part) && part.whole == whole &&
           part.axis == osc_axis_of(c, whole, -1) && part.first == osc_fixed(c, first) &&
           part.count == osc_fixed(c, count);
}

static bool weight_has_equal_halves(osc_rewrite_context *c, const osc_weight *weight, int64_t size)
{
    osc_str rows;
    size_t half = (size_t)size / 2 * osc_dtype_bits(weight->shape.type) / 8;
    if (!half || !osc_weight_data(c->model, weight, &rows))
        return false;
    for (size_t at = 0; at + 2 * half <= rows.len; at += 2 * half)
        if (memcmp(rows.at + at, rows.at + at + half, half) != 0)
            return false;
    return true;
}

/* The input whose rows a node only moves about, or changes element by element. Else OSC_NONE. */
static uint32_t before_row_step(osc_rewrite_context *c, uint32_t value)
{
    osc_match match;
    osc_tensor_part part;
    if (osc_matches(c, value, "Cos|Sin|Cast|Unsqueeze|Squeeze|Reshape|Expand(x, ...)", &match) ||
        osc_matches(c, value, "Mul|Div(x, #factor)", &match))
        return osc_captured(&match, "x");
    if (osc_is_part(c, value, &part))
        return part.axis + 1 < osc_rank_of(c, part.whole) ? part.whole : OSC_NONE;
    bool takes_rows = osc_matches(c, value, "Gather(x, _)", &match) &&
                      osc_node_int(osc_made_by(c, value, "Gather"), "axis", 0) == 0 &&
                      osc_rank_of(c, osc_captured(&match, "x")) > 1;
    return takes_rows ? osc_captured(&match, "x") : OSC_NONE;
}

/* Whether each row of a table is one half twice. */
static bool has_equal_halves(osc_rewrite_context *c, uint32_t table, int64_t size)
{
    for (int step = 0; step < MOST_TABLE_STEPS && osc_fixed_dim_of(c, table, -1) == size; step++) {
        const osc_weight *weight = osc_value_constant(c->model, table);
        osc_match match;
        if (weight)
            return weight_has_equal_halves(c, weight, size);
        if (osc_matches(c, table, "Concat[axis=-1](half, half)", &match))
            return true;
        table = before_row_step(c, table);
    }
    return false;
}

static bool is_table(osc_rewrite_context *c, uint32_t table, int64_t size)
{
    return (osc_rank_of(c, table) < -HEAD_AXIS || osc_fixed_dim_of(c, table, HEAD_AXIS) == 1) &&
           has_equal_halves(c, table, size);
}

bool osc_rotary_recognize(osc_rewrite_context *c, uint32_t heads, osc_rotary *out)
{
    osc_match partial, rotation;
    bool is_partial =
        osc_matches(c, heads, "Concat[axis=-1](rotated, rest=Slice|Split(source, ...))", &partial);
    uint32_t rotated = is_partial ? osc_captured(&partial, "rotated") : heads;
    if (!osc_matches(c, rotated, ROTATION, &rotation))
        return false;
    uint32_t x = osc_captured(&rotation, "x");
    int64_t size = osc_fixed_dim_of(c, x, -1), head_size = osc_fixed_dim_of(c, heads, -1);
    *out = (osc_rotary){.source = is_partial ? osc_captured(&partial, "source") : x,
                        .cosines = osc_captured(&rotation, "cosines"),
                        .sines = osc_captured(&rotation, "sines"),
                        .size = size};
    if (is_partial &&
        (!is_run_of(c, x, out->source, 0, size) ||
         !is_run_of(c, osc_captured(&partial, "rest"), out->source, size, head_size - size)))
        return false;
    return size > 0 && size % 2 == 0 && osc_have_same_shape(c, heads, out->source) &&
           osc_have_same_shape(c, rotated, x) &&
           is_run_of(c, osc_captured(&rotation, "first"), x, 0, size / 2) &&
           is_run_of(c, osc_captured(&rotation, "second"), x, size / 2, size / 2) &&
           is_table(c, out->cosines, size) && is_table(c, out->sines, size);
}

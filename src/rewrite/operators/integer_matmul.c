/* ORT multiplies integer matrices with a generic loop, and float64 ones in vectors. Every partial
 * sum is at most |A| |B|, by the inequality of Cauchy and Schwarz, so while the norms are small
 * enough no sum is rounded or overflows. An If keeps the original node for other inputs. */
#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/guard.h"
#include "rewrite/match/pattern.h"
#include "rewrite/match/query.h"

/* With fewer, the casts cost more than the product gains. */
enum { LEAST_COLUMNS = 8 };

static const char *const PATTERNS[] = {"y=MatMul(a, b)", NULL};

static uint32_t emit_squared_norm(osc_rewrite_context *c, uint32_t matrix)
{
    uint32_t norm = OSC_EMIT(c, "ReduceSumSquare", matrix);
    osc_set_int(c, "keepdims", 0);
    return norm;
}

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    uint32_t y = osc_captured(match, "y"),
             inputs[] = {osc_captured(match, "a"), osc_captured(match, "b")};
    osc_dtype type = osc_known(c, y)->type;
    if ((type != OSC_INT64 && type != OSC_INT32) || osc_is_folded(c, y) ||
        osc_rank_of(c, inputs[1]) < 2 ||
        osc_number_of(c, osc_dim_of(c, y, -1), LEAST_COLUMNS) < LEAST_COLUMNS)
        return;
    osc_guard guard;
    const char *obstacle =
        osc_guard_plan(c, &guard, (osc_ids){.at = &y, .len = 1}, (osc_ids){.at = inputs, .len = 2});
    if (obstacle) {
        osc_decline(c, "%s", obstacle);
        return;
    }
    uint32_t a = osc_emit_cast(c, inputs[0], OSC_FLOAT64),
             b = osc_emit_cast(c, inputs[1], OSC_FLOAT64);
    uint32_t first = emit_squared_norm(c, a),
             bound = OSC_EMIT(c, "Mul", first, emit_squared_norm(c, b));
    /* The square of half of what is exact, which leaves room for the rounding of the norms. */
    uint32_t is_exact = OSC_EMIT(
        c, "Less", bound, osc_emit_scalar(c, OSC_FLOAT64, type == OSC_INT64 ? 0x1p104 : 0x1p60));
    /* ORT warns of a Cast whose input and output are both read in subgraphs, so this stays outside.
     */
    uint32_t floats = OSC_EMIT(c, "MatMul", a, b);
    osc_guard_begin(c, &guard);
    uint32_t product = osc_emit_cast(c, floats, type);
    osc_guard_end(c, &guard, is_exact, &product);
}

const osc_rewrite osc_rewrite_integer_matmul = {
    .name = "integer-matmul",
    .family = OSC_FAMILY_SLOW_OPERATORS,
    .summary = "Multiplies integer matrices in float64 whenever that is exact.",
    .least_opset = 11,
    .cpu_only = true,
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
};

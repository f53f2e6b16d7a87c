/* activation(gate) * up as one of our operators, with the Split or the Slices before it. */
#include "rewrite/activation/gated_activation.h"

#include "model/onnx/proto.h"
#include "rewrite/activation/gate.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/function.h"
#include "rewrite/match/pattern.h"
#include "rewrite/match/query.h"

#include <math.h>

/* The one node that is not arithmetic. gate.c works out what the arithmetic around it computes.
 * FastGelu may have a bias as a second input, which it adds faster than a node of its own would. */
static const char *const PATTERNS[] = {
    "Sigmoid|Erf|Tanh|Relu|Gelu|Swish(_)",
    "com.microsoft:Gelu|com.microsoft:FastGelu|com.microsoft:QuickGelu(_)",
    NULL,
};

typedef enum { TWO_INPUTS, FIRST_HALF, SECOND_HALF } layout;

static const char *const LAYOUTS[] = {"", "FirstHalf", "SecondHalf"};
static const char *const ACTIVATIONS[] = {
    [OSC_SILU] = "Silu",          [OSC_QUICK_GELU] = "QuickGelu", [OSC_GELU] = "Gelu",
    [OSC_GELU_TANH] = "GeluTanh", [OSC_SIGMOID] = "Sigmoid",      [OSC_RELU] = "Relu",
};

/* ---- Whether the gate and up are the halves of one tensor ---- */

static bool is_only_for(const osc_rewrite_context *c, const osc_gate_match *g, uint32_t value)
{
    return osc_value_is_only_for(c->model, value, g->nodes, g->node_count);
}

/* Which half of its tensor's last axis a part is. TWO_INPUTS if it is neither. */
static layout half_of(const osc_rewrite_context *c, const osc_tensor_part *part)
{
    if (part->axis != osc_axis_of(c, part->whole, -1) ||
        osc_dim_of(c, part->whole, -1) != osc_sum(c, part->count, part->count))
        return TWO_INPUTS;
    return part->first == osc_fixed(c, 0) ? FIRST_HALF
           : part->first == part->count   ? SECOND_HALF
                                          : TWO_INPUTS;
}

/* The cut is taken in only if nothing else needs the halves. */
static layout layout_of(const osc_rewrite_context *c, const osc_gate_match *g, uint32_t *whole)
{
    osc_tensor_part gate, up;
    if (!osc_is_part(c, g->gate, &gate) || !osc_is_part(c, g->up, &up) || gate.whole != up.whole ||
        osc_rank_of(c, g->gate) != osc_rank_of(c, gate.whole) ||
        osc_rank_of(c, g->up) != osc_rank_of(c, up.whole) || !is_only_for(c, g, g->gate) ||
        !is_only_for(c, g, g->up))
        return TWO_INPUTS;
    for (size_t n = 0; n + 1 < g->node_count; n++)
        if (!is_only_for(c, g, g->nodes[n]->outputs[0]))
            return TWO_INPUTS;
    *whole = gate.whole;
    layout of_gate = half_of(c, &gate), of_up = half_of(c, &up);
    return of_up != TWO_INPUTS && of_up != of_gate ? of_gate : TWO_INPUTS;
}

/* ---- The function's body, in the spellings that ORT fuses by itself ---- */

static uint32_t emit_alpha(osc_rewrite_context *c, osc_function_body *body, osc_dtype type)
{
    uint32_t alpha;
    if (c->model->opset >= 12) {
        alpha = osc_emit(c, "Constant", NULL, 0);
        osc_function_refer(c, body, "value_float", "alpha", OSC_ATTRIBUTE_FLOAT);
    } else {
        /* Constant takes no float attribute yet, but LeakyRelu does. */
        alpha = OSC_EMIT(c, "LeakyRelu", osc_emit_scalar(c, OSC_FLOAT32, -1));
        osc_function_refer(c, body, "alpha", "alpha", OSC_ATTRIBUTE_FLOAT);
        alpha = OSC_EMIT(c, "Neg", alpha);
    }
    return type == OSC_FLOAT32 ? alpha : osc_emit_cast(c, alpha, type);
}

static uint32_t emit_with(osc_rewrite_context *c, osc_dtype type, const char *op, uint32_t x,
                          double y)
{
    return OSC_EMIT(c, op, x, osc_emit_scalar(c, type, y));
}

static uint32_t emit_gelu(osc_rewrite_context *c, osc_dtype type, uint32_t x, bool is_tanh)
{
    uint32_t y;
    /* The CPU has no float16 Gelu, and ORT would spell it out less well. */
    if (c->model->opset >= 20 && type == OSC_FLOAT32) {
        y = OSC_EMIT(c, "Gelu", x);
        osc_set_text(c, "approximate", is_tanh ? "tanh" : "none");
        return y;
    }
    if (is_tanh) {
        y = emit_with(c, type, "Mul", emit_with(c, type, "Pow", x, 3), OSC_GELU_CUBIC);
        y = emit_with(c, type, "Mul", OSC_EMIT(c, "Add", x, y), OSC_GELU_SCALE);
    } else {
        y = emit_with(c, type, "Div", x, sqrt(2));
    }
    y = emit_with(c, type, "Add", OSC_EMIT(c, is_tanh ? "Tanh" : "Erf", y), 1);
    /* If both forms halved one gate, ORT would merge those nodes and then fuse the one away. */
    return is_tanh ? OSC_EMIT(c, "Mul", emit_with(c, type, "Mul", x, 0.5), y)
                   : emit_with(c, type, "Mul", OSC_EMIT(c, "Mul", x, y), 0.5);
}

static void define_function(osc_rewrite_context *c, const char *op, osc_activation activation,
                            layout halves, osc_dtype type)
{
    osc_function_body body;
    if (!osc_function_begin(c, &body, op))
        return;
    uint32_t gate, up;
    if (halves == TWO_INPUTS) {
        gate = osc_function_input(c, &body, "gate");
        up = osc_function_input(c, &body, "up");
    } else {
        uint32_t first = OSC_EMIT(c, "Split", osc_function_input(c, &body, "x"));
        uint32_t second = osc_emit_output(c);
        osc_set_int(c, "axis", -1);
        if (c->model->opset >= 18)
            osc_set_int(c, "num_outputs", 2);
        gate = halves == FIRST_HALF ? first : second;
        up = halves == FIRST_HALF ? second : first;
    }
    uint32_t y = gate;
    if (activation == OSC_QUICK_GELU)
        y = OSC_EMIT(c, "Mul", y, emit_alpha(c, &body, type));
    if (activation == OSC_GELU || activation == OSC_GELU_TANH)
        y = emit_gelu(c, type, y, activation == OSC_GELU_TANH);
    else
        y = OSC_EMIT(c, activation == OSC_RELU ? "Relu" : "Sigmoid", y);
    if (activation == OSC_SILU || activation == OSC_QUICK_GELU)
        y = OSC_EMIT(c, "Mul", gate, y);
    y = OSC_EMIT(c, "Mul", y, up);
    osc_function_end(c, &body, &y, 1);
}

static const char *name_of(osc_arena *arena, layout halves, osc_activation activation,
                           osc_dtype type)
{
    return osc_arena_printf(arena, "%sGated%s%s", LAYOUTS[halves], ACTIVATIONS[activation],
                            type == OSC_FLOAT16 ? "Fp16" : "");
}

const char *osc_operator_in_fp16(osc_rewrite_context *c, const osc_node *node)
{
    bool is_ours = osc_same(node->domain, OSC_OPS_DOMAIN);
    for (layout halves = 0; is_ours && halves < OSC_COUNT_OF(LAYOUTS); halves++) {
        for (osc_activation a = 0; a < OSC_COUNT_OF(ACTIVATIONS); a++) {
            if (!ACTIVATIONS[a] || !osc_same(node->op, name_of(c->arena, halves, a, OSC_FLOAT32)))
                continue;
            const char *op = name_of(&c->model->arena, halves, a, OSC_FLOAT16);
            define_function(c, op, a, halves, OSC_FLOAT16);
            return op;
        }
    }
    return node->op;
}

/* ---- The rewrite ---- */

/* The kernel can broadcast, so it needs to know nothing of the shapes. But a small gate that scales
 * a large tensor is cheaper as it is. */
static bool surely_broadcasts(const osc_rewrite_context *c, const osc_gate_match *g)
{
    int64_t rank = osc_rank_of(c, g->gate);
    if (rank < 0 || osc_rank_of(c, g->up) < 0)
        return false;
    bool broadcasts = rank != osc_rank_of(c, g->up);
    for (int64_t axis = 0; axis < rank; axis++)
        broadcasts |=
            (osc_fixed_dim_of(c, g->gate, axis) == 1) != (osc_fixed_dim_of(c, g->up, axis) == 1);
    return broadcasts;
}

/* ORT would merge such a node with the one in our function's body, fuse it away with the rest of
 * the body, and then refuse the model. */
static bool is_halved_elsewhere(osc_rewrite_context *c, const osc_gate_match *g)
{
    const osc_value *gate = &c->model->values.at[g->gate];
    for (uint32_t i = 0; i < gate->consumer_count; i++) {
        uint32_t product = osc_node_output(&c->model->nodes.at[gate->consumers[i]], 0);
        osc_match match;
        bool is_own = false;
        for (size_t n = 0; n < g->node_count; n++)
            is_own |= g->nodes[n]->outputs[0] == product;
        if (osc_matches(c, product, "Mul(_, 0.5)", &match) &&
            !(is_own && is_only_for(c, g, product)))
            return true;
    }
    return false;
}

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    (void)match;
    osc_gate_match g;
    /* A product of two activations matches twice. */
    if (!osc_gate_match_at(c, c->anchor, &g) || osc_is_replaced(c, g.out) ||
        surely_broadcasts(c, &g))
        return;
    c->anchor = g.nodes[g.node_count - 1];
    osc_dtype type = osc_known(c, g.out)->type;
    if (type != OSC_FLOAT32 && type != OSC_FLOAT16) {
        osc_decline(c, "the type is %s, and our kernels take float32 and float16",
                    type == OSC_UNDEFINED ? "unknown" : osc_dtype_name(type));
        return;
    }
    if (g.constant_rank &&
        OSC_MAX(osc_rank_of(c, g.gate), osc_rank_of(c, g.up)) < g.constant_rank) {
        osc_decline(c, "a constant may give the result more axes than its inputs have");
        return;
    }
    if (g.activation == OSC_GELU_TANH && is_halved_elsewhere(c, &g)) {
        osc_decline(c, "half of the gate is needed elsewhere, which ORT's own fusion mishandles");
        return;
    }
    uint32_t whole = OSC_NONE;
    layout halves = layout_of(c, &g, &whole);
    const char *op = name_of(c->arena, halves, g.activation, type);
    const char *ours = osc_arena_printf(c->arena, OSC_OPS_DOMAIN ":%s", op);
    uint32_t fused =
        halves == TWO_INPUTS ? OSC_EMIT(c, ours, g.gate, g.up) : OSC_EMIT(c, ours, whole);
    if (g.activation == OSC_QUICK_GELU)
        osc_set_float(c, "alpha", g.alpha);
    osc_declare_like(c, fused, OSC_AS_INNER, g.out);
    osc_replace(c, g.out, fused);
    define_function(c, op, g.activation, halves, type);
}

const osc_rewrite osc_rewrite_gated_activation = {
    .name = "gated-activation",
    .family = OSC_FAMILY_ACTIVATIONS_NORMS,
    .summary = "Computes an activation, its product with another tensor, and the Split before "
               "them in one pass.",
    .least_opset = 11,
    .uses_kernels = true,
    .has_cuda_kernels = true,
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
};

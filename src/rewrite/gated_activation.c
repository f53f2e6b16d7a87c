/* activation(gate) * up as one of our operators, with the Split or the Slices before it. */
#include "rewrite/gate.h"

#include <math.h>

typedef enum { TWO_INPUTS, FIRST_HALF, SECOND_HALF } layout;

static const char *const LAYOUTS[] = {"", "FirstHalf", "SecondHalf"};
static const char *const ACTIVATIONS[] = {
    [OSC_SILU] = "Silu",          [OSC_QUICK_GELU] = "QuickGelu", [OSC_GELU] = "Gelu",
    [OSC_GELU_TANH] = "GeluTanh", [OSC_SIGMOID] = "Sigmoid",      [OSC_RELU] = "Relu",
};

/* ---- Whether the gate and up are the halves of one tensor ---- */

enum { SLICE_STARTS = 1, SLICE_ENDS, SLICE_AXES, SLICE_STEPS, MAX_BOUND_DEPTH = 8 };

static bool is_only_for(const osc_scene *s, const osc_gate_match *g, uint32_t value)
{
    const osc_value *v = &s->model->values.at[value];
    for (uint32_t c = 0; c < v->consumer_count; c++) {
        size_t n = 0;
        while (n < g->node_count && g->nodes[n] != &s->model->nodes.at[v->consumers[c]])
            n++;
        if (n == g->node_count)
            return false;
    }
    return !v->is_output;
}

/* Whether a bound follows from constants and the shape of `whole`, and so not from any data. */
static bool is_from_shape(const osc_scene *s, uint32_t value, uint32_t whole, int depth)
{
    if (value == OSC_NONE || osc_constant(s, value))
        return true;
    const osc_node *node = osc_made_by(
        s, value, "Shape Gather Slice Add Sub Mul Div Cast Concat Reshape Squeeze Unsqueeze");
    if (osc_node_is(node, "Shape"))
        return osc_node_input(node, 0) == whole;
    for (uint32_t i = 0; node && i < node->input_count; i++)
        if (depth == MAX_BOUND_DEPTH || !is_from_shape(s, node->inputs[i], whole, depth + 1))
            return false;
    return node != NULL;
}

/* The tensor that both are cut from, if nothing else needs the parts. */
static uint32_t common_source(const osc_scene *s, const osc_gate_match *g)
{
    const osc_node *cuts[] = {osc_made_by(s, g->gate, "Split Slice"),
                              osc_made_by(s, g->up, "Split Slice")};
    if (!cuts[0] || !cuts[1] || !is_only_for(s, g, g->gate) || !is_only_for(s, g, g->up))
        return OSC_NONE;
    for (size_t n = 0; n + 1 < g->node_count; n++)
        if (!is_only_for(s, g, g->nodes[n]->outputs[0]))
            return OSC_NONE;
    uint32_t whole = osc_node_input(cuts[0], 0);
    for (size_t c = 0; c < 2; c++) {
        if (osc_node_input(cuts[c], 0) != whole)
            return OSC_NONE;
        for (uint32_t i = 1; i < cuts[c]->input_count; i++)
            if (!is_from_shape(s, cuts[c]->inputs[i], whole, 0))
                return OSC_NONE;
    }
    return whole;
}

/* An element of a Slice's input: `otherwise` if that is left out, NaN if it varies. */
static double bound(const osc_scene *s, const osc_node *slice, uint32_t input, size_t index,
                    double otherwise)
{
    uint32_t value = osc_node_input(slice, input);
    double result = otherwise;
    for (size_t i = 0; value != OSC_NONE && i < s->samples->len; i++) {
        const osc_feed *seen = osc_seen(s, value, i);
        if (!seen || (index + 1) * osc_dtype_bits(seen->shape.type) > seen->data.len * 8)
            return NAN;
        double own = osc_element_get(seen->shape.type, seen->data.at, index);
        if (i && own != result)
            return NAN;
        result = own;
    }
    return result;
}

/* Which half of the last axis `part` is, given that it is as wide as one. Else TWO_INPUTS. */
static layout half_of(const osc_scene *s, uint32_t part, uint32_t rank, double width)
{
    const osc_node *cut = osc_made_by(s, part, "Split Slice");
    if (osc_node_is(cut, "Split"))
        return cut->output_count != 2    ? TWO_INPUTS
               : cut->outputs[0] == part ? FIRST_HALF
                                         : SECOND_HALF;
    layout half = TWO_INPUTS;
    int64_t count = osc_seen_size(s, osc_node_input(cut, SLICE_STARTS), 0);
    for (size_t i = 0; (int64_t)i < count; i++) {
        double axis = bound(s, cut, SLICE_AXES, i, (double)i);
        double start = bound(s, cut, SLICE_STARTS, i, NAN);
        if (bound(s, cut, SLICE_STEPS, i, 1) != 1)
            return TWO_INPUTS;
        if (axis == -1 || axis + 1 == rank)
            half = start == 0 || start <= -2 * width ? FIRST_HALF
                   : fabs(start) == width            ? SECOND_HALF
                                                     : TWO_INPUTS;
        else if (start != 0 || !(bound(s, cut, SLICE_ENDS, i, NAN) >= INT32_MAX))
            return TWO_INPUTS;
    }
    return half;
}

/* Only a width that never changed is trusted to be halved. */
static layout layout_of(const osc_scene *s, const osc_gate_match *g, uint32_t whole)
{
    int64_t width = osc_seen_size(s, g->gate, -1);
    if (whole == OSC_NONE || width <= 0 || osc_seen_size(s, whole, -1) != 2 * width)
        return TWO_INPUTS;
    uint32_t rank = osc_seen(s, whole, 0)->shape.rank;
    layout gate = half_of(s, g->gate, rank, (double)width);
    layout up = half_of(s, g->up, rank, (double)width);
    return up != TWO_INPUTS && up != gate ? gate : TWO_INPUTS;
}

/* ---- The body, in the spellings that ORT fuses by itself ---- */

static const char *emit_alpha(osc_match *b, osc_dtype type)
{
    const char *alpha;
    if (b->scene->model->opset >= 12) {
        alpha = osc_emit_all(b, "Constant", NULL, NULL, 0);
        osc_body_refer(b, "value_float", "alpha", OSC_ATTRIBUTE_FLOAT);
    } else {
        /* Constant takes no float attribute yet, but LeakyRelu does. */
        alpha = OSC_EMIT(b, "LeakyRelu", NULL, osc_emit_scalar(b, OSC_FLOAT32, -1));
        osc_body_refer(b, "alpha", "alpha", OSC_ATTRIBUTE_FLOAT);
        alpha = OSC_EMIT(b, "Neg", NULL, alpha);
    }
    if (type != OSC_FLOAT32) {
        alpha = OSC_EMIT(b, "Cast", NULL, alpha);
        osc_onnx_put_int(OSC_ATTRIBUTES(b), "to", type);
    }
    return alpha;
}

static const char *emit_with(osc_match *b, osc_dtype type, const char *op, const char *x, double y)
{
    return OSC_EMIT(b, op, NULL, x, osc_emit_scalar(b, type, y));
}

static const char *emit_gelu(osc_match *b, osc_dtype type, const char *x, bool is_tanh)
{
    const char *y;
    /* The CPU has no float16 Gelu, and ORT would spell it out less well. */
    if (b->scene->model->opset >= 20 && type == OSC_FLOAT32) {
        y = OSC_EMIT(b, "Gelu", NULL, x);
        osc_onnx_put_text(OSC_ATTRIBUTES(b), "approximate", is_tanh ? "tanh" : "none");
        return y;
    }
    if (is_tanh) {
        y = emit_with(b, type, "Mul", emit_with(b, type, "Pow", x, 3), OSC_GELU_CUBIC);
        y = emit_with(b, type, "Mul", OSC_EMIT(b, "Add", NULL, x, y), OSC_GELU_SCALE);
    } else {
        y = emit_with(b, type, "Div", x, M_SQRT2);
    }
    y = emit_with(b, type, "Add", OSC_EMIT(b, is_tanh ? "Tanh" : "Erf", NULL, y), 1);
    return OSC_EMIT(b, "Mul", NULL, emit_with(b, type, "Mul", x, 0.5), y);
}

static void define(osc_scene *s, const char *op, osc_activation activation, layout halves,
                   osc_dtype type)
{
    osc_match b;
    if (!osc_body_begin(&b, s, op))
        return;
    if (halves != TWO_INPUTS) {
        OSC_EMIT(&b, "Split", halves == FIRST_HALF ? "gate" : "up", "x");
        osc_emit_output(&b, halves == FIRST_HALF ? "up" : "gate");
        osc_onnx_put_int(OSC_ATTRIBUTES(&b), "axis", -1);
        if (s->model->opset >= 18)
            osc_onnx_put_int(OSC_ATTRIBUTES(&b), "num_outputs", 2);
    }
    const char *y = "gate";
    if (activation == OSC_QUICK_GELU)
        y = OSC_EMIT(&b, "Mul", NULL, y, emit_alpha(&b, type));
    if (activation == OSC_GELU || activation == OSC_GELU_TANH)
        y = emit_gelu(&b, type, y, activation == OSC_GELU_TANH);
    else
        y = OSC_EMIT(&b, activation == OSC_RELU ? "Relu" : "Sigmoid", NULL, y);
    if (activation == OSC_SILU || activation == OSC_QUICK_GELU)
        y = OSC_EMIT(&b, "Mul", NULL, "gate", y);
    OSC_EMIT(&b, "Mul", "y", y, "up");
    osc_body_end(&b, op, halves == TWO_INPUTS ? "gate up" : "x",
                 activation == OSC_QUICK_GELU ? "alpha" : "");
}

/* ---- The rewrite ---- */

/* The kernel can broadcast, but a small gate that scales a large tensor is cheaper as it is. */
static bool have_one_shape(const osc_scene *s, const osc_gate_match *g)
{
    for (size_t i = 0; i < s->samples->len; i++) {
        const osc_feed *gate = osc_seen(s, g->gate, i), *up = osc_seen(s, g->up, i);
        if (!gate || !up || gate->shape.rank != up->shape.rank ||
            gate->shape.rank < g->constant_rank)
            return false;
        for (uint32_t axis = 0; axis < gate->shape.rank; axis++)
            if (gate->shape.dims[axis] != up->shape.dims[axis])
                return false;
    }
    return true;
}

static void fuse(osc_scene *s, const osc_gate_match *g)
{
    const osc_node *last = g->nodes[g->node_count - 1];
    osc_dtype type = osc_seen(s, g->gate, 0)->shape.type;
    if (type != OSC_FLOAT32 && type != OSC_FLOAT16) {
        osc_decline(s, "%s computes in %s, and our kernels take float32 and float16",
                    osc_node_label(s->arena, s->model, last), osc_dtype_name(type));
        return;
    }
    uint32_t whole = common_source(s, g);
    layout halves = layout_of(s, g, whole);
    const char *op =
        osc_arena_printf(s->arena, "%sGated%s%s", LAYOUTS[halves], ACTIVATIONS[g->activation],
                         type == OSC_FLOAT16 ? "Fp16" : "");
    const char *inputs[] = {osc_name_of(s, halves == TWO_INPUTS ? g->gate : whole),
                            osc_name_of(s, g->up)};
    osc_match m;
    osc_match_begin(&m, s, last);
    osc_emit_all(&m, osc_arena_printf(s->arena, OSC_OPS_DOMAIN ":%s", op), osc_name_of(s, g->out),
                 inputs, halves == TWO_INPUTS ? 2 : 1);
    if (g->activation == OSC_QUICK_GELU)
        osc_onnx_put_float(OSC_ATTRIBUTES(&m), "alpha", (float)g->alpha);
    osc_declare(&m, g->out);
    define(s, op, g->activation, halves, type);
}

static void want_values(osc_scene *s, const osc_gate_match *g, osc_ids *values)
{
    uint32_t parts[] = {g->gate, g->up};
    OSC_PUSH(s->arena, *values, g->out);
    for (size_t i = 0; i < 2; i++) {
        OSC_PUSH(s->arena, *values, parts[i]);
        const osc_node *cut = osc_value_producer(s->model, parts[i]);
        for (uint32_t at = 0; common_source(s, g) != OSC_NONE && at < cut->input_count; at++)
            OSC_PUSH(s->arena, *values, cut->inputs[at]);
    }
}

static void find(osc_scene *s)
{
    OSC_ARRAY(osc_gate_match) found = {0};
    osc_ids values = {0};
    OSC_EACH_NODE (s, node) {
        osc_gate_match g;
        if (osc_gate_match_at(s, node, &g) && OSC_PUSH(s->arena, found, g))
            want_values(s, &g, &values);
    }
    if (!found.len)
        return;
    osc_look_at(s, &values);
    /* A product of two activations matches twice. */
    bool *taken = OSC_NEW(s->arena, bool, s->model->values.len);
    for (size_t i = 0; taken && i < found.len; i++) {
        const osc_gate_match *g = &found.at[i];
        if (!taken[g->out] && have_one_shape(s, g)) {
            taken[g->out] = true;
            fuse(s, g);
        }
    }
}

const osc_rewrite osc_rewrite_gated_activation = {
    .name = "gated-activation",
    .summary = "Computes an activation, its product with another tensor, and the Split before "
               "them in one pass.",
    .least_opset = 11,
    .uses_kernels = true,
    .find = find,
};

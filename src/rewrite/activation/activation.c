/* A table of the activations that are one node; gate.c recognises the others. */
#include "rewrite/activation/activation.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/pattern.h"
#include "rewrite/match/query.h"

#include <math.h>

/* A parameter is the attribute of that name, or else the default. */
static const struct {
    const char *ops, *function;
    size_t parameter_count;
    const char *attributes[2];
    double defaults[2];
} SINGLE_NODES[] = {
    {.ops = "Relu", .function = "Relu"},
    {.ops = "Sigmoid", .function = "Sigmoid"},
    {.ops = "Tanh", .function = "Tanh"},
    {.ops = "Softplus", .function = "Softplus"},
    {.ops = "Softsign", .function = "Softsign"},
    {.ops = "Mish", .function = "Mish"},
    {.ops = "Gelu com.microsoft:Gelu", .function = "Gelu"},
    {.ops = "com.microsoft:FastGelu", .function = "GeluTanh"},
    {"Clip", "Clip", 2, {"", ""}, {0, 0}},
    {"LeakyRelu", "LeakyRelu", 1, {"alpha"}, {0.01}},
    {"Swish", "Swish", 1, {"alpha"}, {1}},
    {"com.microsoft:QuickGelu", "Swish", 1, {"alpha"}, {1.702}},
    {"HardSigmoid", "HardSigmoid", 2, {"alpha", "beta"}, {0.2, 0.5}},
    {"HardSwish", "HardSwish", 2, {"", ""}, {1.0 / 6, 0.5}},
    {"Elu", "Selu", 2, {"alpha", ""}, {1, 1}},
    {"Selu", "Selu", 2, {"alpha", "gamma"}, {1.67326319217681884765625, 1.05070102214813232421875}},
};

static bool match_single(const osc_rewrite_context *c, const osc_node *node,
                         osc_activation_match *a)
{
    size_t row = 0;
    while (row < OSC_COUNT_OF(SINGLE_NODES) && !osc_node_is(node, SINGLE_NODES[row].ops))
        row++;
    if (row == OSC_COUNT_OF(SINGLE_NODES) || (node->input_count != 1 && !osc_node_is(node, "Clip")))
        return false;
    *a = (osc_activation_match){.function = SINGLE_NODES[row].function,
                                .parameter_count = SINGLE_NODES[row].parameter_count,
                                .x = osc_node_input(node, 0),
                                .out = node->outputs[0],
                                .node_count = 1,
                                .nodes = {node}};
    for (size_t i = 0; i < a->parameter_count; i++)
        a->parameters[i] =
            osc_node_float(node, SINGLE_NODES[row].attributes[i], SINGLE_NODES[row].defaults[i]);
    if (osc_node_is(node, "Clip"))
        osc_clip_bounds(c, node, a->parameters);
    if (osc_node_text_is(node, "approximate", "none", "tanh"))
        a->function = "GeluTanh";
    return !isnan(a->parameters[0]) && !isnan(a->parameters[1]);
}

static bool match_mish(osc_rewrite_context *c, const osc_node *last, osc_activation_match *a)
{
    osc_match m;
    if (!osc_matches(c, last->outputs[0], "Mul(x, gate=Tanh(softplus=Softplus(x)))", &m))
        return false;
    *a = (osc_activation_match){
        .function = "Mish",
        .x = osc_captured(&m, "x"),
        .out = last->outputs[0],
        .node_count = 3,
        .nodes = {osc_value_producer(c->model, osc_captured(&m, "softplus")),
                  osc_value_producer(c->model, osc_captured(&m, "gate")), last}};
    return true;
}

static bool match_spelled(const osc_rewrite_context *c, const osc_node *core,
                          osc_activation_match *a)
{
    static const struct {
        const char *function;
        size_t parameter_count;
    } KINDS[] = {
        [OSC_SILU] = {"Swish", 1},
        [OSC_QUICK_GELU] = {"Swish", 1},
        [OSC_GELU] = {"Gelu", 0},
        [OSC_GELU_TANH] = {"GeluTanh", 0},
        [OSC_HARD_SIGMOID] = {"HardSigmoid", 2},
        [OSC_HARD_SWISH] = {"HardSwish", 2},
    };
    osc_gate_match g;
    if (!osc_spelled_activation_at(c, core, &g) ||
        (g.constant_rank && g.constant_rank > osc_rank_of(c, g.gate)))
        return false;
    *a = (osc_activation_match){.function = KINDS[g.activation].function,
                                .parameters = {g.alpha, g.beta},
                                .parameter_count = KINDS[g.activation].parameter_count,
                                .x = g.gate,
                                .out = g.out,
                                .node_count = g.node_count};
    for (size_t i = 0; i < g.node_count; i++)
        a->nodes[i] = g.nodes[i];
    return true;
}

/* Of two activations that share an input or an output, the longer one holds the other. */
static void offer(const osc_activation_match **entry, const osc_activation_match *a)
{
    if (!*entry || (*entry)->node_count < a->node_count)
        *entry = a;
}

static void add(const osc_rewrite_context *c, osc_activations *all, const osc_activation_match *a)
{
    bool fits = osc_is_float32(c, a->x) && osc_is_float32(c, a->out);
    for (size_t n = 0; fits && n + 1 < a->node_count; n++)
        fits = osc_value_is_only_for(c->model, a->nodes[n]->outputs[0], a->nodes, a->node_count);
    osc_activation_match *kept = fits ? OSC_NEW(c->arena, osc_activation_match, 1) : NULL;
    if (!kept)
        return;
    *kept = *a;
    offer(&all->making[a->out], kept);
    if (osc_value_is_only_for(c->model, a->x, a->nodes, a->node_count) &&
        c->model->values.at[a->x].graph == c->graph)
        offer(&all->after[a->x], kept);
}

bool osc_find_activations(osc_rewrite_context *c, osc_activations *out)
{
    out->making = OSC_NEW(c->arena, const osc_activation_match *, c->inference->value_count);
    out->after = OSC_NEW(c->arena, const osc_activation_match *, c->inference->value_count);
    if (!out->making || !out->after)
        return false;
    OSC_EACH_ANCHOR (c, node) {
        osc_activation_match a;
        if (match_single(c, node, &a))
            add(c, out, &a);
        if (match_spelled(c, node, &a) || match_mish(c, node, &a))
            add(c, out, &a);
    }
    return true;
}

/* tanh(softplus(x)) is n / (n + 2), where n = e^x (e^x + 2). From 20 on it is 1 in float32. */
static uint32_t emit_mish(osc_rewrite_context *c, uint32_t x)
{
    uint32_t two = osc_emit_float(c, 2);
    uint32_t e = OSC_EMIT(c, "Exp", OSC_EMIT(c, "Min", x, osc_emit_float(c, 20)));
    uint32_t n = OSC_EMIT(c, "Mul", e, OSC_EMIT(c, "Add", e, two));
    return OSC_EMIT(c, "Mul", x, OSC_EMIT(c, "Div", n, OSC_EMIT(c, "Add", n, two)));
}

uint32_t osc_emit_activation(osc_rewrite_context *c, const osc_activation_match *a, uint32_t x)
{
    if (!a)
        return x;
    const double *p = a->parameters;
    if (osc_same(a->function, "Mish"))
        return emit_mish(c, x);
    if (a->node_count == 1 && a->nodes[0]->input_count == 1) {
        uint32_t y = osc_emit_copy(c, a->nodes[0]);
        osc_set_input(c, 0, x);
        return y;
    }
    if (osc_same(a->function, "Clip")) {
        uint32_t least = osc_emit_float(c, p[0]);
        return OSC_EMIT(c, "Clip", x, least, osc_emit_float(c, p[1]));
    }
    if (osc_among(a->function, "Gelu GeluTanh"))
        return OSC_EMIT(
            c, osc_same(a->function, "Gelu") ? "com.microsoft:Gelu" : "com.microsoft:FastGelu", x);
    if (osc_same(a->function, "Swish")) {
        uint32_t scaled = p[0] == 1 ? x : OSC_EMIT(c, "Mul", x, osc_emit_float(c, p[0]));
        return OSC_EMIT(c, "Mul", x, OSC_EMIT(c, "Sigmoid", scaled));
    }
    if (!osc_among(a->function, "HardSigmoid HardSwish")) {
        uint32_t y = OSC_EMIT(c, a->function, x);
        if (osc_among(a->function, "LeakyRelu Selu"))
            osc_set_float(c, "alpha", p[0]);
        if (osc_same(a->function, "Selu"))
            osc_set_float(c, "gamma", p[1]);
        return y;
    }
    uint32_t gate = OSC_EMIT(c, "HardSigmoid", x);
    osc_set_float(c, "alpha", p[0]);
    osc_set_float(c, "beta", p[1]);
    return osc_same(a->function, "HardSwish") ? OSC_EMIT(c, "Mul", x, gate) : gate;
}

const osc_activation_match *osc_activation_of_node(osc_rewrite_context *c, const osc_node *node,
                                                   osc_activation_match *out)
{
    if (osc_node_text_is(node, "activation", "Identity", "Identity"))
        return NULL;
    *out = (osc_activation_match){
        .function = osc_str_copy(c->arena, osc_node_attribute(node, "activation")->text),
        .parameters = {osc_node_float(node, "alpha", 0), osc_node_float(node, "beta", 0)}};
    return out;
}

void osc_set_activation(osc_rewrite_context *c, const osc_activation_match *a)
{
    osc_set_text(c, "activation", a ? a->function : "Identity");
    osc_set_float(c, "alpha", a ? a->parameters[0] : 0);
    osc_set_float(c, "beta", a ? a->parameters[1] : 0);
}

/* One pass forward and one backward, when the first question is asked. */
#include "rewrite/match/flow.h"

#include "rewrite/match/query.h"

enum {
    IS_FOLDED = 1,
    FEEDS_LAYER = 2, /* a product or a convolution follows */
    FEEDS_SINE = 4,  /* and a sine before that, with no layer in between */
    FEEDS_PHASE = 8,
    BECOMES_FACTOR = 16, /* an integer that is converted to a float that feeds a phase */
};

static uint8_t bits_of(const uint8_t *flow, uint32_t value)
{
    return value == OSC_NONE ? 0 : flow[value];
}

static void pass_forward(const osc_node *node, uint8_t *flow)
{
    /* ORT keeps each DequantizeLinear for its integer kernels, and cannot run ours at load. */
    bool is_folded = osc_node_has_trait(node, OSC_OP_IS_PURE) &&
                     !osc_same(node->op, "DequantizeLinear") &&
                     !osc_same(node->domain, OSC_OPS_DOMAIN);
    for (uint32_t i = 0; i < node->input_count; i++)
        is_folded &= node->inputs[i] == OSC_NONE || flow[node->inputs[i]] & IS_FOLDED;
    for (uint32_t o = 0; is_folded && o < node->output_count; o++)
        if (node->outputs[o] != OSC_NONE)
            flow[node->outputs[o]] |= IS_FOLDED;
}

/* An earlier rewrite may have put it into a program. */
static bool takes_sine(const osc_node *node)
{
    const osc_attribute *program = osc_node_is_ours(node, "Elementwise LayerNorm")
                                       ? osc_node_attribute(node, "program")
                                       : NULL;
    return osc_node_is(node, "Sin Cos") ||
           (program && (osc_str_find(program->text, OSC_STR("Sin")) ||
                        osc_str_find(program->text, OSC_STR("Cos"))));
}

static void pass_backward(const osc_rewrite_context *c, const osc_node *node, uint8_t *flow)
{
    unsigned bits = 0;
    for (uint32_t o = 0; o < node->output_count; o++)
        bits |= bits_of(flow, node->outputs[o]) & ~(unsigned)IS_FOLDED;
    if (osc_node_is(node, "Conv ConvTranspose MatMul Gemm") ||
        osc_node_is_ours(node,
                         "ChannelsLastConv Linear NarrowMatMul QuantizedLinear QuantizedConv"))
        bits = (bits & FEEDS_PHASE) | FEEDS_LAYER;
    else if (bits & FEEDS_LAYER && takes_sine(node))
        bits |= FEEDS_SINE;
    else if ((bits & FEEDS_LAYER && osc_node_is(node, "Atan")) ||
             (bits & FEEDS_SINE && osc_node_is(node, "CumSum")))
        bits |= FEEDS_PHASE;
    bool converts = bits & BECOMES_FACTOR || (bits & FEEDS_PHASE && osc_node_is(node, "Cast"));
    for (uint32_t i = 0; i < node->input_count && !osc_node_is(node, "Shape Size"); i++) {
        if (osc_dtype_is_float(osc_known(c, node->inputs[i])->type))
            flow[node->inputs[i]] |= (uint8_t)(bits & ~(unsigned)BECOMES_FACTOR);
        else if (converts && node->inputs[i] != OSC_NONE)
            flow[node->inputs[i]] |= BECOMES_FACTOR;
    }
}

static unsigned flow_of(osc_rewrite_context *c, uint32_t value)
{
    const osc_model *model = c->model;
    size_t count = c->inference->value_count;
    uint8_t *flow = c->flow ? NULL : OSC_NEW(c->arena, uint8_t, model->values.len);
    if (flow) {
        for (uint32_t v = 0; v < count; v++)
            flow[v] = osc_value_constant(model, v) ? IS_FOLDED : 0;
        for (size_t n = 0; n < model->order.len; n++)
            pass_forward(&model->nodes.at[model->order.at[n]], flow);
        for (size_t n = model->order.len; n-- > 0;)
            pass_backward(c, &model->nodes.at[model->order.at[n]], flow);
        c->flow = flow;
    }
    return c->flow && value < count ? c->flow[value] : 0;
}

bool osc_is_folded(osc_rewrite_context *c, uint32_t value)
{
    return flow_of(c, value) & IS_FOLDED;
}

bool osc_feeds_phase(osc_rewrite_context *c, uint32_t value)
{
    return flow_of(c, value) & FEEDS_PHASE;
}

bool osc_may_fold(osc_rewrite_context *c, uint32_t value)
{
    unsigned flow = flow_of(c, value);
    return flow & IS_FOLDED || !(flow & (FEEDS_PHASE | BECOMES_FACTOR));
}

bool osc_may_round(osc_rewrite_context *c, uint32_t value)
{
    bool rounds = c->rewrite->uses_kernels || c->rewrite->rounds_differently;
    if (!rounds || !osc_feeds_phase(c, value))
        return true;
    osc_decline(c, "the model computes a phase from its result, which magnifies any change in "
                   "rounding");
    return false;
}

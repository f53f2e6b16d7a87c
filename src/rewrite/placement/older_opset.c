/* CUDA gets its kernels for a new opset many releases after the CPU does. Until then the nodes run
 * on the CPU, although most mean just what they meant in the opset before. */
#include "base/version.h"
#include "rewrite/match/opset.h"

/* From `opset` on, these operators have no CUDA kernel before `release`. The rows were read from
 * the provider's registry of kernels in each release from 1.21 to 1.32. */
static const struct {
    int64_t opset;
    const char *release; /* NULL if none has */
    const char *ops;
} GAPS[] = {
    {19, "1.24", "AveragePool"},
    {19, "1.25", "Pad Resize Size"},
    {19, "1.27", "Equal"},
    {20, "1.25", "ConstantOfShape GridSample"},
    {20, "1.27", "ReduceMax ReduceMin"},
    {21, "1.24", "Cast Reshape Shape Squeeze Transpose Unsqueeze"},
    {21, "1.25", "Flatten Identity If Loop Scan"},
    {22, "1.24", "Conv HardSigmoid"},
    {22, "1.25", "GlobalAveragePool GlobalMaxPool GRU"},
    {22, "1.27", "ConvTranspose Cos LSTM RNN Round Sin"},
    {22, "1.28", "Softplus Softsign"},
    {22, NULL, "Dropout Elu EyeLike InstanceNormalization MaxPool Selu ThresholdedRelu"},
    {23, "1.26", "DequantizeLinear QuantizeLinear"},
    {24, "1.25", "Shape Squeeze TopK Unsqueeze"},
    {24, "1.26", "Transpose"},
    {24, "1.27", "Cast Reshape"},
};

/* The first opset in which the node has no kernel, or 0 if it has one in the model's. */
static int64_t first_gap(const osc_rewrite_context *c, const osc_node *node)
{
    const char *release = c->target.release;
    for (size_t i = 0; i < OSC_COUNT_OF(GAPS) && GAPS[i].opset <= c->model->opset; i++) {
        bool is_closed =
            GAPS[i].release && (!release || osc_version_at_least(release, GAPS[i].release));
        if (!is_closed && osc_node_is(node, GAPS[i].ops))
            return GAPS[i].opset;
    }
    return 0;
}

static void decline(osc_rewrite_context *c, const osc_node *node, osc_opset_floor floor)
{
    osc_begin_match(c, node->graph, node);
    const osc_node *obstacle = floor.needed_by;
    osc_decline(c, "CUDA has no %s of opset %lld, but %s needs opset %lld; export with opset %lld",
                node->op, (long long)c->model->opset,
                obstacle ? osc_node_label(c->arena, c->model, obstacle) : "the model",
                (long long)floor.opset, (long long)first_gap(c, node) - 1);
}

static void rewrite_model(osc_rewrite_context *c)
{
    const osc_model *model = c->model;
    osc_opset_floor floor = osc_find_opset_floor(c);
    int64_t opset = model->opset;
    osc_buf gaining = {.arena = c->arena};
    for (const osc_node *node = model->nodes.at; node < model->nodes.at + model->nodes.len;
         node++) {
        int64_t gap = first_gap(c, node);
        if (gap > floor.opset) {
            opset = OSC_MIN(opset, gap - 1);
            if (!osc_among(node->op, osc_buf_string(&gaining)))
                osc_buf_join(&gaining, " ", node->op);
        } else if (gap) {
            decline(c, node, floor);
        }
    }
    if (opset == model->opset)
        return;
    OSC_PUSH(c->arena, c->notes,
             osc_arena_printf(c->arena, "The output has opset %lld in place of %lld.",
                              (long long)opset, (long long)model->opset));
    osc_go_back_to_opset(c, opset, osc_buf_string(&gaining));
}

const osc_rewrite osc_rewrite_older_opset = {
    .name = "older-opset",
    .family = OSC_FAMILY_SLOW_OPERATORS,
    .summary = "Takes the model back to an opset for which CUDA has the kernels that it needs.",
    .cuda_only = true,
    .rewrite_model = rewrite_model,
};

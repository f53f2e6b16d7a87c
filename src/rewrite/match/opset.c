/* Most new versions of an operator only add narrow types. The table lists every other change. */
#include "rewrite/match/opset.h"

#include "model/graph/edit.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

enum { LAST_KNOWN_OPSET = 25, GELU_OPSET = 20, GRID_SAMPLE_OPSET = 20 };

static osc_dtype input_type(const osc_rewrite_context *c, const osc_node *node, uint32_t position)
{
    return osc_known(c, osc_node_input(node, position))->type;
}

static bool always(const osc_rewrite_context *c, const osc_node *node)
{
    (void)c, (void)node;
    return true;
}

/* The pools have changed how they round their sizes up, and how they pad by themselves. */
static bool is_plain_pool(const osc_rewrite_context *c, const osc_node *node)
{
    (void)c;
    return !osc_node_int(node, "ceil_mode", 0) &&
           osc_node_text_is(node, "auto_pad", "NOTSET", "NOTSET VALID");
}

static bool is_undilated_pool(const osc_rewrite_context *c, const osc_node *node)
{
    const osc_attribute *dilations = osc_node_attribute(node, "dilations");
    for (size_t i = 0; dilations && i < dilations->ints.len; i++)
        if (dilations->ints.at[i] != 1)
            return false;
    return is_plain_pool(c, node);
}

static bool has_old_mode(const osc_rewrite_context *c, const osc_node *node)
{
    (void)c;
    return !osc_node_text_is(node, "mode", "", "wrap") &&
           !osc_node_text_is(node, "coordinate_transformation_mode", "", "half_pixel_symmetric");
}

/* Whether it converts to or from the type of its scale, and is not told otherwise. */
static bool follows_its_scale(const osc_rewrite_context *c, const osc_node *node)
{
    uint32_t floats =
        osc_node_is(node, "QuantizeLinear") ? osc_node_input(node, 0) : osc_node_output(node, 0);
    return osc_known(c, floats)->type == input_type(c, node, 1) &&
           !osc_node_int(node, "output_dtype", 0) && !osc_node_int(node, "precision", 0);
}

static bool is_plain_quantizer(const osc_rewrite_context *c, const osc_node *node)
{
    uint32_t integers =
        osc_node_is(node, "QuantizeLinear") ? osc_node_output(node, 0) : osc_node_input(node, 0);
    osc_dtype type = osc_known(c, integers)->type;
    return follows_its_scale(c, node) && input_type(c, node, 1) == OSC_FLOAT32 &&
           type != OSC_INT16 && type != OSC_UINT16 && !osc_node_int(node, "block_size", 0);
}

static bool samples_images(const osc_rewrite_context *c, const osc_node *node)
{
    return osc_rank_of(c, osc_node_input(node, 0)) == 4 && input_type(c, node, 0) == OSC_FLOAT32;
}

/* ONNX Runtime's own Gelu, which takes its place, has no kernel for float64 on the CPU. */
static bool reads_no_float64(const osc_rewrite_context *c, const osc_node *node)
{
    return input_type(c, node, 0) != OSC_FLOAT64;
}

static bool reads_float32(const osc_rewrite_context *c, const osc_node *node)
{
    return input_type(c, node, 0) == OSC_FLOAT32;
}

static bool reads_numbers(const osc_rewrite_context *c, const osc_node *node)
{
    return input_type(c, node, 0) != OSC_BOOL;
}

static bool gives_numbers(const osc_rewrite_context *c, const osc_node *node)
{
    return osc_known(c, osc_node_output(node, 0))->type != OSC_STRING;
}

static bool compares_numbers(const osc_rewrite_context *c, const osc_node *node)
{
    return input_type(c, node, 0) != OSC_STRING;
}

typedef struct {
    int64_t opset;
    const char *ops;
    /* Whether a node does without what is new. NULL if none can. */
    bool (*can_go_back)(const osc_rewrite_context *c, const osc_node *node);
    const char *new_attributes; /* which such a node drops */
} change;

static const change CHANGES[] = {
    {19, "DeformConv", NULL, ""},
    {19, "AveragePool", is_undilated_pool, "dilations"},
    {19, "Cast CastLike", gives_numbers, "saturate"},
    {19, "Equal", compares_numbers, ""},
    {19, "Pad Resize", has_old_mode, ""},
    {19, "QuantizeLinear DequantizeLinear", is_plain_quantizer, "saturate"},
    {20, "AffineGrid DFT ImageDecoder RegexFullMatch StringConcat StringSplit", NULL, ""},
    {GELU_OPSET, "Gelu", reads_no_float64, "approximate"},
    {GRID_SAMPLE_OPSET, "GridSample", samples_images, ""},
    {20, "IsInf", reads_float32, ""},
    {20, "ReduceMax ReduceMin", reads_numbers, ""},
    {21, "GroupNormalization QLinearMatMul", NULL, ""},
    {21, "QuantizeLinear DequantizeLinear", is_plain_quantizer, "block_size output_dtype"},
    {22, "AveragePool LpPool MaxPool", is_plain_pool, ""},
    {23, "Attention RMSNormalization RotaryEmbedding", NULL, ""},
    {23, "QuantizeLinear DequantizeLinear", follows_its_scale, "output_dtype precision"},
    {24, "Attention Swish TensorScatter", NULL, ""},
    {24, "Cast CastLike", always, "round_mode"},
    {25, "Attention", NULL, ""},
};

/* Whether going back to `opset` undoes this change for the node. */
static bool undoes(const osc_model *model, int64_t opset, const change *what, const osc_node *node)
{
    return opset < what->opset && what->opset <= model->opset && osc_node_is(node, what->ops);
}

/* The types that every opset in question has for all its operators come before bfloat16. */
static bool has_only_old_types(const osc_rewrite_context *c, const osc_node *node)
{
    for (uint32_t i = 0; i < node->input_count + node->output_count; i++) {
        uint32_t value =
            i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        osc_dtype type = osc_known(c, value)->type;
        if (value != OSC_NONE && (type == OSC_UNDEFINED || type >= OSC_BFLOAT16))
            return false;
    }
    return true;
}

static int64_t opset_needed_by(const osc_rewrite_context *c, const osc_node *node)
{
    if (!osc_is_onnx_domain(node->domain))
        return 0;
    if (!has_only_old_types(c, node) || !osc_can_rewrite_graph(c->model, node->graph))
        return c->model->opset;
    int64_t needed = 0;
    for (const change *what = CHANGES; what < CHANGES + OSC_COUNT_OF(CHANGES); what++)
        if (undoes(c->model, 0, what, node) && !(what->can_go_back && what->can_go_back(c, node)))
            needed = what->opset;
    return needed;
}

osc_opset_floor osc_find_opset_floor(const osc_rewrite_context *c)
{
    const osc_model *model = c->model;
    if (model->opset > LAST_KNOWN_OPSET || model->functions.len)
        return (osc_opset_floor){.opset = model->opset};
    osc_opset_floor floor = {.opset = OSC_OLDEST_REACHABLE_OPSET};
    for (const osc_node *node = model->nodes.at; node < model->nodes.at + model->nodes.len;
         node++) {
        int64_t needed = opset_needed_by(c, node);
        if (needed > floor.opset)
            floor = (osc_opset_floor){.opset = needed, .needed_by = node};
    }
    return floor;
}

static bool is_new_attribute(const osc_model *model, int64_t opset, const osc_node *node,
                             const char *name)
{
    for (const change *what = CHANGES; what < CHANGES + OSC_COUNT_OF(CHANGES); what++)
        if (undoes(model, opset, what, node) && osc_among(name, what->new_attributes))
            return true;
    return false;
}

static bool is_spelled_differently(const osc_model *model, int64_t opset, const osc_node *node)
{
    for (uint32_t i = 0; i < node->attribute_count; i++)
        if (is_new_attribute(model, opset, node, node->attributes[i].name))
            return true;
    return (opset < GELU_OPSET && osc_node_is(node, "Gelu")) ||
           (opset < GRID_SAMPLE_OPSET && osc_node_is(node, "GridSample"));
}

static void respell(osc_rewrite_context *c, int64_t opset, const osc_node *node)
{
    const char *op = node->op;
    if (opset < GELU_OPSET && osc_node_is(node, "Gelu"))
        op = osc_node_text_is(node, "approximate", "none", "tanh") ? "com.microsoft:FastGelu"
                                                                   : "com.microsoft:Gelu";
    osc_emit(c, op, node->inputs, node->input_count);
    osc_stand_for(c, node);
    for (uint32_t i = 0; i < node->attribute_count; i++)
        if (!is_new_attribute(c->model, opset, node, node->attributes[i].name))
            osc_node_set_attribute(c->model, c->latest, node->attributes[i]);
    if (opset < GRID_SAMPLE_OPSET && osc_node_is(node, "GridSample")) {
        if (osc_node_text_is(node, "mode", "", "linear"))
            osc_set_text(c, "mode", "bilinear");
        else if (osc_node_text_is(node, "mode", "", "cubic"))
            osc_set_text(c, "mode", "bicubic");
    }
}

void osc_go_back_to_opset(osc_rewrite_context *c, int64_t opset, const char *gaining)
{
    /* A copy of a node with subgraphs would share them, and one with no first output is no anchor.
     * Neither needs a new spelling. */
    bool has_gelu = false;
    for (size_t n = 0; n < c->model->nodes.len; n++) {
        const osc_node *node = &c->model->nodes.at[n];
        has_gelu |= osc_node_is(node, "Gelu");
        c->matches += osc_node_is(node, gaining) &&
                      (osc_node_is(node, "If Loop Scan") || osc_node_output(node, 0) == OSC_NONE);
    }
    OSC_EACH_ANCHOR (c, node) {
        if (is_spelled_differently(c->model, opset, node))
            respell(c, opset, node);
        else if (osc_node_is(node, gaining) && !osc_node_is(node, "If Loop Scan"))
            osc_emit_copy(c, node);
        else
            continue;
        for (uint32_t i = 0; i < node->output_count; i++)
            osc_replace(c, node->outputs[i], osc_latest_output(c, i));
    }
    if (has_gelu && opset < GELU_OPSET)
        OSC_PUSH(c->arena, c->notes,
                 "The older opset has no Gelu, so the output uses that of ONNX Runtime, which "
                 "other runtimes may lack.");
    if (c->matches && !c->is_trial)
        osc_model_set_opset(c->model, opset);
}

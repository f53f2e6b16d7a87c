/* A layer as QuantizedLinear, QuantizedGather or QuantizedConv. The body of each turns the integers
 * back into float32 panels, which ORT folds when it loads the model. Inputs are not rounded there.
 */
#include "rewrite/quantize/nodes.h"

#include "rewrite/convolution/fused_conv.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"
#include "rewrite/quantize/rounding.h"
#include "rewrite/weights/linear.h"

enum { LINEAR_NAMES = 8, CONV_NAMES = 48, ROW_GROUP = 4 };

static void copy_panels(const void *recipe, size_t first, size_t count, void *out)
{
    memcpy(out, ((const osc_quantized_node *)recipe)->level->weights.panels + first, count);
}

static void copy_input_zeros(const void *recipe, size_t first, size_t count, void *out)
{
    memcpy(out, ((const osc_quantized_node *)recipe)->level->weights.input_zeros + first, count);
}

static void compute_scales(const void *recipe, size_t first, size_t count, void *out)
{
    const osc_quantized_node *n = recipe;
    for (size_t i = 0; i < count; i++)
        osc_element_set(n->layer->weights.channels ? OSC_FLOAT32 : OSC_FLOAT16, out, i,
                        (double)n->level->weights.scales[first + i]);
}

/* `taps` are the sizes of a convolution's window. */
static void emit_weights(osc_rewrite_context *c, const osc_quantized_node *n, const int64_t *taps,
                         size_t axes)
{
    const osc_layer_weights *w = &n->layer->weights;
    osc_level_values *values = n->values;
    if (values->is_emitted)
        return;
    int64_t panels = (int64_t)osc_panel_count(w), dims[6] = {panels};
    int64_t groups =
        (int64_t)osc_rounded_panel_bytes(n->layer, n->level) / OSC_PANEL_COLUMNS / ROW_GROUP;
    for (size_t axis = 0; axis < axes; axis++)
        groups /= dims[1 + axis] = taps[axis];
    memcpy(dims + 1 + axes, (int64_t[]){groups, OSC_PANEL_COLUMNS, ROW_GROUP}, 3 * sizeof *dims);
    int64_t columns = (int64_t)w->columns, channels = (int64_t)w->channels;
    int64_t scale_dims[] = {panels, (int64_t)n->level->weights.blocks, OSC_PANEL_COLUMNS};
    values->is_emitted = true;
    values->panels = osc_emit_level_weight(c, n, OSC_UINT8, dims, (uint32_t)axes + 4, copy_panels);
    values->scales = channels
                         ? osc_emit_level_weight(c, n, OSC_FLOAT32, &columns, 1, compute_scales)
                         : osc_emit_level_weight(c, n, OSC_FLOAT16, scale_dims, 3, compute_scales);
    values->input_scales = osc_emit_input_scales(c, n);
    if (channels)
        values->input_zeros = osc_emit_level_weight(c, n, OSC_INT8, &channels, 1, copy_input_zeros);
}

/* ---- Bodies ---- */

/* From [..., groups, 32, 4] with `outer` axes in front to [..., rows, 32], less the zero point. */
static uint32_t emit_integers(osc_rewrite_context *c, uint32_t panels, size_t outer,
                              const osc_quantized_form *form)
{
    uint32_t integers = osc_emit_cast(c, panels, OSC_FLOAT32);
    if (form->weight_bits == 4) {
        uint32_t sixteen = osc_emit_float(c, 16);
        uint32_t high = OSC_EMIT(c, "Floor", OSC_EMIT(c, "Div", integers, sixteen));
        uint32_t low = OSC_EMIT(c, "Sub", integers, OSC_EMIT(c, "Mul", high, sixteen));
        integers = OSC_CONCAT(c, (int64_t)outer + 2, low, high);
    }
    integers = OSC_EMIT(c, "Sub", integers, osc_emit_float(c, osc_zero_point(form)));
    int64_t order[] = {0, 1, 2, 3, 4, 5}, sizes[5] = {0};
    order[outer + 1]++;
    order[outer + 2]--;
    sizes[outer] = -1;
    sizes[outer + 1] = OSC_PANEL_COLUMNS;
    integers = osc_emit_transpose(c, integers, order, outer + 3);
    return OSC_EMIT(c, "Reshape", integers, osc_emit_ints(c, sizes, outer + 2));
}

/* Drops the rows of padding, and multiplies the others by their input scales. */
static uint32_t emit_scaled_rows(osc_rewrite_context *c, uint32_t panels, size_t outer,
                                 uint32_t input_scales)
{
    uint32_t first = OSC_INTS(c, 0), end = OSC_EMIT(c, "Shape", input_scales);
    panels = OSC_EMIT(c, "Slice", panels, first, end, OSC_INTS(c, (int64_t)outer));
    return OSC_EMIT(c, "Mul", panels, osc_emit_on_axis(c, "Unsqueeze", input_scales, 1));
}

/* Adds the three inputs of a matrix to the function, and gives it as [panels, depth, 32]. */
static uint32_t emit_float_panels(osc_rewrite_context *c, osc_function_body *body,
                                  const osc_quantized_form *form)
{
    uint32_t panels = osc_function_input(c, body, "panels");
    uint32_t scales = osc_function_input(c, body, "scales");
    uint32_t input_scales = osc_function_input(c, body, "input_scales");
    uint32_t counts = osc_emit_slice(c, OSC_EMIT(c, "Shape", scales), 0, 0, 2);
    uint32_t in_blocks = OSC_CONCAT(c, 0, counts, OSC_INTS(c, -1, OSC_PANEL_COLUMNS));
    panels = OSC_EMIT(c, "Reshape", emit_integers(c, panels, 1, form), in_blocks);
    scales = osc_emit_on_axis(c, "Unsqueeze", osc_emit_cast(c, scales, OSC_FLOAT32), 2);
    panels = OSC_EMIT(c, "Mul", panels, scales);
    panels = OSC_EMIT(c, "Reshape", panels, OSC_INTS(c, 0, -1, OSC_PANEL_COLUMNS));
    return emit_scaled_rows(c, panels, 1, input_scales);
}

static const char *define_linear(osc_rewrite_context *c, const osc_quantized_form *form,
                                 const osc_activation_match *activation)
{
    osc_function_body body;
    osc_numbered_function_begin(c, &body,
                                form->weight_bits == 4 ? "QuantizedLinear4" : "QuantizedLinear8",
                                (const char *[]){"columns", "block_size", "activation_bits",
                                                 OSC_ACTIVATION_ATTRIBUTE_NAMES, NULL});
    uint32_t x = osc_function_input(c, &body, "x"), panels = emit_float_panels(c, &body, form);
    uint32_t bias = osc_function_input(c, &body, "bias");
    uint32_t y = OSC_EMIT(c, "MatMul", x, osc_emit_unpacked_panels(c, panels, bias));
    y = osc_emit_activation(c, activation, OSC_EMIT(c, "Add", y, bias));
    return osc_numbered_function_end(c, &body, &y, 1, LINEAR_NAMES);
}

static const char *define_gather(osc_rewrite_context *c, const osc_quantized_form *form)
{
    const char *name = form->weight_bits == 4 ? "QuantizedGather4" : "QuantizedGather8";
    osc_function_body body;
    if (osc_function_begin(c, &body, name)) {
        OSC_PUSH(c->arena, body.attributes, "block_size");
        uint32_t indices = osc_function_input(c, &body, "indices");
        uint32_t table =
            osc_emit_transpose(c, emit_float_panels(c, &body, form), (int64_t[]){0, 2, 1}, 3);
        table = OSC_EMIT(c, "Flatten", table);
        osc_set_int(c, "axis", 2);
        uint32_t first = OSC_INTS(c, 0), end = osc_function_integer(c, &body, "columns");
        uint32_t rows = OSC_EMIT(c, "Gather", OSC_EMIT(c, "Slice", table, first, end), indices);
        osc_function_end(c, &body, &rows, 1);
    }
    return osc_arena_printf(c->arena, OSC_OPS_DOMAIN ":%s", name);
}

static const char *define_conv(osc_rewrite_context *c, const osc_quantized_form *form,
                               osc_fused_conv conv)
{
    osc_function_body body;
    size_t outer = 1 + conv.window.axes;
    osc_numbered_function_begin(c, &body, "QuantizedConv",
                                (const char *[]){"strides", "dilations", "pads", "slope",
                                                 "activation_bits", OSC_ACTIVATION_ATTRIBUTE_NAMES,
                                                 NULL});
    conv.x = osc_function_input(c, &body, "x");
    conv.panels = emit_integers(c, osc_function_input(c, &body, "panels"), outer, form);
    conv.scales = osc_function_input(c, &body, "scales");
    conv.panels =
        emit_scaled_rows(c, conv.panels, outer, osc_function_input(c, &body, "input_scales"));
    osc_function_input(c, &body, "input_zeros");
    conv.bias = osc_function_input(c, &body, "bias");
    uint32_t y = osc_emit_fused_conv_body(c, &body, &conv);
    return osc_numbered_function_end(c, &body, &y, 1, CONV_NAMES);
}

/* ---- Nodes ---- */

static void set_matrix_attributes(osc_rewrite_context *c, const osc_quantized_node *n)
{
    osc_stand_for(c, n->old);
    osc_set_int(c, "columns", (int64_t)n->layer->weights.columns);
    osc_set_int(c, "block_size", (int64_t)n->level->weights.block_size);
}

static uint32_t emit_gather(osc_rewrite_context *c, const osc_quantized_node *n)
{
    const char *op = define_gather(c, &n->level->form);
    const osc_level_values *v = n->values;
    emit_weights(c, n, NULL, 0);
    uint32_t indices = n->old->inputs[osc_node_is(n->old, "Gather") ? 1 : 0];
    if (osc_known(c, indices)->type != OSC_INT64)
        indices = osc_emit_cast(c, indices, OSC_INT64);
    uint32_t y = OSC_EMIT(c, op, indices, v->panels, v->scales, v->input_scales);
    set_matrix_attributes(c, n);
    return y;
}

/* Only our own Linear is sure to add one number to each column. */
static uint32_t emit_linear(osc_rewrite_context *c, const osc_quantized_node *n,
                            const osc_activation_match *activation)
{
    const char *op = define_linear(c, &n->level->form, activation);
    if (!op)
        return OSC_NONE;
    const osc_level_values *v = n->values;
    emit_weights(c, n, NULL, 0);
    uint32_t addend = osc_addend_of(n->old);
    bool has_bias = osc_node_is_ours(n->old, "Linear");
    uint32_t bias =
        has_bias ? addend : osc_emit_float_list(c, NULL, (int64_t)n->layer->weights.columns, 0);
    uint32_t y = OSC_EMIT(c, op, n->old->inputs[0], v->panels, v->scales, v->input_scales, bias);
    set_matrix_attributes(c, n);
    osc_set_int(c, "activation_bits", n->level->form.activation_bits);
    osc_set_activation(c, activation);
    if (has_bias || addend == OSC_NONE)
        return y;
    osc_declare_like(c, y, OSC_AS_INNER, n->old->outputs[0]);
    return OSC_EMIT(c, "Add", y, addend);
}

static uint32_t emit_conv(osc_rewrite_context *c, const osc_quantized_node *n,
                          const osc_activation_match *activation)
{
    enum { X, PANELS, BIAS, RESIDUAL };
    const osc_node *old = n->old;
    const osc_shape *filter = &osc_value_constant(c->model, old->inputs[PANELS])->shape;
    osc_fused_conv conv = {
        .window = {.axes = filter->rank - 3, .taps = {filter->dims[1], filter->dims[2]}},
        .slope = osc_node_float(old, "slope", 1),
        .has_residual = osc_node_input(old, RESIDUAL) != OSC_NONE,
        .activation = activation};
    const char *op =
        osc_read_window(c, old, &conv.window) ? define_conv(c, &n->level->form, conv) : NULL;
    if (!op)
        return OSC_NONE;
    const osc_level_values *v = n->values;
    emit_weights(c, n, conv.window.taps, conv.window.axes);
    uint32_t inputs[] = {old->inputs[X],
                         v->panels,
                         v->scales,
                         v->input_scales,
                         v->input_zeros,
                         old->inputs[BIAS],
                         osc_node_input(old, RESIDUAL)};
    uint32_t y = osc_emit(c, op, inputs, OSC_COUNT_OF(inputs) - !conv.has_residual);
    osc_stand_for(c, old);
    osc_set_ints(c, "strides", conv.window.strides, conv.window.axes);
    osc_set_ints(c, "dilations", conv.window.dilations, conv.window.axes);
    osc_set_ints(c, "pads", conv.window.pads, 2 * conv.window.axes);
    osc_set_float(c, "slope", conv.slope);
    osc_set_int(c, "activation_bits", n->level->form.activation_bits);
    osc_set_activation(c, activation);
    return y;
}

uint32_t osc_emit_our_quantized(osc_rewrite_context *c, const osc_quantized_node *n)
{
    if (osc_is_lookup(n->old))
        return emit_gather(c, n);
    osc_activation_match named;
    const osc_activation_match *activation = osc_activation_of_node(c, n->old, &named);
    return (n->layer->weights.channels ? emit_conv : emit_linear)(c, n, activation);
}

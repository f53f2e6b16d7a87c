/* A layer as one of ONNX Runtime's own operators: MatMulNBits for blocks, and otherwise
 * DynamicQuantizeMatMul with a scale for each column. */
#include "rewrite/quantize/nodes.h"

#include "rewrite/match/emit.h"
#include "rewrite/quantize/rounding.h"

/* Column by column, with two 4-bit neighbours in a byte. */
static void compute_blocks(const void *recipe, size_t first, size_t count, void *out)
{
    const osc_quantized_node *n = recipe;
    size_t in_byte = 8 / n->level->form.weight_bits;
    size_t rows = n->level->weights.blocks * n->level->weights.block_size;
    for (size_t i = 0; i < count; i++) {
        size_t at = (first + i) * in_byte, row = at % rows, column = at / rows;
        unsigned byte = osc_rounded_weight_at(n->layer, n->level, row, column);
        if (in_byte == 2)
            byte |= osc_rounded_weight_at(n->layer, n->level, row + 1, column) << 4;
        ((uint8_t *)out)[i] = (uint8_t)byte;
    }
}

static void compute_signed_rows(const void *recipe, size_t first, size_t count, void *out)
{
    const osc_quantized_node *n = recipe;
    size_t columns = n->layer->weights.columns;
    for (size_t at = first; at < first + count; at++)
        ((int8_t *)out)[at - first] =
            (int8_t)((int)osc_rounded_weight_at(n->layer, n->level, at / columns, at % columns) -
                     (int)osc_zero_point(&n->level->form));
}

/* Of [columns, blocks]. */
static void compute_scales(const void *recipe, size_t first, size_t count, void *out)
{
    const osc_rounded_weights *w = &((const osc_quantized_node *)recipe)->level->weights;
    for (size_t at = first; at < first + count; at++) {
        size_t column = at / w->blocks,
               row = column / OSC_PANEL_COLUMNS * w->blocks + at % w->blocks;
        memcpy((char *)out + (at - first) * sizeof(float),
               w->scales + row * OSC_PANEL_COLUMNS + column % OSC_PANEL_COLUMNS, sizeof(float));
    }
}

static void emit_weights(osc_rewrite_context *c, const osc_quantized_node *n)
{
    const osc_rounded_weights *w = &n->level->weights;
    int64_t depth = (int64_t)n->layer->weights.depth, columns = (int64_t)n->layer->weights.columns;
    int64_t blocks[] = {columns, (int64_t)w->blocks,
                        (int64_t)(w->block_size * n->level->form.weight_bits / 8)};
    int64_t scale_count = columns * (int64_t)w->blocks;
    osc_level_values *values = n->values;
    values->is_emitted = true;
    values->panels = n->level->form.block_size
                         ? osc_emit_level_weight(c, n, OSC_UINT8, blocks, 3, compute_blocks)
                         : osc_emit_level_weight(c, n, OSC_INT8, (int64_t[]){depth, columns}, 2,
                                                 compute_signed_rows);
    values->scales = osc_emit_level_weight(c, n, OSC_FLOAT32, &scale_count, 1, compute_scales);
    values->input_scales = w->is_smoothed ? osc_emit_input_scales(c, n) : OSC_NONE;
}

uint32_t osc_emit_stock_quantized(osc_rewrite_context *c, const osc_quantized_node *n)
{
    enum { ROUNDS_INPUTS_TO_8_BITS = 4 };
    if (!n->values->is_emitted)
        emit_weights(c, n);
    const osc_quantized_form *form = &n->level->form;
    uint32_t x = n->old->inputs[0], addend = osc_addend_of(n->old);
    if (n->values->input_scales != OSC_NONE)
        x = OSC_EMIT(c, "Mul", x, n->values->input_scales);
    uint32_t y = OSC_EMIT(
        c, form->block_size ? "com.microsoft:MatMulNBits" : "com.microsoft:DynamicQuantizeMatMul",
        x, n->values->panels, n->values->scales);
    osc_stand_for(c, n->old);
    if (form->block_size) {
        osc_set_int(c, "K", (int64_t)n->layer->weights.depth);
        osc_set_int(c, "N", (int64_t)n->layer->weights.columns);
        osc_set_int(c, "bits", form->weight_bits);
        osc_set_int(c, "block_size", (int64_t)form->block_size);
        osc_set_int(c, "accuracy_level", ROUNDS_INPUTS_TO_8_BITS);
    }
    return addend == OSC_NONE ? y : OSC_EMIT(c, "Add", y, addend);
}

/* Each list goes from exact to crude, and ends with a form that has no name. */
#include "rewrite/quantize/levels.h"

#include "base/version.h"
#include "rewrite/quantize/row_sums.h"

/* With a dot-product instruction, 7-bit inputs are no faster than 8-bit ones. Without one, only
 * they are faster than float32. The search finds out which it is by timing them. */
static const osc_quantized_form OUR_LINEAR[] = {
    {.name = "int8 with 14-bit inputs", .weight_bits = 8, .activation_bits = 14, .cost = 2},
    {.name = "int8", .weight_bits = 8, .activation_bits = 8, .cost = 1},
    {.name = "int8 with 7-bit inputs", .weight_bits = 8, .activation_bits = 7, .cost = 1},
    {0},
};

static const osc_quantized_form OUR_CONVOLUTION[] = {
    {.name = "static int8", .weight_bits = 8, .activation_bits = 8, .cost = 1},
    {.name = "static int8 with 7-bit inputs", .weight_bits = 8, .activation_bits = 7, .cost = 1},
    {0},
};

/* A decoder waits for its weights, so exact inputs are free, and a cost is the bytes of a weight.
 */
static const osc_quantized_form OUR_DECODER[] = {
    {.name = "8-bit blocks",
     .weight_bits = 8,
     .activation_bits = 14,
     .block_size = 64,
     .cost = 1 + 2.0 / 64},
    {.name = "4-bit blocks",
     .weight_bits = 4,
     .activation_bits = 14,
     .block_size = 32,
     .cost = 0.5 + 2.0 / 32},
    {0},
};

/* Without a dot-product instruction, ORT's sums of two products overflow with 8-bit weights. */
static const osc_quantized_form STOCK_LINEAR[] = {
    {.name = "int8 with 7-bit weights", .weight_bits = 7, .activation_bits = 8, .cost = 1},
    {0},
};

static const osc_quantized_form STOCK_DECODER[] = {
    {.name = "8-bit blocks",
     .weight_bits = 8,
     .activation_bits = 8,
     .block_size = 32,
     .cost = 1 + 4.0 / 32},
    {.name = "4-bit blocks",
     .weight_bits = 4,
     .activation_bits = 8,
     .block_size = 32,
     .cost = 0.5 + 4.0 / 32},
    {0},
};

/* The first release whose MatMulNBits has fast kernels for both widths. */
#define BLOCKS_SINCE "1.23"

/* MatMulNBits takes this many times as long as our kernel on the same weights (on Skylake). */
#define STOCK_BLOCKS_SLOWDOWN 1.7

/* Smaller matrices leave the kernels' tiles mostly empty. A network's first convolution, which has
 * few channels, is also among its most sensitive. */
enum { LEAST_SIZE = 16 };

/* Only our linear kernel cuts longer sums into pieces that cannot overflow 32 bits. */
enum { LONGEST_SUM = 50000 };

static const osc_quantized_form *forms_for(const osc_layer *layer, const char *version)
{
    const osc_layer_weights *w = &layer->weights;
    if (w->columns < LEAST_SIZE || osc_input_size(w) < LEAST_SIZE)
        return NULL;
    if (w->depth > LONGEST_SUM && (w->channels || !layer->is_for_our_kernels))
        return NULL;
    if (layer->is_for_our_kernels)
        return w->channels ? OUR_CONVOLUTION : layer->is_in_decoder ? OUR_DECODER : OUR_LINEAR;
    if (w->channels || w->blocks.bits)
        return NULL;
    bool has_blocks = !version || osc_version_at_least(version, BLOCKS_SINCE);
    return layer->is_in_decoder && has_blocks ? STOCK_DECODER : STOCK_LINEAR;
}

void osc_choose_levels(osc_layer *layer, const char *version)
{
    const osc_stored_blocks *stored = &layer->weights.blocks;
    double cost = layer->is_in_decoder ? osc_stored_bytes_per_weight(&layer->weights) : 4;
    layer->levels[0].form =
        (osc_quantized_form){.name = stored->bits ? "MatMulNBits" : "float",
                             .cost = stored->bits ? cost * STOCK_BLOCKS_SLOWDOWN : cost};
    layer->level_count = 1;
    for (const osc_quantized_form *form = forms_for(layer, version); form && form->name; form++) {
        osc_quantized_form *own = &layer->levels[layer->level_count++].form;
        *own = *form;
        /* In their own blocks, weights that are quantized already need not change. */
        if (own->block_size && own->weight_bits == stored->bits &&
            stored->block_size % OSC_PANEL_COLUMNS == 0)
            own->block_size = stored->block_size;
        size_t depth = layer->weights.depth;
        if (own->block_size)
            own->cost *= (double)osc_round_up(depth, own->block_size) / (double)depth;
    }
}

/* The weights of a linear layer or a convolution as one matrix, however the model stores them. */
#ifndef OSC_REWRITE_QUANTIZE_LAYER_WEIGHTS_H
#define OSC_REWRITE_QUANTIZE_LAYER_WEIGHTS_H

#include "rewrite/weights/matrix.h"

/* The blocks of a MatMulNBits, column by column. */
typedef struct {
    unsigned bits; /* 0 if the weights are not stored in this way */
    size_t block_size;
    const uint8_t *elements, *zero_points; /* the latter are optional */
    const char *scales;                    /* float32 */
} osc_stored_blocks;

typedef struct {
    size_t depth, columns;
    size_t channels; /* of a convolution, whose rows are these for each tap in turn; otherwise 0 */

    osc_matrix matrix;
    bool is_in_panels; /* `matrix` holds the rows of each panel in turn */
    osc_stored_blocks blocks;
} osc_layer_weights;

/* Whether the node may be an embedding. */
bool osc_is_lookup(const osc_node *node);

/* For the node at hand: a product with a constant matrix, one of our convolutions, or a lookup,
 * whose table is read as the head that is tied to it would be. False for any other. */
bool osc_layer_weights_of(osc_rewrite_context *c, osc_layer_weights *out);

static inline size_t osc_panel_count(const osc_layer_weights *weights)
{
    return (weights->columns - 1) / OSC_PANEL_COLUMNS + 1;
}

/* The size of the last axis of the layer's input. */
static inline size_t osc_input_size(const osc_layer_weights *weights)
{
    return weights->channels ? weights->channels : weights->depth;
}

/* Fills `depth` rows, with zeros past the last column. */
void osc_read_panel(const osc_layer_weights *weights, size_t panel, osc_panel_row *out);

/* Fills the scales that a MatMulNBits has for a row of a panel. */
void osc_read_stored_scales(const osc_layer_weights *weights, size_t panel, size_t row,
                            osc_panel_row out);

double osc_stored_bytes_per_weight(const osc_layer_weights *weights);

#endif

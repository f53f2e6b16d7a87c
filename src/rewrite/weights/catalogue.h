/* The matrices that a rewrite stores anew. Equal ones are examined and stored once, whatever their
 * layouts in the model. */
#ifndef OSC_REWRITE_WEIGHTS_CATALOGUE_H
#define OSC_REWRITE_WEIGHTS_CATALOGUE_H

#include "rewrite/weights/matrix.h"

typedef struct {
    osc_matrix matrix;
    osc_dtype type; /* to store it in; OSC_UNDEFINED if it is to be narrowed, and cannot be */
    uint32_t panels, rows; /* its new weights, or OSC_NONE */
} osc_known_matrix;

typedef struct {
    bool narrows; /* to 16 bits, and then also takes embeddings */
    osc_intern keys;
    OSC_ARRAY(osc_known_matrix) matrices;
} osc_catalogue;

/* Whether the node at hand is a MatMul or a plain Gemm, or else a Gather of rows, with a constant
 * matrix and another input that is not constant. A product's matrix is [depth, columns]. */
bool osc_matrix_of_node(osc_rewrite_context *c, bool is_gather, osc_matrix *out, uint32_t *weight);

/* NULL if the matrix is not there and is not to be added. */
osc_known_matrix *osc_catalogue_look_up(osc_rewrite_context *c, osc_catalogue *known,
                                        const osc_matrix *matrix, bool adds);

/* Adds the matrix of a weight. If it cannot be stored anew, or the model would come to hold it
 * twice, the rewrite declines and this gives NULL. */
osc_known_matrix *osc_catalogue_take(osc_rewrite_context *c, osc_catalogue *known,
                                     const osc_matrix *matrix, uint32_t weight);

/* Its new weight, in panels or row by row. */
uint32_t osc_emit_known_matrix(osc_rewrite_context *c, osc_known_matrix *known, bool in_panels);

/* Warns of panels that are too large for ORT to unpack at load. */
void osc_catalogue_note_unfolded(osc_rewrite_context *c, const osc_catalogue *known);

#endif

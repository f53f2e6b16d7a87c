/* A constant matrix of floats, read from the model's files a few elements at a time, and the same
 * matrix stored anew. */
#ifndef OSC_REWRITE_WEIGHTS_MATRIX_H
#define OSC_REWRITE_WEIGHTS_MATRIX_H

#include "rewrite/match/rewrite.h"

/* The columns of a panel, which is part of the stored format. Elements are also read in such runs.
 */
enum { OSC_PANEL_COLUMNS = 32 };
typedef float osc_panel_row[OSC_PANEL_COLUMNS];

typedef struct {
    size_t rows, columns;
    bool is_transposed; /* it is stored column by column */
    osc_dtype stored_type;
    const char *elements;         /* as they are stored, */
    osc_weight_computer *compute; /* or what computes them */
    const void *recipe;
} osc_matrix;

/* Whether a value is a float32 matrix that is a weight, or a Cast or a Transpose of one, and is not
 * empty. `weight` gets the value that holds it. */
bool osc_matrix_of(osc_rewrite_context *c, uint32_t value, osc_matrix *out, uint32_t *weight);

/* The same for a weight of floats, whose last axis gives the columns. */
bool osc_matrix_of_weight(osc_rewrite_context *c, const osc_weight *stored, osc_matrix *out);

/* Elements of a row from this column on, with zeros past its end. */
void osc_matrix_read_run(const osc_matrix *matrix, size_t row, size_t column, osc_panel_row out);

osc_matrix osc_matrix_transposed(osc_matrix matrix);

/* The type of 16 bits that holds every element exactly, or OSC_UNDEFINED. */
osc_dtype osc_matrix_narrow_type(const osc_matrix *matrix);

/* A text that equal matrices share, made from a few of their elements. */
osc_str osc_matrix_key(osc_arena *arena, const osc_matrix *matrix);

/* Whether two matrices of one shape have the same bits. */
bool osc_matrices_are_equal(const osc_matrix *a, const osc_matrix *b);

/* A weight of float32 or of the matrix's narrow type: row by row, or in the panels of
 * docs/operators.md. */
uint32_t osc_emit_matrix_rows(osc_rewrite_context *c, const osc_matrix *matrix, osc_dtype type);
uint32_t osc_emit_matrix_panels(osc_rewrite_context *c, const osc_matrix *matrix, osc_dtype type);

#endif

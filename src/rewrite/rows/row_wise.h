/* Nodes that compute each row by itself. A row runs along the last axis: in a transformer, a token.
 */
#ifndef OSC_REWRITE_ROWS_ROW_WISE_H
#define OSC_REWRITE_ROWS_ROW_WISE_H

#include "rewrite/match/rewrite.h"

/* What an input is to the rows along one axis. */
typedef enum {
    OSC_ROWS_UNKNOWN,
    OSC_ROWS_SHARE_IT,
    OSC_ROWS_OWN_A_PART, /* it has that axis too, counted from the end, with the same size */
} osc_row_role;

/* `axis` is negative, and is not the last. */
osc_row_role osc_row_role_of(const osc_rewrite_context *c, const osc_node *node, uint32_t input,
                             int64_t axis);

/* Whether every input has a known role, and some input has a part for each row. Accepts NULL. */
bool osc_is_row_wise(const osc_rewrite_context *c, const osc_node *node, int64_t axis);

/* Whether the node multiplies its rows with a matrix, which is what makes saving rows worthwhile.
 */
bool osc_is_layer(const osc_rewrite_context *c, const osc_node *node);

/* A copy of a row-wise node that works on other rows. Accepts NULL for the inputs. */
const osc_node *osc_emit_for_other_rows(osc_rewrite_context *c, const osc_node *node,
                                        const uint32_t *inputs);

#endif

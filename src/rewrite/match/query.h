/* What a rewrite can ask about values and nodes. Every answer is proved, and holds in every run.
 * Each function accepts NULL and OSC_NONE. */
#ifndef OSC_REWRITE_MATCH_QUERY_H
#define OSC_REWRITE_MATCH_QUERY_H

#include "rewrite/match/rewrite.h"

static inline const osc_inferred *osc_known(const osc_rewrite_context *c, uint32_t value)
{
    return osc_inferred_of(c->inference, value);
}

/* ---- Structure ---- */

/* The node among `ops` that makes a value. A match never leaves its graph, so for a value of an
 * outer graph this is NULL. */
const osc_node *osc_made_by(const osc_rewrite_context *c, uint32_t value, const char *ops);

/* The one node that reads a value's elements, if it is in the same graph and the value is no
 * output. Nodes that read only its shape do not count. */
const osc_node *osc_only_reader(const osc_rewrite_context *c, uint32_t value);

/* The same, but a value whose shape is read has none. */
const osc_node *osc_only_consumer(const osc_rewrite_context *c, uint32_t value);

/* Of a node with two inputs, the one that is not `value`. OSC_NONE unless just one is. */
uint32_t osc_other_input(const osc_node *node, uint32_t value);

/* The operators that compute each element from the same element of each input, after broadcasting.
 */
bool osc_is_elementwise(const osc_node *node);

static inline bool osc_is_float32(const osc_rewrite_context *c, uint32_t value)
{
    return osc_known(c, value)->type == OSC_FLOAT32;
}

/* ---- Constants ---- */

/* The number in a constant of one element, else NaN. */
double osc_scalar(const osc_rewrite_context *c, uint32_t value);

typedef struct {
    const osc_size *at;
    size_t len;
} osc_size_list;

/* The integers of an attribute, or else of an input, as newer opsets have it. False if there is
 * neither, or the input's elements are unknown. */
bool osc_node_sizes(const osc_rewrite_context *c, const osc_node *node, const char *attribute,
                    uint32_t input, osc_size_list *out);

/* The axes that a Reduce operator runs over, one bit each. 0 if they are not known. */
uint32_t osc_reduced_axes(const osc_rewrite_context *c, const osc_node *reduce);

/* ---- Shapes. A negative axis counts from the end. ---- */

/* Equals no size, not even itself where these functions compare. */
#define OSC_NO_SIZE OSC_NONE

osc_size osc_fixed(const osc_rewrite_context *c, int64_t number);
osc_size osc_sum(const osc_rewrite_context *c, osc_size a, osc_size b);
osc_size osc_product(const osc_rewrite_context *c, osc_size a, osc_size b);

/* The number that a size always is, else `otherwise`. */
int64_t osc_number_of(const osc_rewrite_context *c, osc_size size, int64_t otherwise);

/* -1 if it is unknown. */
int64_t osc_rank_of(const osc_rewrite_context *c, uint32_t value);

/* The axis counted from the start, or -1 if the value is not known to have it. */
int64_t osc_axis_of(const osc_rewrite_context *c, uint32_t value, int64_t axis);

osc_size osc_dim_of(const osc_rewrite_context *c, uint32_t value, int64_t axis);

/* -1 unless the axis has one size in every run. */
int64_t osc_fixed_dim_of(const osc_rewrite_context *c, uint32_t value, int64_t axis);

/* The product of the sizes of the axes from `first` up to, but not including, `end`. */
osc_size osc_volume_of(const osc_rewrite_context *c, uint32_t value, int64_t first, int64_t end);

bool osc_has_dims(const osc_rewrite_context *c, uint32_t value, const osc_size *dims, size_t rank);
#define OSC_HAS_DIMS(c, value, ...)                       \
    osc_has_dims((c), (value), (osc_size[]){__VA_ARGS__}, \
                 sizeof((osc_size[]){__VA_ARGS__}) / sizeof(osc_size))

bool osc_have_same_shape(const osc_rewrite_context *c, uint32_t a, uint32_t b);

/* Whether `value` lacks, or surely has one element on, an axis of `whole` that may have more. */
bool osc_is_repeated_in(const osc_rewrite_context *c, uint32_t value, uint32_t whole);

/* A run of neighbours along one axis of a tensor. */
typedef struct {
    uint32_t whole;
    int64_t axis; /* counted from the start */
    osc_size first, count;
} osc_tensor_part;

/* Whether a value is such a run, cut out by a Slice, a Split or a Gather of one index. */
bool osc_is_part(const osc_rewrite_context *c, uint32_t value, osc_tensor_part *out);

#endif

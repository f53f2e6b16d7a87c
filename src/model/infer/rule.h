/* What the rule of an operator works with: one node, the facts of its inputs, and lists of sizes.
 *
 * A rule may meet any invalid node. An input that is absent has no facts, an output that is absent
 * takes none, and a list that is misused becomes unknown, so most rules need no checks for those.
 */
#ifndef OSC_MODEL_INFER_RULE_H
#define OSC_MODEL_INFER_RULE_H

#include "model/infer/infer.h"
#include "model/infer/size_table.h"

typedef struct osc_rule_context {
    osc_model *model;
    osc_inference *inference;
    osc_sizes *sizes;
    bool assumes_declared; /* OSC_ASSUME_DECLARED_SIZES */
    uint32_t loop_depth;
    const osc_node *node;
    const struct osc_operator *row;

    /* Infers each node of a subgraph, whose inputs have been given their facts. */
    void (*infer_graph)(const struct osc_rule_context *outer, uint32_t graph);
} osc_rule_context;

typedef void osc_inference_rule(const osc_rule_context *c);

/* The facts of a value, to be changed, or NULL. */
osc_inferred *osc_facts_to_set(const osc_rule_context *c, uint32_t value);

static inline const osc_inferred *osc_input(const osc_rule_context *c, uint32_t position)
{
    return osc_inferred_of(c->inference, osc_node_input(c->node, position));
}

static inline const osc_inferred *osc_output(const osc_rule_context *c, uint32_t position)
{
    return osc_inferred_of(c->inference, osc_node_output(c->node, position));
}

static inline bool osc_has_input(const osc_rule_context *c, uint32_t position)
{
    return osc_node_input(c->node, position) != OSC_NONE;
}

static inline bool osc_has_rank(const osc_inferred *tensor, uint32_t rank)
{
    return tensor->has_rank && tensor->rank == rank;
}

/* An integer attribute as a size, or a new atom if it is absent or negative. */
osc_size osc_attribute_size(const osc_rule_context *c, const char *name);

/* A new atom for the size of an axis that cannot be derived, or that depends on data. */
osc_size osc_unknown_size(const osc_rule_context *c);
osc_size osc_data_size(const osc_rule_context *c);

/* The size of an axis, counted from the end if negative, or a new atom. */
osc_size osc_dim(const osc_rule_context *c, const osc_inferred *tensor, int64_t axis);

/* Counts an axis from the start. False if it is out of range. */
bool osc_resolve_axis(int64_t axis, uint32_t rank, uint32_t *out);

/* Of two sizes that must be equal for the node to run, the one that says more. */
osc_size osc_equal_sizes(const osc_rule_context *c, osc_size a, osc_size b);

bool osc_is_never_empty(const osc_rule_context *c, const osc_inferred *tensor);

/* A shape that is being built. All zeros is one whose rank is unknown. */
typedef struct {
    bool is_known;
    uint32_t rank;
    osc_size at[OSC_MOST_INFERRED_RANK];
} osc_dim_list;

#define OSC_SCALAR_DIMS ((osc_dim_list){.is_known = true})
#define OSC_DIMS(...) \
    ((osc_dim_list){  \
        .is_known = true, .rank = OSC_COUNT_OF(((osc_size[]){__VA_ARGS__})), .at = {__VA_ARGS__}})

osc_dim_list osc_dims_of(const osc_inferred *tensor);
osc_dim_list osc_input_dims(const osc_rule_context *c, uint32_t position);
osc_dim_list osc_unknown_dims(const osc_rule_context *c, int64_t rank);

/* The axes from `first` up to `end`. Unknown unless the shape has them. */
osc_dim_list osc_dims_part(osc_dim_list dims, int64_t first, int64_t end);

/* A negative axis counts from the end of the longer of the old shape and the new one. */
osc_dim_list osc_dims_with(osc_dim_list dims, int64_t axis, osc_size size);
osc_dim_list osc_dims_insert(osc_dim_list dims, int64_t axis, osc_size size);
osc_dim_list osc_dims_remove(osc_dim_list dims, int64_t axis);

osc_dim_list osc_dims_join(osc_dim_list first, osc_dim_list second);
void osc_dims_push(osc_dim_list *dims, osc_size size);
osc_dim_list osc_dims_broadcast(const osc_rule_context *c, osc_dim_list a, osc_dim_list b);
osc_size osc_dims_product(const osc_rule_context *c, osc_dim_list dims);

void osc_set_dims(const osc_rule_context *c, osc_inferred *tensor, osc_dim_list dims);
void osc_give_dims(const osc_rule_context *c, uint32_t output, osc_dim_list dims);
void osc_give_type(const osc_rule_context *c, uint32_t output, osc_dtype type);
void osc_give_facts(const osc_rule_context *c, uint32_t output, osc_inferred facts);

/* The type that an attribute names, or `otherwise` if it is absent or 0. */
osc_dtype osc_type_attribute(const osc_rule_context *c, const char *name, osc_dtype otherwise);

#endif

/* Makes the facts of a whole value, and weakens them until they hold of other values too. */
#ifndef OSC_MODEL_INFER_FACTS_H
#define OSC_MODEL_INFER_FACTS_H

#include "model/infer/elements.h"

/* What is known of a sequence. Its items are either listed, or all alike. */
typedef struct osc_sequence {
    osc_dtype type;
    osc_size length;
    const osc_inferred *items; /* `item_count` of them, which is then the length, or NULL */
    uint32_t item_count;
    osc_inferred each; /* what holds of all items, if they are not listed */
} osc_sequence;

osc_inferred osc_facts_of_tensor(const osc_rule_context *c, osc_dtype type, osc_dim_list dims);
osc_inferred osc_facts_of_sequence(const osc_rule_context *c, osc_sequence sequence);

/* The facts of a sequence of tensors of this type, about which nothing else is known. */
osc_inferred osc_unknown_sequence(const osc_rule_context *c, osc_dtype type);

/* The type of a tensor, or of the items of a sequence, and nothing else. */
osc_inferred osc_type_alone(const osc_rule_context *c, const osc_inferred *facts);

/* What holds of a tensor that is one of two. A size on which they differ becomes a new atom. */
osc_inferred osc_common_facts(const osc_rule_context *c, const osc_inferred *a,
                              const osc_inferred *b);

#endif

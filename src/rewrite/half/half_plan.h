/* What runs on the user's data have taught about a model, for `fp32-to-fp16` to follow. */
#ifndef OSC_REWRITE_HALF_HALF_PLAN_H
#define OSC_REWRITE_HALF_HALF_PLAN_H

#include "rewrite/match/rewrite.h"

/* A value, in any file of a folder. */
typedef struct {
    double largest; /* size of an element that was seen, or 0 */

    /* Of the result of a layer that no rule keeps in float32. */
    bool is_layer;
    const char *layer_name;
    size_t weights;
    bool is_kept; /* by the search: the layer, and all up to the next one, stay in float32 */
    bool is_kept_if_safer;
    double sensitivity; /* the share of the limits that it takes, with its neighbours */
    bool is_converted;  /* in the latest draft */
} osc_half_entry;

/* Set both arenas, and leave the rest zero. */
typedef struct osc_half_plan {
    osc_arena *arena;
    /* The model then stays in float32, and the rewrite lists its values here. Each that is worth
     * watching gets an output with its largest size, named as rewrite/quantize/observing.h says. */
    bool is_observing;
    osc_intern keys;
    OSC_ARRAY(osc_half_entry) entries; /* the layers in the order in which they run */
} osc_half_plan;

/* The index of a value's entry, or OSC_NONE. Each accepts NULL for the plan. */
uint32_t osc_half_plan_find(const osc_half_plan *plan, osc_rewrite_context *c, uint32_t value);
uint32_t osc_half_plan_add(osc_half_plan *plan, osc_rewrite_context *c, uint32_t value);

/* Whether what was seen of a value is too large or too small for float16. */
bool osc_half_entry_is_out_of_range(const osc_half_entry *entry);

/* Adds the inputs and outputs that are named as Optimum and genai name a KV cache. */
void osc_list_named_caches(osc_arena *arena, const osc_model *model, osc_texts *names);

#endif

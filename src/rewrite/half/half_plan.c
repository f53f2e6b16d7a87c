/* Values are known by their file and their name, which are the same in every draft of a bundle. */
#include "rewrite/half/half_plan.h"

#include "rewrite/half/half_weights.h"

/* Other requests may reach larger values than those that calibrate. */
#define HEADROOM 4

static osc_str key_of(osc_rewrite_context *c, uint32_t value)
{
    return osc_str_of(
        osc_arena_printf(c->arena, "%s\n%s", c->model->path, c->model->values.at[value].name));
}

uint32_t osc_half_plan_find(const osc_half_plan *plan, osc_rewrite_context *c, uint32_t value)
{
    uint32_t id =
        plan && value != OSC_NONE ? osc_intern_find(&plan->keys, key_of(c, value)) : OSC_NONE;
    return plan && id < plan->entries.len ? id : OSC_NONE;
}

uint32_t osc_half_plan_add(osc_half_plan *plan, osc_rewrite_context *c, uint32_t value)
{
    if (plan && value != OSC_NONE &&
        osc_intern_add(&plan->keys, key_of(c, value)) == plan->entries.len)
        OSC_PUSH(plan->arena, plan->entries, (osc_half_entry){0});
    return osc_half_plan_find(plan, c, value);
}

bool osc_half_entry_is_out_of_range(const osc_half_entry *entry)
{
    return entry->largest > OSC_LARGEST_HALF / HEADROOM ||
           (entry->largest > 0 && entry->largest < OSC_LEAST_NORMAL_HALF);
}

void osc_list_named_caches(osc_arena *arena, const osc_model *model, osc_texts *names)
{
    for (size_t v = 0; v < model->values.len; v++) {
        const osc_value *value = &model->values.at[v];
        bool is_named = (value->is_input && osc_starts(value->name, "past")) ||
                        (value->is_output && osc_starts(value->name, "present"));
        if (is_named && value->graph == OSC_MAIN_GRAPH && value->shape.type == OSC_FLOAT32)
            OSC_PUSH(arena, *names, osc_str_copy(arena, osc_str_of(value->name)));
    }
}

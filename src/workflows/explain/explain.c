/* Chooses rules, and sorts them by id. */
#include "workflows/explain/explain.h"

#include "base/sort.h"

static bool comes_first(const void *context, uint32_t a, uint32_t b)
{
    (void)context;
    return strcmp(osc_rules[a]->id, osc_rules[b]->id) < 0;
}

osc_status osc_explain(osc_workspace *workspace, const osc_explain_request *request,
                       osc_explain_result *result, osc_error *err)
{
    *result = (osc_explain_result){.scope = request->scope};
    for (uint32_t i = 0; i < osc_rule_count; i++)
        if (request->scope != OSC_EXPLAIN_ONE_RULE || osc_same(request->rule_id, osc_rules[i]->id))
            OSC_PUSH(&workspace->arena, result->rules, i);
    osc_sort_ids(&workspace->arena, &result->rules, comes_first, NULL);
    OSC_TRY(osc_arena_status(&workspace->arena, err));
    if (!result->rules.len)
        return OSC_FAIL(err, OSC_USAGE, "there is no rule \"%s\"; `ortscope explain` lists them",
                        request->rule_id);
    return OSC_OK;
}

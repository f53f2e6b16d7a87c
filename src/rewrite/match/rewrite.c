/* The account that is kept of a rewrite's matches. */
#include "rewrite/match/rewrite.h"

#include "model/graph/edit.h"

void osc_begin_match(osc_rewrite_context *c, uint32_t graph, const osc_node *anchor)
{
    c->graph = graph;
    c->anchor = anchor;
    c->latest = NULL;
    c->has_replaced = false;
}

const osc_node *osc_next_node(osc_rewrite_context *c, const osc_node *node)
{
    const osc_model *model = c->model;
    for (size_t n = node ? (size_t)(node - model->nodes.at) + 1 : 0; n < model->nodes.len; n++) {
        node = &model->nodes.at[n];
        if (osc_node_output(node, 0) != OSC_NONE && osc_can_rewrite_graph(model, node->graph)) {
            osc_begin_match(c, node->graph, node);
            return node;
        }
    }
    return NULL;
}

void osc_decline(osc_rewrite_context *c, const char *format, ...)
{
    if (c->near_misses++)
        return;
    va_list args;
    va_start(args, format);
    const char *reason = osc_arena_vprintf(c->arena, format, args);
    va_end(args);
    c->first_near_miss =
        c->anchor ? osc_arena_printf(c->arena, "at %s, %s",
                                     osc_node_label(c->arena, c->model, c->anchor), reason)
                  : reason;
}

void osc_replace(osc_rewrite_context *c, uint32_t old, uint32_t replacement)
{
    if (old == OSC_NONE)
        return;
    c->matches += !c->has_replaced;
    c->has_replaced = true;
    c->claimed.arena = c->arena;
    if (osc_intern_add(&c->claimed, OSC_KEY(old)) == c->replaced.len)
        OSC_PUSH(c->arena, c->replaced, old);
    if (!c->is_trial)
        osc_model_replace(c->model, old, replacement);
}

bool osc_is_replaced(const osc_rewrite_context *c, uint32_t value)
{
    return osc_intern_find(&c->claimed, OSC_KEY(value)) != OSC_NONE;
}

/* What a guard falls back on stays the original: no race would time a change to it. ONNX Runtime
 * expands SequenceMap, and any function that takes a graph, with only the operator domains of that
 * function. What else a node may do with a subgraph is unknown. */
bool osc_can_rewrite_graph(const osc_model *model, uint32_t graph)
{
    if (model->graphs.at[graph].is_fallback)
        return false;
    for (uint32_t id; (id = model->graphs.at[graph].owner) != OSC_NONE;) {
        const osc_node *owner = &model->nodes.at[id];
        if (!osc_node_is(owner, "If Loop Scan") && !osc_same(owner->domain, "com.microsoft"))
            return false;
        graph = owner->graph;
    }
    return true;
}

/* An If makes all its results at once. So whatever is computed from one result on the way to
 * another has to move into it, and nothing that it reads may depend on a result. */
#include "rewrite/match/guard.h"

#include "model/graph/edit.h"
#include "rewrite/match/emit.h"

/* The position among the guard's nodes of the node that is, or holds, a consumer. It is past the
 * end for any other node. */
static uint32_t position_of(const osc_model *model, const osc_guard *guard, uint32_t node)
{
    while (node != OSC_NONE && model->nodes.at[node].graph != guard->graph)
        node = model->graphs.at[model->nodes.at[node].graph].owner;
    return node == OSC_NONE ? OSC_NONE : node - guard->first_node;
}

static bool is_inside(const osc_guard *guard, uint32_t position)
{
    return position < guard->node_count && guard->is_inside[position];
}

static bool is_result(const osc_guard *guard, uint32_t value)
{
    for (size_t i = 0; i < guard->results.len; i++)
        if (guard->results.at[i] == value)
            return true;
    return false;
}

/* A trial sees the model before normalization has given each size a source of its own. */
static bool counts_as_reader(const osc_rewrite_context *c, uint32_t node)
{
    return !c->is_trial || !osc_node_is(&c->model->nodes.at[node], "Shape Size");
}

static void mark_readers(const osc_rewrite_context *c, osc_guard *guard, const osc_node *node)
{
    for (uint32_t o = 0; o < node->output_count; o++) {
        const osc_value *value =
            node->outputs[o] == OSC_NONE ? NULL : &c->model->values.at[node->outputs[o]];
        for (uint32_t i = 0; value && i < value->consumer_count; i++) {
            uint32_t position = position_of(c->model, guard, value->consumers[i]);
            if (position < guard->node_count && counts_as_reader(c, value->consumers[i]))
                guard->is_inside[position] = true;
        }
    }
}

typedef struct {
    bool by_guard, elsewhere;
} node_need;

static node_need need_for(const osc_rewrite_context *c, const osc_guard *guard,
                          const osc_node *node)
{
    node_need need = {0};
    for (uint32_t o = 0; o < node->output_count; o++) {
        if (node->outputs[o] == OSC_NONE)
            continue;
        if (is_result(guard, node->outputs[o])) {
            need.by_guard = true;
            continue;
        }
        const osc_value *value = &c->model->values.at[node->outputs[o]];
        need.elsewhere |= value->is_output;
        for (uint32_t i = 0; i < value->consumer_count; i++) {
            uint32_t reader = value->consumers[i];
            if (is_inside(guard, position_of(c->model, guard, reader)))
                need.by_guard = true;
            else
                need.elsewhere |= counts_as_reader(c, reader);
        }
    }
    return need;
}

const char *osc_guard_plan(osc_rewrite_context *c, osc_guard *guard, osc_ids results,
                           osc_ids needed)
{
    const osc_model *model = c->model;
    uint32_t first = OSC_NONE, last = 0;
    for (size_t i = 0; i < results.len; i++) {
        first = OSC_MIN(first, model->values.at[results.at[i]].producer);
        last = OSC_MAX(last, model->values.at[results.at[i]].producer);
    }
    /* Two guards that overlap might each need a result of the other. */
    if (c->last_guarded && c->last_guarded >= &model->nodes.at[first])
        return "its nodes are interleaved with those of another match";
    *guard = (osc_guard){.results = results,
                         .graph = c->graph,
                         .first_node = first,
                         .node_count = last - first + 1,
                         .is_inside = OSC_NEW(c->arena, bool, last - first + 1)};
    if (!guard->is_inside)
        return "memory ran out";
    for (size_t i = 0; i < results.len; i++)
        guard->is_inside[model->values.at[results.at[i]].producer - first] = true;
    for (uint32_t i = 0; i < guard->node_count; i++)
        if (guard->is_inside[i])
            mark_readers(c, guard, &model->nodes.at[first + i]);
    for (size_t i = 0; i < needed.len; i++)
        if (osc_value_producer(model, needed.at[i]) &&
            is_inside(guard, model->values.at[needed.at[i]].producer - first))
            return osc_arena_printf(c->arena, "\"%s\" is computed from one of its own results",
                                    model->values.at[needed.at[i]].name);
    for (uint32_t i = guard->node_count; i-- > 0;) {
        const osc_node *node = &model->nodes.at[first + i];
        node_need need = guard->is_inside[i] ? need_for(c, guard, node) : (node_need){0};
        guard->is_inside[i] = need.by_guard;
        if (need.by_guard && (need.elsewhere || !osc_node_has_trait(node, OSC_OP_IS_PURE)))
            return osc_arena_printf(c->arena, "what %s computes is needed elsewhere",
                                    osc_node_label(c->arena, model, node));
    }
    return NULL;
}

void osc_guard_begin(osc_rewrite_context *c, osc_guard *guard)
{
    c->graph = guard->fast_graph = osc_model_add_graph(c->model);
}

static void add_outputs(osc_rewrite_context *c, const osc_guard *guard, const uint32_t *values)
{
    for (size_t i = 0; i < guard->results.len; i++) {
        osc_declare_like(c, values[i], OSC_AS_OUTPUT, guard->results.at[i]);
        osc_graph_add_output(c->model, c->graph, values[i]);
    }
}

/* The copies keep the names of the old nodes, so that profiles of both models can be compared. */
static void copy_original_nodes(osc_rewrite_context *c, const osc_guard *guard)
{
    osc_intern originals = {.arena = c->arena};
    osc_ids copies = {0}, outputs = {0};
    for (uint32_t i = 0; i < guard->node_count; i++) {
        const osc_node *node = &c->model->nodes.at[guard->first_node + i];
        if (!guard->is_inside[i])
            continue;
        osc_emit_copy(c, node);
        if (c->latest)
            c->latest->name = node->name;
        for (uint32_t input = 0; input < node->input_count; input++) {
            uint32_t id = osc_intern_find(&originals, OSC_KEY(node->inputs[input]));
            if (id < copies.len)
                osc_set_input(c, input, copies.at[id]);
        }
        for (uint32_t o = 0; o < node->output_count; o++)
            if (osc_intern_add(&originals, OSC_KEY(node->outputs[o])) == copies.len)
                OSC_PUSH(c->arena, copies, osc_latest_output(c, o));
    }
    for (size_t i = 0; i < guard->results.len; i++) {
        uint32_t id = osc_intern_find(&originals, OSC_KEY(guard->results.at[i]));
        OSC_PUSH(c->arena, outputs, id < copies.len ? copies.at[id] : OSC_NONE);
    }
    if (outputs.len && outputs.len == guard->results.len)
        add_outputs(c, guard, outputs.at);
}

void osc_guard_end(osc_rewrite_context *c, osc_guard *guard, uint32_t condition,
                   const uint32_t *fast_results)
{
    osc_model *model = c->model;
    add_outputs(c, guard, fast_results);
    uint32_t fallback = c->graph = osc_model_add_graph(model);
    if (fallback != OSC_NONE)
        model->graphs.at[fallback].is_fallback = true;
    copy_original_nodes(c, guard);

    c->graph = guard->graph;
    OSC_EMIT(c, "If", condition);
    osc_set_graph(c, "then_branch", guard->fast_graph);
    osc_set_graph(c, "else_branch", fallback);
    for (size_t i = 0; i < guard->results.len; i++)
        osc_replace(c, guard->results.at[i], i ? osc_emit_output(c) : osc_latest_output(c, 0));
    c->last_guarded = &model->nodes.at[guard->first_node + guard->node_count - 1];
}

/* The branch of original nodes that alone needs this node, or OSC_NONE. */
static uint32_t only_fallback(const osc_model *model, const osc_node *node)
{
    uint32_t graph = OSC_NONE;
    for (uint32_t o = 0; o < node->output_count; o++) {
        const osc_value *value =
            node->outputs[o] == OSC_NONE ? NULL : &model->values.at[node->outputs[o]];
        if (value && value->is_output)
            return OSC_NONE;
        for (uint32_t i = 0; value && i < value->consumer_count; i++) {
            uint32_t reader = model->nodes.at[value->consumers[i]].graph;
            if (!model->graphs.at[reader].is_fallback || (graph != OSC_NONE && reader != graph))
                return OSC_NONE;
            graph = reader;
        }
    }
    return graph;
}

/* For each node, whether it computes with the sizes of tensors, and else only with constants. */
static const bool *find_size_arithmetic(osc_arena *arena, const osc_model *model)
{
    bool *found = OSC_NEW(arena, bool, model->nodes.len);
    for (size_t n = 0; found && n < model->nodes.len; n++) {
        const osc_node *node = &model->nodes.at[n];
        size_t sizes = 0, others = 0;
        for (uint32_t i = 0; i < node->input_count; i++) {
            const osc_node *maker = osc_value_producer(model, node->inputs[i]);
            if (maker && found[maker - model->nodes.at])
                sizes++;
            else
                others +=
                    node->inputs[i] != OSC_NONE && !osc_value_constant(model, node->inputs[i]);
        }
        found[n] = osc_node_is(node, "Shape Size") ||
                   (sizes && !others && !osc_node_is(node, "Range Expand ConstantOfShape"));
    }
    return found;
}

osc_status osc_guards_tighten(osc_model *model, bool is_for_device, osc_error *err)
{
    osc_arena scratch = {0};
    const bool *stays = is_for_device ? find_size_arithmetic(&scratch, model) : NULL;
    for (size_t n = model->nodes.len; n-- > 0;) {
        osc_node *node = &model->nodes.at[n];
        uint32_t graph = only_fallback(model, node);
        if (graph == OSC_NONE || !osc_node_has_trait(node, OSC_OP_IS_PURE) || (stays && stays[n]))
            continue;
        node->graph = graph;
        for (uint32_t o = 0; o < node->output_count; o++)
            if (node->outputs[o] != OSC_NONE)
                model->values.at[node->outputs[o]].graph = graph;
    }
    osc_arena_finish(&scratch, &model->arena);
    return osc_model_settle(model, err);
}

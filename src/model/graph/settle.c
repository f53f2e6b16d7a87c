/* Turns a model with pending changes into a plain one again. Graphs may be deep, so each walk keeps
 * a stack of its own. */
#include "model/graph/edit.h"

typedef enum { UNNEEDED, NEEDED, BEING_PLACED, PLACED } node_state;

typedef struct {
    osc_model *model;
    osc_arena arena;
    uint8_t *states;    /* a node_state for each node */
    uint32_t *first_in; /* for each graph, its first node */
    uint32_t *next;     /* for each node, the next one of its graph */
    osc_ids stack, order;
} settler;

static void take_in_added_nodes(osc_model *model)
{
    for (size_t i = 0; i < model->added.len; i++) {
        const osc_node *node = model->added.at[i];
        if (!OSC_PUSH(&model->arena, model->nodes, *node))
            return;
        for (uint32_t o = 0; o < node->output_count; o++)
            if (node->outputs[o] != OSC_NONE)
                model->values.at[node->outputs[o]].producer = (uint32_t)model->nodes.len - 1;
    }
    model->added.len = 0;
}

/* ---- Replacements ---- */

/* The two swap names, since the old value stays if another output of its node is needed. */
static void take_over_name(osc_value *successor, osc_value *old)
{
    const char *name = successor->name;
    successor->name = old->name;
    old->name = name;
    successor->is_new = old->is_new;
    successor->declared[OSC_AS_OUTPUT] = old->declared[OSC_AS_OUTPUT];
    if (!successor->declared[OSC_AS_INNER].len)
        successor->declared[OSC_AS_INNER] = old->declared[OSC_AS_INNER];
}

/* An output needs a node of its own in its own graph, so some replacements need an Identity. */
static uint32_t replacement_of_output(osc_model *model, uint32_t graph, uint32_t old)
{
    uint32_t successor = osc_model_resolve(model, old);
    const osc_value *value = &model->values.at[successor];
    if (value->graph != graph || value->producer == OSC_NONE || value->is_output) {
        osc_node *copy = osc_model_add_node(model, graph, "Identity",
                                            osc_model_new_name(model, "Identity"), &successor, 1);
        successor = osc_model_add_value(model, graph, osc_model_new_name(model, "Identity"));
        osc_node_add_output(model, copy, successor);
    }
    if (model->arena.failed)
        return old;
    take_over_name(&model->values.at[successor], &model->values.at[old]);
    model->values.at[successor].is_output = true;
    model->values.at[successor].is_new = model->values.at[old].is_output = false;
    return successor;
}

static void replace_outputs(settler *s)
{
    osc_model *model = s->model;
    /* A graph may list one value twice. */
    uint32_t *successors = osc_arena_links(&s->arena, model->values.len);
    for (uint32_t g = 0; successors && g < model->graphs.len; g++) {
        osc_ids outputs = model->graphs.at[g].outputs;
        for (size_t i = 0; i < outputs.len; i++) {
            uint32_t old = outputs.at[i];
            if (model->values.at[old].replacement == OSC_NONE)
                continue;
            if (model->values.at[old].graph != g) {
                outputs.at[i] = osc_model_resolve(model, old);
                continue;
            }
            if (successors[old] == OSC_NONE)
                successors[old] = replacement_of_output(model, g, old);
            outputs.at[i] = successors[old];
        }
    }
}

static void replace_uses(osc_model *model)
{
    for (uint32_t v = 0; v < model->values.len; v++) {
        osc_value *old = &model->values.at[v];
        if (old->replacement == OSC_NONE || old->is_dead)
            continue;
        old->replacement = osc_model_resolve(model, v);
        osc_value *successor = &model->values.at[old->replacement];
        if (successor->is_new && successor->graph == old->graph && !old->is_input)
            take_over_name(successor, old);
    }
    for (size_t n = 0; n < model->nodes.len; n++)
        for (uint32_t i = 0; i < model->nodes.at[n].input_count; i++)
            model->nodes.at[n].inputs[i] = osc_model_resolve(model, model->nodes.at[n].inputs[i]);
}

/* Before IR version 4 every weight had to be an input too, though it could not be fed. */
static void drop_unlisted_inputs(osc_model *model)
{
    for (size_t g = 0; g < model->graphs.len; g++) {
        osc_ids *inputs = &model->graphs.at[g].inputs;
        size_t count = 0;
        for (size_t i = 0; i < inputs->len; i++) {
            if (model->ir_version < OSC_FIRST_IR_WITH_OVERRIDES)
                osc_model_unlist_weight(model, inputs->at[i]);
            if (model->values.at[inputs->at[i]].is_input)
                inputs->at[count++] = inputs->at[i];
        }
        inputs->len = count;
    }
    model->ir_version = OSC_MAX(model->ir_version, OSC_FIRST_IR_WITH_OVERRIDES);
}

/* ---- What is needed ---- */

static void need_node(settler *s, uint32_t node)
{
    if (node != OSC_NONE && s->states[node] == UNNEEDED) {
        s->states[node] = NEEDED;
        OSC_PUSH(&s->arena, s->stack, node);
    }
}

static void need_values(settler *s, const uint32_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (values[i] == OSC_NONE)
            continue;
        s->model->values.at[values[i]].is_dead = false;
        need_node(s, s->model->values.at[values[i]].producer);
    }
}

/* An operator that we do not know may do more than make its outputs, so it stays. */
static void need_graph(settler *s, uint32_t id)
{
    const osc_graph *graph = &s->model->graphs.at[id];
    need_values(s, graph->inputs.at, graph->inputs.len);
    need_values(s, graph->outputs.at, graph->outputs.len);
    for (uint32_t node = s->first_in[id]; node != OSC_NONE; node = s->next[node])
        if (!osc_is_known_domain(s->model->nodes.at[node].domain))
            need_node(s, node);
}

static void find_needed(settler *s)
{
    osc_model *model = s->model;
    for (uint32_t n = (uint32_t)model->nodes.len; n-- > 0;) {
        s->next[n] = s->first_in[model->nodes.at[n].graph];
        s->first_in[model->nodes.at[n].graph] = n;
    }
    for (size_t v = 0; v < model->values.len; v++)
        model->values.at[v].is_dead = true;
    need_graph(s, OSC_MAIN_GRAPH);
    while (s->stack.len) {
        const osc_node *node = &model->nodes.at[s->stack.at[--s->stack.len]];
        need_values(s, node->inputs, node->input_count);
        need_values(s, node->outputs, node->output_count);
        for (uint32_t i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].graph != OSC_NONE)
                need_graph(s, node->attributes[i].graph);
    }
}

/* ---- The order ---- */

/* On the stack, this bit marks a node whose sources lie above it. */
#define SOURCES_PUSHED 0x80000000U

static void push_graph(settler *s, uint32_t graph)
{
    for (uint32_t node = s->first_in[graph]; node != OSC_NONE; node = s->next[node])
        if (s->states[node] != UNNEEDED)
            OSC_PUSH(&s->arena, s->stack, node);
}

static void reverse_from(osc_ids *ids, size_t first)
{
    for (size_t low = first, high = ids->len; low + 1 < high; low++, high--) {
        uint32_t id = ids->at[low];
        ids->at[low] = ids->at[high - 1];
        ids->at[high - 1] = id;
    }
}

static void push_producers(settler *s, const uint32_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (osc_value_producer(s->model, values[i]))
            OSC_PUSH(&s->arena, s->stack, s->model->values.at[values[i]].producer);
}

/* A subgraph's output may be a value of an outer graph. */
static void push_sources(settler *s, const osc_node *node)
{
    size_t first = s->stack.len;
    push_producers(s, node->inputs, node->input_count);
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        uint32_t graph = node->attributes[i].graph;
        if (graph == OSC_NONE)
            continue;
        push_graph(s, graph);
        push_producers(s, s->model->graphs.at[graph].outputs.at,
                       s->model->graphs.at[graph].outputs.len);
    }
    reverse_from(&s->stack, first);
}

/* Old nodes keep their order where they can, and a new one comes just before its first use. A node
 * comes after all that its subgraphs read. False if there is a cycle. */
static bool find_order(settler *s)
{
    push_graph(s, OSC_MAIN_GRAPH);
    reverse_from(&s->stack, 0);
    while (s->stack.len) {
        uint32_t entry = s->stack.at[--s->stack.len], node = entry & ~SOURCES_PUSHED;
        if (entry & SOURCES_PUSHED) {
            s->states[node] = PLACED;
            OSC_PUSH(&s->arena, s->order, node);
        } else if (s->states[node] == BEING_PLACED) {
            return false;
        } else if (s->states[node] == NEEDED) {
            s->states[node] = BEING_PLACED;
            OSC_PUSH(&s->arena, s->stack, node | SOURCES_PUSHED);
            push_sources(s, &s->model->nodes.at[node]);
        }
    }
    return true;
}

static void renumber(settler *s)
{
    osc_model *model = s->model;
    osc_node *old = osc_arena_copy(&s->arena, model->nodes.at, model->nodes.len * sizeof *old);
    if (!old)
        return;
    for (size_t g = 0; g < model->graphs.len; g++) {
        model->graphs.at[g].node_count = 0;
        model->graphs.at[g].owner = OSC_NONE;
    }
    for (size_t i = 0; i < s->order.len; i++)
        model->graphs.at[old[s->order.at[i]].graph].node_count++;
    for (uint32_t g = 0, first = 0; g < model->graphs.len; g++) {
        model->graphs.at[g].first_node = first;
        first += model->graphs.at[g].node_count;
        model->graphs.at[g].node_count = 0;
    }
    for (size_t v = 0; v < model->values.len; v++) {
        model->values.at[v].producer = OSC_NONE;
        model->values.at[v].is_new = false;
    }
    for (size_t i = 0; i < s->order.len; i++) {
        const osc_node *node = &old[s->order.at[i]];
        osc_graph *graph = &model->graphs.at[node->graph];
        uint32_t id = graph->first_node + graph->node_count++;
        model->nodes.at[id] = *node;
        for (uint32_t o = 0; o < node->output_count; o++)
            if (node->outputs[o] != OSC_NONE)
                model->values.at[node->outputs[o]].producer = id;
        for (uint32_t a = 0; a < node->attribute_count; a++)
            if (node->attributes[a].graph != OSC_NONE)
                model->graphs.at[node->attributes[a].graph].owner = id;
    }
    model->nodes.len = s->order.len;
    for (size_t g = OSC_MAIN_GRAPH + 1; g < model->graphs.len; g++)
        if (model->graphs.at[g].owner == OSC_NONE)
            model->graphs.at[g].inputs.len = model->graphs.at[g].outputs.len = 0;
}

static osc_status settle(settler *s, osc_error *err)
{
    osc_model *model = s->model;
    take_in_added_nodes(model);
    OSC_TRY(osc_arena_status(&model->arena, err));
    replace_outputs(s);
    take_in_added_nodes(model);
    s->states = OSC_NEW(&s->arena, uint8_t, model->nodes.len);
    s->first_in = osc_arena_links(&s->arena, model->graphs.len);
    s->next = osc_arena_links(&s->arena, model->nodes.len);
    OSC_TRY(osc_arena_status(&model->arena, err));
    OSC_TRY(osc_arena_status(&s->arena, err));
    replace_uses(model);
    drop_unlisted_inputs(model);
    find_needed(s);
    if (!find_order(s))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: is invalid: its graph has a cycle through a subgraph or a function; "
                        "export it again",
                        model->path);
    renumber(s);
    OSC_TRY(osc_arena_status(&s->arena, err));
    osc_model_link(model);
    return osc_arena_status(&model->arena, err);
}

osc_status osc_model_settle(osc_model *model, osc_error *err)
{
    settler s = {.model = model};
    osc_status status = settle(&s, err);
    osc_arena_free(&s.arena);
    return status;
}

/* Works out which nodes are still needed, and puts them in an order that ONNX's checker accepts. */
#include "model/onnx/edit.h"

typedef struct {
    osc_ids uses, makes; /* names */
    osc_patch *patch;    /* NULL for an old node */
    uint32_t next_use;
    enum { UNSEEN, OPEN, PLACED } state;
    bool was_unused;
} vertex;

typedef struct {
    osc_edit *edit;
    osc_arena scratch;
    OSC_ARRAY(vertex) vertices; /* numbered as in `order` */
    osc_ids roots;              /* names */
    uint32_t *makers;           /* for each name */
} planner;

static void add_name(planner *p, osc_ids *list, const char *name)
{
    uint32_t id = *name ? osc_intern_add(&p->edit->names, osc_str_of(name)) : OSC_NONE;
    if (id != OSC_NONE)
        OSC_PUSH(&p->scratch, *list, id);
}

static void add_values(planner *p, osc_ids *list, const uint32_t *values, size_t count)
{
    const osc_model *model = p->edit->model;
    for (size_t i = 0; i < count; i++)
        if (values[i] != OSC_NONE && model->values.at[values[i]].graph == OSC_MAIN_GRAPH)
            add_name(p, list, model->values.at[values[i]].name);
}

/* The node of the main graph that a subgraph lies in. */
static uint32_t outermost(const osc_model *model, uint32_t node)
{
    while (model->nodes.at[node].graph != OSC_MAIN_GRAPH)
        node = model->graphs.at[model->nodes.at[node].graph].owner;
    return node;
}

static void add_old_nodes(planner *p)
{
    const osc_model *model = p->edit->model;
    for (uint32_t n = 0; n < model->nodes.len && OSC_PUSH(&p->scratch, p->vertices, (vertex){0});
         n++) {
        const osc_node *node = &model->nodes.at[n];
        vertex *v = &p->vertices.at[n];
        add_values(p, &p->vertices.at[outermost(model, n)].uses, node->inputs, node->input_count);
        add_values(p, &v->makes, node->outputs, node->output_count);
        v->was_unused = node->graph == OSC_MAIN_GRAPH;
        for (uint32_t o = 0; o < node->output_count; o++)
            v->was_unused &= node->outputs[o] == OSC_NONE ||
                             !(model->values.at[node->outputs[o]].consumer_count ||
                               model->values.at[node->outputs[o]].is_output);
    }
    add_values(p, &p->roots, model->graphs.at->outputs.at, model->graphs.at->outputs.len);
    for (size_t g = 1; g < model->graphs.len && p->vertices.at && !p->scratch.failed; g++) {
        const osc_graph *graph = &model->graphs.at[g];
        add_values(p, &p->vertices.at[outermost(model, graph->owner)].uses, graph->outputs.at,
                   graph->outputs.len);
    }
}

static void add_patch(planner *p, osc_patch *patch)
{
    for (size_t n = 0; n < patch->nodes.len; n++) {
        const osc_new_node *node = patch->nodes.at[n];
        vertex v = {.patch = patch};
        for (size_t i = 0; i < node->inputs.len; i++)
            add_name(p, &v.uses, node->inputs.at[i]);
        for (size_t i = 0; i < node->outputs.len; i++)
            add_name(p, &v.makes, node->outputs.at[i]);
        OSC_PUSH(&p->scratch, p->vertices, v);
        OSC_PUSH(p->edit->arena, p->edit->fresh, node);
    }
    osc_pb outputs = {.rest = {patch->outputs.at, patch->outputs.len}};
    for (osc_pb_field field; osc_pb_next(&outputs, &field);)
        add_name(p, &p->roots, osc_str_copy(&p->scratch, osc_pb_member(field.bytes, 1)));
}

static bool find_makers(planner *p)
{
    memset(p->makers, 0xff, p->edit->names.keys.len * sizeof *p->makers);
    for (uint32_t n = 0; n < p->vertices.len; n++) {
        vertex *v = &p->vertices.at[n];
        v->state = UNSEEN;
        v->next_use = 0;
        for (size_t i = 0; i < v->makes.len && !(v->patch && v->patch->dropped); i++) {
            uint32_t *maker = &p->makers[v->makes.at[i]];
            if (v->patch && *maker != OSC_NONE && p->vertices.at[*maker].patch) {
                v->patch->dropped = "it overlaps another match";
                return false;
            }
            *maker = n;
        }
    }
    return true;
}

/* Places a node after all that it needs, with no recursion: a graph may be one long chain. */
static bool place(planner *p, uint32_t node, osc_ids *stack)
{
    if (node == OSC_NONE || p->vertices.at[node].state == PLACED)
        return true;
    for (OSC_PUSH(&p->scratch, *stack, node); stack->len;) {
        vertex *v = &p->vertices.at[stack->at[stack->len - 1]];
        v->state = OPEN;
        if (v->next_use == v->uses.len) {
            v->state = PLACED;
            OSC_PUSH(p->edit->arena, p->edit->order, stack->at[--stack->len]);
            continue;
        }
        uint32_t name = v->uses.at[v->next_use++], maker = p->makers[name];
        p->edit->is_needed[name] = true;
        if (maker != OSC_NONE && p->vertices.at[maker].state == OPEN)
            return false;
        if (maker != OSC_NONE && p->vertices.at[maker].state == UNSEEN)
            OSC_PUSH(&p->scratch, *stack, maker);
    }
    return true;
}

static bool is_taken_over(const planner *p, uint32_t node, osc_patch **by)
{
    const osc_ids *makes = &p->vertices.at[node].makes;
    for (size_t i = 0; i < makes->len; i++)
        if ((*by = p->vertices.at[p->makers[makes->at[i]]].patch))
            return true;
    return false;
}

static bool find_needed(planner *p)
{
    osc_edit *edit = p->edit;
    osc_ids stack = {0};
    osc_patch *by;
    bool acyclic = true;
    edit->order.len = 0;
    memset(edit->is_needed, 0, edit->names.keys.len);
    for (size_t i = 0; acyclic && i < p->roots.len; i++) {
        edit->is_needed[p->roots.at[i]] = true;
        acyclic = place(p, p->makers[p->roots.at[i]], &stack);
    }
    /* What was unused before is none of our business. */
    for (uint32_t n = 0; acyclic && n < edit->model->nodes.len; n++)
        if (p->vertices.at[n].was_unused && !is_taken_over(p, n, &by))
            acyclic = place(p, n, &stack);
    return acyclic;
}

static const char *still_needed(const planner *p, uint32_t node)
{
    const osc_edit *edit = p->edit;
    return osc_arena_printf(edit->arena, "the result of %s is needed elsewhere",
                            osc_node_label(edit->arena, edit->model, &edit->model->nodes.at[node]));
}

static bool drop_illegal(planner *p)
{
    bool dropped = false;
    osc_patch *by;
    for (uint32_t n = 0; n < p->edit->model->nodes.len; n++)
        if (p->vertices.at[n].state == PLACED && is_taken_over(p, n, &by))
            dropped = (by->dropped = still_needed(p, n)) != NULL;
    for (size_t i = 0; i < p->edit->patches.len; i++) {
        osc_patch *patch = p->edit->patches.at[i];
        for (size_t a = 0; a < patch->absorbed.len && !patch->dropped; a++)
            if (p->vertices.at[patch->absorbed.at[a]].state == PLACED)
                dropped = (patch->dropped = still_needed(p, patch->absorbed.at[a])) != NULL;
    }
    return dropped;
}

/* Old nodes keep their order, and a new one comes where the one that it takes over was. */
static void order_as_before(planner *p)
{
    osc_edit *edit = p->edit;
    bool *needed = OSC_NEW(&p->scratch, bool, p->vertices.len);
    if (!needed)
        return;
    osc_ids stack = {0}, all = edit->order;
    for (size_t i = 0; i < all.len; i++)
        needed[all.at[i]] = true;
    edit->order = (osc_ids){0};
    find_makers(p);
    for (uint32_t n = 0; n < p->vertices.len; n++) {
        const osc_ids *makes = &p->vertices.at[n].makes;
        for (size_t i = 0; i <= makes->len; i++) {
            uint32_t node = i < makes->len ? p->makers[makes->at[i]] : n;
            if (node != OSC_NONE && needed[node])
                place(p, node, &stack);
        }
    }
}

bool osc_edit_settle(osc_edit *edit)
{
    planner p = {.edit = edit};
    edit->names = (osc_intern){.arena = edit->arena};
    add_old_nodes(&p);
    for (size_t i = 0; i < edit->patches.len; i++)
        add_patch(&p, edit->patches.at[i]);
    p.makers = OSC_NEW(&p.scratch, uint32_t, edit->names.keys.len);
    edit->is_needed = OSC_NEW(edit->arena, bool, edit->names.keys.len);
    bool sound = !p.scratch.failed && !edit->arena->failed;
    while (sound && (!find_makers(&p) || ((sound = find_needed(&p)) && drop_illegal(&p))))
        continue;
    if (sound)
        order_as_before(&p);
    osc_arena_finish(&p.scratch, edit->arena);
    return sound && !edit->arena->failed;
}

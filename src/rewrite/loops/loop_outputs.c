/* A Python list that a Loop appends to is exported as a sequence, which ORT copies in every
 * iteration. That takes time with the square of the iterations. If the list is only joined
 * afterwards, it becomes a scan output of the Loop. */
#include "model/graph/edit.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"

/* The body takes the iteration and the condition first, and gives the condition first. */
enum { FIRST_CARRIED = 2 };

typedef struct {
    uint32_t position; /* among the carried values */
    uint32_t item;     /* that each iteration appends */
    const osc_node *join;
} list;

/* Without a new axis, items may differ in length, which those of a scan output may not. */
static bool can_stack(const osc_rewrite_context *c, const list *l)
{
    int64_t rank = osc_rank_of(c, l->item), axis = osc_node_int(l->join, "axis", 0);
    if (rank < 0 || !osc_known(c, l->item)->type)
        return false;
    if (osc_node_int(l->join, "new_axis", 0))
        return axis >= -rank - 1 && axis <= rank;
    return osc_axis_of(c, l->item, axis) == 0 &&
           osc_number_of(c, osc_volume_of(c, l->item, 0, rank), 0) > 0;
}

static bool find_list(osc_rewrite_context *c, const osc_node *loop, const osc_graph *body,
                      uint32_t position, list *out)
{
    const osc_model *model = c->model;
    if (FIRST_CARRIED + position >= body->inputs.len || 1 + position >= body->outputs.len)
        return false;
    uint32_t before = body->inputs.at[FIRST_CARRIED + position],
             after = body->outputs.at[1 + position];
    const osc_node *insert = osc_only_consumer(c, before);
    size_t listings = 0;
    for (size_t i = 0; i < body->outputs.len; i++)
        listings += body->outputs.at[i] == after;
    *out =
        (list){.position = position, .join = osc_only_consumer(c, osc_node_output(loop, position))};
    if (!osc_node_is(osc_value_producer(model, loop->inputs[FIRST_CARRIED + position]),
                     "SequenceEmpty") ||
        !osc_node_is(insert, "SequenceInsert") || insert->outputs[0] != after || listings > 1 ||
        osc_node_input(insert, 2) != OSC_NONE || model->values.at[after].consumer_count)
        return false;
    out->item = osc_node_input(insert, 1);
    if (osc_node_is(out->join, "ConcatFromSequence") && can_stack(c, out))
        return true;
    osc_decline(c, "its list is used for more than to join items of one shape");
    return false;
}

static uint32_t emit_joined(osc_rewrite_context *c, const list *l, uint32_t stacked)
{
    int64_t rank = osc_rank_of(c, l->item), axis = osc_node_int(l->join, "axis", 0),
            numbers[OSC_MOST_INFERRED_RANK + 1];
    if (!osc_node_int(l->join, "new_axis", 0)) {
        for (int64_t i = 0; i < rank; i++)
            numbers[i] = i ? osc_fixed_dim_of(c, l->item, i) : -1;
        return OSC_EMIT(c, "Reshape", stacked, osc_emit_ints(c, numbers, (size_t)rank));
    }
    axis += axis < 0 ? rank + 1 : 0;
    for (int64_t i = 0; i <= rank; i++)
        numbers[i] = i == axis ? 0 : i + (i < axis);
    return osc_emit_transpose(c, stacked, numbers, (size_t)rank + 1);
}

static void remove_at(uint32_t *values, size_t count, size_t position)
{
    memmove(values + position, values + position + 1, (count - position - 1) * sizeof *values);
}

/* Changes the body in place, and takes the list out of the new Loop's inputs. Its output moves to
 * the end, in the body and in `old_outputs`. */
static void make_scan_output(osc_rewrite_context *c, osc_node *loop, uint32_t graph, const list *l,
                             uint32_t *old_outputs)
{
    osc_model *model = c->model;
    uint32_t outer = c->graph;
    c->graph = graph;
    /* An output needs a node of its own in the body, but a needless copy costs in every iteration.
     */
    const osc_value *given = &model->values.at[l->item];
    bool needs_copy = given->graph != graph || given->producer == OSC_NONE || given->is_output;
    uint32_t item = needs_copy ? OSC_EMIT(c, "Identity", l->item) : l->item;
    osc_declare_like(c, item, OSC_AS_OUTPUT, l->item);
    c->graph = outer;
    osc_graph *body = &model->graphs.at[graph];
    model->values.at[body->inputs.at[FIRST_CARRIED + l->position]].is_input = false;
    model->values.at[body->outputs.at[1 + l->position]].is_output = false;
    remove_at(body->inputs.at, body->inputs.len--, FIRST_CARRIED + l->position);
    remove_at(body->outputs.at, body->outputs.len--, 1 + l->position);
    osc_graph_add_output(model, graph, item);
    remove_at(loop->inputs, loop->input_count--, FIRST_CARRIED + l->position);
    remove_at(old_outputs, loop->output_count, l->position);
    old_outputs[loop->output_count - 1] = OSC_NONE;
}

/* From the last list back, so that the positions of the others stay. */
static void rewrite_loop(osc_rewrite_context *c, const osc_node *node, uint32_t graph)
{
    OSC_ARRAY(list) lists = {0};
    for (uint32_t i = node->input_count; i-- > FIRST_CARRIED;) {
        list l;
        if (find_list(c, node, &c->model->graphs.at[graph], i - FIRST_CARRIED, &l))
            OSC_PUSH(c->arena, lists, l);
    }
    uint32_t *old_outputs =
        lists.len ? osc_arena_copy(c->arena, node->outputs, node->output_count * sizeof(uint32_t))
                  : NULL;
    if (!old_outputs)
        return;
    osc_emit_copy(c, node);
    osc_node *loop = c->latest;
    for (size_t i = 0; loop && !c->is_trial && i < lists.len; i++)
        make_scan_output(c, loop, graph, &lists.at[i], old_outputs);
    for (size_t o = 0, first = node->output_count - lists.len; loop && o < loop->output_count;
         o++) {
        if (o < first)
            osc_replace(c, old_outputs[o], loop->outputs[o]);
        else
            osc_replace(c, lists.at[o - first].join->outputs[0],
                        emit_joined(c, &lists.at[o - first], loop->outputs[o]));
    }
}

static bool has_all_outputs(const osc_node *loop, const osc_graph *body)
{
    bool has_all =
        loop->output_count + 1 == body->outputs.len && loop->input_count == body->inputs.len;
    for (uint32_t o = 0; o < loop->output_count; o++)
        has_all &= loop->outputs[o] != OSC_NONE;
    return has_all;
}

static void rewrite_model(osc_rewrite_context *c)
{
    OSC_EACH_ANCHOR (c, node) {
        const osc_attribute *body =
            osc_node_is(node, "Loop") ? osc_node_attribute(node, "body") : NULL;
        if (body && body->graph != OSC_NONE &&
            has_all_outputs(node, &c->model->graphs.at[body->graph]))
            rewrite_loop(c, node, body->graph);
    }
}

const osc_rewrite osc_rewrite_loop_outputs = {
    .name = "loop-outputs",
    .family = OSC_FAMILY_SLOW_OPERATORS,
    .summary =
        "Collects what a Loop appends to a list as a scan output, and so copies it only once.",
    .least_opset = 11,
    .rewrite_model = rewrite_model,
};

/* Operators that run subgraphs. */
#include "model/infer/declared.h"
#include "model/infer/operators.h"

/* A loop's body is inferred at most this often, and just once if it is nested this deep. */
enum { MOST_PASSES = 4, DEEPEST_WIDENED_LOOP = 2 };

/* The subgraph of an attribute, if it is this node's own. */
static const osc_graph *own_graph(const osc_rule_context *c, const osc_attribute *attribute)
{
    bool exists = attribute && attribute->graph < c->model->graphs.len;
    const osc_graph *graph = exists ? &c->model->graphs.at[attribute->graph] : NULL;
    return graph && graph->owner == c->node - c->model->nodes.at ? graph : NULL;
}

static uint32_t index_of(const osc_rule_context *c, const osc_graph *graph)
{
    return (uint32_t)(graph - c->model->graphs.at);
}

static uint32_t id_at(const osc_ids *ids, size_t position)
{
    return position < ids->len ? ids->at[position] : OSC_NONE;
}

static const osc_inferred *graph_output(const osc_rule_context *c, const osc_graph *graph,
                                        size_t position)
{
    return osc_inferred_of(c->inference, id_at(&graph->outputs, position));
}

static void set_input(const osc_rule_context *c, const osc_graph *graph, size_t position,
                      osc_inferred facts)
{
    osc_inferred *input = osc_facts_to_set(c, id_at(&graph->inputs, position));
    if (input)
        *input = facts;
}

static void declare_input_types(const osc_rule_context *c, const osc_graph *graph)
{
    for (size_t i = 0; i < graph->inputs.len; i++)
        if (!osc_value_constant(c->model, graph->inputs.at[i]))
            set_input(c, graph, i, osc_declared_type(c, graph->inputs.at[i]));
}

void osc_infer_subgraphs_by_type(const osc_rule_context *c)
{
    for (uint32_t i = 0; i < c->node->attribute_count; i++) {
        const osc_graph *graph = own_graph(c, &c->node->attributes[i]);
        if (graph) {
            declare_input_types(c, graph);
            c->infer_graph(c, index_of(c, graph));
        }
    }
}

void osc_infer_search(const osc_rule_context *c)
{
    for (uint32_t i = 0; i < c->node->attribute_count; i++) {
        const osc_graph *graph = own_graph(c, &c->node->attributes[i]);
        if (graph) {
            osc_declare_inputs(c, index_of(c, graph));
            c->infer_graph(c, index_of(c, graph));
        }
    }
}

/* Whether a tensor holds just this truth value. */
static bool is_always(const osc_inferred *condition, bool truth)
{
    return condition->integers && condition->count == 1 &&
           condition->integers[0] == (truth ? OSC_SIZE_ONE : OSC_SIZE_ZERO);
}

void osc_infer_if(const osc_rule_context *c)
{
    const osc_graph *then = own_graph(c, osc_node_attribute(c->node, "then_branch"));
    const osc_graph *otherwise = own_graph(c, osc_node_attribute(c->node, "else_branch"));
    osc_infer_subgraphs_by_type(c);
    for (uint32_t i = 0; then && otherwise && i < c->node->output_count; i++) {
        const osc_inferred *a = graph_output(c, then, i), *b = graph_output(c, otherwise, i);
        osc_give_facts(c, i,
                       is_always(osc_input(c, 0), true)    ? *a
                       : is_always(osc_input(c, 0), false) ? *b
                                                           : osc_common_facts(c, a, b));
    }
}

/* The values that one iteration passes to the next are consecutive inputs of the body, and its
 * first outputs. */
typedef struct {
    const osc_graph *body;
    uint32_t first_carried_input, carried_count;
    osc_size first_inner_atom; /* An atom from this one on may differ between iterations. */
} loop;

static osc_inferred *carried(const osc_rule_context *c, const loop *l, uint32_t position)
{
    return osc_facts_to_set(c, id_at(&l->body->inputs, l->first_carried_input + position));
}

static bool varies(const osc_rule_context *c, const loop *l, osc_size size)
{
    return osc_size_entry_of(c->sizes, size).newest_free >= l->first_inner_atom;
}

/* Drops what the body does not preserve about a carried value, and gives whether there was any. */
static bool widen(const osc_rule_context *c, const loop *l, osc_inferred *input,
                  const osc_inferred *output)
{
    if (!input->has_rank)
        return false;
    osc_dim_list dims = osc_has_rank(output, input->rank) ? osc_dims_of(input) : (osc_dim_list){0};
    bool has_changed = !dims.is_known;
    for (uint32_t i = 0; i < dims.rank; i++) {
        if (dims.at[i] != output->dims[i] && !varies(c, l, dims.at[i])) {
            dims.at[i] = osc_unknown_size(c);
            has_changed = true;
        }
    }
    if (has_changed)
        osc_set_dims(c, input, dims);
    return has_changed;
}

/* Assumes that the carried values keep their first shapes, and widens until the body agrees. */
static void infer_to_fixed_point(const osc_rule_context *c, const loop *l)
{
    osc_rule_context inner = *c;
    inner.loop_depth++;
    bool has_changed = true;
    for (int pass = c->loop_depth < DEEPEST_WIDENED_LOOP ? 1 : MOST_PASSES; has_changed; pass++) {
        for (uint32_t i = 0; pass >= MOST_PASSES && i < l->carried_count; i++)
            if (carried(c, l, i))
                *carried(c, l, i) = osc_type_alone(c, carried(c, l, i));
        c->infer_graph(&inner, index_of(c, l->body));
        has_changed = false;
        for (uint32_t i = 0; pass < MOST_PASSES && i < l->carried_count; i++)
            if (carried(c, l, i))
                has_changed |= widen(c, l, carried(c, l, i), graph_output(c, l->body, i));
    }
}

/* A value's facts without its elements, which change from one iteration to the next. */
static osc_inferred shape_alone(const osc_rule_context *c, const osc_inferred *facts)
{
    return facts->sequence ? osc_type_alone(c, facts)
                           : osc_facts_of_tensor(c, facts->type, osc_dims_of(facts));
}

static osc_dim_list seen_from_outside(const osc_rule_context *c, const loop *l,
                                      const osc_inferred *facts)
{
    osc_dim_list dims = osc_dims_of(facts);
    for (uint32_t i = 0; i < dims.rank; i++)
        if (varies(c, l, dims.at[i]))
            dims.at[i] = osc_unknown_size(c);
    return dims;
}

/* What holds at the start of every iteration also holds after the last one. */
static osc_inferred final_value(const osc_rule_context *c, const loop *l, uint32_t position)
{
    const osc_inferred *facts = carried(c, l, position);
    if (!facts)
        return (osc_inferred){0};
    return facts->sequence ? osc_type_alone(c, facts)
                           : osc_facts_of_tensor(c, facts->type, seen_from_outside(c, l, facts));
}

/* The outputs of all iterations, stacked. If there are none, ONNX Runtime makes up a shape from
 * what the body declares. */
static osc_inferred stacked_value(const osc_rule_context *c, const loop *l, uint32_t position,
                                  osc_size iterations, int64_t axis)
{
    const osc_inferred *facts = graph_output(c, l->body, position);
    osc_dim_list dims = seen_from_outside(c, l, facts);
    if (!osc_size_at_least(c->sizes, iterations, 1)) {
        osc_dim_list declared =
            osc_declared_dims(c, id_at(&l->body->outputs, position), OSC_AS_OUTPUT);
        if (!declared.is_known || declared.rank != dims.rank)
            dims = (osc_dim_list){0};
        for (uint32_t i = 0; i < dims.rank; i++)
            if (dims.at[i] != declared.at[i])
                dims.at[i] = osc_unknown_size(c);
    }
    return osc_facts_of_tensor(c, facts->type, osc_dims_insert(dims, axis, iterations));
}

/* ONNX Runtime makes the iteration number and the first condition scalars, unless the body declares
 * them as vectors. */
static osc_inferred loop_control(const osc_rule_context *c, const osc_graph *body, size_t position,
                                 osc_dtype type)
{
    osc_dim_list declared = osc_declared_dims(c, id_at(&body->inputs, position), OSC_AS_INPUT);
    return osc_facts_of_tensor(c, type, declared.rank ? OSC_DIMS(OSC_SIZE_ONE) : declared);
}

static void set_only_element(const osc_rule_context *c, osc_inferred *tensor, osc_size size)
{
    osc_elements list = {.is_known = true};
    osc_elements_push(&list, osc_integer_element(size));
    osc_set_elements(c, tensor, &list);
}

static osc_size iteration_count(const osc_rule_context *c, const osc_graph *body)
{
    bool starts = !osc_has_input(c, 1) || is_always(osc_input(c, 1), true);
    if (!starts || !osc_has_input(c, 0) || !is_always(graph_output(c, body, 0), true))
        return osc_data_size(c);
    osc_element limit = osc_scalar_input(c, 0);
    return limit.is_length ? limit.size : osc_size_max(c->sizes, limit.size, OSC_SIZE_ZERO);
}

/* The condition counts as the first carried value, although the node does not give it back. */
void osc_infer_loop(const osc_rule_context *c)
{
    const osc_graph *body = own_graph(c, osc_node_attribute(c->node, "body"));
    if (!body || c->node->input_count < 2 || body->inputs.len != c->node->input_count) {
        osc_infer_subgraphs_by_type(c);
        return;
    }
    for (uint32_t i = 2; i < c->node->input_count; i++)
        set_input(c, body, i, shape_alone(c, osc_input(c, i)));
    osc_inferred number = loop_control(c, body, 0, OSC_INT64);
    osc_inferred condition = loop_control(c, body, 1, OSC_BOOL);
    loop l = {.body = body,
              .first_carried_input = 1,
              .carried_count = c->node->input_count - 1,
              .first_inner_atom = (osc_size)c->sizes->entries.len};
    set_only_element(c, &number, osc_data_size(c));
    set_only_element(c, &condition, OSC_SIZE_ONE);
    set_input(c, body, 0, number);
    set_input(c, body, 1, condition);
    infer_to_fixed_point(c, &l);

    osc_size iterations = iteration_count(c, body);
    for (uint32_t i = 0; i < c->node->output_count; i++)
        osc_give_facts(c, i,
                       i + 1 < l.carried_count ? final_value(c, &l, i + 1)
                                               : stacked_value(c, &l, i + 1, iterations, 0));
}

void osc_infer_scan(const osc_rule_context *c)
{
    const osc_graph *body = own_graph(c, osc_node_attribute(c->node, "body"));
    int64_t scanned_count = osc_node_int(c->node, "num_scan_inputs", 0);
    /* In opset 8, every tensor had a batch axis too. */
    if (!body || body->inputs.len != c->node->input_count || c->model->opset < 9 ||
        scanned_count < 1 || scanned_count > c->node->input_count) {
        osc_infer_subgraphs_by_type(c);
        for (uint32_t i = 0; body && i < c->node->output_count; i++)
            osc_give_type(c, i, graph_output(c, body, i)->type);
        return;
    }
    loop l = {.body = body, .carried_count = c->node->input_count - (uint32_t)scanned_count};
    osc_size iterations = osc_unknown_size(c);
    for (uint32_t i = 0; i < c->node->input_count; i++) {
        const osc_inferred *input = osc_input(c, i);
        osc_dim_list dims = osc_dims_of(input);
        if (i >= l.carried_count) {
            int64_t axis = osc_node_int_at(c->node, "scan_input_axes", i - l.carried_count, 0);
            iterations = osc_equal_sizes(c, iterations, osc_dim(c, input, axis));
            dims = osc_dims_remove(dims, axis);
        }
        set_input(c, body, i, osc_facts_of_tensor(c, input->type, dims));
    }
    l.first_inner_atom = (osc_size)c->sizes->entries.len;
    infer_to_fixed_point(c, &l);
    for (uint32_t i = 0; i < c->node->output_count; i++) {
        int64_t axis = osc_node_int_at(c->node, "scan_output_axes", i - l.carried_count, 0);
        osc_give_facts(c, i,
                       i < l.carried_count ? final_value(c, &l, i)
                                           : stacked_value(c, &l, i, iterations, axis));
    }
}

/* Layers go to float16, and the nodes after them follow for as long as nothing speaks against it.
 * What no layer leads to stays in float32 without any rule, as masks, positions and the model's
 * own preprocessing do. A Cast is thus needed only where two such regions meet. */
#include "rewrite/half/precision.h"

#include "rewrite/half/half_plan.h"
#include "rewrite/half/half_weights.h"
#include "rewrite/half/hazards.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/query.h"

#include <math.h>

/* A product with fewer terms is no layer: it makes rotary angles, or moves coordinates. */
enum { LEAST_TERMS = 8 };

/* A smaller table is not worth halving. */
enum { LEAST_TABLE_ELEMENTS = 1024 };

static const osc_value_precision *facts_of(const osc_precision *p, uint32_t value)
{
    static const osc_value_precision nothing;
    return value == OSC_NONE ? &nothing : &p->values[value];
}

/* ---- What can be converted ---- */

static bool has_float_and_no_unknown_type(const osc_rewrite_context *c, const osc_node *node)
{
    bool has_float = false;
    for (uint32_t i = 0; i < node->input_count + node->output_count; i++) {
        uint32_t value =
            i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        if (value != OSC_NONE && osc_known(c, value)->type == OSC_UNDEFINED)
            return false;
        has_float |= osc_is_float32(c, value);
    }
    return has_float;
}

/* A Cast of its cache would part a node from the buffer that it writes into. */
static const osc_half_kernel *usable_kernel(const osc_rewrite_context *c, const osc_node *node)
{
    return has_float_and_no_unknown_type(c, node) && osc_node_output(node, 0) != OSC_NONE &&
                   !osc_node_int(node, "past_present_share_buffer", 0)
               ? osc_half_kernel_of(c->model, node)
               : NULL;
}

/* A guard's original nodes are converted too, since they share the KV cache with its fast path. */
static void list_nodes(osc_rewrite_context *c, osc_precision *p, uint32_t id, bool may_convert)
{
    osc_graph graph = c->model->graphs.at[id];
    for (uint32_t n = graph.first_node; n < graph.first_node + graph.node_count; n++) {
        const osc_node *node = &c->model->nodes.at[n];
        bool is_known =
            osc_node_is(node, "If Loop Scan") || osc_same(node->domain, "com.microsoft");
        for (uint32_t i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].graph != OSC_NONE)
                list_nodes(c, p, node->attributes[i].graph, may_convert && is_known);
        p->kernels[n] = may_convert ? usable_kernel(c, node) : NULL;
        OSC_PUSH(c->arena, p->order, n);
    }
}

bool osc_is_half_layer(const osc_rewrite_context *c, const osc_node *node,
                       const osc_half_kernel *kernel)
{
    if (!kernel)
        return false;
    const osc_weight *table = osc_value_constant(c->model, osc_node_input(node, 0));
    if (osc_node_is(node, "Gather"))
        return table && table->shape.rank >= 2 &&
               osc_shape_elements(&table->shape) >= LEAST_TABLE_ELEMENTS;
    int64_t terms = osc_node_is(node, "MatMul") ? osc_fixed_dim_of(c, node->inputs[0], -1) : -1;
    return kernel->role >= OSC_HALF_LAYER && (terms < 0 || terms >= LEAST_TERMS);
}

/* ---- What is known of values before any node is chosen ---- */

static void learn_of_value(osc_rewrite_context *c, uint32_t value, osc_value_precision *facts)
{
    const osc_half_plan *plan = c->use->half_plan;
    uint32_t entry = osc_half_plan_find(plan, c, value);
    facts->is_out_of_range =
        entry != OSC_NONE && osc_half_entry_is_out_of_range(&plan->entries.at[entry]);
    facts->is_constant = osc_floats_of(c, value, &facts->constant);
    /* Matches are counted for a mere word of advice, which is not worth reading all weights. */
    if (!facts->is_constant || (c->is_trial && facts->constant.count >= LEAST_TABLE_ELEMENTS))
        return;
    osc_float_range range = osc_range_of(&facts->constant);
    bool is_bias = facts->constant.shape.rank == 1 && facts->constant.count > 1;
    facts->is_huge = range.largest > OSC_LARGEST_HALF;
    facts->is_tiny = range.largest > 0 && range.largest < OSC_LEAST_NORMAL_HALF && !is_bias;
    facts->has_infinity = range.has_infinity;
}

static void learn_of_values(osc_rewrite_context *c, osc_precision *p)
{
    osc_intern caches = {.arena = c->arena};
    for (size_t i = 0; i < c->use->caches.len; i++)
        osc_intern_add(&caches, osc_str_of(c->use->caches.at[i]));
    for (uint32_t v = 0; v < c->model->values.len; v++) {
        osc_value value = c->model->values.at[v];
        bool is_port = value.graph == OSC_MAIN_GRAPH && (value.is_input || value.is_output);
        if (value.is_dead)
            continue;
        osc_value_precision *facts = &p->values[v];
        facts->is_cache = is_port && value.weight == OSC_NONE &&
                          (osc_is_float32(c, v) || value.shape.type == OSC_FLOAT32) &&
                          osc_intern_find(&caches, osc_str_of(value.name)) != OSC_NONE;
        facts->is_half = facts->is_cache && value.is_input;
        facts->only_scores = !value.is_output;
        if (osc_is_float32(c, v))
            learn_of_value(c, v, facts);
    }
}

/* ---- From the outputs back ---- */

static bool adds_mask(const osc_precision *p, const osc_node *node)
{
    return osc_node_is(node, "Add Sum Where Max") &&
           facts_of(p, osc_node_output(node, 0))->only_scores;
}

static void pass_backward(const osc_rewrite_context *c, osc_precision *p, const osc_node *node)
{
    const osc_half_kernel *kernel = p->kernels[osc_node_index(c->model, node)];
    if (osc_node_is(node, "Shape Size"))
        return;
    bool needs_digits = false, feeds_logarithm = false;
    bool only_scores = kernel && kernel->role == OSC_HALF_MOVES;
    for (uint32_t o = 0; o < node->output_count; o++) {
        needs_digits |= facts_of(p, node->outputs[o])->needs_digits;
        feeds_logarithm |= facts_of(p, node->outputs[o])->feeds_logarithm;
        only_scores &= facts_of(p, node->outputs[o])->only_scores;
    }
    needs_digits &= kernel && kernel->role != OSC_HALF_NORMALIZES &&
                    (feeds_logarithm || !osc_is_half_layer(c, node, kernel));
    only_scores |= adds_mask(p, node) || osc_node_is(node, "Softmax");
    for (uint32_t i = 0; i < node->input_count; i++) {
        if (!osc_is_float32(c, node->inputs[i]))
            continue;
        osc_value_precision *input = &p->values[node->inputs[i]];
        input->needs_digits |= needs_digits || osc_needs_digits_of(c, node, i);
        input->feeds_logarithm |=
            osc_node_is(node, "Log") || (feeds_logarithm && osc_passes_number_on(node, i));
        input->only_scores &= only_scores || (kernel && osc_has_position(kernel->mask_inputs, i));
    }
}

/* ---- From the inputs on ---- */

/* What holds for any of a node's float32 inputs. */
typedef struct {
    osc_value_precision any;
    bool has_huge_operand;     /* which is no mask, and would have to be read as it is */
    bool has_usual_activation; /* which is neither constant nor unbounded */
    bool has_whole_operand;    /* which must not be rounded */
} input_facts;

static input_facts facts_of_inputs(const osc_rewrite_context *c, const osc_precision *p,
                                   const osc_node *node, const osc_half_kernel *kernel)
{
    input_facts all = {0};
    for (uint32_t i = 0; i < node->input_count; i++) {
        if (!osc_is_float32(c, node->inputs[i]) ||
            (kernel && osc_has_position(kernel->float_inputs, i)))
            continue;
        const osc_value_precision *one = &p->values[node->inputs[i]];
        bool is_mask = adds_mask(p, node) || (kernel && osc_has_position(kernel->mask_inputs, i));
        /* A bound that is never reached stays as good as infinite. A mask does reach its floor. */
        bool is_bound = one->is_constant && osc_node_is(node, "Clip Min Max");
        all.any.is_half |= one->is_half;
        all.any.is_interlude |= one->is_interlude;
        all.any.is_unbounded |= one->is_unbounded;
        all.any.is_huge |= one->is_huge && (is_mask || !is_bound);
        all.any.is_tiny |= one->is_tiny;
        all.any.has_infinity |= one->has_infinity && !is_bound;
        all.any.is_out_of_range |= one->is_out_of_range;
        all.any.follows_layer |= one->follows_layer;
        /* A padding mask is whole too, but has only zeros and ones. */
        bool may_be_padding = (is_mask || osc_node_is(node, "Mul")) && !one->is_count;
        all.has_whole_operand |=
            one->is_whole && !may_be_padding && (is_mask || !osc_is_half_layer(c, node, kernel));
        all.has_huge_operand |= one->is_huge && !is_mask && !is_bound;
        all.has_usual_activation |= !one->is_constant && !one->is_unbounded;
    }
    return all;
}

static bool goes_to_half(osc_rewrite_context *c, const osc_precision *p, const osc_node *node,
                         const input_facts *inputs, bool is_kept)
{
    const osc_half_kernel *kernel = p->kernels[osc_node_index(c->model, node)];
    if (!kernel)
        return false;
    if (kernel->role == OSC_HALF_REQUIRED)
        return true;
    if (osc_node_is(node, "Shape Size Cast"))
        return inputs->any.is_half;
    bool needs_digits = false, is_sensitive = is_kept || inputs->has_huge_operand ||
                                              inputs->has_whole_operand || inputs->any.is_tiny ||
                                              inputs->any.is_out_of_range;
    for (uint32_t o = 0; o < node->output_count; o++) {
        const osc_value_precision *result = facts_of(p, node->outputs[o]);
        is_sensitive |= result->is_out_of_range || result->feeds_logarithm ||
                        osc_feeds_phase(c, node->outputs[o]);
        needs_digits |= result->needs_digits;
    }
    /* Angles may be made from positions by a product, or be looked up in a table. */
    if (osc_is_half_layer(c, node, kernel))
        return !is_sensitive && (!needs_digits || inputs->any.follows_layer);
    return (inputs->any.is_half || inputs->any.is_interlude) && !is_sensitive && !needs_digits &&
           !inputs->any.is_unbounded && !osc_makes_unbounded(c, node) &&
           !osc_starts_norm(c, node) && !osc_is_long_mean(c, node);
}

/* A result that stays in float32 passes on what kept it there, unless the node puts an end to it.
 */
static void pass_on(const osc_rewrite_context *c, const osc_node *node,
                    const osc_half_kernel *kernel, const input_facts *inputs,
                    osc_value_precision *result)
{
    bool moves = kernel && kernel->role == OSC_HALF_MOVES;
    bool is_bounded = (kernel && kernel->role >= OSC_HALF_NORMALIZES) || osc_node_is(node, "Exp");
    result->is_unbounded =
        osc_makes_unbounded(c, node) || (inputs->any.is_tiny && !is_bounded) ||
        (inputs->any.is_unbounded && !is_bounded && !inputs->has_usual_activation);
    bool divides =
        osc_node_is(node, "Div Mul") && inputs->any.is_unbounded && !result->is_unbounded;
    result->is_interlude = (inputs->any.is_half || inputs->any.is_interlude) &&
                           (divides || osc_centers_for_norm(c, node));
    result->is_huge |= inputs->any.is_huge && !is_bounded;
    result->has_infinity |= inputs->any.has_infinity && !is_bounded;
    result->is_tiny |= inputs->any.is_tiny && moves;
    result->is_out_of_range |=
        inputs->any.is_out_of_range && !is_bounded && (moves || result->only_scores);
}

/* The scalar that ConstantOfShape repeats is an attribute. */
static void learn_of_fill(const osc_rewrite_context *c, const osc_node *node,
                          osc_value_precision *result)
{
    const osc_attribute *fill =
        osc_node_is(node, "ConstantOfShape") ? osc_node_attribute(node, "value") : NULL;
    const double *number =
        fill && fill->weight != OSC_NONE ? c->model->weights.at[fill->weight].small : NULL;
    result->has_infinity |= number && isinf(*number);
    result->is_huge |= number && isfinite(*number) && fabs(*number) > OSC_LARGEST_HALF;
}

/* Follows values of any type. */
static void learn_of_numbers(const osc_rewrite_context *c, const osc_precision *p,
                             const osc_node *node, osc_value_precision *result)
{
    bool has_whole = osc_makes_whole_numbers(c, node), has_other = false;
    bool has_count = osc_node_is(node, "Shape Size Range CumSum");
    for (uint32_t i = 0; i < node->input_count; i++) {
        const osc_value_precision *one = facts_of(p, node->inputs[i]);
        bool passes = osc_passes_number_on(node, i);
        has_whole |= passes && one->is_whole;
        has_count |= passes && one->is_count;
        has_other |= one->follows_layer && osc_node_is(node, "Add Sub Mul Div");
    }
    bool may_be_either = !has_other && !result->is_constant && !result->is_half;
    result->is_whole = has_whole && may_be_either;
    result->is_count = has_count && may_be_either;
}

static void choose_for_node(osc_rewrite_context *c, osc_precision *p, const osc_node *node,
                            bool is_kept)
{
    const osc_half_kernel *kernel = p->kernels[osc_node_index(c->model, node)];
    input_facts inputs = facts_of_inputs(c, p, node, kernel);
    bool is_half = goes_to_half(c, p, node, &inputs, is_kept);
    for (uint32_t o = 0; o < node->output_count; o++) {
        if (node->outputs[o] == OSC_NONE || osc_known(c, node->outputs[o])->type == OSC_BOOL)
            continue;
        osc_value_precision *result = &p->values[node->outputs[o]];
        bool is_float = osc_is_float32(c, node->outputs[o]);
        result->is_half = is_half && is_float && !osc_has_position(kernel->float_outputs, o);
        learn_of_numbers(c, p, node, result);
        if (!is_float)
            continue;
        result->follows_layer = inputs.any.follows_layer || osc_is_half_layer(c, node, kernel);
        if (!is_half)
            pass_on(c, node, kernel, &inputs, result);
        learn_of_fill(c, node, result);
    }
    if (!is_half)
        p->kernels[osc_node_index(c->model, node)] = NULL;
}

/* An If gives float16 where a branch makes it. The borders of other subgraphs keep their types. */
static void choose_for_branches(const osc_rewrite_context *c, osc_precision *p,
                                const osc_node *node)
{
    for (uint32_t o = 0; o < node->output_count; o++) {
        if (node->outputs[o] == OSC_NONE)
            continue;
        osc_value_precision *result = &p->values[node->outputs[o]];
        bool has_half = false;
        for (uint32_t i = 0; i < node->attribute_count; i++) {
            uint32_t graph = node->attributes[i].graph;
            if (graph == OSC_NONE || o >= c->model->graphs.at[graph].outputs.len)
                continue;
            const osc_value_precision *one = facts_of(p, c->model->graphs.at[graph].outputs.at[o]);
            has_half |= one->is_half;
            result->follows_layer |= one->follows_layer;
            result->is_whole |= one->is_whole;
            result->is_unbounded |= one->is_unbounded;
            result->is_huge |= one->is_huge;
            result->has_infinity |= one->has_infinity;
            result->is_out_of_range |= one->is_out_of_range;
        }
        bool is_sensitive =
            result->is_unbounded || result->is_huge || result->is_out_of_range || result->is_whole;
        result->is_half = osc_is_float32(c, node->outputs[o]) && has_half && !is_sensitive;
    }
}

static void pass_forward(osc_rewrite_context *c, osc_precision *p)
{
    const osc_half_plan *plan = c->use->half_plan;
    bool is_kept = false;
    for (size_t i = 0; i < p->order.len; i++) {
        const osc_node *node = &c->model->nodes.at[p->order.at[i]];
        uint32_t entry = osc_half_plan_find(plan, c, osc_node_output(node, 0));
        if (entry != OSC_NONE && plan->entries.at[entry].is_layer)
            is_kept = plan->entries.at[entry].is_kept;
        if (osc_node_is(node, "If"))
            choose_for_branches(c, p, node);
        else
            choose_for_node(c, p, node, is_kept);
    }
}

/* ---- Weights on their way to a layer ---- */

static bool is_read_only_as_half(const osc_rewrite_context *c, const osc_precision *p, uint32_t id)
{
    const osc_value *value = &c->model->values.at[id];
    for (uint32_t k = 0; k < value->consumer_count; k++) {
        const osc_node *reader = &c->model->nodes.at[value->consumers[k]];
        for (uint32_t i = 0; i < reader->input_count; i++)
            if (reader->inputs[i] == id && !osc_reads_half(c, p, reader, i))
                return false;
    }
    return !value->is_output;
}

/* A weight that is transposed or expanded first is stored in float16 too, and so only once. */
static void follow_readers(osc_rewrite_context *c, osc_precision *p, const osc_node *node)
{
    const osc_half_kernel *kernel = usable_kernel(c, node);
    uint32_t output = osc_node_output(node, 0);
    if (!kernel || kernel->role != OSC_HALF_MOVES || node->output_count != 1 ||
        !osc_is_float32(c, output) || p->values[output].is_huge || p->values[output].has_infinity)
        return;
    for (uint32_t i = 0; i < node->input_count; i++)
        if (osc_is_float32(c, node->inputs[i]) && !osc_is_folded(c, node->inputs[i]))
            return;
    if (is_read_only_as_half(c, p, output)) {
        p->kernels[osc_node_index(c->model, node)] = kernel;
        p->values[output].is_half = true;
    }
}

bool osc_choose_precision(osc_rewrite_context *c, osc_precision *p)
{
    *p = (osc_precision){.kernels = OSC_NEW(c->arena, const osc_half_kernel *, c->model->nodes.len),
                         .values = OSC_NEW(c->arena, osc_value_precision, c->model->values.len)};
    if (!p->kernels || !p->values)
        return false;
    list_nodes(c, p, OSC_MAIN_GRAPH, true);
    learn_of_values(c, p);
    for (size_t i = p->order.len; i-- > 0;)
        pass_backward(c, p, &c->model->nodes.at[p->order.at[i]]);
    pass_forward(c, p);
    for (size_t i = p->order.len; i-- > 0;)
        follow_readers(c, p, &c->model->nodes.at[p->order.at[i]]);
    return !c->arena->failed;
}

bool osc_reads_half(const osc_rewrite_context *c, const osc_precision *p, const osc_node *node,
                    uint32_t position)
{
    const osc_half_kernel *kernel = p->kernels[osc_node_index(c->model, node)];
    return kernel && osc_is_float32(c, node->inputs[position]) &&
           !osc_has_position(kernel->float_inputs, position);
}

bool osc_reads_mask(const osc_rewrite_context *c, const osc_precision *p, const osc_node *node,
                    uint32_t position)
{
    return osc_reads_half(c, p, node, position) &&
           (adds_mask(p, node) ||
            osc_has_position(p->kernels[osc_node_index(c->model, node)]->mask_inputs, position));
}

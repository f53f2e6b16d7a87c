/* Each layer of an export works out the same sizes, masks and tables anew, from its own tensors.
 * This finds which are the same, and gives the sizes one source. */
#include "rewrite/attention.h"

#include <math.h>

bool osc_has_size(const osc_scene *s, uint32_t value, size_t axis, int64_t size)
{
    for (size_t i = 0; i < s->samples->len; i++) {
        osc_step_sizes step = s->samples->at[i].step;
        int64_t of_step[OSC_STEP_SIZES] = {step.batch, step.fresh, step.past,
                                           step.past + step.fresh};
        if (osc_shape_dim(&osc_seen(s, value, i)->shape, (int64_t)axis) !=
            (size < 0 ? of_step[-1 - size] : size))
            return false;
    }
    return true;
}

bool osc_has_sizes(const osc_scene *s, uint32_t value, const int64_t *sizes, size_t rank)
{
    bool fits = osc_seen(s, value, 0) && osc_seen(s, value, 0)->shape.rank == rank;
    for (size_t axis = 0; fits && axis < rank; axis++)
        fits = osc_has_size(s, value, axis, sizes[axis]);
    return fits;
}

double osc_seen_scalar(const osc_scene *s, uint32_t value)
{
    double number = osc_scalar(s, value);
    for (size_t i = 0; osc_seen(s, value, 0) && i < s->samples->len; i++) {
        const osc_feed *seen = osc_seen(s, value, i);
        if (osc_shape_elements(&seen->shape) != 1 || !osc_dtype_is_plain(seen->shape.type))
            return NAN;
        double own = osc_element_get(seen->shape.type, seen->data.at, 0);
        number = !i || own == number ? own : NAN;
    }
    return number;
}

uint32_t osc_decoder_input(const osc_scene *s, osc_drive_kind kind)
{
    const osc_decoder_ports *d = s->decoder;
    for (size_t i = 0; i < d->feeds.len; i++)
        if (d->plan.drives.at[i].kind == kind && d->feeds.at[i].shape.rank == 2)
            return osc_model_port(s->model, d->feeds.at[i].name);
    return OSC_NONE;
}

/* Empty if one of them is neither fixed nor a size of the step. */
static osc_ints sizes_of(osc_scene *s, uint32_t value)
{
    osc_ints sizes = {0};
    for (uint32_t axis = 0; axis < osc_seen(s, value, 0)->shape.rank; axis++) {
        int64_t size = axis ? osc_seen_size(s, value, axis) : OSC_BATCH;
        while (size >= OSC_TOTAL && size < 0 && !osc_has_size(s, value, axis, size))
            size--;
        if (size < OSC_TOTAL)
            return (osc_ints){0};
        OSC_PUSH(s->arena, sizes, size);
    }
    return sizes;
}

/* What a Shape node gives, if it is of an inner tensor. Else empty. */
static osc_ints known_shape(const osc_node *node, const osc_lineage *lineages)
{
    if (!osc_node_is(node, "Shape") || osc_node_input(node, 0) == OSC_NONE)
        return (osc_ints){0};
    osc_ints all = lineages[node->inputs[0]].sizes;
    int64_t rank = (int64_t)all.len;
    int64_t start = osc_node_int(node, "start", 0), end = osc_node_int(node, "end", rank);
    start = start < 0 ? OSC_MAX(start + rank, 0) : start;
    end = end < 0 ? end + rank : OSC_MIN(end, rank);
    return start < end ? (osc_ints){all.at + start, (size_t)(end - start), 0} : (osc_ints){0};
}

typedef struct {
    osc_scene *s;
    osc_lineage *lineages;
    osc_intern keys;
    osc_ids firsts; /* for each key */
    osc_buf key;
} tracer;

static void settle(tracer *t, uint32_t value)
{
    uint32_t id = osc_intern_add(&t->keys, (osc_str){t->key.at, t->key.len});
    if (id == t->firsts.len)
        OSC_PUSH(t->keys.arena, t->firsts, value);
    if (id < t->firsts.len)
        t->lineages[value].first = t->firsts.at[id];
}

/* Small constants, and tables of truth values, which are masks, are told by their elements. */
static void trace_weight(tracer *t, uint32_t value, const osc_weight *weight)
{
    const osc_shape *shape = &weight->shape;
    if (!weight->small && (shape->type != OSC_BOOL || !weight->raw.len))
        return;
    t->key.len = 0;
    osc_buf_add(&t->key, (int64_t[]){0, shape->type, shape->rank}, 3 * sizeof(int64_t));
    osc_buf_add(&t->key, shape->dims, shape->rank * sizeof *shape->dims);
    if (weight->small)
        osc_buf_add(&t->key, weight->small, (size_t)osc_shape_elements(shape) * sizeof(double));
    else
        osc_buf_add(&t->key, weight->raw.at, weight->raw.len);
    settle(t, value);
}

static void trace_node(tracer *t, const osc_node *node)
{
    bool is_opaque = osc_among(node->op, "If Loop Scan Bernoulli Multinomial Dropout") ||
                     osc_starts(node->op, "Random") || !osc_node_is(node, node->op);
    bool from_data = is_opaque;
    osc_ints shape = known_shape(node, t->lineages);
    t->key.len = 0;
    osc_pb_put_text(&t->key, 1, node->op);
    osc_pb_put_int(&t->key, 2, node->output_count);
    osc_pb_put_bytes(&t->key, 3, (osc_str){(const char *)shape.at, shape.len * sizeof(int64_t)});
    for (uint32_t i = 0; !shape.len && i < node->input_count; i++) {
        const osc_lineage *input =
            node->inputs[i] == OSC_NONE ? NULL : &t->lineages[node->inputs[i]];
        osc_pb_put_int(&t->key, 4, input ? input->first : OSC_NONE);
        from_data |= input && input->from_data && !osc_node_is(node, "Shape Size");
    }
    osc_pb message = {.rest = node->bytes};
    for (osc_pb_field field; !is_opaque && osc_pb_next(&message, &field);)
        if (field.number == OSC_ONNX_NODE_ATTRIBUTE)
            osc_pb_put_field(&t->key, &field);
    for (uint32_t o = 0; o < node->output_count; o++) {
        osc_pb_put_int(&t->key, 6, o);
        if (node->outputs[o] == OSC_NONE)
            continue;
        t->lineages[node->outputs[o]].from_data = from_data;
        if (osc_node_is(node, "Identity") && osc_node_input(node, 0) != OSC_NONE)
            t->lineages[node->outputs[o]].first = t->lineages[node->inputs[0]].first;
        else if (!is_opaque)
            settle(t, node->outputs[o]);
    }
}

osc_lineage *osc_attention_lineages(osc_scene *s, const osc_attentions *layers)
{
    const osc_model *model = s->model;
    osc_arena scratch = {0};
    tracer t = {s, OSC_NEW(s->arena, osc_lineage, model->values.len), .keys.arena = &scratch,
                .key.arena = &scratch};
    if (!t.lineages)
        return NULL;
    uint32_t mask = osc_decoder_input(s, OSC_DRIVE_MASK);
    for (uint32_t v = 0; v < model->values.len; v++) {
        const osc_weight *weight = osc_constant(s, v);
        t.lineages[v].first = v;
        t.lineages[v].from_data = model->values.at[v].is_input && !weight && v != mask;
        if (weight && model->values.at[v].graph == OSC_MAIN_GRAPH)
            trace_weight(&t, v, weight);
    }
    for (const osc_attention *a = layers->at; a < layers->at + layers->len; a++)
        for (size_t i = 0; !a->declined && i < a->inner.len; i++)
            t.lineages[a->inner.at[i]].sizes = sizes_of(s, a->inner.at[i]);
    for (size_t i = 0; i < model->order.len; i++) {
        const osc_node *node = &model->nodes.at[model->order.at[i]];
        if (node->graph == OSC_MAIN_GRAPH && !osc_node_is(node, "Constant"))
            trace_node(&t, node);
    }
    osc_arena_finish(&scratch, s->arena);
    return t.lineages;
}

static const char *emit_size(osc_match *m, uint32_t value, int64_t axis)
{
    const char *shape = OSC_EMIT(m, "Shape", NULL, osc_name_of(m->scene, value));
    return OSC_EMIT(m, "Gather", NULL, shape, OSC_INTS(m, axis));
}

void osc_emit_step_sizes(osc_match *m, const osc_lineage *lineages, uint32_t past,
                         const char *names[OSC_STEP_SIZES])
{
    osc_scene *s = m->scene;
    uint32_t tokens = osc_decoder_input(s, OSC_DRIVE_TOKENS);
    uint32_t mask = osc_decoder_input(s, OSC_DRIVE_MASK);
    const char *fresh = emit_size(m, tokens, 1);
    const char *total = OSC_EMIT(m, "Add", NULL, emit_size(m, past, 2), fresh);
    /* A buffer that past and present share is longer than what it holds. */
    if (mask != OSC_NONE)
        total = OSC_EMIT(m, "Min", NULL, total, emit_size(m, mask, 1));
    names[-1 - OSC_BATCH] = emit_size(m, tokens, 0);
    names[-1 - OSC_FRESH] = fresh;
    names[-1 - OSC_PAST] = OSC_EMIT(m, "Sub", NULL, total, fresh);
    names[-1 - OSC_TOTAL] = total;
    OSC_EACH_NODE (s, node) {
        osc_ints shape = known_shape(node, lineages);
        osc_texts parts = {0};
        for (size_t i = 0; i < shape.len; i++)
            OSC_PUSH(s->arena, parts,
                     shape.at[i] < 0 ? names[-1 - shape.at[i]] : OSC_INTS(m, shape.at[i]));
        if (!parts.len)
            continue;
        osc_emit_all(m, "Concat", osc_name_of(s, osc_node_output(node, 0)), parts.at, parts.len);
        osc_onnx_put_int(OSC_ATTRIBUTES(m), "axis", 0);
    }
}

/* Follows each buffer from the step that fills it to the last one that reads it. */
#include "diagnose/lifetimes.h"

#include "base/sort.h"

/* ONNX Runtime gives their output the buffer of their first input: always for the first list, and
 * for the second if nothing reads that input later. */
#define VIEWS "Reshape Flatten Squeeze Unsqueeze Identity"
#define IN_PLACE "Relu LeakyRelu Sigmoid HardSigmoid Tanh Clip Elu Selu Softplus Softsign"

typedef struct {
    osc_live_tensor tensor;
    uint32_t first, last; /* steps */
} buffer;

typedef struct {
    osc_arena *arena;
    const osc_join *join;
    const osc_model *model;
    const osc_steps *steps;
    uint32_t *step_of_node, *buffer_of_value;
    uint32_t *last_inner; /* for each step, the last one of its subgraphs, or itself */
    OSC_ARRAY(buffer) buffers;
} sweep;

static double total_bytes(osc_shapes shapes)
{
    double bytes = 0;
    for (uint32_t i = 0; i < shapes.len; i++)
        bytes += fmax(osc_shape_bytes(&shapes.at[i]), 0);
    return bytes;
}

/* For each step. Requests differ in size, and so may the rounds of a loop. */
static osc_shapes *largest_outputs(osc_arena *arena, const osc_timeline *t, const osc_steps *steps)
{
    osc_shapes *largest = OSC_NEW(arena, osc_shapes, steps->count);
    for (size_t r = 0; largest && r < t->runs.len; r++) {
        for (osc_walk walk = osc_walk_nodes(t, &t->runs.at[r]); walk.at < walk.end; walk.at++) {
            uint32_t step = steps->step_of_place[t->calls[*walk.at].place];
            osc_shapes out =
                osc_trace_shapes(t->trace, osc_trace_site(t->trace, *walk.at)->outputs);
            if (step != OSC_NONE && total_bytes(out) >= total_bytes(largest[step]))
                largest[step] = out;
        }
    }
    return largest;
}

static uint32_t index_of(const sweep *s, const osc_step *step)
{
    return (uint32_t)(step - s->steps->steps);
}

static void index_steps(sweep *s)
{
    OSC_EACH_STEP (s->steps, step) {
        const osc_node *node = s->join->links[step->place].ran;
        if (node)
            s->step_of_node[node - s->model->nodes.at] = index_of(s, step);
        for (const osc_step *outer = step; outer; outer = outer->parent)
            s->last_inner[index_of(s, outer)] = index_of(s, step);
    }
}

/* A subgraph holds what it reads from outside, and its own outputs, until it ends. */
static uint32_t last_use(const sweep *s, const osc_step *maker, uint32_t id)
{
    const osc_value *value = &s->model->values.at[id];
    if (value->is_output)
        return maker->parent ? s->last_inner[index_of(s, maker->parent)]
                             : (uint32_t)s->steps->count - 1;
    uint32_t last = index_of(s, maker);
    for (uint32_t i = 0; i < value->consumer_count; i++) {
        uint32_t step = s->step_of_node[value->consumers[i]];
        const osc_step *reader = step == OSC_NONE ? NULL : &s->steps->steps[step];
        while (reader && reader->parent != maker->parent)
            reader = reader->parent;
        if (reader)
            last = OSC_MAX(last, s->last_inner[index_of(s, reader)]);
    }
    return last;
}

static void add_output(sweep *s, const osc_step *step, const osc_node *node, uint32_t id,
                       const osc_shape *shape)
{
    const osc_value *value = &s->model->values.at[id];
    uint32_t now = index_of(s, step), last = last_use(s, step, id);
    uint32_t input = osc_node_input(node, 0);
    uint32_t source = input == OSC_NONE ? OSC_NONE : s->buffer_of_value[input];
    buffer *old = source < s->buffers.len ? &s->buffers.at[source] : NULL;
    bool overwrites = old && old->last == now && osc_node_is(node, IN_PLACE);
    if (!value->is_output && (overwrites || osc_node_is(node, VIEWS))) {
        s->buffer_of_value[id] = source;
        if (old)
            old->last = OSC_MAX(old->last, last);
        return;
    }
    /* While a subgraph runs, its own outputs stand for those of the node around it. */
    uint32_t first = s->last_inner[now] == now ? now : s->last_inner[now] + 1;
    osc_live_tensor tensor = {value->name, step, shape, osc_shape_bytes(shape)};
    if (tensor.bytes > 0 && first <= last &&
        OSC_PUSH(s->arena, s->buffers, (buffer){tensor, first, last}))
        s->buffer_of_value[id] = (uint32_t)s->buffers.len - 1;
}

/* The trace does not list the outputs that a node leaves out. */
static void add_outputs(sweep *s, const osc_step *step, osc_shapes shapes)
{
    const osc_node *node = s->join->links[step->place].ran;
    for (uint32_t i = 0, listed = 0; node && i < node->output_count && listed < shapes.len; i++)
        if (node->outputs[i] != OSC_NONE)
            add_output(s, step, node, node->outputs[i], &shapes.at[listed++]);
}

static void add_input(sweep *s, const osc_feed *feed)
{
    osc_live_tensor tensor = {feed->name, NULL, &feed->shape, osc_shape_bytes(&feed->shape)};
    if (tensor.bytes > 0)
        OSC_PUSH(s->arena, s->buffers, (buffer){tensor, 0, (uint32_t)s->steps->count - 1});
}

static uint32_t fullest_step(const sweep *s)
{
    double *change = OSC_NEW(s->arena, double, s->steps->count + 1), bytes = 0, most_bytes = 0;
    for (size_t i = 0; change && i < s->buffers.len; i++) {
        change[s->buffers.at[i].first] += s->buffers.at[i].tensor.bytes;
        change[s->buffers.at[i].last + 1] -= s->buffers.at[i].tensor.bytes;
    }
    uint32_t fullest = 0;
    for (uint32_t step = 0; change && step < s->steps->count; step++) {
        bytes += change[step];
        if (bytes > most_bytes) {
            most_bytes = bytes;
            fullest = step;
        }
    }
    return fullest;
}

static bool is_larger(const void *context, uint32_t a, uint32_t b)
{
    const buffer *buffers = context;
    return buffers[a].tensor.bytes > buffers[b].tensor.bytes;
}

static osc_fullest_moment moment_at(const sweep *s, uint32_t step)
{
    osc_fullest_moment moment = {.step = &s->steps->steps[step]};
    osc_ids alive = {0};
    for (uint32_t i = 0; i < s->buffers.len; i++)
        if (s->buffers.at[i].first <= step && step <= s->buffers.at[i].last)
            OSC_PUSH(s->arena, alive, i);
    osc_sort_ids(s->arena, &alive, is_larger, s->buffers.at);
    for (size_t i = 0; i < OSC_MIN(alive.len, s->buffers.len); i++) {
        OSC_PUSH(s->arena, moment.tensors, s->buffers.at[alive.at[i]].tensor);
        moment.bytes += s->buffers.at[alive.at[i]].tensor.bytes;
    }
    return moment;
}

osc_fullest_moment osc_find_fullest_moment(osc_arena *arena, const osc_timeline *timeline,
                                           const osc_join *join, const osc_steps *steps,
                                           const osc_feeds *feeds)
{
    const osc_fullest_moment unknown = {.bytes = NAN};
    const osc_model *model = join->optimized;
    if (!model || !steps->count)
        return unknown;
    sweep s = {.arena = arena,
               .join = join,
               .model = model,
               .steps = steps,
               .step_of_node = osc_arena_links(arena, model->nodes.len),
               .buffer_of_value = osc_arena_links(arena, model->values.len),
               .last_inner = osc_arena_links(arena, steps->count)};
    const osc_shapes *outputs = largest_outputs(arena, timeline, steps);
    if (!s.step_of_node || !s.buffer_of_value || !s.last_inner || !outputs)
        return unknown;
    index_steps(&s);
    for (size_t i = 0; feeds && i < feeds->len; i++)
        add_input(&s, &feeds->at[i]);
    OSC_EACH_STEP (steps, step)
        if (step->on_cpu || osc_same(step->op, "MemcpyToHost"))
            add_outputs(&s, step, outputs[index_of(&s, step)]);
    return moment_at(&s, fullest_step(&s));
}

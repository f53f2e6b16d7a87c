/* Picks the run of median length, and lays out its nodes. */
#include "diagnose/steps.h"

#include "base/provider.h"
#include "base/version.h"

#include <math.h>

#define LONGEST_LAUNCH_NS 50e3
#define LONGEST_GAP_NS 25e3
enum { MOST_SKIPPED = 8, SMALL_INTEGERS = 64, SMALL_FLOATS = 4, FEW_ROWS = 4 };

static const osc_run *typical_run(const osc_timeline *t, osc_run_filter filter, double median_ns,
                                  bool *cold)
{
    const osc_run *best = &t->strays;
    *cold = true;
    for (const osc_run *run = t->runs.at; run && run < t->runs.at + t->runs.len; run++) {
        if (!osc_run_counts(t, run, filter))
            continue;
        *cold &= run->warmup &&
                 t->trace->sessions.at[osc_trace_session(t->trace, run->event)].starts_cold;
        if (best == &t->strays || (best->warmup && !run->warmup) ||
            fabs((double)run->dur_ns - median_ns) < fabs((double)best->dur_ns - median_ns))
            best = run;
    }
    return best;
}

static osc_cost per_run(osc_cost cost, double runs)
{
    return (osc_cost){cost.calls / runs,      cost.self_ns / runs,      cost.device_ns / runs,
                      cost.typical_ns / runs, cost.estimate_ns / runs,  cost.flops / runs,
                      cost.bytes / runs,      cost.weight_bytes / runs, cost.cycles / runs};
}

static uint32_t shape_id(osc_intern *shapes, const osc_shape *shape)
{
    uint64_t key =
        osc_hash((osc_str){(const char *)shape->dims, shape->rank * sizeof *shape->dims}) +
        shape->type;
    return osc_intern_add(shapes, OSC_KEY(key));
}

static void add_link(osc_step *step, uint32_t input, osc_step *maker)
{
    step->from[input] = maker;
    if (maker && !maker->next && !osc_same(step->op, "Shape"))
        maker->next = step;
}

/* The trace leaves some inputs out, so each listed one goes to the first producer that fits it. */
static void link_by_graph(osc_intern *shapes, const osc_join *join, osc_step *const *step_of_node,
                          osc_step *step)
{
    const osc_node *node = join->links[step->place].ran;
    for (uint32_t i = 0, next = 0; i < step->in.len; i++) {
        for (uint32_t k = OSC_MAX(next, i); k < node->input_count && !step->from[i]; k++) {
            const osc_node *producer = osc_value_producer(join->optimized, node->inputs[k]);
            osc_step *maker = producer ? step_of_node[producer - join->optimized->nodes.at] : NULL;
            for (uint32_t o = 0; maker && o < maker->out.len && !step->from[i]; o++) {
                if (shape_id(shapes, &maker->out.at[o]) == shape_id(shapes, &step->in.at[i])) {
                    add_link(step, i, maker);
                    next = k + 1;
                }
            }
        }
    }
}

/* The two latest steps to make a tensor of one shape. */
typedef struct {
    osc_step *latest, *earlier;
} makers;

static void link_steps(osc_arena *arena, const osc_join *join, osc_steps *s)
{
    osc_intern shapes = {.arena = arena};
    OSC_ARRAY(makers) of_shape = {0};
    osc_step **step_of_node =
        osc_arena_alloc(arena, join->optimized ? join->optimized->nodes.len : 0, sizeof(void *));
    for (osc_step *step = s->steps; step < s->steps + s->count; step++) {
        const osc_node *ran = join->links[step->place].ran;
        if (!(step->from = osc_arena_alloc(arena, step->in.len, sizeof(void *))) || !step_of_node)
            return;
        if (ran && join->optimized) {
            link_by_graph(&shapes, join, step_of_node, step);
            step_of_node[ran - join->optimized->nodes.at] = step;
        }
        for (uint32_t i = 0; i < step->in.len + step->out.len; i++) {
            bool is_input = i < step->in.len;
            uint32_t id =
                shape_id(&shapes, is_input ? &step->in.at[i] : &step->out.at[i - step->in.len]);
            while (id != OSC_NONE && of_shape.len <= id && OSC_PUSH(arena, of_shape, (makers){0}))
                continue;
            if (id >= of_shape.len)
                return;
            makers *m = &of_shape.at[id];
            /* Two operands of one shape are the last two such tensors, if nothing has read the
             * older. */
            bool takes_older = i == 0 && step->in.len > 1 &&
                               shape_id(&shapes, &step->in.at[1]) == id && m->earlier &&
                               !m->earlier->next;
            if (!is_input)
                *m = (makers){step, m->latest};
            else if (!ran)
                add_link(step, i, takes_older ? m->earlier : m->latest);
        }
    }
}

bool osc_steps_build(osc_arena *arena, const osc_timeline *t, const osc_join *join,
                     const osc_op_class *classes, osc_run_filter filter, const osc_tally *tally,
                     osc_steps *out)
{
    *out = (osc_steps){.tally = *tally,
                       .steps = OSC_NEW(arena, osc_step, t->places.len),
                       .step_of_place = osc_arena_links(arena, t->places.len)};
    if (!out->steps || !out->step_of_place)
        return false;
    const osc_run *run = out->run = typical_run(t, filter, tally->run_ns.median, &out->cold);
    double runs = (double)OSC_MAX(tally->runs, 1);
    for (osc_walk walk = osc_walk_nodes(t, run); walk.at < walk.end; walk.at++) {
        uint32_t place = t->calls[*walk.at].place, parent = t->places.at[place].parent;
        if (out->step_of_place[place] != OSC_NONE)
            continue;
        const osc_site *site = osc_trace_site(t->trace, *walk.at);
        osc_step *step = &out->steps[out->step_of_place[place] = (uint32_t)out->count++];
        *step = (osc_step){.place = place,
                           .name = osc_place_name(t, place),
                           .op = osc_place_op(t, place),
                           .provider = osc_place_provider(t, place),
                           .kind = classes[place].kind,
                           .site = site,
                           .in = osc_trace_shapes(t->trace, site->inputs),
                           .out = osc_trace_shapes(t->trace, site->outputs),
                           .cost = per_run(tally->places[place], runs),
                           .parent =
                               parent == OSC_NONE ? NULL : &out->steps[out->step_of_place[parent]]};
        step->on_cpu = step > out->steps && step[-1].provider == step->provider
                           ? step[-1].on_cpu
                           : osc_provider_uses_host_memory(step->provider);
        step->only_launch = !step->on_cpu && !(tally->total.device_ns > 0) &&
                            osc_provider_is_asynchronous(step->provider) &&
                            !osc_names_partition(step->name, step->op, step->provider);
        out->only_launches |= step->only_launch;
        /* Beyond a launch, the host time of a node with device events is waiting for other nodes.
         */
        step->ns = step->cost.device_ns > 0 && step->kind != OSC_OP_COPY
                       ? fmax(step->cost.device_ns,
                              fmin(step->cost.estimate_ns, LONGEST_LAUNCH_NS * step->cost.calls))
                       : fmax(step->cost.estimate_ns, step->cost.device_ns);
        out->has_device |= !step->on_cpu;
    }
    /* On the CPU, short gaps between nodes are the profiler's. With a device they are real waiting.
     */
    double idle_ns =
        (double)(run->dur_ns - run->covered_ns) - LONGEST_GAP_NS * (run->node_count + 2.0);
    out->run_ns = tally->total.estimate_ns / runs + (tally->corrected ? 0 : fmax(idle_ns, 0));
    if (out->has_device && !tally->corrected && tally->runs)
        out->run_ns = tally->run_ns.median;
    link_steps(arena, join, out);
    return !arena->failed;
}

static const osc_shape absent;

const osc_shape *osc_step_input(const osc_step *step, uint32_t index)
{
    return index < step->in.len ? &step->in.at[index] : &absent;
}

const osc_shape *osc_step_output(const osc_step *step, uint32_t index)
{
    return index < step->out.len ? &step->out.at[index] : &absent;
}

/* An operator that is looked through passes on its largest input. */
static uint32_t largest_input(const osc_step *step)
{
    uint32_t largest = 0;
    for (uint32_t i = 1; i < step->in.len; i++)
        if (osc_shape_bytes(&step->in.at[i]) > osc_shape_bytes(&step->in.at[largest]))
            largest = i;
    return largest;
}

const osc_step *osc_step_before(const osc_step *step, uint32_t input, const char *skipped)
{
    step = input < step->in.len ? step->from[input] : NULL;
    for (int i = 0; i < MOST_SKIPPED && osc_step_is(step, skipped); i++)
        step = step->in.len ? step->from[largest_input(step)] : NULL;
    return step;
}

const osc_step *osc_step_after(const osc_step *step, const char *skipped)
{
    step = step->next;
    for (int i = 0; i < MOST_SKIPPED && osc_step_is(step, skipped); i++)
        step = step->next;
    return step;
}

static bool all_small(osc_shapes shapes)
{
    for (uint32_t i = 0; i < shapes.len; i++)
        if (osc_shape_elements(&shapes.at[i]) >
            (osc_dtype_is_float(shapes.at[i].type) ? SMALL_FLOATS : SMALL_INTEGERS))
            return false;
    return true;
}

bool osc_steps_append_to_cache(const osc_steps *steps)
{
    OSC_EACH_STEP (steps, step)
        if (osc_step_cache_length(step, true) > 0)
            return true;
    return false;
}

/* The one convolution that cuts an image into a transformer's patches is too little to gain from.
 * Microsoft's builds have the kernels from 1.20. */
bool osc_steps_suit_nhwc(const osc_steps *steps, const char *release)
{
    size_t count = 0;
    OSC_EACH_STEP (steps, step)
        count += step->kind == OSC_OP_CONV && osc_step_input(step, 0)->rank == 4 &&
                 osc_same_provider(step->provider, "CUDA");
    return count > 1 && osc_version_compare(release, "1.20") >= 0;
}

double osc_step_weight_bits(const osc_step *step)
{
    const osc_shape *result = osc_step_output(step, 0);
    double rows = osc_shape_elements(result) / (double)osc_shape_dim(result, -1);
    if (step->kind != OSC_OP_MATMUL || !(step->cost.weight_bytes > step->cost.bytes / 2) ||
        !(rows <= FEW_ROWS))
        return NAN;
    return 8 * step->cost.weight_bytes / (step->cost.flops / (2 * rows));
}

bool osc_step_gathers_elements(const osc_step *step)
{
    return osc_starts(step->op, "Gather") && osc_shape_bytes(osc_step_output(step, 0)) <
                                                 64 * osc_shape_elements(osc_step_input(step, 1));
}

bool osc_step_is_bookkeeping(const osc_step *step)
{
    return osc_step_is(step, "Shape Size") ||
           (step->out.len && all_small(step->in) && all_small(step->out));
}

bool osc_step_is_cpu_work(const osc_step *step)
{
    return step->on_cpu && step->kind != OSC_OP_CONTROL && !osc_step_is_bookkeeping(step);
}

bool osc_steps_leave_cpu_idle(const osc_steps *steps)
{
    OSC_EACH_STEP (steps, step)
        if (osc_step_is_cpu_work(step))
            return false;
    return steps->has_device;
}

int64_t osc_step_cache_length(const osc_step *step, bool even_if_empty)
{
    const osc_shape *past = osc_step_input(step, 0), *new_tokens = osc_step_input(step, 1),
                    *whole = osc_step_output(step, 0);
    if (step->in.len != 2 || past->rank < 3 || new_tokens->rank != past->rank ||
        whole->rank != past->rank || !osc_dtype_is_float(past->type) ||
        !osc_same(step->op, "Concat"))
        return 0;
    for (uint32_t axis = 1; axis < past->rank; axis++)
        if (past->dims[axis] > new_tokens->dims[axis] ||
            (even_if_empty && !past->dims[axis] && new_tokens->dims[axis]))
            return whole->dims[axis];
    return 0;
}

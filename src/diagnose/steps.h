/* A typical run of one phase as a list of steps, each with its shapes, time and work.
 * This is what rules read. It needs only a trace; a graph adds to it. */
#ifndef OSC_DIAGNOSE_STEPS_H
#define OSC_DIAGNOSE_STEPS_H

#include "diagnose/work.h"

typedef struct osc_step {
    uint32_t place;
    const char *name, *op, *provider;
    osc_op_kind kind;
    bool on_cpu; /* in the CPU provider, or in another that computes in the host's memory */
    /* It queues work for a device, of which there are no events. `ns` is then only its launch, and
     * any wait for earlier nodes, so it says nothing of its own work. */
    bool only_launch;
    const osc_site *site;
    osc_shapes in, out;
    osc_cost cost; /* of one run */
    double ns;     /* of one run, without the profiler's cost; on a device, host or device time */
    const struct osc_step *parent;
    /* From the optimized graph. A trace alone names no tensors, so there an input is taken to come
     * from the latest step that made a tensor like it. */
    const struct osc_step **from; /* for each input; NULL if no step made one like it */
    const struct osc_step *next;  /* the first step that seems to read it */
} osc_step;

typedef struct {
    const char *phase; /* NULL if the trace has no other */
    osc_tally tally;
    const osc_run *run; /* the typical one */
    osc_step *steps;    /* in the order in which they first ran */
    size_t count;
    uint32_t *step_of_place;
    double run_ns;        /* what shares are shares of */
    double unprofiled_ns; /* the same run with the profiler off, if that was measured; else 0 */
    bool cold;            /* its only runs are warm-up */
    bool has_device;
    bool only_launches; /* as in a step, of any of them */
} osc_steps;

#define OSC_EACH_STEP(scope, step) \
    for (const osc_step *step = (scope)->steps; step < (scope)->steps + (scope)->count; step++)

/* `tally` must have its work and its estimates. False when memory runs out. */
bool osc_steps_build(osc_arena *arena, const osc_timeline *timeline, const osc_join *join,
                     const osc_op_class *classes, osc_run_filter filter, const osc_tally *tally,
                     osc_steps *out);

/* The shape of an input or output. One that is not there has no type and no axes. */
const osc_shape *osc_step_input(const osc_step *step, uint32_t index);
const osc_shape *osc_step_output(const osc_step *step, uint32_t index);

/* The step behind an input, and the one after the step, looking through operators among `skipped`.
 */
const osc_step *osc_step_before(const osc_step *step, uint32_t input, const char *skipped);
const osc_step *osc_step_after(const osc_step *step, const char *skipped);

static inline bool osc_step_is(const osc_step *step, const char *ops)
{
    return step && osc_among(step->op, ops);
}

/* If it appends a few tokens to a longer tensor, or to an empty one too: the new length. Else 0. */
int64_t osc_step_cache_length(const osc_step *step, bool even_if_empty);

/* Whether any step appends to a cache, even an empty one. */
bool osc_steps_append_to_cache(const osc_steps *steps);

/* Whether CUDA runs convolutions of images, for which a release can put the channels last. */
bool osc_steps_suit_nhwc(const osc_steps *steps, const char *release);

/* If it is a product of a few rows with a weight, whose time therefore goes to reading that weight:
 * the bits that it reads for each element. Else NaN. */
double osc_step_weight_bits(const osc_step *step);

/* Whether it gathers single elements. That is bound by the latency of memory, which we do not
 * measure. */
bool osc_step_gathers_elements(const osc_step *step);

/* Whether it only computes with shapes, indices or a few scalars. */
bool osc_step_is_bookkeeping(const osc_step *step);

/* Whether it computes on the CPU, other than sizes or control flow. */
bool osc_step_is_cpu_work(const osc_step *step);

/* Whether a device does all the work, so that the CPU's threads and arithmetic do not matter. */
bool osc_steps_leave_cpu_idle(const osc_steps *steps);

#endif

/* Makes the measurement of one phase of a trace. */
#ifndef OSC_EXPERIMENT_MEASUREMENT_H
#define OSC_EXPERIMENT_MEASUREMENT_H

#include "diagnose/facts.h"
#include "experiment/time_shares.h"

/* The scope of this phase, or else the one with the most time. `phase` may be NULL. */
const osc_scope *osc_scope_named(const osc_facts *facts, const char *phase);

/* The operator by which a node is compared. That of a compiled partition holds a hash, which
 * differs from build to build, so all of one provider's are called alike. */
const char *osc_compared_op(osc_arena *arena, const char *name, const char *op,
                            const char *provider);

/* It borrows its texts from the trace. */
osc_measurement osc_measurement_of_scope(osc_arena *arena, const osc_facts *facts,
                                         const osc_scope *scope);

/* One side of a comparison that was no race. A side that was measured earlier has its
 * `measurement`; a live one has the number of its processes. */
typedef struct {
    const osc_measurement *measurement;
    osc_interval time_ns;
    size_t processes;
} osc_measured_side;

/* The factor by which most kinds of operator take longer in `b` than in `a`, on the same work and
 * under the same known conditions. That is what a change in the machine's speed looks like. 1 if
 * there is none, or if too few kinds can be compared. */
double osc_shared_shift(osc_arena *arena, const osc_measurement *a, const osc_measurement *b);

/* Compares `b` with the baseline `a`. The interval also covers the ratio without `shift`. `*net`
 * gets the ratio without the profiler's estimated cost, which the interval covers too, or NAN if
 * that cost is too large a part for the ratio to be worth quoting. */
osc_race_result osc_compare_measurements(osc_measured_side a, osc_measured_side b, double margin,
                                         double shift, double *net);

/* A shared machine's speed moves by a third or so. What all operators share beyond this is real. */
#define OSC_MOST_SHIFT 1.5

#endif

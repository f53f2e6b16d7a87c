/* The worker processes of one variant, for one round of a race. They are frozen between their
 * turns, so that no idle pool spins and no option has to change. */
#ifndef OSC_EXPERIMENT_RACE_WORKERS_H
#define OSC_EXPERIMENT_RACE_WORKERS_H

#include "experiment/race.h"

/* Set the members before `clients`. */
typedef struct {
    osc_workspace *workspace;
    osc_arena *arena; /* of the race */
    const osc_race_rules *rules;
    osc_variant *variant;
    osc_setup setup; /* the variant's, perhaps with the profiler on */

    OSC_ARRAY(osc_client) clients;
    int64_t run_ns; /* the latest estimate */

    /* Of this round. What was not measured is NaN. */
    int64_t runs, cpu_ns;
    double load_ns, first_run_ns;
    /* Of all processes together: the peak by the end of the load, the whole peak, and that if every
     * page of mapped weights had been read. */
    double loading_bytes, peak_bytes, eventual_bytes;
    osc_device_memory device_memory;

    osc_ints request_ns; /* every timed request, of all rounds */
} osc_race_workers;

/* Starts the processes, which then load the model. Stop them whether or not this succeeds. */
osc_status osc_race_workers_start(osc_race_workers *workers, osc_error *err);

/* Waits for their sessions, feeds them, warms them up and freezes them. */
osc_status osc_race_workers_make_ready(osc_race_workers *workers, osc_error *err);

/* Lets them all run at once, for a short time or about `most_runs`. Fills the metrics of `ns` that
 * the variant has. */
osc_status osc_race_workers_take_turn(osc_race_workers *workers, int64_t most_runs,
                                      double ns[OSC_METRICS], osc_error *err);

/* After their last turn, fills the peaks. */
osc_status osc_race_workers_measure_memory(osc_race_workers *workers, osc_error *err);

void osc_race_workers_stop(osc_race_workers *workers);

#endif

/* One side of a comparison: a model with its options, which can be raced, or an earlier result. */
#ifndef OSC_EXPERIMENT_CANDIDATE_H
#define OSC_EXPERIMENT_CANDIDATE_H

#include "experiment/batching.h"
#include "experiment/comparison.h"
#include "experiment/generation.h"
#include "experiment/measurement.h"

typedef struct {
    osc_run_request run;
    const osc_generation_request *generation; /* if set, generations are timed in place of runs */
    bool separate_caches;                     /* as in osc_generation */
    /* It is the baseline's model in another form, so it takes those inputs or fails. With
     * `batch_items`, each request is given so many items. With `varies_items` too, the new
     * items differ from the old, and only the old ones' outputs are compared. */
    bool shares_inputs, varies_items;
    int64_t batch_items;
    osc_comparison_row row;

    osc_arena arena;
    osc_opened ports;
    osc_input_plan inputs;
    osc_feeds outputs; /* kept only of a baseline */
    bool outputs_vary; /* its outputs change from run to run */
    osc_generation_state *generation_state;
    osc_generated generated;
    osc_analysis analysis;
    osc_latency latency;
    osc_live live;
    osc_measurement measurement;
} osc_candidate;

static inline osc_fed_model osc_candidate_as_fed(const osc_candidate *candidate)
{
    return (osc_fed_model){.model = candidate->analysis.source,
                           .ports = &candidate->ports.inputs,
                           .inputs = &candidate->inputs,
                           .items = candidate->row.workload.items};
}

/* The first of a list is the baseline. */
typedef OSC_ARRAY(osc_candidate *) osc_candidates;

/* Adds a candidate for the model of `run`, which has not been touched yet. The list lives in the
 * workspace, and must be closed. */
osc_status osc_candidates_add(osc_workspace *workspace, osc_candidates *list,
                              const osc_run_request *run, const char *label, osc_candidate **out,
                              osc_error *err);
void osc_candidates_close(osc_candidates *list);

/* Loads the model, finds inputs for it, runs it once, and compares its outputs with those of
 * `baseline`, whose inputs it gets if they fit. `baseline` is NULL for the baseline itself. */
osc_status osc_candidate_prepare(osc_workspace *workspace, osc_candidate *candidate,
                                 const osc_candidate *baseline, osc_texts *notes, osc_error *err);

/* Takes a candidate out of all races, if `status` is its own failure and not the command's. */
osc_status osc_candidate_record_failure(osc_candidate *candidate, osc_status status,
                                        const osc_error *err);

/* Races prepared candidates. A candidate may take part in any number of races. */
osc_status osc_candidates_race(osc_workspace *workspace, osc_candidates list,
                               const osc_race_rules *rules, double *other_cores, osc_error *err);

/* After a race: profiles each, and fills its analysis and measurement. The analysis's log is that
 * of ORT's optimizers. A candidate that cannot be profiled gets an empty measurement, and a note.
 */
osc_status osc_candidates_profile(osc_workspace *workspace, osc_candidates list, osc_texts *notes,
                                  osc_error *err);

/* Fills `row.changes` from the measurements and the results. */
void osc_candidate_explain(osc_candidate *candidate, const osc_candidate *baseline);

/* Such as "batch 1, a prompt of 128 and 32 new tokens". */
const char *osc_generation_text(osc_arena *arena, int64_t batch, int64_t prompt,
                                int64_t new_tokens);

/* The rows of the candidates, which it borrows. */
osc_comparison osc_candidates_comparison(osc_workspace *workspace, osc_candidates list,
                                         double margin);

#endif

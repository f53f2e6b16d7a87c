/* What `optimize` works on: one file, or the parts of a folder. Each part is rewritten and checked
 * by itself. All get the same rewrites, and are raced together. */
#ifndef OSC_WORKFLOWS_OPTIMIZE_PIPELINE_H
#define OSC_WORKFLOWS_OPTIMIZE_PIPELINE_H

#include "experiment/candidate.h"
#include "rewrite/half/half_plan.h"
#include "rewrite/quantize/plan.h"
#include "workflows/optimize/optimizer.h"
#include "workflows/optimize/output_folder.h"
#include "workflows/optimize/quality_gate.h"

/* A draft of each part. One to which no rewrite applies is the original. */
typedef struct {
    osc_rewrite_set chosen, allowed;
    osc_rewrite_set applied;  /* to any part */
    osc_bundle_result bundle; /* with the matches of all parts */
    osc_check_result check;   /* the worst of them */
    osc_quality quality;      /* if there is a limit on it */
    osc_draft parts[OSC_PARTS];
} osc_pipeline_draft;

typedef struct {
    osc_workspace *workspace;
    const osc_optimize_request *request;
    osc_optimize_result *result;
    osc_optimizer parts[OSC_PARTS]; /* the first is the decoder, or the only model */
    size_t part_count;
    osc_output_folder output; /* all zeros for a file */

    /* If a folder or a prompt flag calls for generations: the original, run as `generate` does.
     * Otherwise it is empty, and the only part's sampler chooses what is timed. */
    osc_candidates generator;
    osc_variant timed; /* the original, as it is raced */
    osc_pipeline_draft original;

    /* Where the time went in the latest profiles: of the original, and of a draft with these
     * rewrites. */
    osc_operator_shares original_shares, draft_shares;
    osc_rewrite_set profiled;

    osc_quality_gate gate;
    osc_quantization_plan plan;
    osc_half_plan half_plan;
    osc_str rounded_weights; /* the mapped file that the plan's levels point into */
} osc_pipeline;

/* pipeline_draft.c: as the functions of one part's draft. */
osc_status osc_pipeline_draft_make(osc_pipeline *p, osc_pipeline_draft *draft,
                                   osc_rewrite_set wanted, osc_error *err);
osc_status osc_pipeline_draft_check(osc_pipeline *p, osc_pipeline_draft *draft, osc_error *err);
void osc_pipeline_draft_discard(const osc_pipeline *p, osc_pipeline_draft *draft);

/* How the whole of it is run. */
osc_setup osc_pipeline_draft_setup(const osc_pipeline *p, const osc_pipeline_draft *draft);

/* The same as plain ONNX files, even where genai would run them. */
osc_setup osc_pipeline_draft_files(const osc_pipeline *p, const osc_pipeline_draft *draft);

/* The size of those, with their weights. */
int64_t osc_pipeline_draft_bytes(const osc_pipeline *p, const osc_pipeline_draft *draft);

/* pipeline_start.c: runs the original, and finds what is timed and what each part is checked on.
 * `generation` is NULL unless a folder or a flag calls for one. */
osc_status osc_pipeline_start(osc_pipeline *p, const osc_generation_request *generation,
                              osc_error *err);

/* timing.c */

/* The metrics that decide: a run's time, or a generation's first token and its step. */
#define OSC_EACH_DECIDING_METRIC(m, p)                                \
    for (int m = (p)->timed.generation ? OSC_FIRST_TOKEN : OSC_WHOLE; \
         m <= ((p)->timed.generation ? OSC_DECODE_STEP : OSC_WHOLE); m++)

/* Even after a failure, `variants` have the results of the rounds that were finished. */
osc_status osc_drafts_race(osc_pipeline *p, const osc_pipeline_draft *before,
                           const osc_pipeline_draft *after, osc_variant variants[2],
                           osc_error *err);

/* What a race says of its second variant's speed. */
osc_attempt_outcome osc_race_outcome(const osc_pipeline *p, const osc_variant *variant);

/* attribution.c: profiles the original and the draft, and fills the `estimated_speedups` of the
 * draft's rewrites. `*losers` gets those that clearly cost time and nowhere save any. */
osc_status osc_draft_find_losers(osc_pipeline *p, const osc_pipeline_draft *draft,
                                 osc_rewrite_set *losers, osc_error *err);

/* Fills the result's `remaining`, with a new profile unless the latest was of this draft. */
osc_status osc_draft_find_remaining_time(osc_pipeline *p, const osc_pipeline_draft *draft,
                                         osc_error *err);

/* selection.c: finds the rewrites to keep, and fills the result's attempts and rows. Whether or not
 * this succeeds, `*best` is the best model that has been proved. */
osc_status osc_pipeline_select(osc_pipeline *p, osc_rewrite_set chosen, osc_rewrite_set allowed,
                               osc_pipeline_draft *best, osc_error *err);

#endif

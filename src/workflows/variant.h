/* One side of a comparison: a model with its options, which can be raced, or an earlier result. */
#ifndef OSC_WORKFLOWS_VARIANT_H
#define OSC_WORKFLOWS_VARIANT_H

#include "experiment/ledger.h"
#include "report/views/comparison.h"
#include "workflows/generate/generating.h"

typedef struct {
    osc_options options; /* `setup.model` is the file */
    osc_compared result;

    osc_arena arena;
    osc_opened ports;
    osc_input_plan inputs;
    osc_feeds outputs; /* kept only of a baseline */
    bool wavers;       /* its outputs change from run to run */
    osc_generating *generating;
    osc_generated generated;
    osc_study study;
    osc_latency latency;
    osc_live live;
    osc_ledger ledger;
} osc_variant;

/* The first of a list is the baseline. */
typedef OSC_ARRAY(osc_variant *) osc_variants;

/* Adds a variant of the model at `path`, which has not been touched yet. The list lives in the
 * workspace, and must be closed. */
osc_status osc_variants_add(osc_workspace *workspace, osc_variants *list,
                            const osc_options *options, const char *path, const char *label,
                            osc_variant **out, osc_error *err);
void osc_variants_close(osc_variants *list);

/* Loads the model, finds it inputs, runs it once, and compares its outputs with those of
 * `baseline`, whose inputs it gets if they fit. `baseline` is NULL for the baseline itself. */
osc_status osc_variant_prepare(osc_workspace *workspace, osc_variant *variant,
                               const osc_variant *baseline, osc_texts *notes, osc_error *err);

/* Takes a variant out of all races, if `status` is its own failure and not the command's. */
osc_status osc_variant_bear(osc_variant *variant, osc_status status, const osc_error *err);

/* Races prepared variants. A variant may take part in any number of races. */
osc_status osc_variants_race(osc_workspace *workspace, osc_variants list,
                             const osc_race_rules *rules, double *other_cores, osc_error *err);

/* After a race: profiles each, and fills its study and ledger. The study's log is that of ORT's
 * optimizers. A variant that cannot be profiled gets an empty ledger, and a note. */
osc_status osc_variants_profile(osc_workspace *workspace, osc_variants list, osc_texts *notes,
                                osc_error *err);

/* Fills `result.changes` from the ledgers and the standings. */
void osc_variant_explain(osc_variant *variant, const osc_variant *baseline);

/* Such as "batch 1, a prompt of 128 and 32 new tokens". */
const char *osc_generation_text(osc_arena *arena, int64_t batch, int64_t prompt, int64_t fresh);

/* The results, for the views. */
osc_comparison osc_variants_results(osc_workspace *workspace, osc_variants list, double margin);

#endif

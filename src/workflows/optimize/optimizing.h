/* The state of one `optimize` command, which its steps share. */
#ifndef OSC_WORKFLOWS_OPTIMIZE_OPTIMIZING_H
#define OSC_WORKFLOWS_OPTIMIZE_OPTIMIZING_H

#include "experiment/analysis.h"
#include "rewrite/rewrite.h"
#include "workflows/optimize/optimize.h"

/* One version of the model, with what it gives on each sample. */
typedef struct {
    osc_arena arena;
    osc_model *model;
    osc_setup setup;
    osc_feeds *outputs;
} osc_draft_model;

typedef struct {
    const osc_optimize_request *options;
    osc_workspace *workspace;
    osc_analysis analysis; /* of the input */
    osc_runtime runtime;
    const char *version;
    osc_texts notes;

    osc_samples samples; /* of a plain model, the first is the one that is timed */
    osc_decoder_ports *decoder;
    double peak_bytes;

    const char *stage;  /* a folder beside the output, where drafts and copied data wait */
    osc_texts data;     /* the external files that are copied, relative to both models */
    osc_texts strays;   /* drafts that have to lie outside the stage */
    bool shares_data;   /* the output lies beside the input, and uses its external files */
    osc_status trouble; /* that a rewrite met while watching, and could not return */
    osc_error *err;
} osc_optimizing;

/* optimize_samples.c: chooses the runtime and the samples, and runs the input on them. */
osc_status osc_optimizing_sample(osc_optimizing *o, osc_draft_model *original, osc_error *err);

/* Runs a model on samples. `out` gets the outputs of each, in `arena`. */
osc_status osc_optimizing_run(osc_optimizing *o, const osc_setup *setup, const osc_samples *samples,
                              osc_arena *arena, osc_feeds *out, osc_error *err);

/* optimize_watch.c: the scene's `watcher` is the osc_optimizing. */
osc_watcher osc_optimizing_watch;

/* optimize_files.c. Drafts need the input's external data beside them. */
osc_status osc_stage_check(osc_optimizing *o, osc_error *err);
osc_status osc_stage_draft(osc_optimizing *o, const char **path, osc_error *err);

/* Puts the model at `path`, a draft or the input, in place as the output, after its data. */
osc_status osc_stage_publish(osc_optimizing *o, const char *path, osc_error *err);
void osc_stage_close(osc_optimizing *o);

#endif

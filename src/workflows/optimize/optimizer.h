/* What the stages of `optimize` share of one ONNX file. */
#ifndef OSC_WORKFLOWS_OPTIMIZE_OPTIMIZER_H
#define OSC_WORKFLOWS_OPTIMIZE_OPTIMIZER_H

#include "model/onnx/optimized_for.h"
#include "workflows/optimize/files.h"
#include "workflows/optimize/probes.h"
#include "workflows/optimize/samples.h"

/* One bit for each of `osc_rewrites`. */
typedef uint64_t osc_rewrite_set;
#define OSC_ALL_REWRITES UINT64_MAX
_Static_assert(OSC_REWRITE_COUNT < 64, "a set has a bit for each rewrite");

static inline osc_rewrite_set osc_set_of(uint32_t rewrite)
{
    return (osc_rewrite_set)1 << rewrite;
}

static inline bool osc_set_has(osc_rewrite_set set, uint32_t rewrite)
{
    return set >> rewrite & 1;
}

static inline bool osc_set_has_several(osc_rewrite_set set)
{
    return (set & (set - 1)) != 0;
}

#define OSC_EACH_REWRITE(r, set)                     \
    for (uint32_t r = 0; r < OSC_REWRITE_COUNT; r++) \
        if (osc_set_has(set, r))

static inline osc_rewrite_set osc_loading_rewrites(void)
{
    osc_rewrite_set set = 0;
    OSC_EACH_REWRITE (r, OSC_ALL_REWRITES)
        set |= osc_rewrites[r]->family == OSC_FAMILY_LOADING ? osc_set_of(r) : 0;
    return set;
}

/* Others that need allowing change only the interface. */
static inline bool osc_rewrite_changes_numbers(const osc_rewrite *rewrite)
{
    return rewrite->changes && !rewrite->keeps_numbers;
}

typedef struct {
    bool has_passed;
    osc_attempt_outcome failure; /* if it has not */
    const char *detail;
    osc_agreement agreement;   /* with the original's outputs, at its worst */
    double own_relative_error; /* as in osc_optimize_result */
} osc_check_result;

/* The input with some rewrites, or with none. */
typedef struct {
    osc_rewrite_set chosen, allowed; /* what was asked for */
    osc_rewrite_set applied;         /* which alone decides what the model is */
    osc_bundle_result bundle;
    osc_model_file file;     /* all zeros if it was not saved */
    osc_setup setup;         /* that runs the file */
    const char *why_unsaved; /* if ONNX Runtime was to save it, and could not */
    osc_check_result check;
} osc_draft;

/* How far two tensors of floats lie apart, in two measures. */
typedef struct {
    double largest; /* against the largest value */
    double rms;     /* against the root mean square of the values */
} osc_relative_errors;

/* What drafts are compared with. It is made for the first of them. */
typedef struct {
    bool is_made;
    const char *obstacle; /* why nothing can be checked, or NULL */
    osc_probes probes;
    osc_draft copy;   /* of the original, if it needs probes or seeds */
    osc_intern names; /* of the model's outputs, then of the probes */
    size_t output_count;
    osc_saved_outputs *outputs; /* for each sample; the sampler holds them */
    osc_relative_errors
        *own_errors;   /* for each name, once they were needed: see `own_relative_error` */
    size_t own_trials; /* how many of the ways to find those have been tried */
} osc_reference;

typedef struct {
    osc_workspace *workspace;
    const osc_optimize_request *request;
    osc_optimize_result *result;
    osc_model_part part;
    const char *name; /* within its folder, if that has other parts in use; otherwise NULL */
    osc_model *input;
    osc_optimized_for input_was_for;
    bool input_has_guard; /* see cpu_guard.h */
    osc_output_files files;
    osc_client client; /* holds the original's session until the samples are complete */
    osc_sampler sampler;
    osc_model_use use;
    osc_draft original;
    osc_reference reference;
    OSC_ARRAY(osc_draft) passed; /* the drafts that have passed the check, without their files */
} osc_optimizer;

/* progress.c: a line of progress that stays, on a terminal or not. */
void osc_tell_stage(osc_workspace *workspace, const char *format, ...) OSC_PRINTF(2);

/* The names of some rewrites, with commas between them. */
const char *osc_rewrite_set_text(osc_arena *arena, osc_rewrite_set set);

/* draft.c */

/* Where the drafts run. */
osc_target osc_optimizer_target(const osc_optimizer *o);

/* Opens the input afresh and prepares it. Close `*out` whether or not this succeeds. */
osc_status osc_optimizer_open_input(const osc_optimizer *o, osc_model **out, osc_error *err);

/* Fills a draft that has its `chosen` and `allowed`. It is saved only if some of the rewrites in
 * `wanted` apply. */
osc_status osc_draft_make(osc_optimizer *o, osc_draft *draft, osc_rewrite_set wanted,
                          osc_error *err);

/* The same for a draft that is always saved, and never published. Close `*model` whether or not
 * this succeeds. */
osc_status osc_draft_make_open(osc_optimizer *o, osc_draft *draft, osc_model **model,
                               osc_error *err);

/* The same model with the reference's seeds and probes. */
osc_status osc_draft_copy_for_check(osc_optimizer *o, const osc_draft *draft, osc_draft *out,
                                    osc_error *err);

/* The original with those too, and with `osc_probes_nudge`. It has no file if that finds nothing.
 */
osc_status osc_draft_nudged_original(osc_optimizer *o, osc_draft *out, osc_error *err);

/* The original's feeds, with the KV cache in the type that a draft with these rewrites takes. */
osc_feeds osc_draft_feeds(const osc_optimizer *o, osc_rewrite_set applied, const osc_feeds *feeds,
                          osc_arena *arena);

/* How a model runs while it is checked. CUDA's TF32 rounds the factors of each product to 11 bits,
 * which would drown the errors that the check looks for, so it is off there. */
osc_setup osc_setup_for_check(const osc_optimizer *o, osc_setup setup);

void osc_draft_discard(const osc_optimizer *o, osc_draft *draft);

/* storage.c */

/* What the draft's metadata says: the input's entries, and what its rewrites add to them. */
osc_optimized_for osc_draft_optimized_for(const osc_optimizer *o, const osc_draft *draft);

/* Fills the draft's `file` and `setup`. `model` has the draft's rewrites. */
osc_status osc_draft_save(osc_optimizer *o, osc_model *model, bool may_be_published,
                          osc_draft *draft, osc_error *err);

/* check.c: fills `draft->check`. A draft that does not pass is no failure. */
osc_status osc_draft_check(osc_optimizer *o, osc_draft *draft, osc_error *err);

/* timing.c: a draft run by itself, on what its sampler chose to time. */
osc_variant osc_draft_variant(const osc_optimizer *o, const osc_draft *draft, const char *label);

#endif

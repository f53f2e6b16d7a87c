/* From a model, profiles and logs to facts and findings. */
#ifndef OSC_EXPERIMENT_ANALYSIS_H
#define OSC_EXPERIMENT_ANALYSIS_H

#include "diagnose/rules/rules.h"
#include "runtime/workspace.h"

/* All zeros is an empty analysis. */
typedef struct {
    osc_arena arena;
    osc_model *source, *optimized; /* either may be NULL */
    osc_trace *trace;
    osc_timeline *timeline;
    osc_facts facts;
    osc_findings findings;
} osc_analysis;

/* Opens the user's model and samples its weights. If it is to be run, its external data must be
 * whole. */
osc_status osc_analysis_open_model(osc_analysis *analysis, const char *path, bool to_run,
                                   osc_error *err);

/* Whether any of the model's weights is notably subnormal. */
bool osc_analysis_has_subnormals(const osc_analysis *analysis);

/* Adds a profile or a log. */
osc_status osc_analysis_read(osc_analysis *analysis, const osc_workspace *workspace,
                             const char *path, osc_error *err);

/* Adds several, and shows its progress. */
osc_status osc_analysis_read_all(osc_analysis *analysis, const osc_workspace *workspace,
                                 const osc_texts *paths, osc_error *err);

/* Finds the runs in what was read, and gathers the facts of those selected. `live` is optional. */
osc_status osc_analysis_gather(osc_analysis *analysis, const osc_selection *selection,
                               const osc_live *live, osc_error *err);

/* Makes findings of the facts that were gathered. */
osc_status osc_analysis_check_rules(osc_analysis *analysis, osc_error *err);

/* Does both. */
osc_status osc_analysis_diagnose(osc_analysis *analysis, const osc_selection *selection,
                                 const osc_live *live, osc_error *err);

/* Drops all but the source model. */
void osc_analysis_forget(osc_analysis *analysis);

void osc_analysis_close(osc_analysis *analysis);

#endif

/* From a model, profiles and logs to findings and views: what `profile` and `report` share. */
#ifndef OSC_WORKFLOWS_STUDY_H
#define OSC_WORKFLOWS_STUDY_H

#include "workflows/commands.h"

/* All zeros is an empty study. */
typedef struct {
    osc_arena arena;
    osc_model *source, *optimized; /* either may be NULL */
    osc_trace *trace;
    osc_timeline *timeline;
    osc_facts facts;
    osc_findings findings;
} osc_study;

/* Opens the user's model and samples its weights. If it is to be run, its external data must be
 * whole. */
osc_status osc_study_open_model(osc_study *study, const char *path, bool to_run,
                                const osc_options *options, osc_error *err);

/* Whether any of the model's weights is notably subnormal. */
bool osc_study_has_subnormals(const osc_study *study);

/* Adds a profile or a log. */
osc_status osc_study_read(osc_study *study, const char *path, const osc_options *options,
                          const osc_task *task, osc_error *err);

/* Finds the runs in what was read, and gathers the facts of those selected. `live` is optional. */
osc_status osc_study_gather(osc_study *study, const osc_selection *selection, const osc_live *live,
                            osc_error *err);

/* The same, and diagnoses them. */
osc_status osc_study_analyse(osc_study *study, const osc_selection *selection, const osc_live *live,
                             osc_error *err);

osc_view osc_study_view(osc_study *study, const osc_options *options, osc_report *report);

/* Adds every section that any trace has. */
osc_status osc_study_add_views(const osc_study *study, const osc_view *view, osc_error *err);

/* All of `ortscope report`, on what the study has read already and on the files in `options`. */
osc_status osc_study_report(osc_study *study, const osc_options *options, const osc_task *task,
                            osc_report *report, osc_error *err);

/* Drops all but the source model. */
void osc_study_forget(osc_study *study);

void osc_study_close(osc_study *study);

#endif

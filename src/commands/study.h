/* From profile files to the views of them: the part that `profile` and `report` share. */
#ifndef OSC_COMMANDS_STUDY_H
#define OSC_COMMANDS_STUDY_H

#include "commands/commands.h"

/* All zeros is an empty study. */
typedef struct {
    osc_arena arena;
    osc_trace *trace;
    osc_timeline *timeline;
    osc_tally tally;
} osc_study;

/* Adds a profile. */
osc_status osc_study_read(osc_study *study, const char *path, const osc_options *options,
                          const osc_task *task, osc_error *err);

/* Finds the runs in what was read, and sums those selected. */
osc_status osc_study_analyse(osc_study *study, const osc_selection *selection, osc_error *err);

osc_view osc_study_view(osc_study *study, const osc_options *options, osc_report *report);

/* Adds every section that any trace has. */
osc_status osc_study_add_views(const osc_view *view, osc_error *err);

void osc_study_close(osc_study *study);

#endif

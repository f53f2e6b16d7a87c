/* What `tune` tried. */
#ifndef OSC_REPORT_VIEWS_TUNE_TRIALS_H
#define OSC_REPORT_VIEWS_TUNE_TRIALS_H

#include "report/report.h"
#include "workflows/tune/tune.h"

/* The `trials` list, and its table. */
void osc_view_tune_trials(osc_report *report, const osc_tune_result *result);

#endif

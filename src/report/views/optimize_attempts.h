/* The rewrites that `optimize` tried, and why each was kept or not. */
#ifndef OSC_REPORT_VIEWS_OPTIMIZE_ATTEMPTS_H
#define OSC_REPORT_VIEWS_OPTIMIZE_ATTEMPTS_H

#include "report/views/optimize.h"

/* The `rewrites` list, with its table and the reasons for those that were not kept. */
void osc_view_optimize_attempts(osc_report *report, const osc_optimize_result *result);

/* For the HTML page, which opens with them. */
void osc_view_kept_rewrites(osc_report *report, const osc_optimize_result *result);

#endif

/* The report of `optimize`. */
#ifndef OSC_REPORT_VIEWS_OPTIMIZE_H
#define OSC_REPORT_VIEWS_OPTIMIZE_H

#include "report/views/comparison.h"
#include "workflows/optimize/optimize.h"

void osc_view_optimize(osc_report *report, const osc_screen *screen,
                       const osc_optimize_result *result);

/* Only the `rewrites` list, with its table and the reasons for those that were not kept. */
void osc_view_optimize_attempts(osc_report *report, const osc_optimize_result *result);

#endif

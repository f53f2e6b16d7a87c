/* The files that `optimize` wrote, and how to load them. */
#ifndef OSC_REPORT_VIEWS_OPTIMIZE_OUTPUT_H
#define OSC_REPORT_VIEWS_OPTIMIZE_OUTPUT_H

#include "report/report.h"
#include "workflows/optimize/optimize.h"

void osc_view_optimize_output(osc_report *report, const osc_optimize_result *result);

#endif

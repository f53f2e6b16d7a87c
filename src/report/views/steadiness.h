/* Tells what the machine did to a measurement from what the model and the profiler did. */
#ifndef OSC_REPORT_VIEWS_STEADINESS_H
#define OSC_REPORT_VIEWS_STEADINESS_H

#include "report/views/views.h"

/* The `profiler` record and its line. */
void osc_view_profiler_cost(osc_report *report, const osc_tally *tally, double unprofiled_ns);

/* Notes on runs that changed speed, or did not have a core to themselves. */
void osc_view_steadiness(osc_report *report, const osc_live *live);

#endif

/* The sections of `optimize`'s report that a limit on quality adds. */
#ifndef OSC_REPORT_VIEWS_OPTIMIZE_QUALITY_H
#define OSC_REPORT_VIEWS_OPTIMIZE_QUALITY_H

#include "report/views/optimize.h"

/* Such as ", at cosine 0.9971", for the headline. Empty without a limit. */
const char *osc_quality_clause(osc_arena *arena, const osc_optimize_result *result);

void osc_view_optimize_quality(osc_report *report, const osc_optimize_result *result,
                               osc_metric metric);

#endif

/* What `optimize` changed, what each family of rewrites gained, and where the remaining time goes.
 */
#ifndef OSC_REPORT_VIEWS_OPTIMIZE_GAINS_H
#define OSC_REPORT_VIEWS_OPTIMIZE_GAINS_H

#include "report/views/optimize.h"

void osc_view_optimize_gains(osc_report *report, const osc_optimize_result *result,
                             osc_metric metric);

#endif

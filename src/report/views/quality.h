/* How close a model's outputs are to the original's. */
#ifndef OSC_REPORT_VIEWS_QUALITY_H
#define OSC_REPORT_VIEWS_QUALITY_H

#include "experiment/quality/quality.h"
#include "report/report.h"

/* Call it once for each variant; they share the tables. */
void osc_view_quality(osc_report *report, const char *variant_label, const osc_quality *quality);

#endif

/* Measures the quality of each variant against the baseline. */
#ifndef OSC_WORKFLOWS_COMPARE_QUALITY_CHECK_H
#define OSC_WORKFLOWS_COMPARE_QUALITY_CHECK_H

#include "experiment/quality/meter.h"
#include "workflows/compare/compare.h"

/* Opens a meter if there are limits, so that what cannot be gated is refused before the race. The
 * caller closes `*meter`, which is NULL otherwise. */
osc_status osc_quality_check_start(osc_workspace *workspace, const osc_quality_limits *limits,
                                   osc_candidates all, osc_meter **meter, osc_error *err);

/* After the race. With a meter, every variant that ran is measured on all requests. With none but
 * with data, those whose outputs differ are measured on a sample. */
osc_status osc_quality_check_finish(osc_workspace *workspace, osc_meter *meter, osc_candidates all,
                                    osc_variant_qualities *out, osc_texts *notes, osc_error *err);

#endif

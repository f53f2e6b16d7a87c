/* The report of `optimize`. */
#ifndef OSC_REPORT_VIEWS_OPTIMIZE_H
#define OSC_REPORT_VIEWS_OPTIMIZE_H

#include "report/views/comparison.h"
#include "workflows/optimize/optimize.h"

static inline osc_interval osc_speedup(const osc_race_result *results, osc_metric metric)
{
    return osc_interval_inverse(results[metric].ratio);
}

static inline osc_metric osc_main_metric(const osc_optimize_result *r)
{
    return r->prompt_tokens ? OSC_DECODE_STEP : OSC_WHOLE;
}

static inline bool osc_result_has_encoder(const osc_optimize_result *r)
{
    return r->folder && r->folder->parts[OSC_PART_ENCODER];
}

static inline bool osc_attempt_found_something(const osc_attempt *attempt)
{
    return attempt->matching.matches || attempt->matching.near_misses;
}

void osc_view_optimize(osc_report *report, const osc_screen *screen,
                       const osc_optimize_result *result);

#endif

/* Makes the plan for the quantize rewrite: calibrate, round, time each level, and search. */
#ifndef OSC_WORKFLOWS_OPTIMIZE_QUANTIZING_H
#define OSC_WORKFLOWS_OPTIMIZE_QUANTIZING_H

#include "workflows/optimize/pipeline.h"
#include "workflows/optimize/upgrades.h"

/* Each stage fails with OSC_REFUSED, or as a worker does, if its model does not run. */

/* calibration.c: lists the layers of a model with these rewrites, and rounds their weights. */
osc_status osc_calibrate(osc_pipeline *p, osc_rewrite_set chosen, osc_rewrite_set allowed,
                         osc_error *err);

/* level_times.c: fills the times of each layer's trade, and drops the slow levels. */
osc_status osc_time_levels(osc_pipeline *p, const osc_pipeline_draft *switchable,
                           osc_layer_trade *trades, osc_error *err);

/* The input of a switchable draft. It borrows `levels` and `count`. */
osc_feed osc_levels_feed(const int64_t *levels, int64_t *count);

/* level_search.c: fills the losses, and chooses each layer's level. */
osc_status osc_search_levels(osc_pipeline *p, const osc_pipeline_draft *switchable,
                             osc_layer_trade *trades, osc_error *err);

/* quantizing.c: all of it. `*outcome` stays as it is if some layer is to be quantized, and else
 * says why none is. */
osc_status osc_plan_quantization(osc_pipeline *p, osc_rewrite_set chosen, osc_rewrite_set allowed,
                                 osc_attempt_outcome *outcome, const char **detail, osc_error *err);

/* Goes to the safer levels, which the search chose before anything was judged. False if they
 * quantize nothing, or are in use already. */
bool osc_plan_falls_back(osc_pipeline *p);

#endif

/* Enters into the result what each draft that is kept has gained. */
#ifndef OSC_WORKFLOWS_OPTIMIZE_GAINS_H
#define OSC_WORKFLOWS_OPTIMIZE_GAINS_H

#include "workflows/optimize/pipeline.h"

osc_agreement osc_tokens_of_race(const osc_pipeline *p, const osc_variant variants[2]);

/* Adds a step to the result, if it has a limit on quality. */
void osc_record_step(osc_pipeline *p, const char *label, const osc_pipeline_draft *draft);

/* The second variant is the latest step. The first is the original, or else the step before. */
void osc_record_win(osc_pipeline *p, const osc_variant variants[2], bool is_against_original);

#endif

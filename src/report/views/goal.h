/* Words for what a goal gains and costs, which `tune` and `optimize` share. */
#ifndef OSC_REPORT_VIEWS_GOAL_H
#define OSC_REPORT_VIEWS_GOAL_H

#include "report/views/comparison.h"

/* For the load or the memory, such as "gives its first answer after 21.0 ms, in place of 60.2 ms".
 */
const char *osc_cost_gain_text(osc_arena *arena, osc_goal goal, const osc_variant *before,
                               const osc_variant *after);

/* What that does to a run, such as "a run is 1.20 times slower". */
const char *osc_time_cost_text(osc_arena *arena, const osc_variant *after);

/* A line each for the load, the first answer and the peak, before and after. */
void osc_view_cost_changes(osc_report *report, const osc_variant *before, const osc_variant *after);

/* Warns that the model at `path` is right only where it was made. `was_tied` says that its input
 * was so already. */
void osc_view_tie(osc_report *report, const char *path, const char *tied_to, bool was_tied);

#endif

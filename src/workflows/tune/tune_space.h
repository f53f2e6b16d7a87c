/* The settings that tuning tries. At most one value of each is kept. */
#ifndef OSC_WORKFLOWS_TUNE_TUNE_SPACE_H
#define OSC_WORKFLOWS_TUNE_TUNE_SPACE_H

#include "experiment/race_result.h"
#include "runtime/protocol/protocol.h"

/* Powers of two up to the cores, and the cores, but not the count that is in effect. */
osc_texts osc_tune_threads(osc_arena *arena, const osc_setup *setup, int cores);

/* The others that apply to this goal, provider and release, and differ from the set-up. */
osc_texts osc_tune_settings(osc_arena *arena, osc_goal goal, const osc_setup *setup,
                            const char *version, int cores);

#endif

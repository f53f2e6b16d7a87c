/* A setting is one KEY=VALUE that changes how a model is run, as --vary spells it: ort, ep,
 * threads, opt-level, execution-mode, arena, memory-pattern, kernels, dim.NAME, fix-dim.NAME,
 * config.KEY, ep-option.KEY or env.NAME.
 */
#ifndef OSC_EXPERIMENT_SETTINGS_H
#define OSC_EXPERIMENT_SETTINGS_H

#include "base/parse.h"
#include "experiment/request.h"

enum { OSC_MOST_THREADS = 4096 };

/* The flags of the same names use these too. */
osc_value_parser osc_parse_threads;        /* int */
osc_value_parser osc_parse_level;          /* int */
osc_value_parser osc_parse_execution_mode; /* bool: true for "parallel" */
osc_value_parser osc_parse_dim;            /* osc_dims */
osc_value_parser osc_parse_fixed_dims;     /* osc_texts */

/* Each as NAME=N, but for a name that could not be read back. */
osc_texts osc_dims_as_pairs(osc_arena *arena, const osc_dims *dims);

/* Changes `run` alone, also if it is a copy that shares its lists. */
osc_status osc_setting_apply(osc_arena *arena, const char *setting, osc_run_request *run,
                             osc_error *err);

#endif

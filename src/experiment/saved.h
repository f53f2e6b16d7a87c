/* Reads a report that ortscope saved as JSON. */
#ifndef OSC_EXPERIMENT_SAVED_H
#define OSC_EXPERIMENT_SAVED_H

#include "experiment/time_shares.h"

/* The version of the JSON report that is written, and the newest that can be read. */
enum { OSC_SCHEMA = 1 };

/* Succeeds with `*is_report` false for a file of any other kind. */
osc_status osc_import_saved(osc_arena *arena, const char *path, osc_measurement *out,
                            bool *is_report, osc_error *err);

#endif

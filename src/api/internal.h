/* What the files of the public API share. */
#ifndef OSC_API_INTERNAL_H
#define OSC_API_INTERNAL_H

#include "base/error.h"

#include <ortscope.h>

/* The public form of a status. On failure, copies the message to `out` unless that is NULL. */
ortscope_status osc_api_result(osc_status status, const osc_error *err, ortscope_error *out);

/* Reads the trace at `path`, which reports call `name`. The file may be removed afterwards. */
osc_status osc_api_trace_open(const char *path, const char *name, ortscope_trace **out,
                              osc_error *err);

#endif

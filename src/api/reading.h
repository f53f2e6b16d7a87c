/* What the files that read traces and reports share. */
#ifndef OSC_API_READING_H
#define OSC_API_READING_H

#include "api/internal.h"
#include "os/locale.h"
#include "trace/trace.h"

struct ortscope_trace {
    osc_trace *events;
    osc_str file; /* its bytes, which outlast its name; `at` is NULL if it was a pipe */
};

#endif

/* Copies the events of one of ORT's profiles into a capture, onto its clock. */
#ifndef OSC_TRACE_IMPORT_SPLICE_H
#define OSC_TRACE_IMPORT_SPLICE_H

#include "io/writer.h"

/* A call of the application, on the profile's own clock. */
typedef struct {
    int64_t from_ns, until_ns;
    int64_t thread; /* or 0 for any */
} osc_span;

typedef struct {
    size_t part; /* the events' `pid` */
    int64_t shift_ns;
    const osc_span *spans; /* by start; if there are any, only events inside them are wanted */
    size_t span_count;
} osc_splice;

typedef struct {
    size_t runs;
    int64_t end_ns; /* of the last event, on the profile's clock */
    bool cut, capped;
} osc_spliced;

/* Each event is written after a comma and a line break. */
osc_status osc_splice_profile(osc_writer *out, const char *path, const osc_splice *how,
                              osc_spliced *result, osc_error *err);

#endif

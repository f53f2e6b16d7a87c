/* Reads the lines of ONNX Runtime's log, whatever a logger has put in front of them. */
#ifndef OSC_TRACE_IMPORT_LOG_H
#define OSC_TRACE_IMPORT_LOG_H

#include "trace/trace.h"

/* Set `trace`, and leave the rest zero. */
typedef struct {
    osc_trace *trace;
    size_t lines_of_ort; /* that can only have come from ORT */
    const char *placing; /* the provider whose nodes are being listed */
    size_t left_to_place;
    const char *running_op, *running_node; /* in JSEP; NULL before the first */
    osc_intern seen;
    osc_buf line;
    osc_arena arena; /* for the caller to finish */
} osc_log_reader;

void osc_log_add_line(osc_log_reader *reader, osc_str raw);

#endif

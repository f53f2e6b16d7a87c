/* What ONNX Runtime's log said. Texts are never NULL, and live in the trace's arena. */
#ifndef OSC_TRACE_LOG_H
#define OSC_TRACE_LOG_H

#include "base/intern.h"

/* A node, and one thing that was logged about it. */
typedef struct {
    const char *op, *node, *detail;
} osc_log_entry;

typedef OSC_ARRAY(osc_log_entry) osc_log_entries;

typedef struct {
    const char *provider;
    size_t nodes;
} osc_log_count;

typedef struct {
    const char *file;                   /* the first log that was read, or NULL */
    OSC_ARRAY(osc_log_count) providers; /* how many nodes each took */
    osc_log_entries placements;         /* detail: the provider */
    osc_log_entries refusals;           /* detail: why a provider left the node to the CPU */
    osc_log_entries attention;          /* detail: the SdpaKernel of a debug line */
    osc_texts missing_providers;        /* asked for, and not available */
    osc_log_entries errors; /* detail: ORT's words; an error in a run has its node and operator */
    size_t errors_before_load; /* how many of those came before the latest session that loaded */
    size_t unfinished_loads;   /* sessions whose initialization began, and did not end well */
    size_t copies_to_host, copies_from_host;
    size_t warned_copies; /* the Memcpy nodes that its warning counts, of the graph with the most */
    size_t slow_convolutions; /* cuDNN's fallback mode */
    osc_intern shader_keys;
    osc_log_entries key_owners; /* for each key, the node that first used it, if that is logged */
    osc_ids dispatches;         /* ids in `shader_keys`, in order */
    bool of_jsep;               /* onnxruntime-web's JavaScript provider wrote them */
} osc_log;

/* The number of placed nodes that are compiled partitions. */
size_t osc_logged_partitions(const osc_log *log);

#endif

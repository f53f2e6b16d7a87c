/* Finds or fetches builds of ONNX Runtime, and tries each provider that they list. */
#ifndef OSC_WORKFLOWS_RUNTIMES_RUNTIMES_H
#define OSC_WORKFLOWS_RUNTIMES_RUNTIMES_H

#include "runtime/runtimes.h"

/* All zeros lists every build on this machine. */
typedef struct {
    const char *ort;   /* look only at this release, library or folder */
    const char *ep;    /* with CUDA or TensorRT, a release means its GPU build */
    osc_texts install; /* releases to fetch and look at, in place of the others */
} osc_runtimes_request;

typedef struct {
    osc_runtime runtime;
    const char *error;   /* why it does not load, or NULL */
    const char *version; /* NULL if it does not load */
    osc_texts working_providers, failing_providers;
    osc_texts reasons; /* why CUDA or TensorRT fails in a build for them */
} osc_checked_runtime;

typedef struct {
    OSC_ARRAY(osc_checked_runtime) builds; /* the first that loads is the preferred one */
    size_t usable;
    bool were_named; /* by the request, so there may be others */
} osc_runtimes_result;

/* The result lives in the workspace. */
osc_status osc_runtimes_check(osc_workspace *workspace, const osc_runtimes_request *request,
                              osc_runtimes_result *result, osc_error *err);

#endif

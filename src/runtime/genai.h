/* Finds or fetches onnxruntime-genai. */
#ifndef OSC_RUNTIME_GENAI_H
#define OSC_RUNTIME_GENAI_H

#include "runtime/runtimes.h"

#define OSC_PINNED_GENAI "0.18.0"

typedef struct {
    const char *path;
    const char *version, *least_ort; /* from its wheel's metadata, or NULL */
} osc_genai_build;

/* `choice` is a release, a library or its folder. NULL means the active Python's, else the pinned
 * release. Where provider `ep` needs a GPU build, only such a build will do. */
osc_status osc_genai_choose(osc_workspace *workspace, const char *choice, const char *ep,
                            osc_genai_build *out, osc_error *err);

/* Fails if the build needs a newer ONNX Runtime: it would call past the end of an older one's
 * table. */
osc_status osc_genai_check_fit(const osc_genai_build *build, const char *ort_version,
                               osc_error *err);

#endif

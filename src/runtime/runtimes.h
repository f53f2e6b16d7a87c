/* Finds ONNX Runtime libraries on this machine, and fetches official releases. */
#ifndef OSC_RUNTIME_RUNTIMES_H
#define OSC_RUNTIME_RUNTIMES_H

#include "runtime/workspace.h"

/* What `runtimes install` fetches when it is given no release. */
#define OSC_PINNED_RELEASE "1.32.0"

#define OSC_OLDEST_RELEASE "1.13.0"
#define OSC_OLDEST_WHEEL "1.19.0" /* that holds the C library */

typedef struct {
    const char *path;
    const char *origin; /* "--ort", "ORTSCOPE_ORT", "python", "conda", "system" or "cache" */
} osc_runtime;

typedef OSC_ARRAY(osc_runtime) osc_runtimes;

/* Every library found, in the order in which they are preferred. Results live in the workspace. */
osc_status osc_runtimes_list(osc_workspace *workspace, osc_runtimes *out, osc_error *err);

/* The runtimes that `choice` allows, best first: a release, which is fetched if need be, a file or
 * a folder. NULL means the default. Succeeds only with at least one. */
osc_status osc_runtimes_choose(osc_workspace *workspace, const char *choice, osc_runtimes *out,
                               osc_error *err);

/* The library that `choice` means for provider `ep`, which is NULL for the CPU: for CUDA and
 * TensorRT, a release means its GPU build. `flag` is for messages. */
osc_status osc_runtime_resolve(osc_workspace *workspace, const char *choice, const char *flag,
                               const char *ep, const char **path, osc_error *err);
bool osc_needs_gpu_build(const char *ep);

/* Where the releases for that provider are kept. NULL if there is no home. */
const char *osc_release_cache(osc_arena *arena, const char *ep);

/* Whether `text` is a release number such as 1.24.3. */
bool osc_is_release(const char *text);

/* The library in a folder, or in one of the places where a package keeps it. NULL if none. */
const char *osc_runtime_in_folder(osc_arena *arena, const char *folder);

/* Where fetched packages of a kind are kept, such as "runtimes". NULL if there is no home. */
const char *osc_cache_folder(osc_arena *arena, const char *kind);

/* The folder of a package that `python3` would import, or NULL. */
const char *osc_python_package(osc_workspace *workspace, const char *name);

/* Each fetches a release into `destination`, which appears whole or not at all. */
osc_status osc_genai_fetch(osc_workspace *workspace, const char *release, const char *destination,
                           osc_error *err);
osc_status osc_tokenizers_fetch(osc_workspace *workspace, const char *release,
                                const char *destination, osc_error *err);
osc_status osc_gpu_runtime_fetch(osc_workspace *workspace, const char *release,
                                 const char *destination, osc_error *err);
osc_status osc_runtime_fetch(osc_workspace *workspace, const char *release, const char *destination,
                             osc_error *err);

#endif

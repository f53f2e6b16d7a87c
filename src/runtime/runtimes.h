/* Finds ONNX Runtime libraries on this machine, and fetches official releases. */
#ifndef OSC_RUNTIME_RUNTIMES_H
#define OSC_RUNTIME_RUNTIMES_H

#include "runtime/cuda_libraries.h"
#include "runtime/package.h"

/* What `runtimes install` fetches when it is given no release. */
#define OSC_PINNED_RELEASE "1.32.0"

#define OSC_OLDEST_RELEASE "1.13.0"
#define OSC_OLDEST_WHEEL "1.19.0" /* that holds the C library */

typedef struct {
    const char *path;
    const char *origin; /* "--ort", "ORTSCOPE_ORT", "python", "conda", "system" or "cache" */
    const osc_cuda_libraries *cuda; /* of a build for CUDA, once a worker has started on it */
} osc_runtime;

typedef OSC_ARRAY(osc_runtime) osc_runtimes;

/* Every library found, in the order in which they are preferred. Results live in the workspace. */
osc_status osc_runtimes_list(osc_workspace *workspace, osc_runtimes *out, osc_error *err);

/* The runtimes that `choice` allows, best first: a release, which is fetched if need be, a file or
 * a folder. NULL means the default. If provider `ep` needs a GPU build, a release means that build,
 * and those that have the provider come first. Succeeds only with at least one. */
osc_status osc_runtimes_choose(osc_workspace *workspace, const char *choice, const char *ep,
                               osc_runtimes *out, osc_error *err);

/* False if provider `ep` needs a GPU build, and this is none. */
bool osc_runtime_suits(osc_arena *arena, const char *path, const char *ep);

/* The one library that `choice` means for provider `ep`. `flag` is for messages. */
osc_status osc_runtime_resolve(osc_workspace *workspace, const char *choice, const char *flag,
                               const char *ep, const char **path, osc_error *err);

/* Where the releases for that provider are kept. NULL if there is no home. */
const char *osc_release_cache(osc_arena *arena, const char *ep);

/* Whether `text` is a release number such as 1.24.3. */
bool osc_is_release(const char *text);

/* Each fetches a release into `destination`, which appears whole or not at all. */
osc_status osc_genai_fetch(osc_workspace *workspace, const char *wheel, const char *release,
                           const char *destination, osc_error *err);
osc_status osc_tokenizers_fetch(osc_workspace *workspace, const char *release,
                                const char *destination, osc_error *err);
osc_status osc_gpu_runtime_fetch(osc_workspace *workspace, const char *release,
                                 const char *destination, osc_error *err);
osc_status osc_runtime_fetch(osc_workspace *workspace, const char *release, const char *destination,
                             osc_error *err);

/* Fetches those of NVIDIA's libraries that a build for CUDA `major` needs and this machine lacks.
 */
osc_status osc_cuda_libraries_fetch(osc_workspace *workspace, const char *runtime_path, int major,
                                    osc_error *err);

#endif

/* Finds NVIDIA's libraries for a build of ONNX Runtime, whose CUDA provider does not say where they
 * are. */
#ifndef OSC_RUNTIME_CUDA_LIBRARIES_H
#define OSC_RUNTIME_CUDA_LIBRARIES_H

#include "runtime/workspace.h"

/* The first release whose Python package has preload_dlls(). */
#define OSC_PRELOAD_SINCE "1.21"

typedef struct {
    const char *name;    /* that the provider asks for, such as "libcudnn.so.9" */
    const char *title;   /* such as "cuDNN" */
    const char *package; /* on PyPI */
    const char *version; /* that pip is asked for, such as "~=9.0" */
    int megabytes;       /* of the package, roughly; 0 if we do not fetch it */
    const char *path;    /* NULL if this machine lacks it */
} osc_cuda_library;

typedef struct {
    int major; /* CUDA's version */
    OSC_ARRAY(osc_cuda_library) libraries;
    const char *search_path; /* for OSC_LIBRARY_PATH_VARIABLE; NULL if its value will do */
    bool lie_beside_wheel;   /* so that preload_dlls() makes that path needless, but for TensorRT */
} osc_cuda_libraries;

/* Whether provider `ep`, which may be NULL, is in the GPU builds alone. */
bool osc_needs_gpu_build(const char *ep);

/* The file of provider `ep`, CUDA or TensorRT, beside ORT's library. NULL if there is none. */
const char *osc_gpu_provider_file(osc_arena *arena, const char *runtime_path, const char *ep);

/* The major version of CUDA that a build needs, or 0 if it has no CUDA provider. */
int osc_cuda_major_of(osc_arena *arena, const char *runtime_path);

/* Looks beside the build's own wheel, as Python's preload_dlls() does, and then on the user's path,
 * on Python's path, in the system's folders, in conda's, in CUDA's toolkits and in our cache. */
osc_cuda_libraries osc_cuda_libraries_find(osc_workspace *workspace, const char *runtime_path,
                                           int major);

/* Where a library's package is kept once it has been fetched. NULL if there is no home. */
const char *osc_cuda_package_folder(osc_arena *arena, int major, const char *package);

#endif

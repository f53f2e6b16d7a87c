/* Names the cause when a worker fails for want of a driver, a device, its memory or a library. */
#ifndef OSC_RUNTIME_CUDA_TROUBLE_H
#define OSC_RUNTIME_CUDA_TROUBLE_H

#include "runtime/cuda_libraries.h"

#define OSC_DRIVER_ADVICE \
    "install it, so that `nvidia-smi` lists the GPU, or start the container with `--gpus all`"

typedef struct {
    const char *runtime_path, *version;
    const osc_cuda_libraries *cuda;
    const char *doing, *model; /* such as "loading" and "model.onnx" */
    const char *words;         /* ORT's error, or the last output of a worker that died */
} osc_cuda_failure;

/* Fails with OSC_RUNTIME if the words tell of such trouble, and otherwise leaves `err` alone. */
osc_status osc_cuda_trouble(osc_workspace *workspace, const osc_cuda_failure *failure,
                            osc_error *err);

/* Fails with the words for a driver that is missing, or too old for CUDA `major`. */
osc_status osc_cuda_driver_trouble(const char *version, int major, osc_error *err);

#endif

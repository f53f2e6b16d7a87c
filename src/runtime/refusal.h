/* Puts ONNX Runtime's errors into words that name the cause and the next step. */
#ifndef OSC_RUNTIME_REFUSAL_H
#define OSC_RUNTIME_REFUSAL_H

#include "runtime/protocol/protocol.h"

/* ORT's message on one line, without its source paths and C++ signatures. */
const char *osc_refusal_gist(osc_arena *arena, const char *message);

/* Each wraps the gist that `err` holds, and returns the status to fail with. */
osc_status osc_refusal_of_provider(const char *version, const osc_setup *setup, osc_error *err);
osc_status osc_refusal_of_model(const char *version, const osc_setup *setup, osc_error *err);

/* For CUDA or TensorRT in a build, at `path`, that lacks the provider's library. */
osc_status osc_refusal_of_cpu_build(const char *version, const char *path, const osc_setup *setup,
                                    osc_error *err);

#endif

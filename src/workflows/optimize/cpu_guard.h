/* Makes a model in ONNX Runtime's blocked layout fail on a CPU whose blocks have another size. It
 * would otherwise run there, and give wrong results. */
#ifndef OSC_WORKFLOWS_OPTIMIZE_CPU_GUARD_H
#define OSC_WORKFLOWS_OPTIMIZE_CPU_GUARD_H

#include "base/error.h"
#include "model/graph/graph.h"

/* `model` is as it was read, since settling drops the guard. */
bool osc_has_cpu_guard(const osc_model *model);

/* `path` is a draft that was made for this machine. It stays as it is
 * if it has no node in that layout. */
osc_status osc_add_cpu_guard(const char *path, osc_error *err);

#endif

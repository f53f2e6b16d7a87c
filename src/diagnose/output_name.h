/* The output that a printed `ortscope optimize` command names. */
#ifndef OSC_DIAGNOSE_OUTPUT_NAME_H
#define OSC_DIAGNOSE_OUTPUT_NAME_H

#include "base/text.h"

/* A name in the current folder, such as "optimized.onnx", which is never that of `input`. It starts
 * with `prefix`, and is quoted for the shell. */
const char *osc_optimized_name(osc_arena *arena, const char *input, bool is_folder,
                               const char *prefix);

#endif

/* What a model's metadata says of the provider and the machine that it was optimized for. The keys
 * are a stored format: see docs/optimizing.md. */
#ifndef OSC_MODEL_ONNX_OPTIMIZED_FOR_H
#define OSC_MODEL_ONNX_OPTIMIZED_FOR_H

#include "model/graph/graph.h"

/* The operators of ONNX Runtime's blocked layout, whose blocks are as wide as a CPU's vectors. */
#define OSC_BLOCKED_DOMAIN "com.microsoft.nchwc"

/* Each is NULL where it does not apply. */
typedef struct {
    const char *target;   /* the provider of the latest `optimize` that changed it */
    const char *cpu_only; /* the changes that suit only the CPU, with ", " between them */
    const char *tied_to;  /* the release, provider and CPU on which alone it is right */
} osc_optimized_for;

/* Where the metadata is silent, as in what earlier releases wrote, the operators may tell.
 * `model` may be NULL. */
osc_optimized_for osc_optimized_for_read(osc_arena *arena, const osc_model *model);

/* The model will be saved with these entries, beside the others of its file. */
void osc_optimized_for_write(osc_model *model, osc_optimized_for entries);

bool osc_model_has_blocked_layout(const osc_model *model);

#endif

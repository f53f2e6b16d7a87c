/* Notices that a model which was optimized for the CPU is to run on a device. */
#ifndef OSC_EXPERIMENT_CPU_MODEL_H
#define OSC_EXPERIMENT_CPU_MODEL_H

#include "runtime/protocol/protocol.h"

/* Adds a note if so, unless `notes` has it already. `path` is the user's file or folder, and
 * `setup` names the provider. A model that cannot be read is left for the command to report. */
void osc_note_cpu_model(osc_arena *arena, const char *path, const osc_setup *setup,
                        osc_texts *notes);

#endif

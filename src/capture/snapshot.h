/* Tells whether loading a model again would give a session with the same results as the first. */
#ifndef OSC_CAPTURE_SNAPSHOT_H
#define OSC_CAPTURE_SNAPSHOT_H

#include <ortscope.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct osc_snapshot osc_snapshot;

/* Notes the state of the model's file and of all its external data. Call it before the session is
 * created, with a `path` or else with the model's `bytes`. Returns NULL if a second session might
 * differ even with the same files, as when the model draws random numbers. */
ORTSCOPE_API osc_snapshot *ortscope_hook_snapshot(const char *path, const void *bytes, size_t size);

/* Whether no file has changed since. False for NULL. */
bool osc_snapshot_is_current(const osc_snapshot *snapshot);

/* Whether the model imports a domain that is not one of ONNX Runtime's own. */
bool osc_snapshot_has_custom_operators(const osc_snapshot *snapshot);

/* Accepts NULL. */
void osc_snapshot_close(osc_snapshot *snapshot);

#endif

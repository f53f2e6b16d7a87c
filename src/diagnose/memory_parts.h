/* What the worker's peak of memory consists of, while it loads the model and while it runs it.
 * docs/load-and-memory.md defines the parts. */
#ifndef OSC_DIAGNOSE_MEMORY_PARTS_H
#define OSC_DIAGNOSE_MEMORY_PARTS_H

#include "diagnose/held_weights.h"
#include "diagnose/lifetimes.h"
#include "runtime/protocol/startup.h"

/* What the unprofiled worker measured of itself. */
typedef struct {
    osc_startup startup;
    osc_memory_use after_runs;
} osc_footprint;

enum {
    OSC_MEMORY_RUNTIME,
    OSC_MEMORY_WEIGHTS,
    OSC_MEMORY_PREPACKED,
    OSC_MEMORY_TENSORS,
    OSC_MEMORY_SLACK,
    OSC_MEMORY_FREED,
    OSC_MEMORY_LOADING,
    OSC_MEMORY_UNEXPLAINED, /* the peak less all other parts that are known; it may be negative */
    OSC_MEMORY_PARTS,
};

/* What is unknown is NaN. */
typedef struct {
    double peak_bytes;
    double bytes[OSC_MEMORY_PARTS];
} osc_memory_split;

typedef struct {
    osc_memory_split loading, running;
    osc_held_weights weights;
    osc_fullest_moment fullest; /* of one run */
} osc_memory_parts;

/* Set `out->weights` and `out->fullest` first. `callers` runs were in flight at once. */
void osc_memory_parts_split(const osc_footprint *footprint, int64_t callers, bool has_arena,
                            osc_memory_parts *out);

static inline bool osc_memory_peaks_in_load(const osc_memory_parts *parts)
{
    return !(parts->running.peak_bytes > parts->loading.peak_bytes);
}

/* What the runs took at their peak, beyond what the loaded session had in use. */
double osc_footprint_run_bytes(const osc_footprint *footprint);

#endif

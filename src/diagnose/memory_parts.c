/* Sets what the graph says beside what the worker measured. */
#include "diagnose/memory_parts.h"

/* Unlike fmax, it keeps a NaN. */
static double at_least_zero(double bytes)
{
    return bytes < 0 ? 0 : bytes;
}

/* Malloc may also keep pages that were never touched, so its count is bounded by the heap. */
static double freed_bytes(const osc_memory_use *use)
{
    return fmin(fmax(use->freed_bytes, 0), use->heap_bytes);
}

static double used_heap_bytes(const osc_memory_use *use)
{
    return use->heap_bytes - freed_bytes(use);
}

/* Where the peak could not be reset, a load's hides a lower one of the runs. What they left
 * resident is then the nearest figure. */
static double run_peak_bytes(const osc_footprint *f)
{
    double resident_bytes = osc_resident_bytes(&f->after_runs);
    bool is_own =
        f->startup.peak_was_reset || f->after_runs.peak_bytes > f->startup.loaded.peak_bytes;
    return is_own ? f->after_runs.peak_bytes : resident_bytes;
}

double osc_footprint_run_bytes(const osc_footprint *f)
{
    double given_back = at_least_zero(run_peak_bytes(f) - osc_resident_bytes(&f->after_runs));
    return at_least_zero(used_heap_bytes(&f->after_runs) - used_heap_bytes(&f->startup.loaded) +
                         given_back);
}

/* The parts that last, at the moment of `use`. Mapped weights count only as far as they were read.
 */
static osc_memory_split lasting_parts(const osc_memory_use *empty, const osc_memory_use *use,
                                      const osc_held_weights *weights)
{
    osc_memory_split split = {0};
    double mappable_bytes = use->mappable_bytes - empty->mappable_bytes;
    split.bytes[OSC_MEMORY_RUNTIME] =
        use->code_bytes + empty->mapped_bytes + used_heap_bytes(empty);
    split.bytes[OSC_MEMORY_WEIGHTS] = at_least_zero(weights->plain_bytes - mappable_bytes) +
                                      at_least_zero(use->mapped_bytes - empty->mapped_bytes);
    split.bytes[OSC_MEMORY_PREPACKED] = weights->packed_bytes;
    split.bytes[OSC_MEMORY_FREED] = isnan(use->freed_bytes) ? NAN : freed_bytes(use);
    return split;
}

static void set_peak(osc_memory_split *split, double peak_bytes)
{
    split->peak_bytes = split->bytes[OSC_MEMORY_UNEXPLAINED] = peak_bytes;
    for (int part = 0; part < OSC_MEMORY_UNEXPLAINED; part++)
        split->bytes[OSC_MEMORY_UNEXPLAINED] -= fmax(split->bytes[part], 0);
}

void osc_memory_parts_split(const osc_footprint *f, int64_t callers, bool has_arena,
                            osc_memory_parts *out)
{
    const osc_memory_use *loaded = &f->startup.loaded;
    out->loading = lasting_parts(&f->startup.empty, loaded, &out->weights);
    out->loading.bytes[OSC_MEMORY_LOADING] =
        at_least_zero(loaded->peak_bytes - osc_resident_bytes(loaded));
    set_peak(&out->loading, loaded->peak_bytes);

    out->running = lasting_parts(&f->startup.empty, &f->after_runs, &out->weights);
    double *bytes = out->running.bytes, run_bytes = osc_footprint_run_bytes(f);
    bytes[OSC_MEMORY_TENSORS] = out->fullest.bytes * (double)callers;
    bytes[OSC_MEMORY_SLACK] = at_least_zero(run_bytes - bytes[OSC_MEMORY_TENSORS]);
    /* The tensors then lie in room that the arena had from the load, of a size that nothing tells.
     * Old releases leave it the originals of prepacked weights. */
    if (has_arena && run_bytes < bytes[OSC_MEMORY_TENSORS])
        bytes[OSC_MEMORY_SLACK] = NAN;
    /* Without an arena, tensors lie in memory that is free again when the run is over. */
    if (!has_arena)
        bytes[OSC_MEMORY_FREED] =
            at_least_zero(bytes[OSC_MEMORY_FREED] - fmax(bytes[OSC_MEMORY_TENSORS] - run_bytes, 0));
    set_peak(&out->running, run_peak_bytes(f));
}

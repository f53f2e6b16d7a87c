/* The result of comparing variants with a baseline. */
#ifndef OSC_EXPERIMENT_COMPARISON_H
#define OSC_EXPERIMENT_COMPARISON_H

#include "experiment/agreement.h"
#include "experiment/changes.h"
#include "experiment/race.h"
#include "experiment/workload.h"

/* Only a model is run. The other two were measured earlier. */
typedef enum { OSC_FROM_MODEL, OSC_FROM_TRACE, OSC_FROM_REPORT } osc_variant_source;

/* All that is known of one variant. Optional texts are NULL. */
typedef struct {
    osc_variant variant;
    osc_variant_source source;
    const char *path, *version, *inputs;
    int64_t batch; /* of a generation, or 0 */
    osc_workload workload;
    osc_agreement agreement;
    bool meets_quality; /* there is a limit on quality, and its outputs are within it */
    osc_changes changes;
    const char *phase; /* that the changes are of */
} osc_comparison_row;

typedef struct {
    OSC_ARRAY(const osc_comparison_row *) rows; /* the first is the baseline */
    double margin;      /* the fraction within which a difference does not matter */
    double other_cores; /* that other processes used meanwhile, or NaN */
} osc_comparison;

/* From this many cores in use by other processes on, a machine is called busy. */
#define OSC_BUSY_CORES 0.5

/* Whether it is slower or faster by any metric. */
static inline bool osc_is_clear(const osc_comparison_row *row)
{
    bool clear = false;
    for (int m = 0; m < OSC_METRICS; m++)
        clear |= row->variant.results[m].verdict == OSC_SLOWER ||
                 row->variant.results[m].verdict == OSC_FASTER;
    return clear;
}

/* Whether the number of items in a run differs among the variants, or among their requests. */
static inline bool osc_batch_varies(const osc_comparison *c)
{
    bool varies = c->rows.at[0]->workload.items_vary;
    for (size_t i = 0; i < c->rows.len; i++) {
        const osc_variant *variant = &c->rows.at[i]->variant;
        if (!variant->failure && variant->serving.items <= 0)
            return false;
        varies |=
            !variant->failure && variant->serving.items != c->rows.at[0]->variant.serving.items;
    }
    return varies;
}

#endif

/* Where a typical run's time goes, in a form that a live model, a trace and a saved report share.
 */
#ifndef OSC_EXPERIMENT_TIME_SHARES_H
#define OSC_EXPERIMENT_TIME_SHARES_H

#include "experiment/race_result.h"

/* A node or a device kernel. Texts are empty where they are unknown. */
typedef struct {
    const char *name, *op, *provider;
    const char *sizes;   /* of its outputs */
    const char *family;  /* "matmul", "conv" or "attention": work that survives any fusion */
    osc_texts sources;   /* the model's nodes behind it */
    double calls, ns;    /* of one run */
    double weight_flops; /* of a product with a weight; else 0 */
    /* In spelled-out attention, how many entries after this one its Softmax comes, or before it if
     * negative. The Softmax itself stands for the block, and is of the attention family. */
    int32_t to_softmax;
    uint32_t step; /* in the steps that it was made from, or OSC_NONE */
} osc_node_time;

typedef OSC_ARRAY(osc_node_time) osc_node_times;

/* What two measurements should share, if they are to be compared. Each is NULL if unknown. */
enum { OSC_CPU, OSC_THREADS, OSC_INPUTS, OSC_CONDITIONS };

typedef struct {
    osc_node_times nodes, kernels;
    const char *phase; /* NULL if there is no other */
    const char *conditions[OSC_CONDITIONS];

    /* Of a measurement that was made earlier, in one process. */
    osc_interval times_ns[OSC_METRICS];
    double runs;        /* 0 if the entries are totals */
    double profiler_ns; /* the estimated part of a run that is the profiler's */
    bool profiled, cold;
    bool only_launches; /* the times of a device's nodes say nothing of their work */
    bool mixed;         /* its runs did different work */
    int64_t batch, prompt_tokens, new_tokens; /* of a generation, or 0 */
    const char *version;

    /* What only a saved report tells. Each is 0 otherwise. */
    double load_ns, peak_bytes;
    double items, audio_s, concurrency;
} osc_measurement;

#endif

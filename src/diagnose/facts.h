/* Everything that is known about a model's runs, gathered for the rules and the views. */
#ifndef OSC_DIAGNOSE_FACTS_H
#define OSC_DIAGNOSE_FACTS_H

#include "base/interval.h"
#include "base/task.h"
#include "diagnose/attention.h"
#include "diagnose/cuda_graph.h"
#include "diagnose/memory_parts.h"
#include "diagnose/search.h"
#include "model/inputs/request_mix.h"
#include "os/machine.h"
#include "runtime/protocol/latency.h"
#include "trace/timeline/application.h"
#include "trace/timeline/programs.h"

typedef enum {
    OSC_TRY_CUDA_GRAPH,
    OSC_TRY_NHWC,
    OSC_TRY_CUDNN_HEURISTICS,
    OSC_DEVICE_TRIALS
} osc_device_option;

/* Runs with another option of the provider, in turns with the usual ones. */
typedef struct {
    const char *option;   /* as KEY=VALUE, or NULL if it was not tried */
    osc_texts fixed_dims; /* NAME=N, which it needed too */
    const char *failure;  /* the error, or how the outputs differ; NULL if they match */
    osc_interval ratio;   /* to the time of the usual runs, */
    double usual_ns;      /* which was this */
} osc_device_trial;

static inline bool osc_trial_is_measured(const osc_device_trial *trial)
{
    return trial->option && !trial->failure;
}

/* Each side of a trial is one process, and two of those differ by a few percent by themselves. */
static inline bool osc_trial_gains(const osc_device_trial *trial)
{
    return osc_trial_is_measured(trial) && trial->ratio.high < 0.9;
}

/* What is known only of a model that ran here. A trace may come from any machine, and gets none. */
typedef struct {
    const osc_latency *latency;
    const char *provider; /* the one that was asked for */
    osc_texts ep_options; /* KEY=VALUE */
    int threads;          /* intra-op */
    int sm;               /* as in osc_opened */
    bool on_device, replays_graph, without_kernels, without_arena, has_custom_ops;
    bool can_load_cuda_kernels;
    bool needs_preload; /* Python finds NVIDIA's libraries only through preload_dlls() */
    bool without_prepacking, without_optimizing;
    bool flushes_denormals; /* the session was told to */
    bool has_data;          /* the conditions include --data */
    osc_texts conditions;   /* the user's flags for how it ran, each as " --flag value" */
    const char *release;    /* of ONNX Runtime */
    osc_texts fed_inputs;
    const osc_feeds *feeds;     /* of a run; NULL for a generation */
    const osc_request_mix *mix; /* that was timed in their place, or NULL */
    osc_machine machine;
    osc_limits limits;
    const osc_footprint *footprint; /* NULL for a generation */

    osc_device_trial device_trials[OSC_DEVICE_TRIALS];
    int fitting_threads;       /* as many as there is room for, if that is fewer; else 0 */
    double fitting_run_ns;     /* the median with that many, or NaN */
    double flushed_fastest_ns; /* the fastest run with denormals flushed, or NaN */
    double no_arena_peak_bytes, no_arena_run_ns; /* of a trial without the arena, or NaN */
    bool generates;                              /* `latency` is then that of the decode steps */
    bool prefill_is_partial;      /* `prefill_ns` covers encoders that the trace may lack */
    int64_t prompt_tokens;        /* 0 if the model takes no text */
    const char *folder;           /* that the user named in place of the model's file, or NULL */
    double prefill_ns, decode_ns; /* unprofiled */
    int64_t decode_steps;         /* of a generation */
    double generation_ns;         /* from its start to its last token */
} osc_live;

/* Of a program's models, only so many of the busiest are judged. */
enum { OSC_MOST_JUDGED_MODELS = 32 };

/* One phase, or one model of many shapes, which the rules judge by itself. */
typedef struct {
    osc_steps steps;
    osc_attention_blocks attention;
    osc_search search;
    osc_capture_check capture;
    uint32_t label; /* of its sessions, or OSC_NONE */
    bool selected;  /* false for a prefill that is judged although it is only warm-up */
} osc_scope;

/* Set the members up to `live`, of which all but the timeline are optional. */
typedef struct {
    const osc_timeline *timeline;
    const osc_model *source, *optimized;
    const double *subnormal_shares; /* for each weight of the source */
    const osc_task *task;
    const osc_live *live;

    osc_join join;
    osc_programs programs;
    osc_application application;
    osc_tally tally; /* of all that is selected */
    OSC_ARRAY(osc_scope)
    scopes;                  /* at least one; the busiest model's first, and its largest first */
    osc_memory_parts memory; /* only if `live` has a footprint */
} osc_facts;

osc_status osc_facts_gather(osc_arena *arena, osc_facts *facts, osc_error *err);

/* From this share of subnormal elements on, a weight is worth a word. */
#define OSC_NOTABLE_SUBNORMALS 0.01

#endif

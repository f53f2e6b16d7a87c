/* What ortscope asks of a worker, and what comes back. */
#ifndef OSC_RUNTIME_PROTOCOL_PROTOCOL_H
#define OSC_RUNTIME_PROTOCOL_PROTOCOL_H

#include "io/wire/codec.h"
#include "model/inputs/feed.h"
#include "model/inputs/generation.h"
#include "os/gpu.h"
#include "runtime/protocol/startup.h"

/* The first argument that makes this program a worker. */
#define OSC_WORKER_FLAG "--worker"

/* The first release that can load our operators. */
#define OSC_OPS_SINCE "1.17"

/* How to create a session. Optional texts are NULL. */
typedef struct {
    const char *model;
    const char *encoder, *first_step; /* the other parts of a pipeline, whose decoder is `model` */
    const char *genai_decoder; /* a file in genai's folder, to use in place of its own decoder */
    const char *genai;         /* onnxruntime-genai's library, if the model is one of its folders */
    const char *ep;            /* NULL for the CPU */
    const char *ep_library;    /* a plugin provider */
    osc_texts ep_options;      /* KEY=VALUE */
    osc_texts config;          /* KEY=VALUE */
    osc_texts environment;     /* NAME=VALUE, for the switches that ORT has no option for */
    osc_texts fixed_dims;      /* NAME=N: free dimensions that the session is told the size of */
    osc_texts custom_ops;      /* libraries */
    const char *our_ops;       /* our library, for a runtime that can load it */
    bool no_kernels;           /* the user wants our operators' function bodies in its place */
    int threads;               /* 0 leaves it to ORT */
    int opt_level;             /* ORT's number; -1 leaves it to ORT */
    bool parallel;             /* the execution mode */
    bool no_arena, no_memory_pattern;
    bool builds_engines; /* TensorRT is not given the engines of earlier workers */
    const char *profile_prefix;
    osc_model_part profiled_part; /* the only one whose runs a profile holds */
    const char *optimized_path;   /* saves the graph as it would run, and logs why */
    bool watches_startup;         /* fills `startup` of osc_opened, for a model with no parts */
} osc_setup;

/* The file of a part, or NULL. */
static inline const char *osc_setup_part(const osc_setup *setup, osc_model_part part)
{
    return part == OSC_PART_ENCODER      ? setup->encoder
           : part == OSC_PART_FIRST_STEP ? setup->first_step
                                         : setup->model;
}

static inline void osc_setup_set_part(osc_setup *setup, osc_model_part part, const char *path)
{
    *(part == OSC_PART_ENCODER      ? &setup->encoder
      : part == OSC_PART_FIRST_STEP ? &setup->first_step
                                    : &setup->model) = path;
}

/* Whether its options have the provider capture a CUDA graph and replay it. A session that is
 * profiled runs without one all the same. */
bool osc_setup_replays_graph(const osc_setup *setup);

/* A graph has one set of buffers, and so serves one caller. */
static inline int64_t osc_most_callers(const osc_setup *setup, int64_t wanted)
{
    return osc_setup_replays_graph(setup) ? 1 : wanted;
}

/* Takes those options out. It changes `setup` alone, also if that shares its lists. */
void osc_setup_drop_graph(osc_arena *arena, osc_setup *setup);

static inline bool osc_setup_turns_tf32_off(const osc_setup *setup)
{
    return osc_among(osc_pair_value(&setup->ep_options, "use_tf32", "1"), "0 false False");
}

/* How a session's tensors reach it. */
typedef enum {
    OSC_BINDING_NONE,   /* a plain Run */
    OSC_BINDING_INPUTS, /* inputs stay on the device; outputs are read back, which waits for it */
    OSC_BINDING_BOTH,
} osc_binding;

typedef struct {
    int64_t load_ns;
    osc_startup startup;
    osc_binding binding;
    bool replays_graph;
    bool shares_caches;        /* in timed runs, each cache's past and present are one buffer */
    int32_t sm;                /* on CUDA, the compute capability, as 86 for 8.6; else 0 */
    const char *provider;      /* as a profile would name it, where that is known */
    osc_ports inputs, outputs; /* with a first step, those of both decoders, as if merged */
    osc_ports encoder_inputs, encoder_outputs;
} osc_opened;

/* Runs until either bound is met. Each thread runs at least once, if `most_runs` allows. Where
 * several requests have been fed, a run stands for a pass over all of them. */
typedef struct {
    int64_t most_runs, budget_ns, threads;
} osc_batch;

typedef struct {
    osc_ints run_ns;     /* of a pass, the mean of its requests */
    osc_ints request_ns; /* only of passes: each request's own time */
    int64_t wall_ns, cpu_ns, peak_bytes;
} osc_timings;

typedef enum {
    OSC_ASK_LOAD,          /* library -> version, providers */
    OSC_ASK_OPEN,          /* setup -> opened */
    OSC_ASK_FEED,          /* feeds */
    OSC_ASK_FEED_ANOTHER,  /* feeds, of one more request for each pass */
    OSC_ASK_RUN,           /* batch -> timings */
    OSC_ASK_END_PROFILING, /* -> path */
    OSC_ASK_TOKENIZE,      /* generation.text -> tokens */
    OSC_ASK_PROMPT,        /* generation, feeds -> prompt_tokens; runs nothing */
    OSC_ASK_STEPS,    /* batch, the profile of setup -> steps, tokens; the first is the prefill */
    OSC_ASK_SEQUENCE, /* runs once -> tokens: the first row of the first output */
    OSC_ASK_OUTPUTS,  /* runs once -> outputs: those that are tensors; see `outputs_path` */
    OSC_ASK_READ,     /* reading, `outputs_path` -> tokens, outputs: the logits of each step */
    OSC_ASK_MEMORY,   /* -> memory */
    OSC_ASK_DEVICE_MEMORY, /* -> device_memory, but for `process_bytes` */
} osc_ask;

/* One token of a generation. A time that cannot be told apart is -1. */
typedef struct {
    int64_t step_ns, loop_ns, sampling_ns, token;
    int64_t encoder_ns; /* of the first step */
} osc_stepped;

/* Steps of a bare decoder that are looked at, and not timed. */
typedef struct {
    int64_t most_steps; /* the prefill is one, if it is still to come */
    osc_ints forced; /* steps x batch: fed after the prefill, in place of the decoder's choices */
    osc_ints end_tokens; /* it stops once the first sequence has chosen one */
} osc_reading;

typedef struct {
    osc_ask ask;
    const char *library;
    osc_setup setup;
    osc_feeds feeds;
    osc_batch batch;
    osc_generation generation;
    osc_reading reading;
    const char *outputs_path; /* if set, the outputs' elements go into this file, back to back */
} osc_request;

typedef struct {
    osc_status status;
    const char *message;
    bool provider_failed;       /* an OSC_ASK_OPEN that failed before it came to the model */
    osc_model_part failed_part; /* of one that came to it */
    const char *version;
    osc_texts providers; /* compiled in, which does not mean that they load */
    osc_opened opened;
    osc_timings timings;
    osc_memory_use memory;
    osc_device_memory device_memory;
    const char *path;
    OSC_ARRAY(osc_stepped) steps;
    osc_ints tokens; /* the first sequence's new ids so far */
    int64_t prompt_tokens;
    osc_feeds outputs;
    osc_ints output_bytes; /* for each output in a file */
} osc_reply;

void osc_code_request(osc_codec *codec, osc_request *request);
void osc_code_reply(osc_codec *codec, osc_reply *reply);

#endif

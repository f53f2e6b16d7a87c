/* What a worker holds between requests. */
#ifndef OSC_RUNTIME_WORKER_STATE_H
#define OSC_RUNTIME_WORKER_STATE_H

#include "model/inputs/decoder.h"
#include "ort/library.h"
#include "runtime/protocol/protocol.h"
#include "runtime/worker/load_clock.h"

#include <stdio.h>

typedef struct osc_decoder osc_decoder;
typedef struct osc_genai osc_genai;

/* All zeros is a part that the model lacks. */
typedef struct {
    OrtSession *session;
    osc_ports inputs, outputs;
    const OrtMemoryInfo **input_memory, **output_memory; /* where each of those lives */
} osc_loaded_part;

/* What a fed value holds. */
typedef struct {
    osc_shape shape;
    const void *data;     /* NULL for strings */
    uint64_t values_hash; /* only where a graph is replayed, and the input lives on the host */
} osc_fed_tensor;

/* A binding, and the buffers on the device that we have made for it. All zeros is closed. */
typedef struct {
    OrtIoBinding *binding;
    size_t inputs;
    OrtValue **buffers;  /* for each input: one, or NULL */
    OrtValue **presents; /* for each output: the buffer that it shares with an input, or NULL */
} osc_bound;

/* All zeros is closed. */
typedef struct {
    uint64_t signature; /* of the inputs that it can take */
    OrtRunOptions *options;
    osc_bound bound;
    bool is_captured;
} osc_cuda_graph;

/* The calls of CUDA's runtime. All are NULL if it is not loaded. */
typedef struct {
    int (*copy)(void *to, const void *from, size_t bytes, int direction);
    int (*fill)(void *to, int byte, size_t bytes);
    int (*wait)(void *stream);
    int (*memory)(size_t *free_bytes, size_t *total_bytes);
    const char *(*describe)(int result);
} osc_cuda_calls;

typedef struct {
    osc_arena arena;
    osc_arena feed_arena; /* lasts until the inputs are replaced */
    const char *library, *model;
    osc_ort ort;
    OrtEnv *env;
    OrtAllocator *allocator;
    OrtSessionOptions *options;
    OrtRunOptions *run_options;
    osc_loaded_part parts[OSC_PARTS];
    OrtSession *session; /* the decoder's, or that of a model with no parts */
    osc_model_part profiled_part;
    osc_binding binding;
    OrtMemoryInfo *output_memory; /* the device's, if outputs can be left there */
    OrtMemoryInfo *host_memory;
    OrtAllocator *device_allocator; /* made when it is first needed */
    osc_cuda_calls cuda;
    osc_cache_sharing sharing;
    osc_texts input_names, output_names;
    OSC_ARRAY(OrtValue *) inputs;      /* of all requests, one after another, as their names are */
    osc_ids request_ends;              /* where each request's inputs end */
    OSC_ARRAY(osc_fed_tensor) tensors; /* for each of the inputs */

    bool replays,
        has_graph_ids; /* Without ids, a session has only one graph, and every run is it. */
    OSC_ARRAY(osc_cuda_graph) graphs;
    size_t graph_ids_taken;
    bool has_fragile_graph;    /* which any other run of the session would spoil */
    size_t replayed_request;   /* whose inputs lie in its graph's buffers, from 1; 0 if none */
    osc_cuda_graph step_graph; /* of a decoder, kept from one generation to the next */

    osc_decoder *decoder;
    osc_genai *genai;
    osc_ints generated; /* the first sequence's new ids */
    size_t profiled_steps;
    osc_load_clock load_clock;
    osc_startup startup;
} osc_state;

/* Makes an ORT call, and returns from the caller if it fails. */
#define OSC_CALL(state, name, ...) OSC_TRY(OSC_ORT(&(state)->ort, err, name, __VA_ARGS__))

osc_status osc_state_load(osc_state *state, const char *library, osc_reply *reply, osc_error *err);
osc_status osc_state_open(osc_state *state, const osc_setup *setup, osc_reply *reply,
                          osc_error *err);
osc_status osc_state_end_profiling(osc_state *state, osc_reply *reply, osc_error *err);

/* Appends the setup's provider to the session options, and chooses how to bind tensors. */
osc_status osc_state_add_provider(osc_state *state, const osc_setup *setup, osc_opened *opened,
                                  osc_error *err);

/* The first replaces all requests by one, and the second adds one. */
osc_status osc_state_feed(osc_state *state, const osc_feeds *feeds, osc_error *err);
osc_status osc_state_feed_another(osc_state *state, const osc_feeds *feeds, osc_error *err);

typedef struct {
    const char *const *names;
    const OrtValue *const *values;
    const osc_fed_tensor *tensors;
    size_t count;
} osc_fed_request;

/* One that has not been fed is empty. */
osc_fed_request osc_state_request(const osc_state *state, size_t index);

/* After the sessions are described: fills the parts' memories, and `sharing`. */
osc_status osc_state_find_places(osc_state *state, const osc_setup *setup, osc_error *err);
bool osc_memory_is_named(const osc_state *state, const OrtMemoryInfo *memory, const char *name);

/* Both give `host_memory` for the host. The input is one of `session`. */
const OrtMemoryInfo *osc_input_place(const osc_state *state, const char *name);
const OrtMemoryInfo *osc_output_place(const osc_state *state, const osc_loaded_part *part,
                                      const char *name);

/* Fills `cuda`, if the provider has loaded CUDA's runtime. */
void osc_device_connect(osc_state *state);

/* All but what only the driver knows. */
osc_device_memory osc_device_measure(osc_state *state);

/* How many buffers of pinned host memory `session` has taken so far, or NaN. */
double osc_device_staged_buffers(const osc_state *state);

/* A tensor from the session's own allocator. The caller releases `*out`. */
osc_status osc_device_allocate(osc_state *state, const OrtMemoryInfo *memory,
                               const osc_shape *shape, OrtValue **out, osc_error *err);

/* Writes zeros if `from` is NULL. Finish writing before the next run. */
osc_status osc_device_write(osc_state *state, OrtValue *to, const void *from, size_t bytes,
                            osc_error *err);
osc_status osc_device_finish_writing(osc_state *state, osc_error *err);

/* Replaces a value that lies on a CUDA device by a copy on the host, or by NULL on failure. Unless
 * `sequences` is 0, it has so many along its first axis, and only their last rows are wanted. */
osc_status osc_device_read_back(osc_state *state, OrtValue **value, size_t sequences,
                                osc_error *err);

/* The first gives a binding of `session` with nothing bound, and the second one with a request's
 * inputs. Close `out` whether or not they succeed. */
osc_status osc_bound_create(osc_state *state, size_t inputs, osc_bound *out, osc_error *err);
osc_status osc_bound_open(osc_state *state, osc_fed_request fed, osc_bound *out, osc_error *err);
void osc_bound_close(const osc_state *state, osc_bound *bound);

/* Copies another request of the same sizes into the buffers. */
osc_status osc_bound_fill(osc_state *state, const osc_bound *bound, osc_fed_request fed,
                          osc_error *err);

/* Binds every output, in order. Several threads may call it, each with its own binding. */
osc_status osc_bound_add_outputs(const osc_state *state, const osc_bound *bound, osc_error *err);

/* After a run: the first `count` outputs that were bound. The caller releases them. */
osc_status osc_bound_take_outputs(osc_state *state, OrtIoBinding *binding, size_t count,
                                  OrtValue **out, osc_error *err);

/* After the provider is added: sets `replays`, and makes `run_options` run without a graph. */
osc_status osc_replay_prepare(osc_state *state, const osc_setup *setup, osc_error *err);

/* Runs a request as a graph, which is captured first if none takes such inputs. */
osc_status osc_replay_run(osc_state *state, size_t request, int64_t *start_ns, int64_t *end_ns,
                          osc_error *err);

/* Whether the first request's outputs are to come from a graph; and the first `count` of those, on
 * the host. The caller releases them whether or not that succeeds. */
bool osc_replay_gives_outputs(osc_state *state);
osc_status osc_replay_outputs(osc_state *state, size_t count, OrtValue **values, osc_error *err);

/* Makes its options, with an id that no graph has had. */
osc_status osc_graph_take_id(osc_state *state, osc_cuda_graph *graph, osc_error *err);
osc_status osc_graph_run(osc_state *state, osc_cuda_graph *graph, osc_error *err);

/* Gives an input the value of the next run. One that lives on the host must never change. */
osc_status osc_graph_set_input(osc_state *state, osc_cuda_graph *graph, size_t input,
                               const osc_feed *feed, OrtValue *value, osc_error *err);
void osc_graph_close(const osc_state *state, osc_cuda_graph *graph);

static inline uint64_t osc_signature_add(uint64_t signature, const osc_shape *shape)
{
    osc_str sizes = {(const char *)shape->dims, shape->rank * sizeof *shape->dims};
    return osc_mix(signature + osc_hash(sizes) + shape->type);
}

/* The samples are allocated in `arena`. */
osc_status osc_state_run(osc_state *state, const osc_batch *batch, osc_arena *arena,
                         osc_timings *out, osc_error *err);

/* Runs once, and gives the first row of the first output. */
osc_status osc_state_sequence(osc_state *state, osc_arena *arena, osc_ints *out, osc_error *err);

/* Collects outputs in a reply. Their elements go into a file, if there is one. */
typedef struct {
    osc_arena *arena;
    osc_reply *reply;
    const char *path;
    FILE *file;
} osc_output_sink;

/* Set the members before `file`. Finish it only if this succeeds; that passes `status` on. */
osc_status osc_sink_open(osc_output_sink *sink, osc_error *err);
osc_status osc_sink_finish(osc_output_sink *sink, osc_status status, osc_error *err);

/* A value that is no tensor is left out. */
osc_status osc_sink_add(osc_state *state, osc_output_sink *sink, const char *name, OrtValue *value,
                        osc_error *err);

/* The sizes are allocated in `arena`. */
osc_status osc_state_shape_of(osc_state *state, const OrtValue *value, osc_arena *arena,
                              osc_shape *out, osc_error *err);

/* Runs once. */
osc_status osc_state_outputs(osc_state *state, osc_output_sink *sink, osc_error *err);

/* The most that this worker has had resident, or -1. */
int64_t osc_state_peak_bytes(const osc_state *state);

void osc_state_close(osc_state *state);

/* A tensor in the host's memory, filled as the feed says. The caller releases `*out`. */
osc_status osc_state_make_value(osc_state *state, const osc_feed *feed, OrtValue **out,
                                osc_error *err);

typedef struct {
    osc_dtype type;
    size_t elements, last_size;
    void *data;
} osc_view_of_value;

osc_status osc_state_look_at(osc_state *state, OrtValue *value, osc_view_of_value *out,
                             osc_error *err);

/* The two ways to generate. A start runs nothing; the first step after it is the prefill.
 * A step with a prefix is profiled into a file of its own, which needs ORT 1.25. */
osc_status osc_decoder_start(osc_state *state, const osc_generation *plan, const osc_feeds *feeds,
                             osc_error *err);
osc_status osc_decoder_step(osc_state *state, const char *profile_prefix,
                            osc_model_part profiled_part, osc_stepped *out, osc_error *err);
void osc_decoder_close(osc_state *state);

/* Makes `step_graph` ready for a generation, with a buffer for each cache, or says why its steps
 * cannot be replayed. `*length` gets that of the caches. */
osc_status osc_step_graph_prepare(osc_state *state, const osc_generation *plan,
                                  const osc_feeds *feeds, int64_t *length, osc_error *err);

/* Gives the first sequence's choice at each step, and the logits if the sink has a file. */
osc_status osc_decoder_read(osc_state *state, const osc_reading *reading, osc_output_sink *sink,
                            osc_error *err);

osc_status osc_genai_open(osc_state *state, const osc_setup *setup, osc_opened *opened,
                          osc_error *err);
osc_status osc_genai_tokenize(osc_state *state, const char *text, osc_arena *arena, osc_ints *out,
                              osc_error *err);
osc_status osc_genai_start(osc_state *state, const osc_generation *plan, int64_t *prompt_tokens,
                           osc_error *err);
osc_status osc_genai_step(osc_state *state, const char *profile_prefix, osc_stepped *out,
                          osc_error *err);
void osc_genai_close(osc_state *state);

/* The last `count` ids of the first sequence. Beams reorder it, so it is read whole. */
void osc_genai_sequence(osc_state *state, size_t count, osc_arena *arena, osc_ints *out);

typedef struct {
    osc_texts keys, values;
} osc_pairs;

/* Splits KEY=VALUE entries. */
osc_pairs osc_split_pairs(osc_arena *arena, const osc_texts *entries);

#endif

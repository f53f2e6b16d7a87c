/* What a worker holds between requests. */
#ifndef OSC_RUNTIME_WORKER_STATE_H
#define OSC_RUNTIME_WORKER_STATE_H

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
} osc_loaded_part;

typedef struct {
    osc_arena arena;
    osc_arena feed_arena; /* lasts until the inputs are replaced */
    const char *library;
    osc_ort ort;
    OrtEnv *env;
    OrtAllocator *allocator;
    OrtSessionOptions *options;
    OrtRunOptions *run_options;
    osc_loaded_part parts[OSC_PARTS];
    OrtSession *session; /* the decoder's, or that of a model with no parts */
    osc_model_part profiled_part;
    osc_binding binding;
    OrtMemoryInfo *output_memory; /* where bound outputs go */
    osc_texts input_names, output_names;
    OSC_ARRAY(OrtValue *) inputs; /* of all requests, one after another, as their names are */
    osc_ids request_ends;         /* where each request's inputs end */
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
    size_t count;
} osc_fed_request;

/* One that has not been fed is empty. */
osc_fed_request osc_state_request(const osc_state *state, size_t index);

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

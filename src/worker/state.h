/* What a worker holds between requests. */
#ifndef OSC_WORKER_STATE_H
#define OSC_WORKER_STATE_H

#include "measure/protocol.h"
#include "ort/library.h"

typedef struct {
    osc_arena arena;
    osc_ort ort;
    OrtEnv *env;
    OrtAllocator *allocator;
    OrtSessionOptions *options;
    OrtRunOptions *run_options;
    OrtSession *session;
    osc_binding binding;
    OrtMemoryInfo *output_memory; /* where bound outputs go */
    osc_texts input_names, output_names;
    OSC_ARRAY(OrtValue *) inputs;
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

/* Replaces the inputs. */
osc_status osc_state_feed(osc_state *state, const osc_feeds *feeds, osc_error *err);

/* The samples are allocated in `arena`. */
osc_status osc_state_run(osc_state *state, const osc_batch *batch, osc_arena *arena,
                         osc_timings *out, osc_error *err);

void osc_state_close(osc_state *state);

typedef struct {
    osc_texts keys, values;
} osc_pairs;

/* Splits KEY=VALUE entries. */
osc_pairs osc_split_pairs(osc_arena *arena, const osc_texts *entries);

#endif

/* Starts a worker, and talks to it under a timeout. */
#ifndef OSC_RUNTIME_CLIENT_H
#define OSC_RUNTIME_CLIENT_H

#include "model/inputs/request_mix.h"
#include "os/process.h"
#include "runtime/engine_cache.h"
#include "runtime/runtimes.h"

/* All zeros is a worker that has not started. What it returns lives in the workspace's arena. */
typedef struct {
    osc_workspace *workspace;
    osc_runtime runtime;
    osc_process process;
    const char *log_path; /* its stdout and stderr */
    const char *version;
    osc_texts providers; /* compiled in */
    const char *model;
    bool uses_cuda; /* its session is on CUDA or TensorRT */
    osc_opened opened;
    osc_engine_cache engines;
    int64_t pass_runs; /* the requests that it has been fed */
} osc_client;

/* Starts a worker on `runtime`. Stop it whether or not this succeeds. */
osc_status osc_client_start(osc_client *client, osc_workspace *workspace, osc_runtime runtime,
                            osc_error *err);

/* Starts a worker on the first runtime that `choice` allows for provider `ep` and that loads. Those
 * that were passed over are explained in `notes`. */
osc_status osc_client_start_chosen(osc_client *client, osc_workspace *workspace, const char *choice,
                                   const char *ep, osc_texts *notes, osc_error *err);

void osc_client_stop(osc_client *client);

/* Starts a worker, creates its session and feeds it. Stop it whether or not this succeeds. */
osc_status osc_client_begin(osc_client *client, osc_workspace *workspace, osc_runtime runtime,
                            const osc_setup *setup, const osc_feeds *feeds, osc_error *err);

/* Any request. `doing` is a verb for messages, and the reply lives in `arena`. */
osc_status osc_client_ask(osc_client *client, osc_request *request, const char *doing,
                          osc_arena *arena, osc_reply *reply, osc_error *err);

/* Creates the worker's one session. */
osc_status osc_client_open(osc_client *client, const osc_setup *setup, osc_error *err);

/* The same in two halves, between which the worker loads and takes no other request. */
osc_status osc_client_start_opening(osc_client *client, const osc_setup *setup, osc_error *err);
osc_status osc_client_finish_opening(osc_client *client, const osc_setup *setup, osc_error *err);

/* Both fail with OSC_REFUSED and ORT's own reason if it rejects the inputs. */
osc_status osc_client_feed(osc_client *client, const osc_feeds *feeds, osc_error *err);
osc_status osc_client_run(osc_client *client, const osc_batch *batch, osc_arena *arena,
                          osc_timings *out, osc_error *err);

/* The latter in two halves, between which other workers can be set running too. */
osc_status osc_client_start_running(osc_client *client, const osc_batch *batch, osc_error *err);
osc_status osc_client_finish_running(osc_client *client, const osc_batch *batch, osc_arena *arena,
                                     osc_timings *out, osc_error *err);

/* Replaces the feeds with the requests of a mix, so that a run becomes a pass over them. Does
 * nothing if the mix is NULL or has none. */
osc_status osc_client_feed_mix(osc_client *client, const osc_request_mix *mix, osc_error *err);

/* Runs once, and gives the outputs that are tensors, in `arena`. */
osc_status osc_client_outputs(osc_client *client, osc_arena *arena, osc_feeds *out, osc_error *err);

/* The tensors that one run gave. Their elements lie in a mapped file, so they take no memory of
 * ours however large they are. All zeros is empty. */
typedef struct {
    osc_feeds tensors;
    osc_str mapping;
    const char *spent_path; /* if set, it is removed on closing: Windows removes no mapped file */
} osc_saved_outputs;

/* Feeds the session and runs it once. The list lives in `arena`; close `out` if this succeeds. */
osc_status osc_client_save_outputs(osc_client *client, const osc_feeds *feeds, osc_arena *arena,
                                   osc_saved_outputs *out, osc_error *err);

/* Maps the file that a request named as its `outputs_path`, and which `reply` describes. */
osc_status osc_saved_outputs_open(const char *path, const osc_reply *reply, osc_arena *arena,
                                  osc_saved_outputs *out, osc_error *err);
void osc_saved_outputs_close(osc_saved_outputs *outputs);

/* What the worker holds in memory now. */
osc_status osc_client_memory(osc_client *client, osc_memory_use *out, osc_error *err);

/* The same on its device. All is NaN if it has none. */
osc_status osc_client_device_memory(osc_client *client, osc_device_memory *out, osc_error *err);

/* Has ORT write its profile, and gives the file's path. */
osc_status osc_client_end_profiling(osc_client *client, const char **path, osc_error *err);

#endif

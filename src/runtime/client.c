/* The parent's side of the worker protocol, and the words for a worker that fails. */
#include "runtime/client.h"

#include "base/provider.h"
#include "io/file.h"
#include "os/machine.h"
#include "os/mapping.h"
#include "os/signal.h"
#include "runtime/cuda_trouble.h"
#include "runtime/refusal.h"
#include "runtime/worker_inputs.h"

#include <stdlib.h>

/* 1.24.3 can hang in exit(), so a worker gets only this long to leave by itself. */
#define EXIT_GRACE_NS (2 * OSC_SECOND)

/* Fails if `words` tell of trouble with the device or its libraries. That is no refusal, for which
 * a caller would try other inputs or blame the model. */
static osc_status explain_cuda(const osc_client *client, const char *words, const char *doing,
                               osc_error *err)
{
    if (!client->runtime.cuda || !client->uses_cuda)
        return OSC_OK;
    return osc_cuda_trouble(client->workspace,
                            &(osc_cuda_failure){.runtime_path = client->runtime.path,
                                                .version = client->version,
                                                .cuda = client->runtime.cuda,
                                                .doing = doing,
                                                .model = client->model,
                                                .words = words},
                            err);
}

static osc_status lost(osc_client *client, osc_channel_result how, const char *doing,
                       osc_error *err)
{
    osc_workspace *workspace = client->workspace;
    osc_process_stop(&client->process, how == OSC_CHANNEL_CLOSED ? EXIT_GRACE_NS : 0,
                     workspace->task);
    OSC_TRY(osc_task_check(workspace->task, err));
    if (how == OSC_CHANNEL_NO_MEMORY)
        return OSC_FAIL_MEMORY(err);
    const char *who = client->version
                          ? osc_arena_printf(&workspace->arena, "ONNX Runtime %s", client->version)
                          : client->runtime.path;
    const char *what = client->model ? client->model : "itself";
    const char *words = osc_workspace_last_words(workspace, client->log_path);
    const char *lead = *words ? "\n  Its last output: " : "";
    if (how == OSC_CHANNEL_TIMED_OUT)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "%s hung or is very slow: it timed out after %s while %s %s, and was "
                        "stopped; raise --timeout, or try another release with --ort%s%s",
                        who, osc_show_time((double)workspace->timeout_ns).text, doing, what, lead,
                        words);
    OSC_TRY(explain_cuda(client, words, doing, err));
    osc_exit end = client->process.exit;
    const char *cause = end.signal
                            ? osc_signal_describe(end.signal)
                            : osc_arena_printf(&workspace->arena, "exit status %d", end.status);
    return OSC_FAIL(err, OSC_RUNTIME, "%s crashed (%s) while %s %s; %s%s%s", who, cause, doing,
                    what,
                    end.was_killed ? "the system may have run out of memory, so try smaller inputs"
                                   : "try another release with --ort, or a lower --opt-level",
                    lead, words);
}

static osc_status send_request(osc_client *client, osc_request *request, const char *doing,
                               osc_error *err)
{
    OSC_TRY(osc_protect_worker_inputs(request, err));
    const osc_workspace *workspace = client->workspace;
    int64_t deadline_ns = osc_now_ns() + workspace->timeout_ns;
    osc_arena scratch = {0};
    osc_buf message = {.arena = &scratch};
    osc_code_request(&(osc_codec){.out = &message}, request);
    osc_channel_result result =
        scratch.failed
            ? OSC_CHANNEL_NO_MEMORY
            : osc_channel_send(client->process.channel, (osc_str){message.at, message.len},
                               deadline_ns, workspace->task);
    osc_arena_free(&scratch);
    return result == OSC_CHANNEL_OK ? OSC_OK : lost(client, result, doing, err);
}

/* The worker has `budget_ns` on top of the timeout. */
static osc_status receive_reply(osc_client *client, int64_t budget_ns, const char *doing,
                                osc_arena *arena, osc_reply *reply, osc_error *err)
{
    const osc_workspace *workspace = client->workspace;
    int64_t deadline_ns = osc_now_ns() + workspace->timeout_ns + budget_ns;
    osc_arena scratch = {0};
    osc_buf message = {.arena = &scratch};
    osc_channel_result result =
        osc_channel_receive(client->process.channel, &message, deadline_ns, workspace->task);
    *reply = (osc_reply){0};
    osc_codec codec = {.in = {message.at, message.len}, .arena = arena};
    if (result == OSC_CHANNEL_OK)
        osc_code_reply(&codec, reply);
    osc_arena_free(&scratch);
    OSC_TRY(osc_arena_status(arena, err));
    if (result != OSC_CHANNEL_OK || codec.failed)
        return lost(client, result, doing, err);
    if (reply->status == OSC_OK)
        return osc_task_check(workspace->task, err);
    /* The worker's memory is not ours, so the command may go on. */
    if (reply->status == OSC_NO_MEMORY)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "the worker ran out of memory while %s %s; try smaller inputs", doing,
                        client->model ? client->model : "ONNX Runtime");
    if (reply->status != OSC_REFUSED)
        return OSC_FAIL(err, reply->status, "%s", reply->message);
    const char *gist = osc_refusal_gist(arena, reply->message);
    OSC_TRY(explain_cuda(client, gist, doing, err));
    /* Older releases only log why a provider's library does not load. */
    if (strstr(gist, "Failed to load shared library"))
        OSC_TRY(explain_cuda(client, osc_workspace_last_words(client->workspace, client->log_path),
                             doing, err));
    osc_error_set(err, "%s", gist);
    return reply->status;
}

osc_status osc_client_ask(osc_client *client, osc_request *request, const char *doing,
                          osc_arena *arena, osc_reply *reply, osc_error *err)
{
    *reply = (osc_reply){0};
    OSC_TRY(send_request(client, request, doing, err));
    return receive_reply(client, request->batch.budget_ns, doing, arena, reply, err);
}

osc_status osc_client_start(osc_client *client, osc_workspace *workspace, osc_runtime runtime,
                            osc_error *err)
{
    osc_arena *arena = &workspace->arena;
    int cuda_major = runtime.cuda ? 0 : osc_cuda_major_of(arena, runtime.path);
    if (cuda_major) {
        osc_cuda_libraries found = osc_cuda_libraries_find(workspace, runtime.path, cuda_major);
        runtime.cuda = osc_arena_copy(arena, &found, sizeof found);
    }
    *client = (osc_client){.workspace = workspace,
                           .runtime = runtime,
                           .pass_runs = 1,
                           .process.channel = OSC_NO_CHANNEL};
    OSC_TRY(osc_workspace_path(workspace, ".log", &client->log_path, err));
    /* A program that runs under an emulator such as qemu cannot start itself without it. */
    const char *emulated[] = {getenv("ORTSCOPE_EMULATOR"), workspace->program, OSC_WORKER_FLAG,
                              NULL};
    const char **argv = emulated[0] && *emulated[0] ? emulated : emulated + 1;
    /* Microsoft's builds upload telemetry from 1.29 on, and leave a file in the temporary folder.
     */
    const char *env[] = {"ORT_DISABLE_TELEMETRY=1",
                         osc_arena_printf(arena, "TMPDIR=%s", workspace->folder), NULL, NULL};
    if (runtime.cuda && runtime.cuda->search_path)
        env[2] =
            osc_arena_printf(arena, OSC_LIBRARY_PATH_VARIABLE "=%s", runtime.cuda->search_path);
    osc_process_spec spec = {argv, env, client->log_path, .with_channel = true};
    OSC_TRY(osc_process_start(&spec, &client->process, err));
    osc_reply reply;
    osc_status status =
        osc_client_ask(client, &(osc_request){.ask = OSC_ASK_LOAD, .library = runtime.path},
                       "loading", &workspace->arena, &reply, err);
    client->version = reply.version;
    client->providers = reply.providers;
    if (reply.status != OSC_OK)
        return OSC_FAIL(err, OSC_RUNTIME, "%s: %s; use an official build with --ort %s",
                        runtime.path, err->message, OSC_PINNED_RELEASE);
    return status;
}

osc_status osc_client_start_chosen(osc_client *client, osc_workspace *workspace, const char *choice,
                                   const char *ep, osc_texts *notes, osc_error *err)
{
    osc_runtimes runtimes = {0};
    OSC_TRY(osc_runtimes_choose(workspace, choice, ep, &runtimes, err));
    for (size_t i = 0;; i++) {
        osc_status status = osc_client_start(client, workspace, runtimes.at[i], err);
        if (status != OSC_RUNTIME || i + 1 == runtimes.len)
            return status;
        osc_client_stop(client);
        OSC_PUSH(&workspace->arena, *notes,
                 osc_arena_printf(&workspace->arena, "Passed over %s.", err->message));
    }
}

osc_status osc_client_begin(osc_client *client, osc_workspace *workspace, osc_runtime runtime,
                            const osc_setup *setup, const osc_feeds *feeds, osc_error *err)
{
    OSC_TRY(osc_client_start(client, workspace, runtime, err));
    OSC_TRY(osc_client_open(client, setup, err));
    return osc_client_feed(client, feeds, err);
}

void osc_client_stop(osc_client *client)
{
    if (client->workspace)
        osc_process_stop(&client->process, EXIT_GRACE_NS, client->workspace->task);
}

osc_status osc_client_open(osc_client *client, const osc_setup *setup, osc_error *err)
{
    OSC_TRY(osc_client_start_opening(client, setup, err));
    return osc_client_finish_opening(client, setup, err);
}

osc_status osc_client_start_opening(osc_client *client, const osc_setup *setup, osc_error *err)
{
    client->model = setup->model;
    client->uses_cuda = osc_needs_gpu_build(setup->ep);
    osc_request request = {.ask = OSC_ASK_OPEN, .setup = *setup};
    OSC_TRY(osc_engine_cache_join(&client->engines, client->workspace, client->runtime.path,
                                  client->version, &request.setup, err));
    return send_request(client, &request, "loading", err);
}

osc_status osc_client_finish_opening(osc_client *client, const osc_setup *setup, osc_error *err)
{
    osc_reply reply;
    osc_status status = receive_reply(client, 0, "loading", &client->workspace->arena, &reply, err);
    client->opened = reply.opened;
    client->workspace->reused_engines |= status == OSC_OK && client->engines.was_warm;
    if (status != OSC_REFUSED)
        return status;
    if (!setup->ep_library &&
        !osc_runtime_suits(&client->workspace->arena, client->runtime.path, setup->ep) &&
        (reply.provider_failed || setup->genai))
        return osc_refusal_of_cpu_build(client->version, client->runtime.path, setup, err);
    osc_setup failed = *setup;
    failed.model = osc_setup_part(setup, reply.failed_part);
    return reply.provider_failed ? osc_refusal_of_provider(client->version, setup, err)
                                 : osc_refusal_of_model(client->version, &failed, err);
}

static osc_status feed(osc_client *client, osc_ask ask, const osc_feeds *feeds, osc_error *err)
{
    osc_reply reply;
    client->pass_runs = ask == OSC_ASK_FEED ? 1 : client->pass_runs + 1;
    return osc_client_ask(client, &(osc_request){.ask = ask, .feeds = *feeds}, "making inputs for",
                          &client->workspace->arena, &reply, err);
}

osc_status osc_client_feed(osc_client *client, const osc_feeds *feeds, osc_error *err)
{
    OSC_TRY(osc_engine_cache_follow(&client->engines, feeds, err));
    return feed(client, OSC_ASK_FEED, feeds, err);
}

osc_status osc_client_feed_mix(osc_client *client, const osc_request_mix *mix, osc_error *err)
{
    for (size_t i = 0; mix && i < mix->requests.len; i++)
        OSC_TRY(feed(client, i ? OSC_ASK_FEED_ANOTHER : OSC_ASK_FEED, &mix->requests.at[i], err));
    return OSC_OK;
}

osc_status osc_client_run(osc_client *client, const osc_batch *batch, osc_arena *arena,
                          osc_timings *out, osc_error *err)
{
    *out = (osc_timings){0};
    OSC_TRY(osc_client_start_running(client, batch, err));
    return osc_client_finish_running(client, batch, arena, out, err);
}

osc_status osc_client_start_running(osc_client *client, const osc_batch *batch, osc_error *err)
{
    return send_request(client, &(osc_request){.ask = OSC_ASK_RUN, .batch = *batch}, "running",
                        err);
}

osc_status osc_client_finish_running(osc_client *client, const osc_batch *batch, osc_arena *arena,
                                     osc_timings *out, osc_error *err)
{
    osc_reply reply;
    osc_status status = receive_reply(client, batch->budget_ns, "running", arena, &reply, err);
    *out = reply.timings;
    return status;
}

osc_status osc_client_outputs(osc_client *client, osc_arena *arena, osc_feeds *out, osc_error *err)
{
    osc_reply reply;
    osc_status status = osc_client_ask(client, &(osc_request){.ask = OSC_ASK_OUTPUTS}, "running",
                                       arena, &reply, err);
    *out = reply.outputs;
    return status;
}

osc_status osc_client_save_outputs(osc_client *client, const osc_feeds *feeds, osc_arena *arena,
                                   osc_saved_outputs *out, osc_error *err)
{
    *out = (osc_saved_outputs){0};
    osc_request request = {.ask = OSC_ASK_OUTPUTS};
    osc_reply reply;
    OSC_TRY(osc_workspace_path(client->workspace, ".outputs", &request.outputs_path, err));
    OSC_TRY(osc_client_feed(client, feeds, err));
    OSC_TRY(osc_client_ask(client, &request, "running", arena, &reply, err));
    OSC_TRY(osc_saved_outputs_open(request.outputs_path, &reply, arena, out, err));
    out->spent_path = request.outputs_path;
    return OSC_OK;
}

/* The file is no input of the user's, so it needs no protection. */
osc_status osc_saved_outputs_open(const char *path, const osc_reply *reply, osc_arena *arena,
                                  osc_saved_outputs *out, osc_error *err)
{
    *out = (osc_saved_outputs){0};
    if (!OSC_RESERVE(arena, out->tensors, reply->outputs.len))
        return OSC_FAIL_MEMORY(err);
    OSC_TRY(osc_mapping_open(path, SIZE_MAX, &out->mapping, err));
    osc_str rest = out->mapping;
    for (size_t i = 0; i < reply->outputs.len; i++) {
        size_t bytes = i < reply->output_bytes.len ? (size_t)reply->output_bytes.at[i] : SIZE_MAX;
        if (bytes > rest.len) {
            osc_saved_outputs_close(out);
            return OSC_FAIL(err, OSC_BAD_INPUT,
                            "%s: is cut short; set TMPDIR to a folder with free space", path);
        }
        osc_feed tensor = reply->outputs.at[i];
        tensor.data = (osc_str){rest.at, bytes};
        OSC_PUSH(arena, out->tensors, tensor);
        rest = bytes ? (osc_str){rest.at + bytes, rest.len - bytes} : rest;
    }
    return OSC_OK;
}

void osc_saved_outputs_close(osc_saved_outputs *outputs)
{
    osc_file_unmap(outputs->mapping);
    if (outputs->spent_path)
        osc_file_remove(outputs->spent_path);
    *outputs = (osc_saved_outputs){0};
}

osc_status osc_client_memory(osc_client *client, osc_memory_use *out, osc_error *err)
{
    osc_reply reply;
    osc_status status =
        osc_client_ask(client, &(osc_request){.ask = OSC_ASK_MEMORY}, "measuring the memory of",
                       &client->workspace->arena, &reply, err);
    *out = reply.memory;
    return status;
}

osc_status osc_client_device_memory(osc_client *client, osc_device_memory *out, osc_error *err)
{
    *out = OSC_NO_DEVICE_MEMORY;
    /* A genai folder may choose its provider itself, and the name is then empty. */
    const char *provider = client->opened.provider;
    if (!provider || (*provider && osc_provider_uses_host_memory(provider)))
        return OSC_OK;
    osc_reply reply;
    OSC_TRY(osc_client_ask(client, &(osc_request){.ask = OSC_ASK_DEVICE_MEMORY},
                           "measuring the memory of", &client->workspace->arena, &reply, err));
    *out = reply.device_memory;
    out->process_bytes = osc_device_memory_bytes(client->process.pid);
    return OSC_OK;
}

osc_status osc_client_end_profiling(osc_client *client, const char **path, osc_error *err)
{
    osc_reply reply;
    OSC_TRY(osc_client_ask(client, &(osc_request){.ask = OSC_ASK_END_PROFILING},
                           "writing the profile of", &client->workspace->arena, &reply, err));
    *path = reply.path;
    /* ORT names a file even when it could not create one. */
    if (!reply.path || !osc_is_file(reply.path))
        return OSC_FAIL(err, OSC_RUNTIME,
                        "ONNX Runtime %s wrote no profile; set TMPDIR to a folder with free space",
                        client->version);
    return OSC_OK;
}

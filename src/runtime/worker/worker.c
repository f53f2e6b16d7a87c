/* The worker's request loop. */
#include "runtime/worker/worker.h"

#include "base/provider.h"
#include "base/version.h"
#include "os/gpu.h"
#include "os/library.h"
#include "os/machine.h"
#include "os/path.h"
#include "os/process.h"
#include "runtime/worker/state.h"

#include <stdio.h>
#include <stdlib.h>

static osc_status take_steps(osc_state *state, const osc_request *request, osc_arena *arena,
                             osc_reply *reply, osc_error *err)
{
    const char *prefix = request->setup.profile_prefix;
    int64_t start_ns = osc_now_ns(), cpu_ns = osc_process_cpu_ns();
    do {
        /* Two runs in one millisecond would write the same file, so each gets its own prefix. */
        const char *own =
            prefix ? osc_arena_printf(arena, "%s-%08zu", prefix, state->profiled_steps++) : NULL;
        osc_stepped step = {.encoder_ns = -1};
        OSC_TRY(state->genai
                    ? osc_genai_step(state, own, &step, err)
                    : osc_decoder_step(state, own, request->setup.profiled_part, &step, err));
        OSC_PUSH(arena, reply->steps, step);
        OSC_PUSH(&state->arena, state->generated, step.token);
    } while ((int64_t)reply->steps.len < request->batch.most_runs && !arena->failed &&
             osc_now_ns() - start_ns < request->batch.budget_ns);
    reply->timings = (osc_timings){.wall_ns = osc_now_ns() - start_ns,
                                   .cpu_ns = osc_process_cpu_ns() - cpu_ns,
                                   .peak_bytes = osc_state_peak_bytes(state)};
    if (state->genai)
        osc_genai_sequence(state, state->generated.len, arena, &reply->tokens);
    else
        reply->tokens = state->generated;
    return osc_arena_status(arena, err);
}

static osc_status open_session(osc_state *state, osc_setup setup, osc_arena *arena,
                               osc_reply *reply, osc_error *err)
{
    bool wanted =
        setup.our_ops && state->env && osc_version_at_least(state->ort.version, OSC_OPS_SINCE);
    /* The user may have named it too, and ORT refuses a domain that is registered twice. */
    for (size_t i = 0; wanted && i < setup.custom_ops.len; i++)
        wanted = !osc_path_same(osc_basename(setup.custom_ops.at[i]), osc_basename(setup.our_ops));
    if (!wanted)
        setup.our_ops = NULL;
    if (wanted && !OSC_PUSH(arena, setup.custom_ops, setup.our_ops))
        return OSC_FAIL_MEMORY(err);
    /* A replay records no nodes. */
    if (setup.profile_prefix)
        osc_setup_drop_graph(arena, &setup);
    state->model = osc_str_copy(&state->arena, osc_str_of(setup.model));
    OSC_TRY(osc_state_open(state, &setup, reply, err));
    if (osc_same_provider(reply->opened.provider, "CUDA"))
        reply->opened.sm = osc_cuda_compute_capability(
            (int)strtol(osc_pair_value(&setup.ep_options, "device_id", "0"), NULL, 10));
    return OSC_OK;
}

static osc_status give_outputs(osc_state *state, const osc_request *request, osc_arena *arena,
                               osc_reply *reply, osc_error *err)
{
    osc_output_sink sink = {.arena = arena, .reply = reply, .path = request->outputs_path};
    OSC_TRY(osc_sink_open(&sink, err));
    osc_status status = request->ask == OSC_ASK_READ
                            ? osc_decoder_read(state, &request->reading, &sink, err)
                            : osc_state_outputs(state, &sink, err);
    return osc_sink_finish(&sink, status, err);
}

static osc_status answer(osc_state *state, const osc_request *request, osc_arena *arena,
                         osc_reply *reply, osc_error *err)
{
    switch (request->ask) {
    case OSC_ASK_LOAD:
        osc_libraries_prefer_beside(request->library);
        return osc_state_load(state, request->library, reply, err);
    case OSC_ASK_OPEN:
        return open_session(state, request->setup, arena, reply, err);
    case OSC_ASK_FEED:
        return osc_state_feed(state, &request->feeds, err);
    case OSC_ASK_FEED_ANOTHER:
        return osc_state_feed_another(state, &request->feeds, err);
    case OSC_ASK_RUN:
        return osc_state_run(state, &request->batch, arena, &reply->timings, err);
    case OSC_ASK_END_PROFILING:
        return osc_state_end_profiling(state, reply, err);
    case OSC_ASK_TOKENIZE:
        return osc_genai_tokenize(state, request->generation.text, arena, &reply->tokens, err);
    case OSC_ASK_PROMPT:
        state->generated.len = 0;
        reply->prompt_tokens = request->generation.prompt_tokens;
        return state->genai
                   ? osc_genai_start(state, &request->generation, &reply->prompt_tokens, err)
                   : osc_decoder_start(state, &request->generation, &request->feeds, err);
    case OSC_ASK_STEPS:
        return take_steps(state, request, arena, reply, err);
    case OSC_ASK_SEQUENCE:
        return osc_state_sequence(state, arena, &reply->tokens, err);
    case OSC_ASK_OUTPUTS:
    case OSC_ASK_READ:
        return give_outputs(state, request, arena, reply, err);
    case OSC_ASK_MEMORY:
        reply->memory = osc_memory_use_now();
        return OSC_OK;
    case OSC_ASK_DEVICE_MEMORY:
        reply->device_memory = osc_device_measure(state);
        return OSC_OK;
    }
    return OSC_FAIL(err, OSC_RUNTIME, "unknown request");
}

static bool serve_one(osc_channel channel, osc_state *state, osc_arena *arena)
{
    osc_buf in = {.arena = arena}, out = {.arena = arena};
    if (osc_channel_receive(channel, &in, INT64_MAX, NULL) != OSC_CHANNEL_OK)
        return false;
    osc_request request = {0};
    osc_codec codec = {.in = {in.at, in.len}, .arena = arena};
    osc_code_request(&codec, &request);

    osc_error err;
    osc_reply reply = {0};
    reply.status = codec.failed || arena->failed ? OSC_FAIL_MEMORY(&err)
                                                 : answer(state, &request, arena, &reply, &err);
    reply.message = reply.status == OSC_OK ? NULL : err.message;
    fflush(NULL);
    arena->failed = false;
    osc_code_reply(&(osc_codec){.out = &out}, &reply);
    return !arena->failed &&
           osc_channel_send(channel, (osc_str){out.at, out.len}, INT64_MAX, NULL) == OSC_CHANNEL_OK;
}

int osc_worker_main(void)
{
    osc_channel channel = osc_process_channel_to_parent();
    if (channel == OSC_NO_CHANNEL)
        return 2;
    osc_state state = {0};
    for (bool more = true; more;) {
        osc_arena arena = {0};
        more = serve_one(channel, &state, &arena);
        osc_arena_free(&arena);
    }
    osc_state_close(&state);
    return 0;
}

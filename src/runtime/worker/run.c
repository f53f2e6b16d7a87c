/* Times runs. Only the Run call lies between the two clock readings. */
#include "runtime/worker/state.h"

#include "os/machine.h"
#include "os/thread.h"

#include <stdatomic.h>

/* One thread that makes requests. */
typedef struct {
    osc_state *state;               /* changed only where there is one caller */
    size_t requests, first_request; /* Callers start apart, so that they do not go in step. */
    atomic_llong *runs_left;
    int64_t deadline_ns;
    osc_arena arena;
    OrtValue **outputs;
    OSC_ARRAY(osc_bound) bindings; /* for each request, or none */
    osc_ints run_ns, request_ns;
    osc_thread thread;
    osc_status status;
    osc_error err;
} caller;

static osc_status prepare(caller *c, osc_error *err)
{
    osc_state *state = c->state;
    c->outputs = osc_arena_alloc(&c->arena, state->output_names.len, sizeof(void *));
    if (!c->outputs)
        return OSC_FAIL_MEMORY(err);
    while (state->binding != OSC_BINDING_NONE && !state->replays && c->bindings.len < c->requests) {
        size_t request = c->bindings.len;
        if (!OSC_PUSH(&c->arena, c->bindings, (osc_bound){0}))
            return OSC_FAIL_MEMORY(err);
        OSC_TRY(osc_bound_open(state, osc_state_request(state, request), &c->bindings.at[request],
                               err));
    }
    return OSC_OK;
}

/* Run returns once its own stream has finished. SynchronizeBoundOutputs would wait for the whole
 * device, and so for the other callers. */
static osc_status run_bound(caller *c, size_t request, int64_t *start_ns, int64_t *end_ns,
                            osc_error *err)
{
    const osc_state *state = c->state;
    const osc_bound *bound = &c->bindings.at[request];
    /* Bound afresh, because an output whose shape depends on the data cannot be reused. */
    OSC_TRY(osc_bound_add_outputs(state, bound, err));
    *start_ns = osc_now_ns();
    OSC_CALL(state, RunWithBinding, state->session, state->run_options, bound->binding);
    *end_ns = osc_now_ns();
    state->ort.ClearBoundOutputs(bound->binding);
    return OSC_OK;
}

static osc_status run_plain(caller *c, size_t request, int64_t *start_ns, int64_t *end_ns,
                            osc_error *err)
{
    const osc_state *state = c->state;
    osc_fed_request fed = osc_state_request(state, request);
    *start_ns = osc_now_ns();
    OrtStatus *result =
        state->ort.Run(state->session, state->run_options, fed.names, fed.values, fed.count,
                       state->output_names.at, state->output_names.len, c->outputs);
    *end_ns = osc_now_ns();
    for (size_t i = 0; i < state->output_names.len; i++) {
        state->ort.ReleaseValue(c->outputs[i]);
        c->outputs[i] = NULL;
    }
    return osc_ort_check(&state->ort, result, err);
}

static osc_status make_pass(caller *c, int64_t *end_ns, osc_error *err)
{
    int64_t start_ns, sum_ns = 0;
    for (size_t i = 0; i < c->requests; i++) {
        size_t request = (c->first_request + i) % c->requests;
        if (c->state->replays)
            OSC_TRY(osc_replay_run(c->state, request, &start_ns, end_ns, err));
        else
            OSC_TRY((c->bindings.len ? run_bound : run_plain)(c, request, &start_ns, end_ns, err));
        sum_ns += *end_ns - start_ns;
        if (c->requests > 1)
            OSC_PUSH(&c->arena, c->request_ns, *end_ns - start_ns);
    }
    OSC_PUSH(&c->arena, c->run_ns, sum_ns / (int64_t)OSC_MAX(c->requests, 1));
    return osc_arena_status(&c->arena, err);
}

static void *make_requests(void *context)
{
    caller *c = context;
    for (int64_t end_ns = 0;
         c->status == OSC_OK && end_ns < c->deadline_ns && atomic_fetch_sub(c->runs_left, 1) > 0;)
        c->status = make_pass(c, &end_ns, &c->err);
    return NULL;
}

int64_t osc_state_peak_bytes(const osc_state *state)
{
    int64_t bytes = osc_peak_memory_bytes();
    return state->startup.peak_was_reset ? OSC_MAX(bytes, (int64_t)state->startup.loaded.peak_bytes)
                                         : bytes;
}

static osc_status run_callers(caller *callers, size_t count, const osc_batch *batch,
                              osc_timings *out, osc_error *err)
{
    atomic_llong runs_left = batch->most_runs;
    for (size_t i = 0; i < count; i++)
        OSC_TRY(prepare(&callers[i], err));
    int64_t cpu_ns = osc_process_cpu_ns(), start_ns = osc_now_ns();
    for (size_t i = 0; i < count; i++) {
        callers[i].runs_left = &runs_left;
        callers[i].deadline_ns = start_ns + batch->budget_ns;
    }
    /* The first caller is this thread, on which ORT has set its denormal mode. */
    size_t started = 1;
    while (started < count &&
           osc_thread_start(&callers[started].thread, make_requests, &callers[started]))
        started++;
    make_requests(&callers[0]);
    for (size_t i = 1; i < started; i++)
        osc_thread_join(callers[i].thread);
    out->wall_ns = osc_now_ns() - start_ns;
    out->cpu_ns = osc_process_cpu_ns() - cpu_ns;
    out->peak_bytes = osc_state_peak_bytes(callers->state);
    if (started < count)
        return OSC_FAIL(err, OSC_RUNTIME, "could start only %zu threads; lower --concurrency",
                        started);
    return OSC_OK;
}

osc_status osc_state_run(osc_state *state, const osc_batch *batch, osc_arena *arena,
                         osc_timings *out, osc_error *err)
{
    size_t count = (size_t)batch->threads;
    if (state->replays && count > 1)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: a CUDA graph has one set of buffers, so it cannot serve %zu callers "
                        "at once; drop --concurrency, or drop the graph from --ep-option",
                        state->model, count);
    caller *callers = OSC_NEW(arena, caller, count);
    if (!callers)
        return OSC_FAIL_MEMORY(err);
    size_t requests = OSC_MAX(state->request_ends.len, 1);
    for (size_t i = 0; i < count; i++)
        callers[i] =
            (caller){.state = state, .requests = requests, .first_request = i * requests / count};
    osc_status status = run_callers(callers, count, batch, out, err);
    for (caller *c = callers; c < callers + count; c++) {
        if (status == OSC_OK && c->status != OSC_OK) {
            status = c->status;
            *err = c->err;
        }
        for (size_t i = 0; i < c->run_ns.len; i++)
            OSC_PUSH(arena, out->run_ns, c->run_ns.at[i]);
        for (size_t i = 0; i < c->request_ns.len; i++)
            OSC_PUSH(arena, out->request_ns, c->request_ns.at[i]);
        for (size_t i = 0; i < c->bindings.len; i++)
            osc_bound_close(state, &c->bindings.at[i]);
        osc_arena_finish(&c->arena, arena);
    }
    return status == OSC_OK ? osc_arena_status(arena, err) : status;
}

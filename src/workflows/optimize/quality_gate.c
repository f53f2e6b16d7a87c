/* Half of the requests are held out. Rounding fits itself to those that calibrate it, so the search
 * gets others again. */
#include "workflows/optimize/quality_gate.h"

#include "base/intern.h"
#include "os/clock.h"

#include <math.h>

enum { MOST_REQUESTS = 1200, MOST_LOOKED_AT = 4 * MOST_REQUESTS };
enum { LEAST_HELD_OUT = 16, TIMED_REQUESTS = 4 };

/* A decoder's steps round as its prefill does, and are far slower, so most texts take none. */
enum { STEPS_IN_EVERY = TIMED_REQUESTS };
#define HELD_OUT_NS (45 * OSC_SECOND)

/* The loss of a model that breaks, in limits. */
#define BROKEN_LOSS 1e6

static size_t common_divisor(size_t a, size_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

/* Steps of the golden ratio visit every request once, and at any time have visited all regions of
 * the data alike. */
static size_t even_stride(size_t count)
{
    size_t stride = (size_t)((double)count * 0.6180339887);
    while (common_divisor(count, stride) != 1)
        stride++;
    return stride;
}

static osc_status deal_requests(osc_quality_gate *gate, osc_arena *scratch, osc_error *err)
{
    osc_ids *const lists[] = {&gate->held_out, &gate->calibration, &gate->search,
                              &gate->held_out, &gate->search,      &gate->held_out};
    size_t count = osc_meter_request_count(gate->meter), stride = even_stride(count), dealt = 0;
    osc_intern seen = {.arena = scratch};
    for (size_t i = 0; i < OSC_MIN(count, MOST_LOOKED_AT) && dealt < MOST_REQUESTS; i++) {
        uint32_t request = (uint32_t)(i * stride % count);
        uint64_t fingerprint;
        OSC_TRY(osc_meter_fingerprint(gate->meter, request, &fingerprint, err));
        if (osc_intern_add(&seen, OSC_KEY(fingerprint)) != dealt)
            continue;
        osc_ids *list = lists[dealt++ % OSC_COUNT_OF(lists)];
        OSC_PUSH(&gate->workspace->arena, *list, request);
    }
    if (!gate->search.len)
        gate->search = gate->calibration;
    OSC_TRY(osc_arena_status(scratch, err));
    return osc_arena_status(&gate->workspace->arena, err);
}

osc_status osc_quality_gate_open(osc_quality_gate *gate, osc_workspace *workspace,
                                 const osc_run_request *original, const osc_quality_limits *limits,
                                 osc_error *err)
{
    *gate = (osc_quality_gate){.workspace = workspace};
    OSC_TRY(osc_meter_open(workspace, original, limits, &gate->meter, err));
    osc_arena scratch = {0};
    osc_status status = deal_requests(gate, &scratch, err);
    osc_arena_free(&scratch);
    return status;
}

void osc_quality_gate_close(osc_quality_gate *gate)
{
    osc_meter_close(gate->meter);
    *gate = (osc_quality_gate){0};
}

bool osc_has_margin(const osc_quality *quality)
{
    for (size_t i = 0; i < quality->figures.len; i++)
        if (!osc_quality_allows(&quality->figures.at[i], quality->figures.at[i].cautious_value))
            return false;
    return !quality->broken;
}

const char *osc_miss_of_margin(osc_arena *arena, const osc_quality *quality)
{
    const char *miss = osc_quality_miss(arena, quality);
    return miss ? osc_str_copy(arena, osc_str_of(miss))
                : "the limit is met by too small a margin to hold on other requests";
}

double osc_loss_in_limits(const osc_quality *quality, const osc_quality *scale)
{
    double loss = quality->broken ? BROKEN_LOSS : 0;
    scale = scale->figures.len == quality->figures.len ? scale : quality;
    for (size_t i = 0; i < quality->figures.len; i++)
        if (!isnan(quality->figures.at[i].limit))
            loss += quality->figures.at[i].loss /
                    fmax(osc_quality_loss_at_limit(&scale->figures.at[i]), 1e-30);
    return loss;
}

double osc_stage_budget_ns(const osc_workspace *workspace, int64_t usual_ns, double share)
{
    const osc_task *task = workspace->task;
    double left_ns = task && task->clock ? (double)(task->deadline_ns - task->clock()) : INFINITY;
    return fmin((double)usual_ns, share * left_ns);
}

osc_status osc_time_of_request(osc_subject *subject, osc_measuring measuring, double *ns,
                               osc_error *err)
{
    measuring.requests.len = OSC_MIN(measuring.requests.len, TIMED_REQUESTS);
    measuring.continues = false;
    measuring.is_estimate = true;
    osc_arena scratch = {0};
    osc_quality ignored;
    osc_status status = OSC_OK;
    /* The first pass warms up, and makes the outputs that are kept. */
    for (int pass = 0; status == OSC_OK && pass < 2; pass++) {
        int64_t start_ns = osc_now_ns();
        status = osc_subject_measure(subject, &measuring, &scratch, &ignored, err);
        *ns = (double)(osc_now_ns() - start_ns) / (double)measuring.requests.len;
    }
    osc_arena_free(&scratch);
    return status;
}

osc_ids osc_requests_within(osc_ids requests, double request_ns, double budget_ns, size_t least)
{
    requests.len = (size_t)fmin(fmax(budget_ns / request_ns, (double)least), (double)requests.len);
    return requests;
}

static osc_status measure(osc_quality_gate *gate, osc_subject *subject, bool is_exact,
                          osc_quality *out, osc_error *err)
{
    osc_measuring measuring = {
        .requests = gate->held_out, .steps_in_every = STEPS_IN_EVERY, .continues = !is_exact};
    double request_ns = INFINITY;
    if (!is_exact && measuring.requests.len > LEAST_HELD_OUT)
        OSC_TRY(osc_time_of_request(subject, measuring, &request_ns, err));
    measuring.requests = osc_requests_within(
        gate->held_out, request_ns, osc_stage_budget_ns(gate->workspace, HELD_OUT_NS, 0.25),
        LEAST_HELD_OUT);
    return osc_subject_measure(subject, &measuring, &gate->workspace->arena, out, err);
}

osc_status osc_quality_gate_measure(osc_quality_gate *gate, osc_runtime runtime,
                                    const osc_setup *setup, bool is_exact, osc_quality *out,
                                    osc_error *err)
{
    osc_subject *subject;
    OSC_TRY(osc_subject_open(gate->meter, runtime, setup, &subject, err));
    osc_status status = measure(gate, subject, is_exact, out, err);
    osc_subject_close(subject);
    return status;
}

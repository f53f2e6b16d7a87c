/* The gated activations. */
#include "ops/kernels/gated.h"
#include "ops/kernels/transcendental.h"

osc_gated_kernel OSC_KERNEL(gated);

INLINE vf activate(osc_gate activation, float alpha, vf x)
{
    switch (activation) {
    case OSC_GATE_SWISH:
        return v_times_sigmoid(x, x * alpha);
    case OSC_GATE_GELU:
        return v_gelu(x);
    case OSC_GATE_GELU_TANH:
        return v_gelu_tanh(x);
    case OSC_GATE_SIGMOID:
        return v_times_sigmoid(v_splat(1), x);
    default:
        return v_at_least(x, 0);
    }
}

INLINE void prefetch(bool half, const void *data, size_t at)
{
    prefetch_at(data, at * element_bytes(half));
}

INLINE vf gated(osc_gate activation, bool half, const osc_gated_job *job, size_t from)
{
    return activate(activation, job->alpha, v_load(half, job->gate, from)) *
           v_load(half, job->up, from);
}

/* A processor's own prefetching stops at each page and at the gaps between rows. Asking ahead, for
 * the output too, was 1.5 times as fast on halves of 684 elements; from 256 to 2048 elements ahead
 * made no difference. */
enum { LINE = 16, AHEAD = 512, SHORT_ROW = 2048 };

/* The job is a copy, which the compiler knows that no store can change. */
INLINE void run(osc_gate activation, bool half, osc_gated_job job, size_t begin, size_t end)
{
    size_t width = job.width, gap = job.stride - width;
    size_t ahead = gap && width <= SHORT_ROW ? (AHEAD + width - 1) / width * job.stride : AHEAD;
    size_t column = begin % width, from = begin / width * job.stride + column;
    for (size_t to = begin; to < end; column = 0, from += gap) {
        size_t stop = end - to < width - column ? end : to + width - column;
        for (; LANES > 1 && stop - to >= LINE; to += LINE, from += LINE) {
            prefetch(half, job.gate, from + ahead);
            prefetch(half, job.up, from + ahead);
            prefetch(half, job.out, to + AHEAD);
#pragma GCC unroll 4
            for (size_t i = 0; i < LINE; i += LANES)
                v_store(half, job.out, to + i, gated(activation, half, &job, from + i));
        }
        prefetch(half, job.gate, from + ahead);
        prefetch(half, job.up, from + ahead);
        for (; stop - to >= LANES; to += LANES, from += LANES)
            v_store(half, job.out, to, gated(activation, half, &job, from));
        size_t rest = stop - to;
        if (rest)
            v_store_part(half, job.out, to, rest,
                         activate(activation, job.alpha, v_load_part(half, job.gate, from, rest)) *
                             v_load_part(half, job.up, from, rest));
        to += rest;
        from += rest;
    }
}

void OSC_KERNEL(gated)(const osc_gated_job *job, size_t begin, size_t end)
{
#define CASE(activation)                              \
    case activation:                                  \
        if (job->half)                                \
            run(activation, true, *job, begin, end);  \
        else                                          \
            run(activation, false, *job, begin, end); \
        break
    switch (begin < end ? job->activation : OSC_GATE_COUNT) {
        CASE(OSC_GATE_SWISH);
        CASE(OSC_GATE_GELU);
        CASE(OSC_GATE_GELU_TANH);
        CASE(OSC_GATE_SIGMOID);
        CASE(OSC_GATE_RELU);
    case OSC_GATE_COUNT:
        break;
    }
}

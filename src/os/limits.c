/* Two loops, in the widest vectors that the processor has. Built with -ffp-contract=fast. */
#include "os/limits.h"

#include "base/text.h"
#include "os/machine.h"
#include "os/mapping.h"
#include "os/thread.h"

#include <math.h>

/* Twelve independent sums cover the latency of two or more multiply-add units. */
enum { SUMS = 12, TURNS = 2000000, TRIES = 4, MOST_THREADS = 256, STREAMS = 4, MIB = 1 << 20 };

#define EACH_SUM(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11)
#define DECLARE(i) vector sum##i = scale * (i);
#define STEP(i) sum##i = sum##i * scale + scale;
#define COLLECT(i) total += sum##i;

#define DEFINE_LOOPS(name, width, ...)                                                  \
    __VA_ARGS__ __attribute__((no_sanitize("address", "undefined"))) static float name( \
        const float *data, size_t count, double *work)                                  \
    {                                                                                   \
        typedef float vector __attribute__((vector_size((width) * sizeof(float))));     \
        vector scale = data[0] + (vector){0} + 0.5F, total = {0};                       \
        EACH_SUM(DECLARE)                                                               \
        const vector *at = (const vector *)data;                                        \
        size_t part = count / (width) / STREAMS;                                        \
        for (size_t i = 0; i < part; i++) {                                             \
            sum0 += at[i], sum1 += at[part + i];                                        \
            sum2 += at[2 * part + i], sum3 += at[3 * part + i];                         \
        }                                                                               \
        for (long turn = 0; !count && turn < TURNS; turn++) {                           \
            EACH_SUM(STEP)                                                              \
        }                                                                               \
        EACH_SUM(COLLECT)                                                               \
        *work = count ? (double)(count * sizeof(float)) : 2.0 * (width)*SUMS * TURNS;   \
        return total[0];                                                                \
    }

/* Each reads `count` floats, or with a count of 0 only computes. */
DEFINE_LOOPS(loops_plain, 4, )
#ifdef __x86_64__
DEFINE_LOOPS(loops_avx2, 8, __attribute__((target("avx2,fma"))))
DEFINE_LOOPS(loops_avx512, 16, __attribute__((target("avx512f"))))
#endif

typedef struct {
    osc_thread thread;
    const float *data;
    size_t count;
    double work;
    volatile float result;
} share;

static void *work_on(void *context)
{
    share *s = context;
    float (*loops)(const float *, size_t, double *) = loops_plain;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        loops = loops_avx512;
    else if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        loops = loops_avx2;
#endif
    s->result = loops(s->data, s->count, &s->work);
    return NULL;
}

static double best_rate(const float *data, size_t count, size_t threads)
{
    share shares[MOST_THREADS];
    size_t each = count / threads / 1024 * 1024;
    double best = NAN;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        for (size_t i = 0; i < threads; i++)
            shares[i] = (share){.data = data + i * each, .count = each};
        int64_t start_ns = osc_now_ns();
        size_t started = 1;
        while (started < threads &&
               osc_thread_start(&shares[started].thread, work_on, &shares[started]))
            started++;
        work_on(&shares[0]);
        for (size_t i = 1; i < started; i++)
            osc_thread_join(shares[i].thread);
        best = fmax(best, shares[0].work * (double)started / (double)(osc_now_ns() - start_ns));
    }
    return best;
}

osc_limits osc_limits_measure(int threads)
{
    osc_limits limits = {OSC_MIN(OSC_MAX(threads, 1), MOST_THREADS), {NAN, NAN}, {NAN, NAN}};
    osc_machine machine = osc_machine_detect("");
    size_t bytes = (size_t)OSC_MIN(OSC_MAX(4 * machine.cache_bytes, 64L * MIB), 256L * MIB);
    float *data = (int64_t)bytes > machine.memory_bytes / 4 ? NULL : osc_mapping_allocate(bytes);
    if (!data)
        return limits;
    memset(data, 0, bytes);
    size_t count = bytes / sizeof *data;
    limits.all_threads = limits.one_core =
        (osc_rates){best_rate(data, 0, 1), best_rate(data, count, 1)};
    if (limits.threads > 1)
        limits.all_threads = (osc_rates){
            fmax(limits.one_core.flops_per_ns, best_rate(data, 0, (size_t)limits.threads)),
            fmax(limits.one_core.bytes_per_ns, best_rate(data, count, (size_t)limits.threads))};
    osc_mapping_close((osc_str){(const char *)data, bytes});
    return limits;
}

/* Holds both methods of attention against the formula in double precision. */
#include "check.h"

#include <float.h>
#include <stdio.h>

enum { GROUP = 2, MOST_SIZE = 128, MOST_TOKENS = 1100 };
enum { QUERIES, NEW_KEYS, NEW_VALUES, PAST_KEYS, PAST_VALUES, KEYS, VALUES, BIAS, COSINES, SINES };
enum { OUT = SINES + 1, SHARED, SCRATCH, TENSORS };

static char *ends[TENSORS];

static osc_vectors random_vectors(int tensor, size_t tokens, size_t heads, size_t size)
{
    return (osc_vectors){.data = random_floats(ends[tensor], tokens * heads * size),
                         .head_step = heads > 1 ? size : 0,
                         .token_step = heads * size};
}

static double rotated(const osc_attention_job *job, const float *head, size_t token, size_t i)
{
    size_t half = job->rotary_size / 2;
    if (i >= job->rotary_size)
        return head[i];
    return (double)head[i] * osc_vector_at(&job->cosines, 0, 0, token)[i] +
           (double)(i < half ? -head[i + half] : head[i - half]) *
               osc_vector_at(&job->sines, 0, 0, token)[i];
}

static double cached(const osc_attention_job *job, const osc_attention_cache *cache, size_t token,
                     size_t i)
{
    size_t past = job->lengths->past;
    if (token < past)
        return osc_vector_at(&cache->past, 0, 0, token)[i];
    const float *head = osc_vector_at(&cache->new_tokens, 0, 0, token - past);
    return cache == &job->keys ? rotated(job, head, token - past, i) : head[i];
}

static void attend(const osc_attention_job *job, size_t token, size_t head, double *out)
{
    const float *query = osc_vector_at(&job->queries, 0, head, token);
    size_t seen = job->is_causal ? job->lengths->past + token + 1 : job->longest;
    double scores[MOST_TOKENS], highest = -INFINITY, sum = 0;
    for (size_t t = 0; t < seen; t++) {
        double score = 0;
        for (size_t i = 0; i < job->size; i++)
            score += rotated(job, query, token, i) * cached(job, &job->keys, t, i) * job->scale;
        score = job->softcap ? job->softcap * tanh(score / job->softcap) : score;
        scores[t] = score + (job->bias.data ? osc_vector_at(&job->bias, 0, head, token)[t] : 0);
        highest = fmax(highest, scores[t]);
    }
    for (size_t t = 0; t < seen; t++)
        sum += scores[t] = exp(scores[t] - highest);
    for (size_t i = 0; i < job->size; i++) {
        out[i] = 0;
        for (size_t t = 0; t < seen && !(job->zeroes_nan && isnan(sum)); t++)
            out[i] += scores[t] / sum * cached(job, &job->values, t, i);
    }
}

static void expect(const osc_kernels *kernels, const osc_attention_job *job, const char *what,
                   float got, double wanted)
{
    if (is_close(got, wanted, 5e-6))
        return;
    printf("%s, size %zu, %zu of %zu tokens new, in the %s: %.9g, not %.9g\n", kernels->name,
           job->size, job->new_tokens, job->longest, what, got, wanted);
    exit(1);
}

static void run(const osc_kernels *kernels, osc_attention_job *job)
{
    size_t rows = osc_attention_rows(job), parts = osc_attention_parts(job);
    bool is_tiled = rows > OSC_ATTENTION_TILE;
    float *scratch = (float *)ends[SCRATCH] -
                     osc_attention_scratch(job, is_tiled ? job->longest : OSC_ATTENTION_PART);
    job->shared = (float *)ends[SHARED] -
                  (is_tiled ? osc_attention_strips(job) * OSC_ATTENTION_STRIP * job->size
                            : parts * rows * (OSC_PART_HEADER + job->size));
    for (size_t part = 0; part < parts; part++)
        is_tiled ? kernels->prepare_keys(job, 0, part)
                 : kernels->attend_in_parts(job, 0, part, scratch);
    for (size_t tile = 0; is_tiled && tile * OSC_ATTENTION_TILE < rows; tile++)
        kernels->attend_in_tiles(job, 0, tile, scratch);
    if (!is_tiled)
        osc_attention_merge_parts(job, 0);
}

/* The first token's rows are hidden whole, and the others at both ends. */
static void hide(float *bias, size_t new_tokens, size_t total, float floor)
{
    for (size_t i = 0; i < new_tokens * total; i++)
        if ((i < total && new_tokens > 1) || i % total < total / 2 ||
            i % total > total - new_tokens + i / total)
            bias[i] = floor;
}

static void check(const osc_kernels *kernels, size_t size, size_t past, size_t tokens, size_t kind)
{
    size_t total = past + tokens, rotary_size = kind % 3 ? size / (kind % 3) / 2 * 2 : 0;
    osc_attention_job job = {
        .kv_heads = 1,
        .group_size = GROUP,
        .size = size,
        .query_tokens = tokens,
        .new_tokens = tokens,
        .capacity = total,
        .lengths = &(osc_sequence_lengths){.past = past, .seen = total},
        .longest = total,
        .queries = random_vectors(QUERIES, tokens, GROUP, size),
        .keys = {random_vectors(PAST_KEYS, past, 1, size),
                 random_vectors(NEW_KEYS, tokens, 1, size),
                 random_floats(ends[KEYS], total * size)},
        .values = {random_vectors(PAST_VALUES, past, 1, size),
                   random_vectors(NEW_VALUES, tokens, 1, size),
                   random_floats(ends[VALUES], total * size)},
        .out = random_floats(ends[OUT], tokens * GROUP * size),
        .scale = 0.7F,
        .softcap = kind % 5 ? 0 : 1.5F,
        .is_causal = kind % 4 == 0,
        .zeroes_nan = kind % 7 < 3,
        .rotary_size = rotary_size,
        .cosines = random_vectors(COSINES, tokens, 1, rotary_size),
        .sines = random_vectors(SINES, tokens, 1, rotary_size),
    };
    if (kind % 4)
        job.bias = random_vectors(BIAS, tokens, 1, total);
    if (kind % 4 > 1)
        hide((float *)job.bias.data, tokens, total, kind % 4 == 2 ? -FLT_MAX : -INFINITY);
    if (kind % 11 == 0)
        ((float *)job.queries.data)[0] = NAN;
    run(kernels, &job);
    for (size_t i = 0; i < total * size; i++) {
        expect(kernels, &job, "keys", job.keys.present[i],
               cached(&job, &job.keys, i / size, i % size));
        expect(kernels, &job, "values", job.values.present[i],
               cached(&job, &job.values, i / size, i % size));
    }
    for (size_t row = 0; row < tokens * GROUP; row++) {
        double wanted[MOST_SIZE] = {0};
        attend(&job, row / GROUP, row % GROUP, wanted);
        for (size_t i = 0; i < size; i++)
            expect(kernels, &job, "output", job.out[row * size + i], wanted[i]);
    }
}

void check_attention(const osc_kernels *kernels)
{
    for (int i = 0; i < TENSORS; i++)
        ends[i] = guarded_end();
    size_t kind = 0;
    for (size_t size = 1; size <= MOST_SIZE; size += size < 34 || size == 63 ? 1
                                                     : size < 63             ? 29
                                                                             : 16) {
        check(kernels, size, 17 + size % 19, 1 + size % 4, kind++);
        check(kernels, size, size % 5, 13 + size % 7, kind++);
        kind++;
    }
    for (size_t past = 0; past < 70; past++)
        check(kernels, 5, past, past % 3 ? 1 + past % 12 : 13, kind++);
    for (size_t i = 0; i < 16; i++)
        check(kernels, 8, i < 8 ? 511 : 1042, i % 8 < 4 ? 2 : 14, kind++);
}

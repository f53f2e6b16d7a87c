/* Attention. The rows of a group share one pass over its keys and one over its values. */
#include "ops/kernels/attention.h"
#include "ops/kernels/exp.h"
#include "ops/kernels/product.h"

osc_attend_in_parts_kernel OSC_KERNEL(attend_in_parts);
osc_prepare_keys_kernel OSC_KERNEL(prepare_keys);
osc_attend_in_tiles_kernel OSC_KERNEL(attend_in_tiles);

enum { PART = OSC_ATTENTION_PART, TILE = OSC_ATTENTION_TILE, STRIP = OSC_ATTENTION_STRIP };

typedef struct {
    size_t first, end;
} token_range;

/* ---- Queries and the cache ---- */

/* Copies one head of a new token, or of a query, and gives it the rotary embedding. */
static void rotate(const osc_attention_job *job, size_t sequence, size_t token, const float *from,
                   float *to)
{
    size_t half = job->rotary_size / 2, second = job->tables_are_halved ? 0 : half;
    memcpy(to + 2 * half, from + 2 * half, (job->size - 2 * half) * sizeof *to);
    if (!half)
        return;
    size_t position = job->lengths[sequence].first_position + token;
    const float *cosines = osc_vector_at(&job->cosines, sequence, 0, position);
    const float *sines = osc_vector_at(&job->sines, sequence, 0, position);
    for (size_t i = 0; i < half; i += LANES) {
        size_t count = smaller(half - i, LANES);
        vf a = v_load_some(from + i, count), b = v_load_some(from + half + i, count);
        v_store_some(to + i, count,
                     a * v_load_some(cosines + i, count) - b * v_load_some(sines + i, count));
        v_store_some(to + half + i, count,
                     b * v_load_some(cosines + second + i, count) +
                         a * v_load_some(sines + second + i, count));
    }
}

static size_t head_of(const osc_attention_job *job, size_t group, size_t row)
{
    return group % job->kv_heads * job->group_size + row % job->group_size;
}

static void gather_queries(const osc_attention_job *job, size_t group, size_t first_row,
                           size_t rows, float *queries)
{
    size_t sequence = group / job->kv_heads;
    for (size_t row = first_row; row < first_row + rows; row++, queries += job->size) {
        size_t token = row / job->group_size;
        rotate(job, sequence, token,
               osc_vector_at(&job->queries, sequence, head_of(job, group, row), token), queries);
    }
}

/* Where all of a group's tokens lie, once the present has been filled. */
static const float *all_tokens(const osc_attention_job *job, const osc_attention_cache *cache,
                               size_t group)
{
    return cache->present
               ? cache->present + group * job->capacity * job->size
               : osc_vector_at(&cache->past, group / job->kv_heads, group % job->kv_heads, 0);
}

static void fill_present(const osc_attention_job *job, const osc_attention_cache *cache,
                         size_t group, size_t part)
{
    if (!cache->present)
        return;
    size_t sequence = group / job->kv_heads, head = group % job->kv_heads, size = job->size;
    size_t past = job->lengths[sequence].past, first = part * PART;
    size_t end = smaller(first + PART, past + job->new_tokens);
    float *present = cache->present + group * job->capacity * size;
    if (first < past) {
        const float *from = osc_vector_at(&cache->past, sequence, head, first);
        if (from != present + first * size)
            memmove(present + first * size, from,
                    (smaller(end, past) - first) * size * sizeof *from);
    }
    for (size_t token = larger(first, past); token < end; token++) {
        const float *from = osc_vector_at(&cache->new_tokens, sequence, head, token - past);
        if (cache == &job->keys)
            rotate(job, sequence, token - past, from, present + token * size);
        else
            memcpy(present + token * size, from, size * sizeof *from);
    }
}

/* ---- Softmax ---- */

/* The end of the tokens that a row may see, whatever its bias says. */
static size_t end_of_seen(const osc_attention_job *job, size_t group, size_t row)
{
    const osc_sequence_lengths *lengths = &job->lengths[group / job->kv_heads];
    return job->is_causal ? smaller(lengths->past + row / job->group_size + 1, lengths->seen)
                          : lengths->seen;
}

static const float *bias_of(const osc_attention_job *job, size_t group, size_t row)
{
    return job->bias.data ? osc_vector_at(&job->bias, group / job->kv_heads,
                                          head_of(job, group, row), row / job->group_size)
                          : NULL;
}

/* Makes the final scores of the products, and gives the highest. The last vector is filled up with
 * scores that get no weight. */
INLINE float finish_scores(bool is_capped, const osc_attention_job *job, const float *bias,
                           size_t first_token, float *scores, size_t count)
{
    const float scale = job->scale, cap = job->softcap;
    const vf uniform = v_splat(bias && job->bias_is_uniform ? *bias : 0);
    const float *each = bias && !job->bias_is_uniform ? bias + first_token : NULL;
    vf highest = v_splat(-INFINITY);
    for (size_t i = 0; i < count; i += LANES) {
        size_t some = smaller(count - i, LANES);
        vf x = v_load_some(scores + i, some) * scale;
        if (is_capped) {
            vf t = v_at_most(v_at_least(x * (2 * LOG2_E / cap), -64), 64);
            x = cap - 2 * cap / (power_of_two(t) + 1);
        }
        x += each ? v_load_some(each + i, some) : uniform;
        if (some < LANES)
            x = v_select(v_lane_numbers() < (int32_t)some, x, v_splat(-INFINITY));
        v_store(false, scores, i, x);
        highest = v_highest(highest, x);
    }
    return v_highest_lane(highest);
}

/* Weights below 2 to this power become 0. They change no sum, and would lead to slow subnormals. */
enum { LEAST_EXPONENT = -80 };

/* Turns the products of one row with the keys of `range` into weights that are not yet divided by
 * their sum. `scores` starts at the range, and has a vector of room after it. */
static void weigh(const osc_attention_job *job, const float *bias, token_range range, float *scores,
                  float header[OSC_PART_HEADER])
{
    size_t count = range.end - range.first;
    float highest = job->softcap > 0 ? finish_scores(true, job, bias, range.first, scores, count)
                                     : finish_scores(false, job, bias, range.first, scores, count);
    float shift = highest == -INFINITY ? 0 : highest;
    vf sum = {0};
    for (size_t i = 0; i < count; i += LANES) {
        vf t = (v_load(false, scores, i) - shift) * LOG2_E;
        vf weight = power_of_two(v_at_least(t, LEAST_EXPONENT));
        weight = v_select(t < (float)LEAST_EXPONENT, (vf){0}, weight);
        v_store(false, scores, i, weight);
        sum += weight;
    }
    header[OSC_PART_HIGHEST_SCORE] = highest;
    header[OSC_PART_SUM_OF_WEIGHTS] = v_sum_of_lanes(sum);
}

/* ---- In parts ---- */

enum { KEYS_AT_ONCE = LANES < 4 ? LANES : 4, FLOATS_IN_LINE = 16, KEY_BYTES_AHEAD = 4096 };

/* The products of a query with LANES keys. Past `count` keys the last is repeated. */
INLINE vf score_keys(const float *query, const float *keys, size_t size, size_t count)
{
    vf sums[LANES] = {0};
    UNROLLED (batch, LANES / KEYS_AT_ONCE) {
        const float *key[KEYS_AT_ONCE];
        vf *sum = sums + batch * KEYS_AT_ONCE;
        UNROLLED (j, KEYS_AT_ONCE)
            key[j] = keys + smaller(batch * KEYS_AT_ONCE + j, count - 1) * size;
        size_t i = 0;
#pragma GCC unroll 8
        for (; size - i >= LANES; i += LANES)
            UNROLLED (j, KEYS_AT_ONCE)
                sum[j] += v_load(false, query, i) * v_load(false, key[j], i);
        if (i < size)
            UNROLLED (j, KEYS_AT_ONCE)
                sum[j] += v_load_part(false, query, i, size - i) *
                          v_load_part(false, key[j], i, size - i);
    }
    return v_sum_each(sums);
}

/* Meanwhile it asks for the values of the same tokens, so that two streams keep the memory busy. */
INLINE void score_part(size_t size, const float *queries, size_t rows, const float *keys,
                       const float *values, size_t count, float *scores, size_t stride)
{
    const size_t step = LANES * size, share = (step / rows / FLOATS_IN_LINE + 1) * FLOATS_IN_LINE;
    size_t token = 0;
    for (; count - token >= LANES; token += LANES, keys += step, values += step) {
        for (size_t row = 0, asked = 0; row < rows; row++) {
            for (size_t stop = smaller(asked + share, step); asked < stop;
                 asked += FLOATS_IN_LINE) {
                prefetch_at(keys, asked * sizeof(float) + KEY_BYTES_AHEAD);
                prefetch_far_at(values, asked * sizeof(float));
            }
            v_store(false, scores, row * stride + token,
                    score_keys(queries + row * size, keys, size, LANES));
        }
    }
    for (size_t row = 0; token < count && row < rows; row++)
        v_store(false, scores, row * stride + token,
                score_keys(queries + row * size, keys, size, count - token));
}

void OSC_KERNEL(attend_in_parts)(const osc_attention_job *job, size_t group, size_t part,
                                 float *scratch)
{
    size_t size = job->size, rows = osc_attention_rows(job), width = OSC_PART_HEADER + size;
    size_t seen = job->lengths[group / job->kv_heads].seen, first = smaller(part * PART, seen);
    size_t count = smaller(seen - first, PART), stride = osc_attention_score_stride(PART);
    float *scores = scratch, *queries = scratch + TILE * stride;
    float *results = job->shared + (group * osc_attention_parts(job) + part) * rows * width;
    const float *keys = all_tokens(job, &job->keys, group) + first * size;
    const float *values = all_tokens(job, &job->values, group) + first * size;
    fill_present(job, &job->keys, group, part);
    fill_present(job, &job->values, group, part);
    if (!rows)
        return;
    gather_queries(job, group, 0, rows, queries);
    /* The most common sizes get loops of a fixed length. */
    if (size == 64)
        score_part(64, queries, rows, keys, values, count, scores, stride);
    else if (size == 128)
        score_part(128, queries, rows, keys, values, count, scores, stride);
    else
        score_part(size, queries, rows, keys, values, count, scores, stride);
    for (size_t row = 0; row < rows; row++) {
        size_t end = smaller(larger(end_of_seen(job, group, row), first), first + count);
        float *own = scores + row * stride;
        weigh(job, bias_of(job, group, row), (token_range){first, end}, own, results + row * width);
        memset(own + (end - first), 0, (first + count - end) * sizeof *own);
    }
    OSC_KERNEL(product)
    (&(osc_product){.rows = rows,
                    .depth = count,
                    .columns = size,
                    .left = scores,
                    .right = values,
                    .out = results + OSC_PART_HEADER,
                    .left_stride = stride,
                    .right_stride = size,
                    .out_stride = width});
}

/* ---- In tiles ---- */

/* Where the transposed keys lie from `token` on, which starts a strip. */
static float *strip_at(const osc_attention_job *job, size_t group, size_t token)
{
    return job->shared + (group * osc_attention_parts(job) * PART + token) * job->size;
}

void OSC_KERNEL(prepare_keys)(const osc_attention_job *job, size_t group, size_t part)
{
    fill_present(job, &job->keys, group, part);
    fill_present(job, &job->values, group, part);
    size_t size = job->size;
    size_t end = smaller(job->lengths[group / job->kv_heads].seen, (part + 1) * PART);
    for (size_t first = part * PART; first < end; first += STRIP) {
        const float *keys = all_tokens(job, &job->keys, group) + first * size;
        float *strip = strip_at(job, group, first);
        size_t count = smaller(end - first, STRIP);
        for (size_t i = 0; i < size; i++)
            for (size_t token = 0; token < count; token++)
                strip[i * STRIP + token] = keys[token * size + i];
    }
}

/* A bias this low leaves a token no weight at all beside one whose bias is higher. */
#define HIDING_BIAS (-1e30F)

/* Leaves out the hidden tokens at both ends, unless all are hidden: then they share the weight. */
static token_range visible_tokens(const float *bias, size_t count)
{
    token_range range = {0, count};
    while (range.end && bias[range.end - 1] <= HIDING_BIAS)
        range.end--;
    while (range.first < range.end && bias[range.first] <= HIDING_BIAS)
        range.first++;
    return range.end ? range : (token_range){0, count};
}

/* The tokens that any row of a tile sees, from the start of a strip. */
static token_range tokens_of_tile(const osc_attention_job *job, size_t group, size_t first_row,
                                  size_t rows)
{
    token_range all = {SIZE_MAX, 0};
    const float *scanned = NULL;
    for (size_t row = first_row; row < first_row + rows; row++) {
        const float *bias = job->bias_is_uniform ? NULL : bias_of(job, group, row);
        token_range own = {0, end_of_seen(job, group, row)};
        if (bias && bias == scanned && !job->is_causal)
            continue;
        if (bias)
            own = visible_tokens(scanned = bias, own.end);
        all = (token_range){smaller(all.first, own.first), larger(all.end, own.end)};
    }
    return (token_range){all.first / STRIP * STRIP, all.end};
}

void OSC_KERNEL(attend_in_tiles)(const osc_attention_job *job, size_t group, size_t tile,
                                 float *scratch)
{
    size_t size = job->size, stride = osc_attention_score_stride(job->longest);
    size_t first_row = tile * TILE, rows = smaller(osc_attention_rows(job) - first_row, TILE);
    float *scores = scratch, *queries = scores + TILE * stride, *weighted = queries + TILE * size;
    token_range range = tokens_of_tile(job, group, first_row, rows);
    gather_queries(job, group, first_row, rows, queries);
    for (size_t token = range.first; token < range.end; token += STRIP)
        OSC_KERNEL(product)
    (&(osc_product){.rows = rows,
                    .depth = size,
                    .columns = smaller(range.end - token, STRIP),
                    .left = queries,
                    .right = strip_at(job, group, token),
                    .out = scores + token,
                    .left_stride = size,
                    .right_stride = STRIP,
                    .out_stride = stride});
    float headers[TILE][OSC_PART_HEADER];
    for (size_t r = 0; r < rows; r++) {
        size_t end = smaller(end_of_seen(job, group, first_row + r), range.end);
        float *own = scores + r * stride;
        weigh(job, bias_of(job, group, first_row + r), (token_range){range.first, end},
              own + range.first, headers[r]);
        memset(own + end, 0, (range.end - end) * sizeof *own);
    }
    const float *values = all_tokens(job, &job->values, group);
    for (size_t token = range.first; token < range.end; token += STRIP)
        OSC_KERNEL(product)
    (&(osc_product){.rows = rows,
                    .depth = smaller(range.end - token, STRIP),
                    .columns = size,
                    .left = scores + token,
                    .right = values + token * size,
                    .out = weighted,
                    .left_stride = stride,
                    .right_stride = size,
                    .out_stride = size,
                    .adds = token > range.first});
    for (size_t r = 0; r < rows; r++)
        osc_attention_finish_row(job, group, first_row + r, weighted + r * size,
                                 headers[r][OSC_PART_SUM_OF_WEIGHTS]);
}

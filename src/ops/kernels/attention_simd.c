/* Attention. The rows of a group share one pass over its keys and one over its values. */
#include "ops/kernels/attention.h"
#include "ops/kernels/exp.h"
#include "ops/kernels/product.h"

osc_attend_in_parts_kernel OSC_KERNEL(attend_in_parts);
osc_prepare_keys_kernel OSC_KERNEL(prepare_keys);
osc_attend_in_tiles_kernel OSC_KERNEL(attend_in_tiles);

enum { PART = OSC_ATTENTION_PART, TILE = OSC_ATTENTION_TILE, STRIP = OSC_ATTENTION_STRIP };
enum { SCORE_STRIDE = PART + 16 }; /* within what the scratch memory has for a part */

typedef struct {
    size_t first, end;
} token_range;

/* ---- Queries and the cache ---- */

/* A head is too short to be worth a call of memcpy. */
INLINE void copy_head(float *to, const float *from, size_t size)
{
    for (size_t i = 0; i < size; i += LANES) {
        size_t some = smaller(size - i, LANES);
        v_store_some(to + i, some, v_load_some(from + i, some));
    }
}

/* Copies one head of a new token, or of a query, and gives it the rotary embedding. */
static void rotate(const osc_attention_job *job, size_t sequence, size_t token, const float *from,
                   float *to)
{
    size_t half = job->rotary_size / 2, second = job->tables_are_halved ? 0 : half;
    copy_head(to + 2 * half, from + 2 * half, job->size - 2 * half);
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
                         size_t group, token_range range)
{
    if (!cache->present)
        return;
    size_t sequence = group / job->kv_heads, head = group % job->kv_heads, size = job->size;
    size_t past = job->lengths[sequence].past, first = range.first;
    size_t end = smaller(range.end, past + job->new_tokens);
    float *present = cache->present + group * job->capacity * size;
    if (first < smaller(end, past)) {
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
            copy_head(present + token * size, from, size);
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

/* The highest of products that need nothing but their scale. They are filled up as above. */
INLINE float highest_product(float *scores, size_t count)
{
    enum { CHAINS = 4, STEP = CHAINS * LANES };
    vf highest[CHAINS];
    v_store(false, scores, count, v_splat(-INFINITY));
    UNROLLED (chain, CHAINS)
        highest[chain] = v_splat(-INFINITY);
    size_t i = 0;
    for (; i + STEP <= count; i += STEP)
        UNROLLED (chain, CHAINS)
            highest[chain] = v_highest(highest[chain], v_load(false, scores, i + chain * LANES));
    for (; i < count; i += LANES)
        highest[0] = v_highest(highest[0], v_load(false, scores, i));
    return v_highest_lane(
        v_highest(v_highest(highest[0], highest[1]), v_highest(highest[2], highest[3])));
}

/* Turns the products of one row with the keys of `range` into weights that are not yet divided by
 * their sum. `scores` starts at the range, and has a vector of room after it. */
static void weigh(const osc_attention_job *job, const float *bias, token_range range, float *scores,
                  float header[OSC_PART_HEADER])
{
    size_t count = range.end - range.first;
    bool is_capped = job->softcap > 0,
         is_plain = !is_capped && (!bias || (job->bias_is_uniform && *bias == 0));
    float highest = is_plain    ? highest_product(scores, count)
                    : is_capped ? finish_scores(true, job, bias, range.first, scores, count)
                                : finish_scores(false, job, bias, range.first, scores, count);
    float shift = highest == -INFINITY ? 0 : highest, scale = is_plain ? job->scale : 1;
    vf sum = {0};
    for (size_t i = 0; i < count; i += LANES) {
        vf t = (v_load(false, scores, i) - shift) * (scale * LOG2_E);
        vf weight = v_select(t < (float)LEAST_EXPONENT, (vf){0}, power_of_two(t));
        v_store(false, scores, i, weight);
        sum += weight;
    }
    header[OSC_PART_HIGHEST_SCORE] = highest * scale;
    header[OSC_PART_SUM_OF_WEIGHTS] = v_sum_of_lanes(sum);
}

/* ---- In parts ---- */

/* One core reads faster from several places at once, so a part's past is cut into runs, which are
 * followed side by side. On Zen 3, one run took 1.6 times as long as four, and eight 1.15 times. */
enum { RUNS = 4 };

/* A step takes this many neighbours from each run, so that their scores fill whole vectors. */
enum { NEIGHBOURS = LANES > RUNS ? LANES / RUNS : 1, STEP_TOKENS = RUNS * NEIGHBOURS };

/* One pass over a part's keys or values, for all rows. */
typedef struct {
    size_t rows, count, run_length;
    const float *runs; /* in the past */
    const float *all;  /* the tokens after the runs are read from here */
    float *copy;       /* where the runs are to be copied to, or NULL */
    float *scores;     /* [rows, SCORE_STRIDE] */
    float *heads;      /* [rows, size]: the queries, or the weighted sums of values */
} pass;

/* With AVX-512 on Ice Lake, asking for each run this far ahead made a pass 1.3 times as fast. */
enum { BYTES_AHEAD = LANES == 16 ? 2048 : 0 };

INLINE void look_ahead(const pass *p, size_t size, size_t token)
{
    if (!BYTES_AHEAD)
        return;
    UNROLLED (run, RUNS) {
        size_t at = (run * p->run_length + token) * size;
#pragma GCC unroll 8
        for (size_t i = 0; i < size; i += LANES)
            prefetch_at(p->runs, (at + i) * sizeof(float) + BYTES_AHEAD);
    }
}

/* The copy is next read a whole step later, so it goes straight to memory. */
INLINE void copy_step(const pass *p, size_t size, size_t token, size_t neighbours)
{
    UNROLLED (run, RUNS) {
        size_t at = (run * p->run_length + token) * size;
        v_copy_past_cache(p->copy + at, p->runs + at, neighbours * size);
    }
}

/* Adds the products of a query with one key from each of `runs` runs to the lanes of `sums`. */
INLINE void multiply_keys(size_t runs, const float *query, const float *keys, size_t size,
                          size_t run_length, vf *sums)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < size; i += LANES) {
        size_t some = smaller(size - i, LANES);
        UNROLLED (run, runs)
            sums[run] += v_load_some(query + i, some) *
                         v_load_some(keys + run * run_length * size + i, some);
    }
}

INLINE void score_step(const pass *p, size_t size, size_t row, size_t token)
{
    vf sums[STEP_TOKENS] = {0};
    float totals[STEP_TOKENS], *scores = p->scores + row * SCORE_STRIDE + token;
    UNROLLED (n, NEIGHBOURS) {
        /* The rows take turns, so that the requests leave at an even pace. */
        if (row == n * p->rows / NEIGHBOURS)
            look_ahead(p, size, token + n);
        multiply_keys(RUNS, p->heads + row * size, p->runs + (token + n) * size, size,
                      p->run_length, sums + n * RUNS);
    }
    UNROLLED (v, STEP_TOKENS / LANES)
        v_store(false, totals, v * LANES, v_sum_each(sums + v * LANES));
    UNROLLED (i, STEP_TOKENS)
        scores[i % RUNS * p->run_length + i / RUNS] = totals[i];
}

/* The pass is a copy, which the compiler knows that no store can change. */
INLINE void score_keys(pass p, size_t size)
{
    for (size_t token = 0; token < p.run_length; token += NEIGHBOURS) {
        if (p.copy)
            copy_step(&p, size, token, NEIGHBOURS);
        for (size_t row = 0; row < p.rows; row++)
            score_step(&p, size, row, token);
    }
    for (size_t token = RUNS * p.run_length; token < p.count; token++) {
        for (size_t row = 0; row < p.rows; row++) {
            vf sum = {0};
            multiply_keys(1, p.heads + row * size, p.all + token * size, size, 0, &sum);
            p.scores[row * SCORE_STRIDE + token] = v_sum_of_lanes(sum);
        }
    }
}

/* Adds the weighted values of one token from each of `runs` runs to one row's sum. */
INLINE void add_values(size_t runs, const pass *p, const float *values, size_t size, size_t row,
                       size_t token)
{
    float *out = p->heads + row * size;
    vf weights[RUNS];
    UNROLLED (run, runs)
        weights[run] = v_splat(p->scores[row * SCORE_STRIDE + run * p->run_length + token]);
#pragma GCC unroll 8
    for (size_t i = 0; i < size; i += LANES) {
        size_t some = smaller(size - i, LANES);
        vf sum = v_load_some(out + i, some);
        UNROLLED (run, runs)
            sum +=
                weights[run] * v_load_some(values + (run * p->run_length + token) * size + i, some);
        v_store_some(out + i, some, sum);
    }
}

INLINE void sum_values(pass p, size_t size)
{
    memset(p.heads, 0, p.rows * size * sizeof *p.heads);
    for (size_t token = 0; token < p.run_length; token++) {
        look_ahead(&p, size, token);
        if (p.copy)
            copy_step(&p, size, token, 1);
        for (size_t row = 0; row < p.rows; row++)
            add_values(RUNS, &p, p.runs, size, row, token);
    }
    for (size_t token = RUNS * p.run_length; token < p.count; token++)
        for (size_t row = 0; row < p.rows; row++)
            add_values(1, &p, p.all, size, row, token);
}

/* The most common sizes of a head get loops of a fixed length. */
#define WITH_SIZE(function, p, size) \
    ((size) == 64 ? function(p, 64) : (size) == 128 ? function(p, 128) : function(p, size))

/* Points a pass at the keys or the values, and fills the present with all but the runs. */
static void begin_pass(const osc_attention_job *job, const osc_attention_cache *cache, size_t group,
                       size_t part, pass *p)
{
    size_t first = part * PART, size = job->size;
    fill_present(job, cache, group, (token_range){first + RUNS * p->run_length, first + PART});
    p->all = p->count ? all_tokens(job, cache, group) + first * size : NULL;
    p->runs = p->run_length
                  ? osc_vector_at(&cache->past, group / job->kv_heads, group % job->kv_heads, first)
                  : p->all;
    p->copy = p->runs == p->all ? NULL : cache->present + (group * job->capacity + first) * size;
}

void OSC_KERNEL(attend_in_parts)(const osc_attention_job *job, size_t group, size_t part,
                                 float *scratch)
{
    const osc_sequence_lengths *lengths = &job->lengths[group / job->kv_heads];
    size_t size = job->size, width = OSC_PART_HEADER + size, first = part * PART;
    size_t past = smaller(larger(lengths->past, first) - first, PART);
    pass p = {.rows = osc_attention_rows(job),
              .count = smaller(larger(lengths->seen, first) - first, PART),
              .run_length = past / STEP_TOKENS * NEIGHBOURS,
              .scores = scratch,
              .heads = scratch + TILE * SCORE_STRIDE};
    float *results = job->shared + (group * osc_attention_parts(job) + part) * p.rows * width;
    gather_queries(job, group, 0, p.rows, p.heads);
    begin_pass(job, &job->keys, group, part, &p);
    WITH_SIZE(score_keys, p, size);
    for (size_t row = 0; row < p.rows; row++) {
        size_t seen = smaller(larger(end_of_seen(job, group, row), first) - first, p.count);
        float *scores = p.scores + row * SCORE_STRIDE;
        weigh(job, bias_of(job, group, row), (token_range){first, first + seen}, scores,
              results + row * width);
        memset(scores + seen, 0, (p.count - seen) * sizeof *scores);
    }
    begin_pass(job, &job->values, group, part, &p);
    WITH_SIZE(sum_values, p, size);
    for (size_t row = 0; row < p.rows; row++)
        memcpy(results + row * width + OSC_PART_HEADER, p.heads + row * size, size * sizeof(float));
    v_finish_copies();
}

/* ---- In tiles ---- */

/* Where the transposed keys lie from `token` on, which starts a strip. */
static float *strip_at(const osc_attention_job *job, size_t group, size_t token)
{
    return job->shared + (group * osc_attention_strips(job) * STRIP + token) * job->size;
}

/* Transposes up to a vector's length of tokens, which lie `step` apart, into columns of a strip. */
static void transpose_keys(const float *keys, size_t step, size_t tokens, size_t size, float *strip)
{
    for (size_t i = 0; i < size; i += LANES) {
        size_t some = smaller(size - i, LANES);
        vf block[LANES];
        UNROLLED (token, LANES)
            block[token] = v_load_some(keys + smaller(token, tokens - 1) * step + i, some);
        v_transpose(block);
        UNROLLED (lane, LANES)
            if (lane < some)
                v_store(false, strip, (i + lane) * STRIP, block[lane]);
    }
}

void OSC_KERNEL(prepare_keys)(const osc_attention_job *job, size_t group, size_t part)
{
    token_range tokens = {part * PART, (part + 1) * PART};
    fill_present(job, &job->keys, group, tokens);
    fill_present(job, &job->values, group, tokens);
    size_t sequence = group / job->kv_heads, end = smaller(job->lengths[sequence].seen, tokens.end);
    size_t step = job->is_by_token ? job->keys.new_tokens.token_step : job->size;
    for (size_t token = tokens.first; token < end; token += LANES) {
        const float *keys = job->is_by_token ? osc_vector_at(&job->keys.new_tokens, sequence,
                                                             group % job->kv_heads, 0)
                                             : all_tokens(job, &job->keys, group);
        transpose_keys(keys + token * step, step, smaller(end - token, LANES), job->size,
                       strip_at(job, group, token / STRIP * STRIP) + token % STRIP);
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
    osc_product p = {.rows = rows,
                     .depth = size,
                     .left = queries,
                     .left_stride = size,
                     .right_stride = STRIP,
                     .out_stride = stride,
                     .is_cached = job->longest <= PART / 2};
    for (size_t token = range.first; token < range.end; token += STRIP) {
        p.columns = smaller(range.end - token, STRIP);
        p.right = strip_at(job, group, token);
        p.out = scores + token;
        OSC_KERNEL(product)(&p);
    }
    float headers[TILE][OSC_PART_HEADER];
    for (size_t r = 0; r < rows; r++) {
        size_t end = smaller(end_of_seen(job, group, first_row + r), range.end);
        float *own = scores + r * stride;
        weigh(job, bias_of(job, group, first_row + r), (token_range){range.first, end},
              own + range.first, headers[r]);
        if (end < range.end)
            memset(own + end, 0, (range.end - end) * sizeof *own);
    }
    /* As many values are taken at once as stay in the first-level cache. */
    enum { VALUES_AT_ONCE = 6144 };
    const size_t step = larger(VALUES_AT_ONCE / size, STRIP);
    p = (osc_product){.rows = rows,
                      .columns = size,
                      .out = weighted,
                      .left_stride = stride,
                      .right_stride = size,
                      .out_stride = size,
                      .is_cached = true};
    for (size_t token = range.first; token < range.end; token += p.depth, p.adds = true) {
        p.depth = even_part(range.end - token, step);
        p.left = scores + token;
        p.right = all_tokens(job, &job->values, group) + token * size;
        OSC_KERNEL(product)(&p);
    }
    for (size_t r = 0; r < rows; r++) {
        float *out = osc_attention_output(job, group, first_row + r),
              sum = headers[r][OSC_PART_SUM_OF_WEIGHTS];
        bool is_zero = osc_attention_gives_zeros(job, group, sum);
        for (size_t i = 0; i < size; i += LANES) {
            size_t some = smaller(size - i, LANES);
            v_store_some(out + i, some,
                         is_zero ? (vf){0}
                                 : v_load_some(weighted + r * size + i, some) * (1 / sum));
        }
    }
}

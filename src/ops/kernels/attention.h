/* Softmax(softcap(scale * queries * Transpose(keys)) + bias) * values, with grouped heads, a rotary
 * embedding and a KV cache.
 *
 * A group is one KV head of one sequence, and its rows are the queries of all heads that share it,
 * token by token. Groups are counted over the whole batch. */
#ifndef OSC_OPS_KERNELS_ATTENTION_H
#define OSC_OPS_KERNELS_ATTENTION_H

#include <stdbool.h>
#include <stddef.h>

/* Vectors of floats, one for each sequence, head and token. A step of 0 repeats them. */
typedef struct {
    const float *data;
    size_t batch_step, head_step, token_step;
} osc_vectors;

static inline const float *osc_vector_at(const osc_vectors *vectors, size_t sequence, size_t head,
                                         size_t token)
{
    return vectors->data + sequence * vectors->batch_step + head * vectors->head_step +
           token * vectors->token_step;
}

/* The keys, or the values. */
typedef struct {
    osc_vectors past, new_tokens; /* the tokens of `past` lie side by side */
    /* [groups, capacity, size]. It gets the past, unless it is the past's own memory, and then the
     * new tokens. Without it, the past is all there is. */
    float *present;
} osc_attention_cache;

/* The numbers of tokens in one sequence. */
typedef struct {
    size_t past;
    size_t seen;           /* by the queries: all of the past, and at most all new ones */
    size_t first_position; /* the row of the rotary tables for the first new token */
} osc_sequence_lengths;

typedef struct {
    size_t kv_heads, group_size, size; /* `size` is that of a head; none is 0 */
    size_t query_tokens, new_tokens, capacity;
    const osc_sequence_lengths *lengths;
    size_t longest; /* the most tokens, past and new, that a sequence has */

    osc_vectors queries;
    osc_attention_cache keys, values;
    /* There is no past, and the keys have no present: they are read where they lie. Only tiles can
     * do that. */
    bool is_by_token;
    float *out; /* [batch, query_tokens, heads, size] */

    float scale, softcap; /* the latter is 0 if there is none */
    osc_vectors bias;     /* optional: one number for each token that a query sees */
    bool bias_is_uniform; /* or one number for all of them */
    bool is_causal;       /* a query sees no token after its own */
    bool zeroes_nan;      /* a row whose weights are NaN gives zeros */

    /* The first `rotary_size` elements of queries and new keys are rotated. A row of a table has
     * that many numbers, or half as many, which then serve both halves. */
    size_t rotary_size;
    osc_vectors cosines, sines;
    bool tables_are_halved;

    float *shared; /* between the two steps of either method below */
} osc_attention_job;

/* Tokens are shared out in parts, and rows in tiles. Keys are transposed in strips. */
enum { OSC_ATTENTION_PART = 512, OSC_ATTENTION_TILE = 24, OSC_ATTENTION_STRIP = 64 };

static inline size_t osc_attention_rows(const osc_attention_job *job)
{
    return job->query_tokens * job->group_size;
}

static inline size_t osc_attention_parts(const osc_attention_job *job)
{
    return (job->longest + OSC_ATTENTION_PART - 1) / OSC_ATTENTION_PART;
}

static inline size_t osc_attention_strips(const osc_attention_job *job)
{
    return (job->longest + OSC_ATTENTION_STRIP - 1) / OSC_ATTENTION_STRIP;
}

/* The distance between two rows of scores. It is no power of two, which caches handle badly. */
static inline size_t osc_attention_score_stride(size_t tokens)
{
    return (tokens / OSC_ATTENTION_STRIP + 1) * OSC_ATTENTION_STRIP + 16;
}

/* The floats of scratch memory for a kernel that scores this many tokens at once. */
static inline size_t osc_attention_scratch(const osc_attention_job *job, size_t tokens)
{
    return OSC_ATTENTION_TILE * (osc_attention_score_stride(tokens) + 2 * job->size);
}

/* ---- For at most one tile of rows, where the time goes into reading the cache ---- */

/* What one part of the tokens gives one row: this header, and then its weighted sum of values. */
enum { OSC_PART_HIGHEST_SCORE, OSC_PART_SUM_OF_WEIGHTS, OSC_PART_HEADER };

/* Fills one part of the present, and attends to it while it is in the processor's cache. `shared`
 * gets the results, as [groups, parts, rows, OSC_PART_HEADER + size]. */
typedef void osc_attend_in_parts_kernel(const osc_attention_job *job, size_t group, size_t part,
                                        float *scratch);

/* Then this writes a group's output. */
void osc_attention_merge_parts(const osc_attention_job *job, size_t group);

/* ---- For more rows, where it goes into arithmetic ---- */

/* Fills one part of the present. `shared` gets its keys, transposed: [groups, strips, size,
 * OSC_ATTENTION_STRIP]. */
typedef void osc_prepare_keys_kernel(const osc_attention_job *job, size_t group, size_t part);

/* Then this writes the output of one tile of a group's rows. */
typedef void osc_attend_in_tiles_kernel(const osc_attention_job *job, size_t group, size_t tile,
                                        float *scratch);

/* ---- For both ---- */

/* Where a row's output goes: its weighted sum of values, over the sum of the weights. */
static inline float *osc_attention_output(const osc_attention_job *job, size_t group, size_t row)
{
    size_t token = group / job->kv_heads * job->query_tokens + row / job->group_size;
    size_t kv_head = token * job->kv_heads + group % job->kv_heads;
    return job->out + (kv_head * job->group_size + row % job->group_size) * job->size;
}

/* Whether it is all zeros instead. */
static inline bool osc_attention_gives_zeros(const osc_attention_job *job, size_t group,
                                             float sum_of_weights)
{
    return !job->lengths[group / job->kv_heads].seen || (job->zeroes_nan && !(sum_of_weights > 0));
}

#endif

/* A few rows are shared out by parts of the cache, so that one KV head can use many threads. Many
 * rows are shared out by tiles. Either way the results do not depend on the number of threads. */
#include "ops/attend.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MOST_HEADS = 1 << 20, LEAST_TASK_PRODUCTS = 1 << 15 };

const osc_op_port osc_attend_cached_outputs[] = {
    {.name = "output"}, {.name = "present_keys"}, {.name = "present_values"}, {.name = NULL}};

static bool has_cache(const osc_op_node *node)
{
    return node->op->outputs == osc_attend_cached_outputs;
}

OrtStatus *osc_attend_create(osc_op_node *node)
{
    const osc_op_value *attributes = node->attributes;
    int64_t heads = attributes[OSC_HEADS].integer, kv_heads = attributes[OSC_KV_HEADS].integer;
    float scale = attributes[OSC_SCALE].number, softcap = attributes[OSC_SOFTCAP].number;
    if (heads <= 0 || heads > MOST_HEADS || kv_heads <= 0 || heads % kv_heads)
        return osc_op_fail(node,
                           "num_heads is %" PRId64 ", and must be a positive multiple of "
                           "kv_num_heads, which is %" PRId64,
                           heads, kv_heads);
    if (!(scale > 0 && isfinite(scale) && softcap >= 0 && isfinite(softcap)))
        return osc_op_fail(node,
                           "scale is %g and softcap is %g; the first must be positive, and "
                           "the second positive or 0",
                           (double)scale, (double)softcap);
    OSC_OP_TRY(osc_op_state(node, sizeof(osc_attention_job)));
    *(osc_attention_job *)node->state =
        (osc_attention_job){.kv_heads = (size_t)kv_heads,
                            .group_size = (size_t)(heads / kv_heads),
                            .scale = scale,
                            .softcap = softcap};
    return NULL;
}

/* Of a tensor of the shape [batch, tokens, heads * size]. */
static osc_vectors by_token(const osc_op_tensor *tensor, size_t size)
{
    size_t width = (size_t)tensor->dims[2];
    return (osc_vectors){.data = tensor->data,
                         .batch_step = (size_t)tensor->dims[1] * width,
                         .head_step = size,
                         .token_step = width};
}

OrtStatus *osc_attend_begin(osc_op_call *call, osc_attention_run *run)
{
    const osc_op_tensor *queries = &call->inputs[OSC_QUERIES];
    *run = (osc_attention_run){.job = *(const osc_attention_job *)call->node->state};
    osc_attention_job *job = &run->job;
    int64_t heads = call->node->attributes[OSC_HEADS].integer;
    if (queries->rank != 3 || !queries->dims[2] || queries->dims[2] % heads ||
        (job->size && queries->dims[2] / heads != (int64_t)job->size))
        return osc_op_fail(call->node,
                           "queries is %s, and must be [batch, tokens, %" PRId64 " * head size]",
                           osc_op_dims_text(call, queries), heads);
    run->batch = (size_t)queries->dims[0];
    job->query_tokens = (size_t)queries->dims[1];
    job->size = (size_t)(queries->dims[2] / heads);
    job->queries = by_token(queries, job->size);
    void *memory;
    OSC_OP_TRY(osc_op_scratch(call, run->batch, sizeof *run->lengths, &memory));
    job->lengths = run->lengths = memory;
    return NULL;
}

OrtStatus *osc_attend_take_past(osc_op_call *call, osc_attention_run *run, size_t first)
{
    osc_attention_job *job = &run->job;
    osc_attention_cache *caches[] = {&job->keys, &job->values};
    for (size_t i = 0; i < OSC_COUNT_OF(caches); i++) {
        const osc_op_tensor *past = &call->inputs[first + i];
        if (past->rank != 4 || past->dims[0] != (int64_t)run->batch ||
            past->dims[1] != (int64_t)job->kv_heads || past->dims[3] != (int64_t)job->size ||
            past->dims[2] != call->inputs[first].dims[2])
            return osc_op_fail(call->node,
                               "%s is %s, and must be [%zu,%zu,tokens,%zu], with as many tokens in "
                               "the keys as in the values",
                               call->node->op->inputs[first + i].name, osc_op_dims_text(call, past),
                               run->batch, job->kv_heads, job->size);
        run->past_capacity = (size_t)past->dims[2];
        size_t head_step = run->past_capacity * job->size;
        caches[i]->past = (osc_vectors){.data = past->data,
                                        .batch_step = job->kv_heads * head_step,
                                        .head_step = head_step,
                                        .token_step = job->size};
    }
    return NULL;
}

OrtStatus *osc_attend_take_new_tokens(osc_op_call *call, osc_attention_run *run, size_t count)
{
    osc_attention_job *job = &run->job;
    osc_attention_cache *caches[] = {&job->keys, &job->values};
    job->new_tokens = count;
    for (size_t i = 0; i < OSC_COUNT_OF(caches); i++) {
        const osc_op_tensor *tokens = &call->inputs[OSC_KEYS + i];
        size_t width = job->kv_heads * job->size;
        if (tokens->rank != 3 || tokens->dims[0] != (int64_t)run->batch ||
            tokens->dims[1] != (int64_t)job->new_tokens || tokens->dims[2] != (int64_t)width)
            return osc_op_fail(call->node, "%s is %s, and must be [%zu,%zu,%zu]",
                               call->node->op->inputs[OSC_KEYS + i].name,
                               osc_op_dims_text(call, tokens), run->batch, job->new_tokens, width);
        caches[i]->new_tokens = by_token(tokens, job->size);
    }
    return NULL;
}

/* ---- Outputs ---- */

/* Makes the present, and fills what lies after each sequence's new tokens. A buffer that the caller
 * has bound as both the past and the present is left as it is there. */
static OrtStatus *make_present(osc_op_call *call, const osc_attention_run *run, size_t output,
                               osc_attention_cache *cache)
{
    const osc_attention_job *job = &run->job;
    int64_t dims[] = {(int64_t)run->batch, (int64_t)job->kv_heads, (int64_t)job->capacity,
                      (int64_t)job->size};
    void *memory;
    OSC_OP_TRY(osc_op_output(call, output, dims, OSC_COUNT_OF(dims), &memory));
    cache->present = memory;
    for (size_t group = 0; memory != cache->past.data && group < run->batch * job->kv_heads;
         group++) {
        size_t sequence = group / job->kv_heads,
               used = run->lengths[sequence].past + job->new_tokens;
        size_t bytes = (job->capacity - used) * job->size * sizeof(float);
        if (!bytes)
            continue;
        float *rest = cache->present + (group * job->capacity + used) * job->size;
        if (run->keeps_rest)
            memmove(rest, osc_vector_at(&cache->past, sequence, group % job->kv_heads, used),
                    bytes);
        else
            memset(rest, 0, bytes);
    }
    return NULL;
}

/* ---- Tasks ---- */

typedef struct {
    const osc_attention_job *job;
    const osc_kernels *kernels;
    size_t each; /* tasks for each group */
} tasks;

static void run_parts(const void *context, size_t begin, size_t end, void *scratch)
{
    const tasks *t = context;
    for (size_t i = begin; i < end; i++)
        t->kernels->attend_in_parts(t->job, i / t->each, i % t->each, scratch);
}

static void run_merges(const void *context, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const tasks *t = context;
    for (size_t group = begin; group < end; group++)
        osc_attention_merge_parts(t->job, group);
}

static void run_preparations(const void *context, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const tasks *t = context;
    for (size_t i = begin; i < end; i++)
        t->kernels->prepare_keys(t->job, i / t->each, i % t->each);
}

static void run_tiles(const void *context, size_t begin, size_t end, void *scratch)
{
    const tasks *t = context;
    for (size_t i = begin; i < end; i++)
        t->kernels->attend_in_tiles(t->job, i / t->each, i % t->each, scratch);
}

/* Runs `each` tasks for every group. One of them handles some `vectors` of a head's size. */
static OrtStatus *run_step(osc_op_call *call, const osc_attention_run *run, osc_op_work work,
                           size_t each, size_t vectors)
{
    tasks t = {.job = &run->job, .kernels = call->node->kernels, .each = each};
    work.job = &t;
    work.count = run->batch * run->job.kv_heads * each;
    work.grain = LEAST_TASK_PRODUCTS / run->job.size / OSC_MAX(vectors, 1);
    return osc_op_parallel(call, work);
}

OrtStatus *osc_attend(osc_op_call *call, osc_attention_run *run)
{
    osc_attention_job *job = &run->job;
    size_t groups = run->batch * job->kv_heads, rows = osc_attention_rows(job);
    int64_t dims[] = {(int64_t)run->batch, (int64_t)job->query_tokens,
                      call->inputs[OSC_QUERIES].dims[2]};
    void *memory;
    OSC_OP_TRY(osc_op_output(call, OSC_ATTENDED, dims, OSC_COUNT_OF(dims), &memory));
    job->out = memory;
    if (has_cache(call->node)) {
        OSC_OP_TRY(make_present(call, run, OSC_PRESENT_KEYS, &job->keys));
        OSC_OP_TRY(make_present(call, run, OSC_PRESENT_VALUES, &job->values));
    }
    for (size_t sequence = 0; sequence < run->batch; sequence++)
        job->longest = OSC_MAX(job->longest, run->lengths[sequence].past + job->new_tokens);
    if (!job->longest) {
        if (groups && rows)
            memset(job->out, 0, groups * rows * job->size * sizeof(float));
        return NULL;
    }

    size_t parts = osc_attention_parts(job), part = OSC_MIN(job->longest, OSC_ATTENTION_PART);
    bool is_tiled = rows > OSC_ATTENTION_TILE || job->is_by_token;
    if (job->is_by_token) {
        job->capacity = job->longest;
        OSC_OP_TRY(
            osc_op_scratch(call, groups * job->capacity, job->size * sizeof(float), &memory));
        job->values.present = memory;
    }
    size_t blocks = groups * (is_tiled ? osc_attention_strips(job) : parts);
    size_t floats_each =
        is_tiled ? OSC_ATTENTION_STRIP * job->size : rows * (OSC_PART_HEADER + job->size);
    OSC_OP_TRY(osc_op_scratch(call, blocks, floats_each * sizeof(float), &memory));
    job->shared = memory;
    size_t scratch_bytes =
        osc_attention_scratch(job, is_tiled ? job->longest : OSC_ATTENTION_PART) * sizeof(float);
    if (is_tiled) {
        OSC_OP_TRY(run_step(call, run, (osc_op_work){.task = run_preparations}, parts, part));
        return run_step(call, run, (osc_op_work){.task = run_tiles, .scratch_bytes = scratch_bytes},
                        (rows + OSC_ATTENTION_TILE - 1) / OSC_ATTENTION_TILE,
                        OSC_ATTENTION_TILE * job->longest);
    }
    OSC_OP_TRY(run_step(call, run, (osc_op_work){.task = run_parts, .scratch_bytes = scratch_bytes},
                        parts, (rows + 1) * part));
    return run_step(call, run, (osc_op_work){.task = run_merges}, 1, rows * parts);
}

void osc_attend_shapes(const osc_op_node *node, const osc_op_shape *inputs, osc_op_dim rows,
                       osc_op_shape *outputs)
{
    if (inputs[OSC_QUERIES].rank == 3) {
        outputs[OSC_ATTENDED].rank = 3;
        memcpy(outputs[OSC_ATTENDED].dims, inputs[OSC_QUERIES].dims, 3 * sizeof(osc_op_dim));
        outputs[OSC_ATTENDED].dims[1] = rows;
    }
    for (size_t i = 0; has_cache(node) && i < 2 && inputs[OSC_PAST_KEYS + i].rank == 4; i++) {
        osc_op_shape *present = &outputs[OSC_PRESENT_KEYS + i];
        present->rank = 4;
        memcpy(present->dims, inputs[OSC_PAST_KEYS + i].dims, 4 * sizeof(osc_op_dim));
        present->dims[2] = (osc_op_dim){.size = -1};
    }
}

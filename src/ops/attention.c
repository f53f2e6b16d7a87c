/* Attention whose mask is a bias that the model makes, with or without a KV cache. */
#include "ops/attend.h"

#include <inttypes.h>

/* The inputs and attributes that follow the shared ones. */
enum { PLAIN_BIAS = OSC_VALUES + 1 };
enum { PAST_TOKENS = OSC_PAST_VALUES + 1, CACHED_BIAS, COSINES, SINES };
enum { HEAD_SIZE = OSC_SHARED_ATTRIBUTES, ROTARY_SIZE };

/* The bits of a variant. */
enum { CACHED = 1, ROTARY = 2, CAPPED = 4, ZEROES_NAN = 8, BY_TOKEN = 16 };

static size_t bias_input(const osc_op_node *node)
{
    return node->op->variant & CACHED ? CACHED_BIAS : PLAIN_BIAS;
}

static OrtStatus *create(osc_op_call *call, osc_op_node *node)
{
    (void)call;
    OSC_OP_TRY(osc_attend_create(node));
    osc_attention_job *job = node->state;
    int variant = node->op->variant;
    int64_t size = node->attributes[HEAD_SIZE].integer;
    int64_t rotary_size = variant & ROTARY ? node->attributes[ROTARY_SIZE].integer : 0;
    if (size <= 0)
        return osc_op_fail(node, "head_size is %" PRId64 ", and must be positive", size);
    if (variant & ROTARY && (rotary_size <= 0 || rotary_size > size || rotary_size % 2))
        return osc_op_fail(
            node, "rotary_size is %" PRId64 ", and must be even, positive and at most head_size",
            rotary_size);
    if ((job->softcap > 0) != ((variant & CAPPED) != 0))
        return osc_op_fail(node, "softcap is %g, and must be %s", (double)job->softcap,
                           variant & CAPPED ? "positive" : "0");
    job->size = (size_t)size;
    job->rotary_size = (size_t)rotary_size;
    job->zeroes_nan = variant & ZEROES_NAN;
    return NULL;
}

/* Checks that an input has four axes, each of the wanted size or, but for a `whole` last one, of 1.
 */
static OrtStatus *broadcast(osc_op_call *call, size_t input, const size_t wanted[4], bool whole,
                            osc_vectors *out)
{
    const osc_op_tensor *tensor = &call->inputs[input];
    size_t steps[4] = {0}, step = 1;
    bool fits = tensor->rank == 4;
    for (size_t axis = 4; fits && axis-- > 0;) {
        size_t size = (size_t)tensor->dims[axis];
        fits = size == wanted[axis] || (size == 1 && !(whole && axis == 3));
        steps[axis] = size == 1 ? 0 : step;
        step *= size;
    }
    if (!fits)
        return osc_op_fail(call->node, "%s is %s, and must broadcast to [%zu,%zu,%zu,%zu]",
                           call->node->op->inputs[input].name, osc_op_dims_text(call, tensor),
                           wanted[0], wanted[1], wanted[2], wanted[3]);
    *out = (osc_vectors){.data = tensor->data,
                         .batch_step = steps[0],
                         .head_step = steps[1],
                         .token_step = steps[2]};
    return NULL;
}

static OrtStatus *take_cache(osc_op_call *call, osc_attention_run *run, size_t *past)
{
    OSC_OP_TRY(osc_attend_take_new_tokens(call, run, run->job.query_tokens));
    OSC_OP_TRY(osc_attend_take_past(call, run, OSC_PAST_KEYS));
    const osc_op_tensor *tokens = &call->inputs[PAST_TOKENS];
    int64_t count = tokens->rank == 0 ? *(const int64_t *)tokens->data : -1;
    if (count < 0 || count > (int64_t)run->past_capacity)
        return osc_op_fail(call->node,
                           "past_tokens must be a scalar from 0 to %zu, the cache's length",
                           run->past_capacity);
    *past = (size_t)count;
    run->job.capacity = OSC_MAX(run->past_capacity, *past + run->job.new_tokens);
    run->keeps_rest = true;
    return NULL;
}

static OrtStatus *compute(osc_op_call *call)
{
    osc_attention_run run;
    osc_attention_job *job = &run.job;
    size_t past = 0;
    OSC_OP_TRY(osc_attend_begin(call, &run));
    if (call->node->op->variant & CACHED) {
        OSC_OP_TRY(take_cache(call, &run, &past));
    } else if (call->node->op->variant & BY_TOKEN) {
        const osc_op_tensor *keys = &call->inputs[OSC_KEYS];
        OSC_OP_TRY(
            osc_attend_take_new_tokens(call, &run, keys->rank == 3 ? (size_t)keys->dims[1] : 0));
        job->is_by_token = true;
    } else {
        OSC_OP_TRY(osc_attend_take_past(call, &run, OSC_KEYS));
        past = run.past_capacity;
    }
    size_t seen = past + job->new_tokens;
    for (size_t sequence = 0; sequence < run.batch; sequence++)
        run.lengths[sequence] = (osc_sequence_lengths){.past = past, .seen = seen};
    if (job->rotary_size) {
        size_t table[] = {run.batch, 1, job->new_tokens, job->rotary_size};
        OSC_OP_TRY(broadcast(call, COSINES, table, true, &job->cosines));
        OSC_OP_TRY(broadcast(call, SINES, table, true, &job->sines));
    }
    const osc_op_tensor *bias = &call->inputs[bias_input(call->node)];
    /* As in Add, one query is repeated for each row of the bias. */
    if (job->query_tokens == 1 && bias->rank == 4) {
        job->query_tokens = (size_t)bias->dims[2];
        job->queries.token_step = 0;
    }
    size_t scores[] = {run.batch, job->kv_heads * job->group_size, job->query_tokens, seen};
    OSC_OP_TRY(broadcast(call, bias_input(call->node), scores, false, &job->bias));
    job->bias_is_uniform = bias->dims[3] == 1;
    return osc_attend(call, &run);
}

/* A bias with more rows than there are queries is a mistake that models do not make, but a wrong
 * size would let ORT reuse the wrong buffer. So the queries' size is given only where it is sure.
 */
static void shape(const osc_op_node *node, const osc_op_shape *inputs, osc_op_shape *outputs)
{
    const osc_op_shape *queries = &inputs[OSC_QUERIES], *bias = &inputs[bias_input(node)];
    osc_op_dim rows = {.size = -1};
    if (queries->rank == 3 && bias->rank == 4)
        rows = osc_op_broadcast_dims(queries->dims[1], bias->dims[2]);
    osc_attend_shapes(node, inputs, rows, outputs);
}

#define QUERIES_KEYS_VALUES                \
    {.name = "queries"}, {.name = "keys"}, \
    {                                      \
        .name = "values"                   \
    }
#define CACHE                                       \
    {.name = "past_keys"}, {.name = "past_values"}, \
    {                                               \
        .name = "past_tokens", .type = OSC_INT64    \
    }

static const osc_op_port PLAIN_INPUTS[] = {QUERIES_KEYS_VALUES, {.name = "bias"}, {.name = NULL}};
static const osc_op_port CACHED_INPUTS[] = {
    QUERIES_KEYS_VALUES, CACHE, {.name = "bias"}, {.name = NULL}};
static const osc_op_port ROTARY_INPUTS[] = {QUERIES_KEYS_VALUES, CACHE,
                                            {.name = "bias"},    {.name = "cosines"},
                                            {.name = "sines"},   {.name = NULL}};
static const osc_op_port PLAIN_OUTPUTS[] = {{.name = "output"}, {.name = NULL}};

static const osc_op_attribute ATTRIBUTES[] = {
    OSC_ATTENTION_ATTRIBUTES, {"head_size", OSC_OP_INT}, {.name = NULL}};
static const osc_op_attribute ROTARY_ATTRIBUTES[] = {OSC_ATTENTION_ATTRIBUTES,
                                                     {"head_size", OSC_OP_INT},
                                                     {"rotary_size", OSC_OP_INT},
                                                     {.name = NULL}};

/* A model holds one body for each name, so whatever changes the body is in the name. */
#define OP(Name, bits, ...)                                                                      \
    {                                                                                            \
        .name = (Name), .variant = (bits), .create = create, .compute = compute, .shape = shape, \
        __VA_ARGS__                                                                              \
    }
#define SOFTMAXES(Name, bits, ...)                                                \
    OP(Name, bits, __VA_ARGS__), OP(Name "Capped", (bits) | CAPPED, __VA_ARGS__), \
        OP(Name "Safe", (bits) | ZEROES_NAN, __VA_ARGS__),                        \
        OP(Name "CappedSafe", (bits) | CAPPED | ZEROES_NAN, __VA_ARGS__)

const osc_op osc_ops_attention[] = {
    SOFTMAXES("Attention", 0, .inputs = PLAIN_INPUTS, .outputs = PLAIN_OUTPUTS,
              .attributes = ATTRIBUTES),
    OP("TokenAttention", BY_TOKEN, .numbered_names = 8, .inputs = PLAIN_INPUTS,
       .outputs = PLAIN_OUTPUTS, .attributes = ATTRIBUTES),
    OP("TokenAttentionSafe", BY_TOKEN | ZEROES_NAN, .numbered_names = 8, .inputs = PLAIN_INPUTS,
       .outputs = PLAIN_OUTPUTS, .attributes = ATTRIBUTES),
    SOFTMAXES("CachedAttention", CACHED, .inputs = CACHED_INPUTS,
              .outputs = osc_attend_cached_outputs, .attributes = ATTRIBUTES),
    SOFTMAXES("RotaryCachedAttention", CACHED | ROTARY, .inputs = ROTARY_INPUTS,
              .outputs = osc_attend_cached_outputs, .attributes = ROTARY_ATTRIBUTES),
    {.name = NULL},
};

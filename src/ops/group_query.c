/* Causal attention with the inputs of ORT's GroupQueryAttention: each sequence has its own length,
 * and the rotary tables have a row for every position. */
#include "ops/attend.h"

#include <inttypes.h>

enum { LAST_INDICES = OSC_PAST_VALUES + 1, TOTAL_LENGTH, COSINES, SINES };
enum { ROTARY = 1 };

static OrtStatus *create(osc_op_call *call, osc_op_node *node)
{
    (void)call;
    OSC_OP_TRY(osc_attend_create(node));
    osc_attention_job *job = node->state;
    job->is_causal = job->tables_are_halved = true;
    return NULL;
}

/* A step that has as many tokens as the total is a prompt, which may be padded on the right. */
static OrtStatus *take_lengths(osc_op_call *call, osc_attention_run *run)
{
    const osc_op_tensor *last_indices = &call->inputs[LAST_INDICES];
    const osc_op_tensor *total_length = &call->inputs[TOTAL_LENGTH];
    if (last_indices->count != run->batch || total_length->count != 1)
        return osc_op_fail(call->node,
                           "seqlens_k is %s and total_sequence_length is %s; they must have %zu "
                           "elements and 1",
                           osc_op_dims_text(call, last_indices),
                           osc_op_dims_text(call, total_length), run->batch);
    int64_t total = *(const int32_t *)total_length->data, tokens = (int64_t)run->job.new_tokens;
    int64_t room = (int64_t)run->past_capacity, capacity = OSC_MAX(total, room);
    run->job.capacity = (size_t)capacity;
    for (size_t sequence = 0; sequence < run->batch; sequence++) {
        int64_t seen = (int64_t)((const int32_t *)last_indices->data)[sequence] + 1;
        int64_t past = total == tokens ? 0 : seen - tokens;
        if (seen < 1 || past < 0 || past > room || seen > past + tokens || past + tokens > capacity)
            return osc_op_fail(call->node,
                               "seqlens_k[%zu] is %" PRId64 ", which does not fit %" PRId64
                               " new tokens, a cache of %" PRId64 " and a total of %" PRId64,
                               sequence, seen - 1, tokens, room, total);
        run->lengths[sequence] = (osc_sequence_lengths){
            .past = (size_t)past, .seen = (size_t)seen, .first_position = (size_t)past};
    }
    return NULL;
}

static OrtStatus *take_tables(osc_op_call *call, osc_attention_run *run)
{
    osc_attention_job *job = &run->job;
    osc_vectors *tables[] = {&job->cosines, &job->sines};
    size_t positions = 0;
    for (size_t sequence = 0; sequence < run->batch; sequence++)
        positions = OSC_MAX(positions, run->lengths[sequence].past + job->new_tokens);
    for (size_t i = 0; i < OSC_COUNT_OF(tables); i++) {
        const osc_op_tensor *table = &call->inputs[COSINES + i];
        if (table->rank != 2 || (size_t)table->dims[0] < positions ||
            (size_t)table->dims[1] > job->size / 2 ||
            table->dims[1] != call->inputs[COSINES].dims[1])
            return osc_op_fail(call->node,
                               "%s is %s; both tables must have %zu rows or more, of one width of "
                               "at most %zu",
                               call->node->op->inputs[COSINES + i].name,
                               osc_op_dims_text(call, table), positions, job->size / 2);
        *tables[i] = (osc_vectors){.data = table->data, .token_step = (size_t)table->dims[1]};
    }
    job->rotary_size = 2 * job->cosines.token_step;
    return NULL;
}

static OrtStatus *compute(osc_op_call *call)
{
    osc_attention_run run;
    OSC_OP_TRY(osc_attend_begin(call, &run));
    OSC_OP_TRY(osc_attend_take_new_tokens(call, &run, run.job.query_tokens));
    OSC_OP_TRY(osc_attend_take_past(call, &run, OSC_PAST_KEYS));
    OSC_OP_TRY(take_lengths(call, &run));
    if (call->node->op->variant == ROTARY)
        OSC_OP_TRY(take_tables(call, &run));
    return osc_attend(call, &run);
}

static void shape(const osc_op_node *node, const osc_op_shape *inputs, osc_op_shape *outputs)
{
    const osc_op_shape *queries = &inputs[OSC_QUERIES];
    osc_attend_shapes(node, inputs,
                      queries->rank == 3 ? queries->dims[1] : (osc_op_dim){.size = -1}, outputs);
}

#define INPUTS                                                                   \
    {.name = "query"}, {.name = "key"}, {.name = "value"}, {.name = "past_key"}, \
        {.name = "past_value"}, {.name = "seqlens_k", .type = OSC_INT32},        \
    {                                                                            \
        .name = "total_sequence_length", .type = OSC_INT32                       \
    }
#define OP(Name, bits, ...)                                                                        \
    {                                                                                              \
        .name = (Name), .inputs = OSC_OP_PORTS(__VA_ARGS__), .outputs = osc_attend_cached_outputs, \
        .attributes = OSC_OP_ATTRIBUTES(OSC_ATTENTION_ATTRIBUTES), .variant = (bits),              \
        .create = create, .compute = compute, .shape = shape                                       \
    }

const osc_op osc_ops_group_query[] = {
    OP("GroupQueryAttention", 0, INPUTS),
    OP("RotaryGroupQueryAttention", ROTARY, INPUTS, {.name = "cos_cache"}, {.name = "sin_cache"}),
    {.name = NULL},
};

/* What our operators of attention share: their heads, their cache, and how the work is shared out.
 */
#ifndef OSC_OPS_ATTEND_H
#define OSC_OPS_ATTEND_H

#include "ops/op.h"

/* Each of them has these inputs first, as far as it has them, and these attributes and outputs. */
enum { OSC_QUERIES, OSC_KEYS, OSC_VALUES, OSC_PAST_KEYS, OSC_PAST_VALUES };
enum { OSC_HEADS, OSC_KV_HEADS, OSC_SCALE, OSC_SOFTCAP, OSC_SHARED_ATTRIBUTES };
enum { OSC_ATTENDED, OSC_PRESENT_KEYS, OSC_PRESENT_VALUES };

#define OSC_ATTENTION_ATTRIBUTES                                                      \
    {"num_heads", OSC_OP_INT}, {"kv_num_heads", OSC_OP_INT}, {"scale", OSC_OP_FLOAT}, \
    {                                                                                 \
        "softcap", OSC_OP_FLOAT                                                       \
    }

extern const osc_op_port osc_attend_cached_outputs[];

typedef struct {
    osc_attention_job job;
    size_t batch;
    osc_sequence_lengths *lengths; /* the job's, which the operator fills */
    size_t past_capacity;
    bool keeps_rest; /* the present ends as the past does after the new tokens, and not in zeros */
} osc_attention_run;

/* Checks the shared attributes. The node's state becomes a job that has what follows from them. */
OrtStatus *osc_attend_create(osc_op_node *node);

/* Starts from the node's state, and checks and takes in the queries. */
OrtStatus *osc_attend_begin(osc_op_call *call, osc_attention_run *run);

/* Checks and takes in the two inputs from `first` on, of the shape [batch, kv_heads, tokens, size].
 */
OrtStatus *osc_attend_take_past(osc_op_call *call, osc_attention_run *run, size_t first);

/* The same for `count` new keys and values, of the shape [batch, count, kv_heads * size]. */
OrtStatus *osc_attend_take_new_tokens(osc_op_call *call, osc_attention_run *run, size_t count);

/* Makes and fills the outputs. The job's `capacity` must hold each sequence's tokens. */
OrtStatus *osc_attend(osc_op_call *call, osc_attention_run *run);

/* The shapes of the outputs at load, given the number of rows of the first. */
void osc_attend_shapes(const osc_op_node *node, const osc_op_shape *inputs, osc_op_dim rows,
                       osc_op_shape *outputs);

#endif

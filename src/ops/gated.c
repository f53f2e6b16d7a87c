/* activation(gate) * up, from two inputs or from the halves of one. */
#include "ops/provider.h"

#include <string.h>

static osc_gated_job job_of(const osc_op_node *node)
{
    return (osc_gated_job){.activation = (osc_gate)node->op->variant,
                           .alpha = node->op->attributes[0].name ? node->attributes[0].number : 1,
                           .half = node->type == OSC_FLOAT16};
}

/* ---- Two inputs ---- */

static int64_t size_from_end(const osc_op_tensor *tensor, size_t back)
{
    return back < tensor->rank ? tensor->dims[tensor->rank - 1 - back] : 1;
}

static OrtStatus *compute_pair(osc_op_call *call)
{
    const osc_op_tensor *gate = &call->inputs[0], *up = &call->inputs[1];
    osc_gated_job job = job_of(call->node);
    size_t rank = gate->rank > up->rank ? gate->rank : up->rank;
    void *memory[2];
    OSC_OP_TRY(osc_op_scratch(call, rank, sizeof(int64_t), &memory[0]));
    OSC_OP_TRY(osc_op_scratch(call, rank, 2 * sizeof(size_t), &memory[1]));
    int64_t *dims = memory[0];
    size_t *steps = memory[1], count = 1, gate_step = 1, up_step = 1;
    for (size_t back = 0; back < rank; back++) {
        int64_t a = size_from_end(gate, back), b = size_from_end(up, back);
        if (a != b && a != 1 && b != 1)
            return osc_op_fail(call->node, "gate is %s and up is %s, which do not broadcast",
                               osc_op_dims_text(call, gate), osc_op_dims_text(call, up));
        size_t axis = rank - 1 - back;
        dims[axis] = a == 1 ? b : a;
        steps[axis] = a == 1 ? 0 : gate_step;
        steps[rank + axis] = b == 1 ? 0 : up_step;
        gate_step *= (size_t)a;
        up_step *= (size_t)b;
        count *= (size_t)dims[axis];
    }
    OSC_OP_TRY(osc_op_output(call, 0, dims, rank, &job.out));
    job.gate = gate->data;
    job.up = up->data;
    job.width = job.stride = count;
    bool is_broadcast = gate->count != count || up->count != count;
    return osc_op_run_gated(call, &(osc_gated_task){.job = job,
                                                    .count = count,
                                                    .rank = is_broadcast ? rank : 0,
                                                    .dims = dims,
                                                    .steps = {steps, steps + rank}});
}

static void shape_pair(const osc_op_node *node, const osc_op_shape *inputs, osc_op_shape *out)
{
    osc_op_broadcast_shapes(inputs, node->input_count, out);
}

/* ---- The halves of one input ---- */

static OrtStatus *compute_halves(osc_op_call *call, bool gate_is_second)
{
    const osc_op_tensor *x = &call->inputs[0];
    if (!x->rank || x->dims[x->rank - 1] % 2)
        return osc_op_fail(call->node, "x is %s, and its last axis must have an even size",
                           osc_op_dims_text(call, x));
    osc_gated_job job = job_of(call->node);
    void *memory;
    OSC_OP_TRY(osc_op_scratch(call, x->rank, sizeof *x->dims, &memory));
    int64_t *dims = memcpy(memory, x->dims, x->rank * sizeof *dims);
    dims[x->rank - 1] /= 2;
    OSC_OP_TRY(osc_op_output(call, 0, dims, x->rank, &job.out));
    if (!x->count)
        return NULL;
    job.width = (size_t)dims[x->rank - 1];
    job.stride = 2 * job.width;
    size_t bytes = job.width * (job.half ? sizeof(uint16_t) : sizeof(float));
    const char *halves[] = {x->data, (const char *)x->data + bytes};
    job.gate = halves[gate_is_second];
    job.up = halves[!gate_is_second];
    return osc_op_run_gated(call, &(osc_gated_task){.job = job, .count = x->count / 2});
}

static OrtStatus *compute_first(osc_op_call *call)
{
    return compute_halves(call, false);
}

static OrtStatus *compute_second(osc_op_call *call)
{
    return compute_halves(call, true);
}

static void shape_halves(const osc_op_node *node, const osc_op_shape *inputs, osc_op_shape *out)
{
    (void)node;
    out->rank = inputs[0].rank;
    for (size_t axis = 0; axis < out->rank; axis++) {
        osc_op_dim dim = inputs[0].dims[axis];
        out->dims[axis] =
            axis + 1 < out->rank ? dim : (osc_op_dim){dim.size < 0 ? -1 : dim.size / 2, NULL};
    }
}

/* A model holds one body for each name, so whatever changes the body is in the name. */
#define OP(Name, activation, alpha, run, infer, ...)                                     \
    {                                                                                    \
        .name = (Name), .half_name = Name "Fp16", .inputs = OSC_OP_PORTS(__VA_ARGS__),   \
        .outputs = OSC_OP_PORTS({.name = "y"}),                                          \
        .attributes = OSC_OP_ATTRIBUTES({alpha, OSC_OP_FLOAT}), .variant = (activation), \
        .compute = (run), .shape = (infer)                                               \
    }
#define LAYOUTS(Name, activation, alpha)                                                          \
    OP("Gated" Name, activation, alpha, compute_pair, shape_pair, {.name = "gate"},               \
       {.name = "up"}),                                                                           \
        OP("FirstHalfGated" Name, activation, alpha, compute_first, shape_halves, {.name = "x"}), \
        OP("SecondHalfGated" Name, activation, alpha, compute_second, shape_halves, {.name = "x"})

const osc_op osc_ops_gated[] = {
    LAYOUTS("Silu", OSC_GATE_SWISH, NULL),
    LAYOUTS("QuickGelu", OSC_GATE_SWISH, "alpha"),
    LAYOUTS("Gelu", OSC_GATE_GELU, NULL),
    LAYOUTS("GeluTanh", OSC_GATE_GELU_TANH, NULL),
    LAYOUTS("Sigmoid", OSC_GATE_SIGMOID, NULL),
    LAYOUTS("Relu", OSC_GATE_RELU, NULL),
    {.name = NULL},
};

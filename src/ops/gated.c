/* activation(gate) * up, from two inputs or from the halves of one. */
#include "ops/op.h"

#include <string.h>

enum { GRAIN = 32768, BLOCK = 256 };

typedef struct {
    osc_gated_job job;
    osc_gated_kernel *kernel;
    size_t bytes; /* of an element */

    /* For broadcasting: the output's shape, and each input's step along each of its axes. */
    size_t rank;
    const int64_t *dims;
    const size_t *steps[2];
} work;

static work work_of(const osc_op_node *node)
{
    bool half = node->type == OSC_FLOAT16;
    return (work){.job = {.activation = (osc_gate)node->op->variant,
                          .alpha = node->op->attributes[0].name ? node->attributes[0].number : 1,
                          .half = half},
                  .kernel = node->kernels->gated,
                  .bytes = half ? sizeof(uint16_t) : sizeof(float)};
}

static void run_rows(const void *context, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const work *w = context;
    w->kernel(&w->job, begin, end);
}

/* ---- Two inputs ---- */

/* Where `count` elements of an input lie side by side, from the output's element `at` along its
 * row. An input that does not move along the row is repeated into `spare`. */
static const void *stretch(const work *w, size_t input, size_t at, size_t count, char *spare)
{
    const char *from = input ? w->job.up : w->job.gate;
    for (size_t axis = w->rank; axis-- > 0; at /= (size_t)w->dims[axis])
        from += at % (size_t)w->dims[axis] * w->steps[input][axis] * w->bytes;
    if (w->steps[input][w->rank - 1])
        return from;
    for (size_t i = 0; i < count; i++)
        if (w->job.half)
            memcpy(spare + i * sizeof(uint16_t), from, sizeof(uint16_t));
        else
            memcpy(spare + i * sizeof(float), from, sizeof(float));
    return spare;
}

static void run_broadcast(const void *context, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const work *w = context;
    _Alignas(float) char spare[2][BLOCK * sizeof(float)];
    osc_gated_job job = w->job;
    size_t width = (size_t)w->dims[w->rank - 1];
    for (size_t at = begin; at < end; at += job.width) {
        size_t count = width - at % width < end - at ? width - at % width : end - at;
        job.width = job.stride = count < BLOCK ? count : BLOCK;
        job.gate = stretch(w, 0, at, job.width, spare[0]);
        job.up = stretch(w, 1, at, job.width, spare[1]);
        job.out = (char *)w->job.out + at * w->bytes;
        w->kernel(&job, 0, job.width);
    }
}

static int64_t size_from_end(const osc_op_tensor *tensor, size_t back)
{
    return back < tensor->rank ? tensor->dims[tensor->rank - 1 - back] : 1;
}

static OrtStatus *compute_pair(osc_op_call *call)
{
    const osc_op_tensor *gate = &call->inputs[0], *up = &call->inputs[1];
    work w = work_of(call->node);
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
    OSC_OP_TRY(osc_op_output(call, 0, dims, rank, &w.job.out));
    w.job.gate = gate->data;
    w.job.up = up->data;
    w.job.width = w.job.stride = count;
    w.rank = rank;
    w.dims = dims;
    w.steps[0] = steps;
    w.steps[1] = steps + rank;
    bool is_plain = gate->count == count && up->count == count;
    return osc_op_parallel(call, (osc_op_work){.task = is_plain ? run_rows : run_broadcast,
                                               .job = &w,
                                               .count = count,
                                               .grain = GRAIN});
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
    work w = work_of(call->node);
    void *memory;
    OSC_OP_TRY(osc_op_scratch(call, x->rank, sizeof *x->dims, &memory));
    int64_t *dims = memcpy(memory, x->dims, x->rank * sizeof *dims);
    dims[x->rank - 1] /= 2;
    OSC_OP_TRY(osc_op_output(call, 0, dims, x->rank, &w.job.out));
    if (!x->count)
        return NULL;
    w.job.width = (size_t)dims[x->rank - 1];
    w.job.stride = 2 * w.job.width;
    const char *halves[] = {x->data, (const char *)x->data + w.job.width * w.bytes};
    w.job.gate = halves[gate_is_second];
    w.job.up = halves[!gate_is_second];
    return osc_op_parallel(
        call, (osc_op_work){.task = run_rows, .job = &w, .count = x->count / 2, .grain = GRAIN});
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

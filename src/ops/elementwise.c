/* A program of functions of single elements, by itself or followed by a layer normalization. */
#include "ops/op.h"

#include <math.h>

enum { PROGRAM, EPSILON };
enum { SCALE, SHIFT, FIRST_OPERAND_OF_NORM };
enum { PLAIN, NORMALIZED, NORMALIZED_AND_PLAIN };

/* Rows are normalized this many elements at a time, while those are in the first-level cache. */
enum { GRAIN = 32768, NORMALIZED_AT_ONCE = 3072 };

static size_t first_operand(const osc_op_node *node)
{
    return node->op->variant == PLAIN ? 0 : FIRST_OPERAND_OF_NORM;
}

static OrtStatus *create(osc_op_call *call, osc_op_node *node)
{
    (void)call;
    size_t operands = node->input_count - OSC_MIN(first_operand(node), node->input_count);
    OSC_OP_TRY(osc_op_state(node, sizeof(osc_program)));
    if (osc_program_read(node->attributes[PROGRAM].text, operands, node->state))
        return NULL;
    return osc_op_fail(node,
                       "program is \"%.200s\", which is not a program of at most %d steps for %zu "
                       "operands, of which there may be %d",
                       node->attributes[PROGRAM].text, OSC_MOST_PROGRAM_STEPS, operands,
                       OSC_MOST_PROGRAM_INPUTS);
}

typedef struct {
    const osc_kernels *kernels;
    osc_program_job job;
    osc_program_input inputs[OSC_MOST_PROGRAM_INPUTS];
    size_t rank, count;
    int64_t dims[OSC_MOST_PROGRAM_AXES];
    osc_layer_norm_job norm;
} work;

static OrtStatus *take_operands(osc_op_call *call, work *w)
{
    const osc_program *program = call->node->state;
    const osc_op_tensor *operands = call->inputs + first_operand(call->node);
    w->kernels = call->node->kernels;
    w->job = (osc_program_job){.program = program, .inputs = w->inputs};
    w->rank = 0;
    w->count = 1;
    for (size_t i = 0; i < program->input_count; i++)
        w->rank = OSC_MAX(w->rank, operands[i].rank);
    if (w->rank > OSC_MOST_PROGRAM_AXES)
        return osc_op_fail(call->node, "an operand has %zu axes, and may have at most %d", w->rank,
                           OSC_MOST_PROGRAM_AXES);
    for (size_t back = 1; back <= w->rank; back++) {
        const osc_op_tensor *decider = NULL;
        int64_t size = 1;
        for (const osc_op_tensor *x = operands; x < operands + program->input_count; x++) {
            if (back > x->rank || x->dims[x->rank - back] == 1)
                continue;
            if (decider && x->dims[x->rank - back] != size)
                return osc_op_fail(call->node, "the operands %s and %s do not broadcast",
                                   osc_op_dims_text(call, decider), osc_op_dims_text(call, x));
            decider = x;
            size = x->dims[x->rank - back];
        }
        w->dims[w->rank - back] = size;
        w->count *= (size_t)size;
    }
    for (size_t i = 0; w->count && i < program->input_count; i++)
        w->inputs[i] = osc_program_input_of(operands[i].data, operands[i].dims, operands[i].rank,
                                            w->dims, w->rank);
    return NULL;
}

/* Dividing by one number of an ordinary size is as harmless as multiplying. */
static bool needs_subnormals(const osc_op_call *call)
{
    const osc_program *program = call->node->state;
    const osc_op_tensor *operands = call->inputs + first_operand(call->node);
    for (const osc_program_step *s = program->steps; s < program->steps + program->step_count;
         s++) {
        bool is_harmless = s->function == OSC_FUNCTION_Div &&
                           s->operands[1] < program->input_count &&
                           operands[s->operands[1]].count == 1 &&
                           fabsf(*(const float *)operands[s->operands[1]].data) > 1e-6F;
        if (osc_step_functions[s->function].needs_subnormals && !is_harmless)
            return true;
    }
    return false;
}

static OrtStatus *share_out(osc_op_call *call, const work *w, osc_op_work tasks)
{
    tasks.job = w;
    tasks.scratch_bytes = w->job.program->slot_count * OSC_PROGRAM_BLOCK * sizeof(float);
    tasks.keeps_subnormals = needs_subnormals(call);
    return osc_op_parallel(call, tasks);
}

static void run_elements(const void *context, size_t begin, size_t end, void *scratch)
{
    const work *w = context;
    w->kernels->run_program(&w->job, begin, end, scratch);
}

static OrtStatus *compute_plain(osc_op_call *call)
{
    work w;
    void *out;
    OSC_OP_TRY(take_operands(call, &w));
    OSC_OP_TRY(osc_op_output(call, 0, w.dims, w.rank, &out));
    w.job.out = out;
    return share_out(call, &w,
                     (osc_op_work){.task = run_elements, .count = w.count, .grain = GRAIN});
}

static void run_rows(const void *context, size_t begin, size_t end, void *scratch)
{
    const work *w = context;
    size_t width = w->norm.width, rows = NORMALIZED_AT_ONCE / width + 1;
    for (size_t row = begin; row < end; row += rows) {
        size_t stop = OSC_MIN(row + rows, end);
        if (w->job.out)
            w->kernels->run_program(&w->job, row * width, stop * width, scratch);
        w->kernels->normalize_rows(&w->norm, row, stop);
    }
}

static OrtStatus *compute_normalized(osc_op_call *call)
{
    work w;
    void *out, *plain;
    OSC_OP_TRY(take_operands(call, &w));
    size_t width = w.rank ? (size_t)w.dims[w.rank - 1] : 0;
    if (!width)
        return osc_op_fail(call->node, "the operands must have a last axis that is not empty");
    OSC_OP_TRY(osc_op_check_list(call, SCALE, width));
    OSC_OP_TRY(osc_op_check_list(call, SHIFT, width));
    OSC_OP_TRY(osc_op_output(call, 0, w.dims, w.rank, &out));
    bool is_copy = !w.job.program->step_count && w.job.program->input_count == 1;
    plain = is_copy ? NULL : out;
    if (call->node->op->variant == NORMALIZED_AND_PLAIN)
        OSC_OP_TRY(osc_op_output(call, 1, w.dims, w.rank, &plain));
    w.job.out = plain;
    w.norm = (osc_layer_norm_job){.width = width,
                                  .epsilon = call->node->attributes[EPSILON].number,
                                  .x = plain ? plain : call->inputs[FIRST_OPERAND_OF_NORM].data,
                                  .scale = call->inputs[SCALE].data,
                                  .shift = call->inputs[SHIFT].data,
                                  .out = out};
    return share_out(
        call, &w,
        (osc_op_work){.task = run_rows, .count = w.count / width, .grain = GRAIN / 2 / width});
}

/* An operand of rank 0 may be one whose shape is unknown, so the model declares the shapes too. */
static void shape(const osc_op_node *node, const osc_op_shape *inputs, osc_op_shape *outputs)
{
    size_t first = first_operand(node);
    for (size_t i = 0; node->op->outputs[i].name; i++)
        osc_op_broadcast_shapes(inputs + first, node->input_count - first, &outputs[i]);
}

#define LAYER_NORM(Name, kind, ...)                                                           \
    {                                                                                         \
        .name = (Name), .numbered_names = 16, .variant = (kind),                              \
        .inputs = OSC_OP_PORTS({.name = "scale"}, {.name = "shift"},                          \
                               {.name = "operands", .repeats = true}),                        \
        .outputs = OSC_OP_PORTS(__VA_ARGS__),                                                 \
        .attributes = OSC_OP_ATTRIBUTES({"program", OSC_OP_TEXT}, {"epsilon", OSC_OP_FLOAT}), \
        .create = create, .compute = compute_normalized, .shape = shape                       \
    }

const osc_op osc_ops_elementwise[] = {
    {.name = "Elementwise",
     .numbered_names = 96,
     .variant = PLAIN,
     .inputs = OSC_OP_PORTS({.name = "operands", .repeats = true}),
     .outputs = OSC_OP_PORTS({.name = "y"}),
     .attributes = OSC_OP_ATTRIBUTES({"program", OSC_OP_TEXT}),
     .create = create,
     .compute = compute_plain,
     .shape = shape},
    LAYER_NORM("LayerNorm", NORMALIZED, {.name = "y"}),
    LAYER_NORM("LayerNormAndInput", NORMALIZED_AND_PLAIN, {.name = "y"}, {.name = "x"}),
    {.name = NULL},
};

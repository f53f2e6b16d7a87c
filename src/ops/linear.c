/* MatMul and Gather with a matrix of weights that is stored in panels, in 16 bits or in 32. */
#include "ops/activation.h"
#include "ops/kernels/half.h"
#include "ops/matrix.h"
#include "ops/parts.h"

#include <inttypes.h>

enum { X, PANELS, BIAS };
enum { COLUMNS, ACTIVATION };

/* A task's panels are a multiple of those that any kernel takes at once: 3 for a few rows, and 6
 * for more. Many rows are cut so that they stay in the second-level cache. */
enum { FEW_ROWS = 4, TASK_ROWS = 192, LEAST_TASK_PRODUCTS = 1 << 15 };

static OrtStatus *check_panels(osc_op_call *call)
{
    const osc_op_tensor *panels = &call->inputs[PANELS];
    int64_t columns = call->node->attributes[COLUMNS].integer;
    if (columns > 0 && panels->rank == 3 && panels->dims[0] == (columns - 1) / OSC_PANEL + 1 &&
        panels->dims[1] > 0 && panels->dims[2] == OSC_PANEL)
        return NULL;
    return osc_op_fail(call->node,
                       "panels is %s, and must be [ceil(columns / %d), depth, %d] with %" PRId64
                       " columns; neither may be 0",
                       osc_op_dims_text(call, panels), OSC_PANEL, OSC_PANEL, columns);
}

/* The file holds the weights as the kernels read them, so a node keeps no second copy. */
static OrtStatus *create(osc_op_call *call, osc_op_node *node)
{
    if (node->input_count > BIAS) {
        OSC_OP_TRY(osc_op_state(node, sizeof(osc_fused_activation)));
        OSC_OP_TRY(osc_op_read_activation(node, ACTIVATION, node->state));
    }
    return call->inputs[PANELS].type ? check_panels(call) : NULL;
}

static osc_linear_job job_of(const osc_op_call *call)
{
    const osc_op_tensor *panels = &call->inputs[PANELS];
    return (osc_linear_job){.type = panels->type == OSC_FLOAT32   ? OSC_STORED_FLOAT32
                                    : panels->type == OSC_FLOAT16 ? OSC_STORED_FLOAT16
                                                                  : OSC_STORED_BFLOAT16,
                            .depth = (size_t)panels->dims[1],
                            .columns = (size_t)call->node->attributes[COLUMNS].integer,
                            .panels = panels->data};
}

/* ---- MatMul ---- */

typedef struct {
    osc_linear_job job;
    osc_linear_kernel *kernel;
    size_t task_rows, task_columns, column_tasks;
} product;

static void run_blocks(const void *context, size_t begin, size_t end, void *scratch)
{
    const product *p = context;
    for (size_t task = begin; task < end; task++) {
        osc_linear_job job = p->job;
        size_t row = task / p->column_tasks * p->task_rows;
        size_t column = task % p->column_tasks * p->task_columns;
        job.rows = OSC_MIN(job.rows - row, p->task_rows);
        job.x += row * job.depth;
        job.out += row * job.columns;
        p->kernel(&job, column, OSC_MIN(column + p->task_columns, job.columns), scratch);
    }
}

static OrtStatus *compute_matmul(osc_op_call *call)
{
    OSC_OP_TRY(check_panels(call));
    const osc_op_tensor *x = &call->inputs[X];
    product p = {.job = job_of(call), .kernel = call->node->kernels->linear};
    OSC_OP_TRY(osc_matrix_check_rows(call, p.job.depth));
    if (call->node->input_count > BIAS) {
        OSC_OP_TRY(osc_op_check_list(call, BIAS, p.job.columns));
        p.job.epilogue = (osc_epilogue){.bias = call->inputs[BIAS].data,
                                        .activation = *(osc_fused_activation *)call->node->state};
    }
    OSC_OP_TRY(osc_matrix_output(call, x->rank - 1, p.job.columns, &p.job.out));
    if (!x->count)
        return NULL;
    p.job.x = x->data;
    p.job.rows = x->count / p.job.depth;
    p.task_rows = osc_even_share(p.job.rows, TASK_ROWS, OSC_LINEAR_TILE_ROWS);
    p.task_columns =
        (p.job.rows <= FEW_ROWS && p.job.type != OSC_STORED_FLOAT32 ? 3 : 6) * (size_t)OSC_PANEL;
    p.column_tasks = (p.job.columns - 1) / p.task_columns + 1;
    return osc_op_parallel(
        call, (osc_op_work){.task = run_blocks,
                            .job = &p,
                            .count = ((p.job.rows - 1) / p.task_rows + 1) * p.column_tasks,
                            .grain = LEAST_TASK_PRODUCTS / p.task_columns / x->count,
                            .scratch_bytes = OSC_LINEAR_SCRATCH * sizeof(float)});
}

/* ---- Gather: each index picks a column, which is a row of the embedding ---- */

typedef struct {
    osc_linear_job job;
    const int64_t *indices;
} lookup;

static float widen_bfloat16(uint16_t narrow)
{
    uint32_t bits = (uint32_t)narrow << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* It waits for one cache line for each element, so vectors would gain nothing. */
static void run_lookups(const void *context, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const lookup *l = context;
    size_t depth = l->job.depth;
    for (size_t i = begin; i < end; i++) {
        size_t column = (size_t)l->indices[i] + (l->indices[i] < 0 ? l->job.columns : 0);
        const uint16_t *from = (const uint16_t *)l->job.panels +
                               column / OSC_PANEL * depth * OSC_PANEL + column % OSC_PANEL;
        for (size_t k = 0; k < depth; k++, from += OSC_PANEL)
            l->job.out[i * depth + k] = l->job.type == OSC_STORED_FLOAT16 ? osc_half_to_float(*from)
                                                                          : widen_bfloat16(*from);
    }
}

static OrtStatus *compute_gather(osc_op_call *call)
{
    OSC_OP_TRY(check_panels(call));
    const osc_op_tensor *indices = &call->inputs[X];
    lookup l = {.job = job_of(call), .indices = indices->data};
    OSC_OP_TRY(osc_matrix_check_indices(call));
    OSC_OP_TRY(osc_matrix_output(call, indices->rank, l.job.depth, &l.job.out));
    return osc_op_parallel(call, (osc_op_work){.task = run_lookups,
                                               .job = &l,
                                               .count = indices->count,
                                               .grain = 4096 / l.job.depth});
}

static void shape_gather(const osc_op_node *node, const osc_op_shape *inputs, osc_op_shape *out)
{
    (void)node;
    if (inputs[PANELS].rank == 3)
        osc_matrix_gather_shape(&inputs[X], inputs[PANELS].dims[1], out);
}

#define OP(Name, first, first_type, stored_type, run, infer)                        \
    {                                                                               \
        .name = (Name),                                                             \
        .inputs = OSC_OP_PORTS({.name = (first), .type = (first_type)},             \
                               {.name = "panels", .type = (stored_type)}),          \
        .outputs = OSC_OP_PORTS({.name = "y", .type = OSC_FLOAT32}),                \
        .attributes = OSC_OP_ATTRIBUTES({"columns", OSC_OP_INT}), .create = create, \
        .compute = (run), .shape = (infer)                                          \
    }

#define LINEAR(Name, stored_type)                                                            \
    {                                                                                        \
        .name = (Name), .numbered_names = 8,                                                 \
        .inputs = OSC_OP_PORTS({.name = "x"}, {.name = "panels", .type = (stored_type)},     \
                               {.name = "bias"}),                                            \
        .outputs = OSC_OP_PORTS({.name = "y"}),                                              \
        .attributes = OSC_OP_ATTRIBUTES({"columns", OSC_OP_INT}, OSC_ACTIVATION_ATTRIBUTES), \
        .create = create, .compute = compute_matmul, .shape = osc_matrix_product_shape       \
    }

const osc_op osc_ops_linear[] = {
    LINEAR("Linear", OSC_FLOAT32),
    LINEAR("LinearBf16", OSC_BFLOAT16),
    LINEAR("LinearFp16", OSC_FLOAT16),
    OP("NarrowMatMulBf16", "x", OSC_FLOAT32, OSC_BFLOAT16, compute_matmul,
       osc_matrix_product_shape),
    OP("NarrowMatMulFp16", "x", OSC_FLOAT32, OSC_FLOAT16, compute_matmul, osc_matrix_product_shape),
    OP("NarrowGatherBf16", "indices", OSC_INT64, OSC_BFLOAT16, compute_gather, shape_gather),
    OP("NarrowGatherFp16", "indices", OSC_INT64, OSC_FLOAT16, compute_gather, shape_gather),
    {.name = NULL},
};

/* A linear layer and a Gather whose matrix is stored in 8 bits or in 4, which is their variant. */
#include "ops/activation.h"
#include "ops/kernels/half.h"
#include "ops/matrix.h"
#include "ops/parts.h"

#include <inttypes.h>

enum { X, PANELS, SCALES, INPUT_SCALES, BIAS };
enum { COLUMNS, BLOCK_SIZE, ACTIVATION_BITS, ACTIVATION };

/* The rounded rows of a task stay in the second-level cache. */
enum { TASK_ROWS = 192 };
enum { LEAST_TASK_PRODUCTS = 1 << 16, LEAST_TASK_VALUES = 1 << 15 };

static bool has_dims(const osc_op_tensor *tensor, const int64_t *dims, size_t rank)
{
    return tensor->rank == rank && memcmp(tensor->dims, dims, rank * sizeof *dims) == 0;
}

static OrtStatus *read_matrix(osc_op_call *call, osc_quantized_matrix *out)
{
    const osc_op_node *node = call->node;
    const osc_op_tensor *in = call->inputs;
    if (in[INPUT_SCALES].rank != 1 || !in[INPUT_SCALES].count)
        return osc_op_fail(node, "input_scales is %s, and must be [depth], which may not be 0",
                           osc_op_dims_text(call, &in[INPUT_SCALES]));
    const int64_t columns = node->attributes[COLUMNS].integer, depth = in[INPUT_SCALES].dims[0];
    const int64_t size = node->attributes[BLOCK_SIZE].integer, blocks = (depth - 1) / size + 1;
    const int64_t count = (columns - 1) / OSC_PANEL + 1;
    const int64_t panels[] = {count, blocks * size / (32 / node->op->variant), OSC_PANEL, OSC_QUAD};
    const int64_t scales[] = {count, blocks, OSC_PANEL};
    if (!has_dims(&in[PANELS], panels, 4) || !has_dims(&in[SCALES], scales, 3))
        return osc_op_fail(node,
                           "panels is %s and scales is %s; they must be %s and %s for a depth of "
                           "%" PRId64 ", %" PRId64 " columns and blocks of %" PRId64,
                           osc_op_dims_text(call, &in[PANELS]), osc_op_dims_text(call, &in[SCALES]),
                           osc_op_dims_text(call, &(osc_op_tensor){.rank = 4, .dims = panels}),
                           osc_op_dims_text(call, &(osc_op_tensor){.rank = 3, .dims = scales}),
                           depth, columns, size);
    *out = (osc_quantized_matrix){.bits = (unsigned)node->op->variant,
                                  .depth = (size_t)depth,
                                  .columns = (size_t)columns,
                                  .block_size = (size_t)size,
                                  .blocks = (size_t)blocks,
                                  .panels = in[PANELS].data,
                                  .scales = in[SCALES].data,
                                  .input_scales = in[INPUT_SCALES].data};
    return NULL;
}

/* The file holds the weights as the kernels read them, so a node keeps no second copy. */
static OrtStatus *create(osc_op_call *call, osc_op_node *node)
{
    const int64_t columns = node->attributes[COLUMNS].integer;
    const int64_t size = node->attributes[BLOCK_SIZE].integer;
    if (columns <= 0 || size <= 0 || size % OSC_LEAST_BLOCK)
        return osc_op_fail(node,
                           "columns is %" PRId64 " and block_size is %" PRId64
                           "; both must be positive, and block_size a multiple of %d",
                           columns, size, OSC_LEAST_BLOCK);
    const osc_op_tensor *in = call->inputs;
    osc_quantized_matrix matrix;
    return in[PANELS].type && in[SCALES].type && in[INPUT_SCALES].type ? read_matrix(call, &matrix)
                                                                       : NULL;
}

/* ---- The linear layer ---- */

static OrtStatus *create_linear(osc_op_call *call, osc_op_node *node)
{
    OSC_OP_TRY(create(call, node));
    const int64_t bits = node->attributes[ACTIVATION_BITS].integer;
    if (bits != 7 && bits != 8 && bits != 14)
        return osc_op_fail(node, "activation_bits is %" PRId64 ", and must be 7, 8 or 14", bits);
    if (call->inputs[BIAS].type)
        OSC_OP_TRY(osc_op_check_list(call, BIAS, (size_t)node->attributes[COLUMNS].integer));
    OSC_OP_TRY(osc_op_state(node, sizeof(osc_fused_activation)));
    return osc_op_read_activation(node, ACTIVATION, node->state);
}

typedef struct {
    osc_quantized_linear_job job;
    const osc_kernels *kernels;
    osc_output_parts parts;
} product;

static void run_rounding(const void *context, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const product *p = context;
    p->kernels->round_rows(&p->job, begin, end);
}

static void run_parts(const void *context, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const product *p = context;
    for (size_t task = begin; task < end; task++) {
        osc_conv_part part = osc_part_at(&p->parts, task);
        p->kernels->quantized_linear(&p->job, &part);
    }
}

static OrtStatus *round_rows(osc_op_call *call, product *p)
{
    osc_quantized_linear_job *job = &p->job;
    job->span_size = osc_span_size(job->matrix.block_size);
    job->span_count = (job->matrix.depth - 1) / job->span_size + 1;
    void *rounded, *spans;
    OSC_OP_TRY(osc_op_scratch(call, p->parts.rows * job->span_count, sizeof *job->spans, &spans));
    OSC_OP_TRY(osc_op_scratch(call, p->parts.rows * job->span_count,
                              job->span_size * OSC_ROUNDED_BYTES, &rounded));
    job->rounded = rounded;
    job->spans = spans;
    return osc_op_parallel(call, (osc_op_work){.task = run_rounding,
                                               .job = p,
                                               .count = p->parts.rows,
                                               .grain = LEAST_TASK_VALUES / job->matrix.depth});
}

static OrtStatus *compute_linear(osc_op_call *call)
{
    const osc_op_node *node = call->node;
    const osc_op_tensor *x = &call->inputs[X];
    product p = {.job = {.activation_bits = (unsigned)node->attributes[ACTIVATION_BITS].integer,
                         .x = x->data,
                         .epilogue = {.bias = call->inputs[BIAS].data,
                                      .activation = *(osc_fused_activation *)node->state}},
                 .kernels = node->kernels};
    const osc_quantized_matrix *matrix = &p.job.matrix;
    OSC_OP_TRY(read_matrix(call, &p.job.matrix));
    OSC_OP_TRY(osc_op_check_list(call, BIAS, matrix->columns));
    OSC_OP_TRY(osc_matrix_check_rows(call, matrix->depth));
    OSC_OP_TRY(osc_matrix_output(call, x->rank - 1, matrix->columns, &p.job.out));
    if (!x->count)
        return NULL;
    /* A task is one tile wide, so that threads get even shares. */
    const size_t rows = x->count / matrix->depth;
    p.parts = osc_parts_of(rows, TASK_ROWS, matrix->columns,
                           rows == 1 ? OSC_MOST_TILE_COLUMNS : OSC_STRIP);
    OSC_OP_TRY(round_rows(call, &p));
    return osc_op_parallel(call, (osc_op_work){.task = run_parts,
                                               .job = &p,
                                               .count = osc_parts_count(&p.parts),
                                               .grain = LEAST_TASK_PRODUCTS /
                                                        osc_part_size(&p.parts) / matrix->depth});
}

/* ---- Gather: each index picks a column, which is a row of the embedding ---- */

typedef struct {
    osc_quantized_matrix matrix;
    const int64_t *indices;
    float *out;
} lookup;

static void widen_column(const osc_quantized_matrix *m, size_t column, float *out)
{
    const size_t panel = column / OSC_PANEL, lane = column % OSC_PANEL;
    const uint8_t *stored = m->panels + panel * osc_quantized_panel_bytes(m) + lane * OSC_QUAD;
    const uint16_t *scales = m->scales + panel * m->blocks * OSC_PANEL + lane;
    for (size_t first = 0; first < m->depth; first += m->block_size, scales += OSC_PANEL) {
        const float scale = osc_half_to_float(*scales);
        for (size_t k = first, end = OSC_MIN(first + m->block_size, m->depth); k < end; k++) {
            const size_t quad = k / OSC_QUAD, i = k % OSC_QUAD;
            int weight = m->bits == 8
                             ? stored[quad * OSC_QUAD_BYTES + i] - 128
                             : (stored[quad / 2 * OSC_QUAD_BYTES + i] >> quad % 2 * 4 & 15) - 8;
            out[k] = (float)weight * scale * m->input_scales[k];
        }
    }
}

static void run_lookups(const void *context, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const lookup *l = context;
    for (size_t i = begin; i < end; i++)
        widen_column(&l->matrix,
                     (size_t)l->indices[i] + (l->indices[i] < 0 ? l->matrix.columns : 0),
                     l->out + i * l->matrix.depth);
}

static OrtStatus *compute_gather(osc_op_call *call)
{
    const osc_op_tensor *indices = &call->inputs[X];
    lookup l = {.indices = indices->data};
    OSC_OP_TRY(read_matrix(call, &l.matrix));
    OSC_OP_TRY(osc_matrix_check_indices(call));
    OSC_OP_TRY(osc_matrix_output(call, indices->rank, l.matrix.depth, &l.out));
    return osc_op_parallel(call, (osc_op_work){.task = run_lookups,
                                               .job = &l,
                                               .count = indices->count,
                                               .grain = 4096 / l.matrix.depth});
}

static void shape_gather(const osc_op_node *node, const osc_op_shape *inputs, osc_op_shape *out)
{
    (void)node;
    if (inputs[INPUT_SCALES].rank == 1)
        osc_matrix_gather_shape(&inputs[X], inputs[INPUT_SCALES].dims[0], out);
}

/* clang-format off */
#define MATRIX_PORTS                         \
    {.name = "panels", .type = OSC_UINT8},   \
    {.name = "scales", .type = OSC_FLOAT16}, \
    {.name = "input_scales", .type = OSC_FLOAT32}
#define MATRIX_ATTRIBUTES {"columns", OSC_OP_INT}, {"block_size", OSC_OP_INT}
/* clang-format on */

#define LINEAR(bits)                                                                          \
    {                                                                                         \
        .name = "QuantizedLinear" #bits, .numbered_names = 8, .variant = (bits),              \
        .inputs = OSC_OP_PORTS({.name = "x"}, MATRIX_PORTS, {.name = "bias"}),                \
        .outputs = OSC_OP_PORTS({.name = "y"}),                                               \
        .attributes = OSC_OP_ATTRIBUTES(MATRIX_ATTRIBUTES, {"activation_bits", OSC_OP_INT},   \
                                        OSC_ACTIVATION_ATTRIBUTES),                           \
        .create = create_linear, .compute = compute_linear, .shape = osc_matrix_product_shape \
    }

#define GATHER(bits)                                                                  \
    {                                                                                 \
        .name = "QuantizedGather" #bits, .variant = (bits),                           \
        .inputs = OSC_OP_PORTS({.name = "indices", .type = OSC_INT64}, MATRIX_PORTS), \
        .outputs = OSC_OP_PORTS({.name = "y", .type = OSC_FLOAT32}),                  \
        .attributes = OSC_OP_ATTRIBUTES(MATRIX_ATTRIBUTES), .create = create,         \
        .compute = compute_gather, .shape = shape_gather                              \
    }

const osc_op osc_ops_quantized_linear[] = {
    LINEAR(8), LINEAR(4), GATHER(8), GATHER(4), {.name = NULL}};

/* The mean of each channel, and perhaps its variance, in tensors whose channels come last. */
#include "ops/op.h"

enum { MEAN, VARIANCE, OUTPUTS };

/* A block of rows is read twice, the second time from the cache. */
enum { BLOCK_ELEMENTS = 8192, LEAST_BLOCK_ROWS = 32, TASK_BLOCKS = 8 };

typedef struct {
    osc_column_moments_kernel *kernel;
    const float *x;
    bool has_variance;
    size_t rows, columns;      /* of one item of the batch */
    size_t block_rows, blocks; /* the same */
    float *partial;            /* [batch, blocks, 2, columns] */
} work;

static size_t rows_of_block(const work *w, size_t block)
{
    return OSC_MIN(w->rows - block * w->block_rows, w->block_rows);
}

static void run_blocks(const void *context, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const work *w = context;
    for (size_t i = begin; i < end; i++) {
        size_t block = i % w->blocks, row = i / w->blocks * w->rows + block * w->block_rows;
        float *means = w->partial + 2 * i * w->columns;
        w->kernel(w->x + row * w->columns, rows_of_block(w, block), w->columns, means,
                  w->has_variance ? means + w->columns : NULL);
    }
}

/* The formula of Chan, Golub and LeVeque (1979), over all the blocks at once. */
static void merge_blocks(const work *w, const float *partial, float *mean, float *variance)
{
    double sum = 0, squares = 0;
    for (size_t block = 0; block < w->blocks; block++)
        sum += (double)rows_of_block(w, block) * partial[2 * block * w->columns];
    double middle = w->rows ? sum / (double)w->rows : 0;
    *mean = (float)middle;
    if (!w->has_variance)
        return;
    for (size_t block = 0; block < w->blocks; block++) {
        double distance = partial[2 * block * w->columns] - middle;
        squares += partial[(2 * block + 1) * w->columns] +
                   (double)rows_of_block(w, block) * distance * distance;
    }
    *variance = w->rows ? (float)(squares / (double)w->rows) : 0;
}

static OrtStatus *compute(osc_op_call *call)
{
    const osc_op_tensor *x = &call->inputs[0];
    if (x->rank < 3)
        return osc_op_fail(call->node, "x is %s, and must have three axes or more",
                           osc_op_dims_text(call, x));
    void *memory, *outputs[OUTPUTS];
    OSC_OP_TRY(osc_op_scratch(call, x->rank, sizeof(int64_t), &memory));
    int64_t *dims = memory;
    for (size_t axis = 0; axis < x->rank; axis++)
        dims[axis] = axis == 0 || axis + 1 == x->rank ? x->dims[axis] : 1;
    bool has_variance = call->node->op->outputs[VARIANCE].name != NULL;
    OSC_OP_TRY(osc_op_output(call, MEAN, dims, x->rank, &outputs[MEAN]));
    if (has_variance)
        OSC_OP_TRY(osc_op_output(call, VARIANCE, dims, x->rank, &outputs[VARIANCE]));
    size_t batch = (size_t)dims[0];
    work w = {.kernel = call->node->kernels->column_moments,
              .x = x->data,
              .has_variance = has_variance,
              .columns = (size_t)dims[x->rank - 1]};
    if (!batch || !w.columns)
        return NULL;
    w.rows = x->count / batch / w.columns;
    w.block_rows = OSC_MAX(BLOCK_ELEMENTS / w.columns, LEAST_BLOCK_ROWS);
    w.blocks = (w.rows + w.block_rows - 1) / w.block_rows;
    OSC_OP_TRY(osc_op_scratch(call, batch * w.blocks, 2 * w.columns * sizeof(float), &memory));
    w.partial = memory;
    OSC_OP_TRY(osc_op_parallel(
        call, (osc_op_work){
                  .task = run_blocks, .job = &w, .count = batch * w.blocks, .grain = TASK_BLOCKS}));
    for (size_t item = 0, i = 0; item < batch; item++)
        for (size_t column = 0; column < w.columns; column++, i++)
            merge_blocks(&w, w.partial + item * w.blocks * 2 * w.columns + column,
                         (float *)outputs[MEAN] + i,
                         w.has_variance ? (float *)outputs[VARIANCE] + i : NULL);
    return NULL;
}

static void shape(const osc_op_node *node, const osc_op_shape *x, osc_op_shape *outputs)
{
    for (osc_op_shape *out = outputs; node->op->outputs[out - outputs].name; out++) {
        out->rank = x->rank;
        for (size_t axis = 0; axis < x->rank; axis++)
            out->dims[axis] =
                axis == 0 || axis + 1 == x->rank ? x->dims[axis] : (osc_op_dim){.size = 1};
    }
}

const osc_op osc_ops_moments[] = {
    {.name = "ChannelMoments",
     .numbered_names = 4,
     .inputs = OSC_OP_PORTS({.name = "x"}),
     .outputs = OSC_OP_PORTS({.name = "mean"}, {.name = "variance"}),
     .compute = compute,
     .shape = shape},
    {.name = "ChannelMeans",
     .numbered_names = 4,
     .inputs = OSC_OP_PORTS({.name = "x"}),
     .outputs = OSC_OP_PORTS({.name = "mean"}),
     .compute = compute,
     .shape = shape},
    {.name = NULL},
};

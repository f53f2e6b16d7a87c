/* A convolution whose channels come last, with the activations and the residual around it. */
#include "ops/activation.h"

#include <inttypes.h>

/* The residual is a fourth input that may be absent. */
enum { X, PANELS, BIAS, RESIDUAL };
enum { STRIDES, DILATIONS, PADS, GROUP, SLOPE, ACTIVATION };

/* A transformed filter is up to four times as large, and is kept beside the stored one. Filters
 * past this limit belong to layers with few pixels, where reading them takes most of the time. */
enum { MOST_WINOGRAD_BYTES = 12 << 20 };

/* With fewer tiles, reading the larger filter takes longer than the products that it saves. */
enum { LEAST_TILES = 5 };

/* The transformed windows of a task stay in the second-level cache. */
enum { WINDOW_BYTES = 384 << 10, LEAST_TASK_TILES = 24 };
enum { TASK_PIXELS = 204, TASK_COLUMNS = 6 * OSC_STRIP, LEAST_TASK_PRODUCTS = 1 << 19 };

typedef struct {
    osc_fused_activation activation;
    osc_winograd winograd; /* without weights if it is not used */
    float room[];
} state;

static bool are_within(const osc_op_value *list, size_t count, int64_t least)
{
    bool fits = list->count == count;
    for (size_t i = 0; fits && i < count; i++)
        fits = list->integers[i] >= least && list->integers[i] <= INT32_MAX;
    return fits;
}

/* 0 if the attributes are not valid. */
static size_t count_axes(const osc_op_node *node)
{
    const osc_op_value *a = node->attributes;
    size_t axes = a[STRIDES].count;
    bool fits = axes <= 2 && are_within(&a[STRIDES], axes, 1) &&
                are_within(&a[DILATIONS], axes, 1) && are_within(&a[PADS], 2 * axes, 0);
    return fits ? axes : 0;
}

/* Its `out_size` is 0 if the window does not fit. */
static osc_conv_axis axis_of(const osc_op_node *node, size_t index, int64_t taps, int64_t size)
{
    const osc_op_value *a = node->attributes;
    osc_conv_axis axis = {.size = (size_t)size,
                          .taps = (size_t)taps,
                          .stride = (size_t)a[STRIDES].integers[index],
                          .dilation = (size_t)a[DILATIONS].integers[index],
                          .pad = (size_t)a[PADS].integers[index]};
    size_t padded = axis.size + axis.pad + (size_t)a[PADS].integers[a[STRIDES].count + index];
    size_t extent = (axis.taps - 1) * axis.dilation + 1;
    axis.out_size = padded < extent ? 0 : (padded - extent) / axis.stride + 1;
    return axis;
}

/* Checks the filter and the bias, and fills what follows from them and from `x`, which is optional.
 */
static OrtStatus *begin_job(osc_op_call *call, const osc_op_tensor *x, osc_conv_job *job)
{
    const osc_op_node *node = call->node;
    const osc_op_tensor *panels = &call->inputs[PANELS], *bias = &call->inputs[BIAS];
    size_t axes = count_axes(node);
    int64_t group = node->attributes[GROUP].integer;
    if (bias->rank != 1 || !panels->count || panels->rank != axes + 3 ||
        panels->dims[0] != (bias->dims[0] + OSC_PANEL - 1) / OSC_PANEL ||
        panels->dims[axes + 2] != OSC_PANEL)
        return osc_op_fail(node,
                           "panels is %s and bias is %s; they must be [ceil(columns / %d), taps "
                           "along each of %zu axes, channels, %d] and [columns]",
                           osc_op_dims_text(call, panels), osc_op_dims_text(call, bias), OSC_PANEL,
                           axes, OSC_PANEL);
    if (group != 1 && (group != bias->dims[0] || panels->dims[axes + 1] != 1 ||
                       node->attributes[SLOPE].number != 1))
        return osc_op_fail(node,
                           "group is %" PRId64 ", and must be 1; or else the number of columns, "
                           "with one channel for each and a slope of 1",
                           group);
    *job = (osc_conv_job){.y = {.size = 1, .out_size = 1, .taps = 1, .stride = 1, .dilation = 1},
                          .x = axis_of(node, axes - 1, panels->dims[axes], x ? x->dims[axes] : 0),
                          .channels = (size_t)(panels->dims[axes + 1] * group),
                          .columns = bias->count,
                          .slope = node->attributes[SLOPE].number,
                          .panels = panels->data,
                          .epilogue.bias = bias->data};
    if (axes == 2)
        job->y = axis_of(node, 0, panels->dims[1], x ? x->dims[1] : 0);
    return NULL;
}

static OrtStatus *create(osc_op_call *call, osc_op_node *node)
{
    if (!count_axes(node) || node->input_count > RESIDUAL + 1)
        return osc_op_fail(node, "needs three or four inputs, and for each of one or two axes a "
                                 "positive stride, a positive dilation and two pads");
    osc_conv_job job = {0};
    osc_winograd winograd = {0};
    size_t weights = 0;
    if (call->inputs[PANELS].type && call->inputs[BIAS].type) {
        OSC_OP_TRY(begin_job(call, NULL, &job));
        if (node->attributes[GROUP].integer == 1 && osc_winograd_choose(&job, &winograd))
            weights = osc_winograd_weight_count(&job, &winograd);
    }
    enum { LINE = 64 };
    weights = weights * sizeof(float) <= MOST_WINOGRAD_BYTES ? weights : 0;
    OSC_OP_TRY(osc_op_state(node, sizeof(state) + weights * sizeof(float) + LINE));
    state *s = node->state;
    if (weights) {
        float *aligned = s->room + -(uintptr_t)s->room % LINE / sizeof(float);
        osc_winograd_transform_weights(&job, &winograd, aligned);
        s->winograd = winograd;
        s->winograd.weights = aligned;
    }
    return osc_op_read_activation(node, ACTIVATION, &s->activation);
}

/* ---- Tasks ---- */

typedef struct {
    const osc_conv_job *job;
    osc_convolve_kernel *kernel;
    size_t count; /* of pixels or tiles */
    size_t task_count, task_columns, column_tasks;
} work;

static void run_parts(const void *context, size_t begin, size_t end, void *scratch)
{
    const work *w = context;
    for (size_t task = begin; task < end; task++) {
        osc_conv_part part = {.first = task / w->column_tasks * w->task_count,
                              .first_column = task % w->column_tasks * w->task_columns};
        part.count = OSC_MIN(w->count - part.first, w->task_count);
        part.columns = OSC_MIN(w->job->columns - part.first_column, w->task_columns);
        w->kernel(w->job, &part, scratch);
    }
}

/* Tasks that share pixels each prepare their windows, so columns are shared out only where there
 * are too few pixels to keep a few threads busy. */
static void cut_into_tasks(work *w, size_t most_count, bool splits_columns)
{
    enum { ENOUGH_TASKS = 4 };
    size_t columns = w->job->columns;
    w->task_count = osc_op_even_share(w->count, most_count, OSC_LINEAR_TILE_ROWS);
    size_t row_tasks = (w->count - 1) / w->task_count + 1, most_columns = columns;
    if (splits_columns && row_tasks < ENOUGH_TASKS)
        most_columns = OSC_MIN(row_tasks % 2 ? (columns + 1) / 2 : columns, TASK_COLUMNS);
    w->task_columns = osc_op_even_share(columns, most_columns, OSC_STRIP);
    w->column_tasks = (columns - 1) / w->task_columns + 1;
}

static OrtStatus *convolve(osc_op_call *call, osc_conv_job *job, size_t batch)
{
    const osc_kernels *kernels = call->node->kernels;
    const osc_winograd *winograd = &((const state *)call->node->state)->winograd;
    work w = {.job = job, .count = batch * job->y.out_size * job->x.out_size};
    size_t tiles = winograd->weights ? batch * osc_winograd_tiles(&job->y, &winograd->y) *
                                           osc_winograd_tiles(&job->x, &winograd->x)
                                     : 0;
    size_t depth = job->y.taps * job->x.taps * job->channels, scratch = 0;
    bool saves_products =
        tiles >= LEAST_TILES &&
        tiles * osc_winograd_points(winograd) * osc_winograd_depth(job, winograd) < w.count * depth;
    if (call->node->attributes[GROUP].integer > 1) {
        w.kernel = kernels->convolve_depthwise;
        depth = depth / job->channels * 4; /* Each product here has a load of its own. */
        cut_into_tasks(
            &w, OSC_MAX(LEAST_TASK_PRODUCTS / depth / job->columns, job->x.out_size / 64 + 1),
            false);
        if (job->y.out_size > 1)
            w.task_count = ((w.task_count - 1) / job->x.out_size + 1) * job->x.out_size;
    } else if (saves_products) {
        job->winograd = winograd;
        w.kernel = kernels->convolve_winograd;
        w.count = tiles;
        depth = osc_winograd_points(winograd) * osc_winograd_depth(job, winograd);
        size_t fitting = OSC_MAX(WINDOW_BYTES / sizeof(float) / depth, LEAST_TASK_TILES);
        cut_into_tasks(&w, OSC_MIN(fitting, OSC_WINOGRAD_MOST_TILES), true);
        scratch = osc_winograd_scratch(job, w.task_count);
    } else {
        w.kernel = kernels->convolve;
        cut_into_tasks(&w, TASK_PIXELS, true);
        scratch = osc_conv_is_pointwise(job) ? 0 : w.task_count * OSC_MOST_DEPTH;
    }
    return osc_op_parallel(
        call, (osc_op_work){.task = run_parts,
                            .job = &w,
                            .count = ((w.count - 1) / w.task_count + 1) * w.column_tasks,
                            .grain = LEAST_TASK_PRODUCTS / w.task_count / w.task_columns / depth,
                            .scratch_bytes = scratch * sizeof(float)});
}

static OrtStatus *compute(osc_op_call *call)
{
    const osc_op_tensor *x = &call->inputs[X];
    size_t rank = count_axes(call->node) + 2;
    osc_conv_job job = {0};
    OSC_OP_TRY(begin_job(call, x->rank == rank ? x : NULL, &job));
    if (x->rank != rank || x->dims[rank - 1] != (int64_t)job.channels || !job.y.out_size ||
        !job.x.out_size)
        return osc_op_fail(call->node,
                           "x is %s, and must have %zu axes, %zu channels on the last, and room "
                           "for one window",
                           osc_op_dims_text(call, x), rank, job.channels);
    int64_t dims[] = {x->dims[0], (int64_t)job.y.out_size, 0, 0};
    dims[rank - 2] = (int64_t)job.x.out_size;
    dims[rank - 1] = (int64_t)job.columns;
    if (call->node->input_count > RESIDUAL) {
        const osc_op_tensor *residual = &call->inputs[RESIDUAL];
        if (residual->rank != rank || memcmp(residual->dims, dims, rank * sizeof *dims) != 0)
            return osc_op_fail(
                call->node, "the residual is %s, and must be %s", osc_op_dims_text(call, residual),
                osc_op_dims_text(call, &(osc_op_tensor){.rank = rank, .dims = dims}));
        job.epilogue.residual = residual->data;
    }
    void *out;
    OSC_OP_TRY(osc_op_output(call, 0, dims, rank, &out));
    job.in = x->data;
    job.out = out;
    job.epilogue.activation = ((const state *)call->node->state)->activation;
    return dims[0] ? convolve(call, &job, (size_t)dims[0]) : NULL;
}

static void shape(const osc_op_node *node, const osc_op_shape *inputs, osc_op_shape *out)
{
    size_t axes = count_axes(node);
    if (!axes || inputs[X].rank != axes + 2 || inputs[PANELS].rank != axes + 3 ||
        inputs[BIAS].rank != 1)
        return;
    out->rank = axes + 2;
    out->dims[0] = inputs[X].dims[0];
    out->dims[axes + 1] = inputs[BIAS].dims[0];
    for (size_t i = 0; i < axes; i++) {
        int64_t size = inputs[X].dims[i + 1].size, taps = inputs[PANELS].dims[i + 1].size;
        size_t made = size < 0 || taps <= 0 ? 0 : axis_of(node, i, taps, size).out_size;
        out->dims[i + 1] = (osc_op_dim){.size = made ? (int64_t)made : -1};
    }
}

const osc_op osc_ops_convolution[] = {
    {.name = "ChannelsLastConv",
     .numbered_names = 48,
     .inputs = OSC_OP_PORTS({.name = "x"}, {.name = "panels"}, {.name = "bias", .repeats = true}),
     .outputs = OSC_OP_PORTS({.name = "y"}),
     .attributes = OSC_OP_ATTRIBUTES({"strides", OSC_OP_INTS}, {"dilations", OSC_OP_INTS},
                                     {"pads", OSC_OP_INTS}, {"group", OSC_OP_INT},
                                     {"slope", OSC_OP_FLOAT}, OSC_ACTIVATION_ATTRIBUTES),
     .create = create,
     .compute = compute,
     .shape = shape},
    {.name = NULL},
};

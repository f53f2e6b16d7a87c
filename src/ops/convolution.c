/* A convolution whose channels come last, with the activations and the residual around it. */
#include "ops/activation.h"
#include "ops/parts.h"
#include "ops/window.h"

#include <inttypes.h>

/* The residual is a fourth input that may be absent. */
enum { X, PANELS, BIAS, RESIDUAL };
enum { GROUP = OSC_WINDOW_ATTRIBUTE_COUNT, SLOPE, ACTIVATION };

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

/* Checks the filter and the bias, and fills what follows from them. */
static OrtStatus *begin_job(osc_op_call *call, osc_conv_job *job)
{
    const osc_op_node *node = call->node;
    const osc_op_tensor *panels = &call->inputs[PANELS], *bias = &call->inputs[BIAS];
    size_t axes = osc_window_count_axes(node);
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
    *job = (osc_conv_job){.channels = (size_t)(panels->dims[axes + 1] * group),
                          .columns = bias->count,
                          .slope = node->attributes[SLOPE].number,
                          .panels = panels->data,
                          .epilogue.bias = bias->data};
    osc_window_read_axes(call, job);
    return NULL;
}

static OrtStatus *create(osc_op_call *call, osc_op_node *node)
{
    if (!osc_window_count_axes(node) || node->input_count > RESIDUAL + 1)
        return osc_op_fail(node, "needs three or four inputs, and for each of one or two axes a "
                                 "positive stride, a positive dilation and two pads");
    osc_conv_job job = {0};
    osc_winograd winograd = {0};
    size_t weights = 0;
    if (call->inputs[PANELS].type && call->inputs[BIAS].type) {
        OSC_OP_TRY(begin_job(call, &job));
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
    osc_output_parts parts;
} work;

static void run_parts(const void *context, size_t begin, size_t end, void *scratch)
{
    const work *w = context;
    for (size_t task = begin; task < end; task++) {
        osc_conv_part part = osc_part_at(&w->parts, task);
        w->kernel(w->job, &part, scratch);
    }
}

/* Tasks that share pixels each prepare their windows, so columns are shared out only where there
 * are too few pixels to keep a few threads busy. */
static void cut_into_tasks(work *w, size_t most_count, bool splits_columns)
{
    enum { ENOUGH_TASKS = 4 };
    size_t columns = w->job->columns;
    size_t row_tasks =
        (w->count - 1) / osc_even_share(w->count, most_count, OSC_LINEAR_TILE_ROWS) + 1;
    size_t most_columns = columns;
    if (splits_columns && row_tasks < ENOUGH_TASKS)
        most_columns = OSC_MIN(row_tasks % 2 ? (columns + 1) / 2 : columns, TASK_COLUMNS);
    w->parts = osc_parts_of(w->count, most_count, columns, most_columns);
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
            w.parts.part_rows = ((w.parts.part_rows - 1) / job->x.out_size + 1) * job->x.out_size;
    } else if (saves_products) {
        job->winograd = winograd;
        w.kernel = kernels->convolve_winograd;
        w.count = tiles;
        depth = osc_winograd_points(winograd) * osc_winograd_depth(job, winograd);
        size_t fitting = OSC_MAX(WINDOW_BYTES / sizeof(float) / depth, LEAST_TASK_TILES);
        cut_into_tasks(&w, OSC_MIN(fitting, OSC_WINOGRAD_MOST_TILES), true);
        scratch = osc_winograd_scratch(job, w.parts.part_rows);
    } else {
        w.kernel = kernels->convolve;
        cut_into_tasks(&w, TASK_PIXELS, true);
        scratch = osc_conv_is_pointwise(job) ? 0 : w.parts.part_rows * OSC_MOST_DEPTH;
    }
    return osc_op_parallel(call, (osc_op_work){.task = run_parts,
                                               .job = &w,
                                               .count = osc_parts_count(&w.parts),
                                               .grain = LEAST_TASK_PRODUCTS / w.parts.part_rows /
                                                        w.parts.part_columns / depth,
                                               .scratch_bytes = scratch * sizeof(float)});
}

static OrtStatus *compute(osc_op_call *call)
{
    osc_conv_job job = {0};
    OSC_OP_TRY(begin_job(call, &job));
    OSC_OP_TRY(osc_window_output(call, RESIDUAL, &job));
    job.epilogue.activation = ((const state *)call->node->state)->activation;
    size_t batch = (size_t)call->inputs[X].dims[0];
    return batch ? convolve(call, &job, batch) : NULL;
}

static void shape(const osc_op_node *node, const osc_op_shape *inputs, osc_op_shape *out)
{
    osc_window_shape(node, inputs, 3, out);
}

const osc_op osc_ops_convolution[] = {
    {.name = "ChannelsLastConv",
     .numbered_names = 48,
     .inputs = OSC_OP_PORTS({.name = "x"}, {.name = "panels"}, {.name = "bias", .repeats = true}),
     .outputs = OSC_OP_PORTS({.name = "y"}),
     .attributes = OSC_OP_ATTRIBUTES(OSC_WINDOW_ATTRIBUTES, {"group", OSC_OP_INT},
                                     {"slope", OSC_OP_FLOAT}, OSC_ACTIVATION_ATTRIBUTES),
     .create = create,
     .compute = compute,
     .shape = shape},
    {.name = NULL},
};

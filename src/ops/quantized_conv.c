/* A convolution whose channels come last, with a filter of 8 bits and an input that is rounded by
 * scales which the model holds. */
#include "ops/activation.h"
#include "ops/parts.h"
#include "ops/window.h"

#include <inttypes.h>

/* The residual is a last input that may be absent. */
enum { X, PANELS, SCALES, INPUT_SCALES, INPUT_ZEROS, BIAS, RESIDUAL };
enum { SLOPE = OSC_WINDOW_ATTRIBUTE_COUNT, ACTIVATION_BITS, ACTIVATION };

enum { TASK_COLUMNS = 4 * OSC_STRIP, LEAST_TASK_PRODUCTS = 1 << 21, LEAST_TASK_BYTES = 1 << 16 };

typedef struct {
    osc_fused_activation activation;
    osc_prepared_filter prepared; /* empty unless the filter is a constant */
    int32_t room[];
} state;

static OrtStatus *check_panels(osc_op_call *call, size_t channels, size_t columns)
{
    const osc_op_tensor *panels = &call->inputs[PANELS];
    const size_t axes = osc_window_count_axes(call->node), count = (columns - 1) / OSC_PANEL + 1;
    const size_t quads = osc_padded_channels(channels) / OSC_QUAD;
    if (!panels->count || panels->rank != axes + 4 || panels->dims[0] != (int64_t)count ||
        panels->dims[axes + 1] != (int64_t)quads || panels->dims[axes + 2] != OSC_PANEL ||
        panels->dims[axes + 3] != OSC_QUAD)
        return osc_op_fail(call->node,
                           "panels is %s, and must be [%zu, taps along each of %zu axes, %zu, %d, "
                           "%d] for %zu channels and %zu columns",
                           osc_op_dims_text(call, panels), count, axes, quads, OSC_PANEL, OSC_QUAD,
                           channels, columns);
    if (panels->count / count / OSC_PANEL > OSC_MOST_WINDOW)
        return osc_op_fail(call->node,
                           "a window has %zu values, and may have %d at most; leave this "
                           "convolution in float32",
                           panels->count / count / OSC_PANEL, OSC_MOST_WINDOW);
    return NULL;
}

/* Checks the filter and the bias, and fills what follows from them. */
static OrtStatus *begin_job(osc_op_call *call, osc_quantized_conv_job *job)
{
    const osc_op_tensor *in = call->inputs;
    const size_t channels = in[INPUT_SCALES].count, columns = in[SCALES].count;
    if (!channels || !columns || in[INPUT_SCALES].rank != 1 || in[SCALES].rank != 1)
        return osc_op_fail(call->node,
                           "scales is %s and input_scales is %s; they must be [columns] and "
                           "[channels], and neither may be empty",
                           osc_op_dims_text(call, &in[SCALES]),
                           osc_op_dims_text(call, &in[INPUT_SCALES]));
    OSC_OP_TRY(osc_op_check_list(call, INPUT_ZEROS, channels));
    OSC_OP_TRY(osc_op_check_list(call, BIAS, columns));
    OSC_OP_TRY(check_panels(call, channels, columns));
    *job = (osc_quantized_conv_job){.conv = {.channels = channels,
                                             .columns = columns,
                                             .slope = call->node->attributes[SLOPE].number,
                                             .epilogue.bias = in[BIAS].data},
                                    .activation_bits =
                                        (unsigned)call->node->attributes[ACTIVATION_BITS].integer,
                                    .panels = in[PANELS].data,
                                    .scales = in[SCALES].data,
                                    .input_scales = in[INPUT_SCALES].data,
                                    .input_zeros = in[INPUT_ZEROS].data};
    osc_window_read_axes(call, &job->conv);
    return NULL;
}

static OrtStatus *create(osc_op_call *call, osc_op_node *node)
{
    if (!osc_window_count_axes(node) || node->input_count > RESIDUAL + 1)
        return osc_op_fail(node, "needs six or seven inputs, and for each of one or two axes a "
                                 "positive stride, a positive dilation and two pads");
    const int64_t bits = node->attributes[ACTIVATION_BITS].integer;
    if (bits != 7 && bits != 8)
        return osc_op_fail(node, "activation_bits is %" PRId64 ", and must be 7 or 8", bits);
    bool is_constant = true;
    for (size_t i = PANELS; i <= BIAS; i++)
        is_constant = is_constant && call->inputs[i].type;
    osc_quantized_conv_job job = {0};
    if (is_constant)
        OSC_OP_TRY(begin_job(call, &job));
    OSC_OP_TRY(
        osc_op_state(node, sizeof(state) + osc_prepared_filter_size(&job) * sizeof(int32_t)));
    state *s = node->state;
    if (is_constant)
        s->prepared = osc_prepare_filter(&job, s->room);
    return osc_op_read_activation(node, ACTIVATION, &s->activation);
}

/* ---- Tasks ---- */

typedef struct {
    osc_quantized_conv_job job;
    const osc_kernels *kernels;
    osc_output_parts parts;
} work;

static void run_rounding(const void *context, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const work *w = context;
    w->kernels->round_picture(&w->job, begin, end);
}

static void run_parts(const void *context, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const work *w = context;
    for (size_t task = begin; task < end; task++) {
        osc_conv_part part = osc_part_at(&w->parts, task);
        w->kernels->quantized_convolve(&w->job, &part);
    }
}

static OrtStatus *round_picture(osc_op_call *call, work *w, size_t batch)
{
    osc_quantized_conv_job *job = &w->job;
    job->y = osc_rounded_axis_of(&job->conv.y);
    job->x = osc_rounded_axis_of(&job->conv.x);
    size_t rows, pixel_bytes = osc_padded_channels(job->conv.channels) * OSC_ROUNDED_BYTES;
    if (__builtin_mul_overflow(batch, job->y.size, &rows) ||
        __builtin_mul_overflow(job->x.size, pixel_bytes, &job->row_bytes) ||
        __builtin_add_overflow(job->row_bytes, OSC_ROW_SLACK, &job->row_bytes))
        return osc_op_fail(call->node, "out of memory");
    void *rounded, *sums;
    OSC_OP_TRY(osc_op_scratch(call, rows, job->row_bytes, &rounded));
    OSC_OP_TRY(osc_op_scratch(call, rows, (job->x.size + 1) * sizeof *job->sums, &sums));
    job->rounded = rounded;
    job->sums = sums;
    return osc_op_parallel(call, (osc_op_work){.task = run_rounding,
                                               .job = w,
                                               .count = rows,
                                               .grain = LEAST_TASK_BYTES / job->row_bytes});
}

static OrtStatus *compute(osc_op_call *call)
{
    const state *s = call->node->state;
    work w = {.kernels = call->node->kernels};
    osc_conv_job *conv = &w.job.conv;
    OSC_OP_TRY(begin_job(call, &w.job));
    OSC_OP_TRY(osc_window_output(call, RESIDUAL, conv));
    const size_t batch = (size_t)call->inputs[X].dims[0];
    if (!batch)
        return NULL;
    w.job.prepared = s->prepared;
    if (!s->prepared.scales) {
        void *room;
        OSC_OP_TRY(osc_op_scratch(call, osc_prepared_filter_size(&w.job), sizeof(int32_t), &room));
        w.job.prepared = osc_prepare_filter(&w.job, room);
    }
    conv->epilogue.activation = s->activation;
    OSC_OP_TRY(round_picture(call, &w, batch));
    w.parts = osc_parts_of(batch * conv->y.out_size * conv->x.out_size, OSC_MOST_PART_PIXELS,
                           conv->columns, TASK_COLUMNS);
    const size_t depth = conv->y.taps * conv->x.taps * conv->channels;
    return osc_op_parallel(
        call, (osc_op_work){.task = run_parts,
                            .job = &w,
                            .count = osc_parts_count(&w.parts),
                            .grain = LEAST_TASK_PRODUCTS / osc_part_size(&w.parts) / depth});
}

static void shape(const osc_op_node *node, const osc_op_shape *inputs, osc_op_shape *out)
{
    osc_window_shape(node, inputs, 4, out);
}

const osc_op osc_ops_quantized_conv[] = {
    {.name = "QuantizedConv",
     .numbered_names = 48,
     .inputs =
         OSC_OP_PORTS({.name = "x"}, {.name = "panels", .type = OSC_UINT8}, {.name = "scales"},
                      {.name = "input_scales"}, {.name = "input_zeros", .type = OSC_INT8},
                      {.name = "bias", .repeats = true}),
     .outputs = OSC_OP_PORTS({.name = "y"}),
     .attributes = OSC_OP_ATTRIBUTES(OSC_WINDOW_ATTRIBUTES, {"slope", OSC_OP_FLOAT},
                                     {"activation_bits", OSC_OP_INT}, OSC_ACTIVATION_ATTRIBUTES),
     .create = create,
     .compute = compute,
     .shape = shape},
    {.name = NULL},
};

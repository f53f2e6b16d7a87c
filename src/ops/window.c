/* The attributes, the checks and the shapes that convolutions share. */
#include "ops/window.h"

enum { X, PANELS, PER_COLUMN };
enum { STRIDES, DILATIONS, PADS };

static bool are_within(const osc_op_value *list, size_t count, int64_t least)
{
    bool fits = list->count == count;
    for (size_t i = 0; fits && i < count; i++)
        fits = list->integers[i] >= least && list->integers[i] <= INT32_MAX;
    return fits;
}

size_t osc_window_count_axes(const osc_op_node *node)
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

void osc_window_read_axes(const osc_op_call *call, osc_conv_job *job)
{
    const osc_op_tensor *x = &call->inputs[X], *panels = &call->inputs[PANELS];
    size_t axes = osc_window_count_axes(call->node);
    bool has_sizes = x->rank == axes + 2;
    job->x = axis_of(call->node, axes - 1, panels->dims[axes], has_sizes ? x->dims[axes] : 0);
    job->y = axes == 2
                 ? axis_of(call->node, 0, panels->dims[1], has_sizes ? x->dims[1] : 0)
                 : (osc_conv_axis){.size = 1, .out_size = 1, .taps = 1, .stride = 1, .dilation = 1};
}

OrtStatus *osc_window_output(osc_op_call *call, size_t residual_input, osc_conv_job *job)
{
    const osc_op_tensor *x = &call->inputs[X];
    size_t rank = osc_window_count_axes(call->node) + 2;
    if (x->rank != rank || x->dims[rank - 1] != (int64_t)job->channels || !job->y.out_size ||
        !job->x.out_size)
        return osc_op_fail(call->node,
                           "x is %s, and must have %zu axes, %zu channels on the last, and room "
                           "for one window",
                           osc_op_dims_text(call, x), rank, job->channels);
    int64_t dims[] = {x->dims[0], (int64_t)job->y.out_size, 0, 0};
    dims[rank - 2] = (int64_t)job->x.out_size;
    dims[rank - 1] = (int64_t)job->columns;
    if (call->node->input_count > residual_input) {
        const osc_op_tensor *residual = &call->inputs[residual_input];
        if (residual->rank != rank || memcmp(residual->dims, dims, rank * sizeof *dims) != 0)
            return osc_op_fail(
                call->node, "the residual is %s, and must be %s", osc_op_dims_text(call, residual),
                osc_op_dims_text(call, &(osc_op_tensor){.rank = rank, .dims = dims}));
        job->epilogue.residual = residual->data;
    }
    void *out;
    OSC_OP_TRY(osc_op_output(call, 0, dims, rank, &out));
    job->in = x->data;
    job->out = out;
    return NULL;
}

void osc_window_shape(const osc_op_node *node, const osc_op_shape *inputs, size_t other_axes,
                      osc_op_shape *out)
{
    size_t axes = osc_window_count_axes(node);
    if (!axes || inputs[X].rank != axes + 2 || inputs[PANELS].rank != axes + other_axes ||
        inputs[PER_COLUMN].rank != 1)
        return;
    out->rank = axes + 2;
    out->dims[0] = inputs[X].dims[0];
    out->dims[axes + 1] = inputs[PER_COLUMN].dims[0];
    for (size_t i = 0; i < axes; i++) {
        int64_t size = inputs[X].dims[i + 1].size, taps = inputs[PANELS].dims[i + 1].size;
        size_t made = size < 0 || taps <= 0 ? 0 : axis_of(node, i, taps, size).out_size;
        out->dims[i + 1] = (osc_op_dim){.size = made ? (int64_t)made : -1};
    }
}

/* Direct convolutions. An ordinary one lays the windows of some pixels out as the rows of a matrix,
 * a piece of their depth at a time, and multiplies that with the filters. */
#include "ops/kernels/apply.h"
#include "ops/kernels/convolution.h"
#include "ops/kernels/product.h"

osc_convolve_kernel OSC_KERNEL(convolve);
osc_convolve_depthwise_kernel OSC_KERNEL(convolve_depthwise);

/* Pixels of the output that lie side by side in one of its rows. */
typedef struct {
    const float *picture;
    size_t y, x, count;
} pixel_run;

static pixel_run run_at(const osc_conv_job *job, size_t pixel, size_t end)
{
    size_t row = pixel / job->x.out_size, x = pixel % job->x.out_size;
    return (pixel_run){.picture = job->in +
                                  row / job->y.out_size * job->y.size * job->x.size * job->channels,
                       .y = row % job->y.out_size,
                       .x = x,
                       .count = smaller(job->x.out_size - x, end - pixel)};
}

/* Where a tap reads. In the padding on either side, this is not below the axis's size. */
INLINE size_t tapped(const osc_conv_axis *axis, size_t position, size_t tap)
{
    return position * axis->stride + tap * axis->dilation - axis->pad;
}

INLINE void copy_leaky(const float *from, float *to, size_t count, float slope)
{
    for (size_t i = 0; i < count; i += LANES) {
        size_t some = smaller(count - i, LANES);
        vf x = v_load_some(from + i, some);
        v_store_some(to + i, some, v_select(x < 0, x * slope, x));
    }
}

/* Copies `count` elements of each pixel's window, from the element `first` on. They all come from
 * one row of the picture, where they lie side by side. */
static void gather_stretch(const osc_conv_job *job, const pixel_run *run, size_t first,
                           size_t count, float *to, size_t stride)
{
    const size_t channels = job->channels, tap = first / channels;
    const size_t y = tapped(&job->y, run->y, tap / job->x.taps);
    const bool has_row = y < job->y.size;
    const float *row = run->picture + (has_row ? y * job->x.size * channels : 0),
                slope = job->slope;
    const ptrdiff_t length = has_row ? (ptrdiff_t)(job->x.size * channels) : 0;
    const ptrdiff_t step = (ptrdiff_t)(job->x.stride * channels);
    ptrdiff_t start =
        (ptrdiff_t)(tapped(&job->x, run->x, tap % job->x.taps) * channels + first % channels);
    for (size_t i = run->count; i-- > 0; start += step, to += stride) {
        ptrdiff_t end = start + (ptrdiff_t)count;
        if (start >= 0 && end <= length) {
            copy_leaky(row + start, to, count, slope);
            continue;
        }
        ptrdiff_t low = start > 0 ? start : 0, high = end < length ? end : length;
        memset(to, 0, count * sizeof *to);
        if (low < high)
            copy_leaky(row + low, to + (low - start), (size_t)(high - low), slope);
    }
}

static void gather(const osc_conv_job *job, const osc_conv_part *part, size_t first, size_t depth,
                   float *to)
{
    size_t stretch = job->channels * (job->x.dilation == 1 ? job->x.taps : 1);
    for (size_t done = 0; done < part->count;) {
        pixel_run run = run_at(job, part->first + done, part->first + part->count);
        for (size_t k = 0, count; k < depth; k += count) {
            count = smaller(stretch - (first + k) % stretch, depth - k);
            gather_stretch(job, &run, first + k, count, to + done * depth + k, depth);
        }
        done += run.count;
    }
}

void OSC_KERNEL(convolve)(const osc_conv_job *job, const osc_conv_part *part, float *scratch)
{
    const size_t depth = job->y.taps * job->x.taps * job->channels;
    const size_t piece = even_part(depth, OSC_MOST_DEPTH);
    const float *panels = job->panels + part->first_column * depth;
    const bool is_pointwise = osc_conv_is_pointwise(job);
    for (size_t k = 0; k < depth; k += piece) {
        osc_product p = {.rows = part->count,
                         .depth = smaller(depth - k, piece),
                         .columns = part->columns,
                         .left = is_pointwise ? job->in + part->first * depth + k : scratch,
                         .right = panels + k * OSC_PANEL,
                         .out = job->out + part->first * job->columns + part->first_column,
                         .out_stride = job->columns,
                         .panel_stride = depth * OSC_PANEL,
                         .adds = k > 0,
                         .is_left_new = is_pointwise,
                         .next = k + piece < depth ? panels + (k + piece) * OSC_PANEL : NULL};
        p.left_stride = is_pointwise ? depth : p.depth;
        if (!is_pointwise)
            gather(job, part, k, p.depth, scratch);
        if (k + piece >= depth)
            p.epilogue =
                epilogue_from(job->epilogue, part->first, part->first_column, job->columns);
        if (!p.next && part->first_column + part->columns < job->columns)
            p.next = panels + part->columns * depth;
        OSC_KERNEL(panel_product)(&p);
    }
}

/* ---- Depthwise ---- */

enum { PIXELS = 7 };

/* Of a picture that may still lie in the second-level cache. */
enum { MOST_CACHED_ELEMENTS = 150000 };

/* A filter's width and stride where they are constants and there is no dilation; else zeros. */
typedef struct {
    size_t taps, stride;
} known_filter;

/* Adds one row of the filter. A known one loads each pixel once, for all the sums that it is in. */
INLINE void filter_row(known_filter known, bool is_inside, const osc_conv_job *job,
                       const float *row, size_t x, const float *filter, size_t some,
                       vf sums[PIXELS])
{
    enum { MOST_TAPS = 7 };
    vf weights[MOST_TAPS];
    const size_t channels = job->channels,
                 span = known.taps ? (PIXELS - 1) * known.stride + known.taps : 0;
    uintptr_t address = (uintptr_t)row + x * channels * sizeof(float);
    UNROLLED (tap, known.taps)
        weights[tap] = v_load(false, filter, tap * OSC_PANEL);
#pragma GCC unroll 32
    for (size_t i = 0; i < span; i++) {
        uintptr_t at = address;
        address += channels * sizeof(float);
        __asm__(
            ""
            : "+r"(address)); /* One addition is cheaper than a spilled offset for each pixel. */
        if (!is_inside && x + i >= job->x.size)
            continue;
        vf pixel = v_load_some((const float *)at, some); /* NOLINT(*-int-to-ptr) */
        UNROLLED (tap, known.taps)
            if (i >= tap && (i - tap) % known.stride == 0 && (i - tap) / known.stride < PIXELS)
                sums[(i - tap) / known.stride] += weights[tap] * pixel;
    }
    for (size_t tap = 0; !known.taps && tap < job->x.taps; tap++, x += job->x.dilation) {
        vf weight = v_load(false, filter, tap * OSC_PANEL);
        UNROLLED (p, PIXELS)
            if (is_inside || x + p * job->x.stride < job->x.size)
                sums[p] += weight * v_load_some(row + (x + p * job->x.stride) * channels, some);
    }
}

/* One vector of channels of up to PIXELS pixels. Away from the edges no tap needs a check. */
INLINE void filter_channels(known_filter known, bool is_inside, const osc_conv_job *job,
                            const pixel_run *run, size_t pixel, size_t channel, size_t some)
{
    const size_t channels = job->channels;
    const float *filter = job->panels + channel % OSC_PANEL +
                          channel / OSC_PANEL * job->y.taps * job->x.taps * OSC_PANEL;
    vf sums[PIXELS];
    UNROLLED (p, PIXELS)
        sums[p] = v_load_some(job->epilogue.bias + channel, some);
    for (size_t ky = 0; ky < job->y.taps; ky++, filter += job->x.taps * OSC_PANEL) {
        size_t y = tapped(&job->y, run->y, ky);
        if (y < job->y.size)
            filter_row(known, is_inside, job, run->picture + y * job->x.size * channels + channel,
                       tapped(&job->x, run->x, 0), filter, some, sums);
    }
    const size_t start = pixel * channels + channel;
    if (job->epilogue.residual)
        UNROLLED (p, PIXELS)
            if (is_inside || p < run->count)
                sums[p] += v_load_some(job->epilogue.residual + start + p * channels, some);
    activate_in_registers(&job->epilogue.activation, sums, PIXELS);
    UNROLLED (p, PIXELS)
        if (is_inside || p < run->count)
            v_store_some(job->out + start + p * channels, some, sums[p]);
}

INLINE void filter_all_channels(known_filter known, bool is_inside, const osc_conv_job *job,
                                const pixel_run *run, size_t pixel)
{
    size_t channel = 0;
    for (; job->channels - channel >= LANES; channel += LANES)
        filter_channels(known, is_inside, job, run, pixel, channel, LANES);
    if (channel < job->channels)
        filter_channels(known, is_inside, job, run, pixel, channel,
                        (job->channels - channel) % LANES);
}

INLINE void filter_pixels(known_filter known, const osc_conv_job *job, const pixel_run *run,
                          size_t pixel)
{
    if (run->count == PIXELS && tapped(&job->x, run->x, 0) < job->x.size &&
        tapped(&job->x, run->x + PIXELS - 1, job->x.taps - 1) < job->x.size)
        filter_all_channels(known, true, job, run, pixel);
    else
        filter_all_channels(known, false, job, run, pixel);
}

/* Channels are taken one vector at a time, an order that the processor does not foresee. So this
 * asks for what the next run will be the first to touch. */
INLINE void ask_for_next_run(const osc_conv_job *job, const pixel_run *run, size_t pixel)
{
    enum { LINE_BYTES = 64 };
    const size_t pixel_bytes = job->channels * sizeof(float),
                 x = tapped(&job->x, run->x + PIXELS, job->x.taps - 1);
    for (size_t back = 1; back <= smaller(job->y.stride, job->y.taps); back++) {
        size_t start =
            (tapped(&job->y, run->y, job->y.taps - back) * job->x.size + x) * pixel_bytes;
        for (size_t i = 0; i < PIXELS * job->x.stride * pixel_bytes; i += LINE_BYTES)
            prefetch_at(run->picture, start + i);
    }
    for (size_t i = 0; i < PIXELS * pixel_bytes; i += LINE_BYTES)
        prefetch_at(job->out, (pixel + PIXELS) * pixel_bytes + i);
}

/* The filters of MobileNet, EfficientNet and ConvNeXt are known. */
INLINE void filter_run(const osc_conv_job *job, const pixel_run *run, size_t pixel)
{
    size_t taps = job->x.dilation == 1 ? job->x.taps : 0, stride = job->x.stride;
    if (taps == 3 && stride == 1)
        filter_pixels((known_filter){3, 1}, job, run, pixel);
    else if (taps == 3 && stride == 2)
        filter_pixels((known_filter){3, 2}, job, run, pixel);
    else if (taps == 5 && stride == 1)
        filter_pixels((known_filter){5, 1}, job, run, pixel);
    else if (taps == 5 && stride == 2)
        filter_pixels((known_filter){5, 2}, job, run, pixel);
    else if (taps == 7 && stride == 1)
        filter_pixels((known_filter){7, 1}, job, run, pixel);
    else
        filter_pixels((known_filter){0, 0}, job, run, pixel);
}

void OSC_KERNEL(convolve_depthwise)(const osc_conv_job *shared, const osc_conv_part *part,
                                    float *scratch)
{
    (void)scratch;
    /* The compiler knows that no store can change a copy. */
    const osc_conv_job job = *shared;
    for (size_t pixel = part->first, end = pixel + part->count; pixel < end;) {
        pixel_run row = run_at(&job, pixel, end), run = row;
        for (; run.x < row.x + row.count; run.x += run.count, pixel += run.count) {
            run.count = smaller(row.x + row.count - run.x, PIXELS);
            if (job.y.size * job.x.size * job.channels > MOST_CACHED_ELEMENTS)
                ask_for_next_run(&job, &run, pixel);
            filter_run(&job, &run, pixel);
            if (!is_applied_in_registers(job.epilogue.activation.function))
                OSC_KERNEL(activate)
            (&shared->epilogue.activation, job.out + pixel * job.channels, run.count, job.channels,
             job.channels);
        }
    }
}

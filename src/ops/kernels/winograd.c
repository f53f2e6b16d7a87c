/* Chooses a form of Winograd's method for a filter, and transforms the filter for it, once.
 *
 * The points are 0, then each root and its negative, then infinity. */
#include "ops/kernels/convolution.h"

#include <string.h>

/* With fewer channels on either side, the transforms cost what the products save. */
enum { LEAST_CHANNELS = 16 };

static osc_winograd_axis form_of(size_t points, size_t taps_of_chunk, size_t taps)
{
    return (osc_winograd_axis){.points = points,
                               .outputs = points + 1 - taps_of_chunk,
                               .taps = taps_of_chunk,
                               .chunks = (taps - 1) / taps_of_chunk + 1};
}

static double products_for_each_output(osc_winograd_axis form)
{
    return (double)(form.points * form.chunks) / (double)form.outputs;
}

/* Eight points on both axes would round too coarsely. */
bool osc_winograd_choose(const osc_conv_job *job, osc_winograd *out)
{
    if (job->y.stride > 1 || job->x.stride > 1 || job->x.taps < 2 ||
        job->channels < LEAST_CHANNELS || job->columns < LEAST_CHANNELS)
        return false;
    if (job->y.taps == 3 && job->x.taps == 3) {
        *out = (osc_winograd){.y = form_of(6, 3, 3), .x = form_of(6, 3, 3)};
        return true;
    }
    *out = (osc_winograd){.y = form_of(1, 1, job->y.taps), .x = form_of(8, 2, job->x.taps)};
    for (size_t taps = 3; taps <= 5; taps++)
        if (products_for_each_output(form_of(8, taps, job->x.taps)) <
            products_for_each_output(out->x))
            out->x = form_of(8, taps, job->x.taps);
    return true;
}

size_t osc_winograd_weight_count(const osc_conv_job *job, const osc_winograd *w)
{
    size_t panels = (job->columns - 1) / OSC_PANEL + 1;
    return panels * osc_winograd_points(w) * osc_winograd_depth(job, w) * OSC_PANEL;
}

static double point_at(const osc_winograd_axis *form, size_t point)
{
    return !point ? 0
                  : OSC_WINOGRAD_ROOTS(form->points)[(point - 1) / 2] * (point % 2 ? 1.0 : -1.0);
}

/* What a tap adds to the filter's value at a point, over the denominator of Lagrange's formula. */
static double share_of_tap(const osc_winograd_axis *form, size_t point, size_t tap)
{
    if (point + 1 == form->points)
        return tap + 1 == form->taps;
    double share = 1, at = point_at(form, point);
    for (size_t power = 0; power < tap; power++)
        share *= at;
    for (size_t other = 0; other + 1 < form->points; other++)
        share /= other == point ? 1 : at - point_at(form, other);
    return share;
}

/* Adds what one tap of a panel gives to each of that panel's points. */
static void add_tap(const osc_conv_job *job, const osc_winograd *w, size_t ky, size_t kx,
                    const float *restrict tap, float *restrict panel)
{
    size_t length = job->channels * OSC_PANEL, chunks = w->y.chunks * w->x.chunks;
    size_t chunk = ky / w->y.taps * w->x.chunks + kx / w->x.taps;
    for (size_t point = 0; point < osc_winograd_points(w); point++) {
        float share = (float)(share_of_tap(&w->y, point / w->x.points, ky % w->y.taps) *
                              share_of_tap(&w->x, point % w->x.points, kx % w->x.taps));
        float *to = panel + (point * chunks + chunk) * length;
        for (size_t i = 0; share != 0 && i < length; i += OSC_PANEL)
            for (size_t column = 0; column < OSC_PANEL; column++)
                to[i + column] += share * tap[i + column];
    }
}

void osc_winograd_transform_weights(const osc_conv_job *job, const osc_winograd *w, float *out)
{
    size_t length = osc_winograd_points(w) * osc_winograd_depth(job, w) * OSC_PANEL;
    const float *tap = job->panels;
    for (size_t column = 0; column < job->columns; column += OSC_PANEL, out += length) {
        memset(out, 0, length * sizeof *out);
        for (size_t ky = 0; ky < job->y.taps; ky++)
            for (size_t kx = 0; kx < job->x.taps; kx++, tap += job->channels * OSC_PANEL)
                add_tap(job, w, ky, kx, tap, out);
    }
}

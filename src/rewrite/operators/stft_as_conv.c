/* ORT's STFT runs a scalar transform for each frame, and Bluestein's slow one unless the length is
 * a power of two. A strided Conv with the windowed Fourier basis does more arithmetic, but in
 * vectors. */
#include "base/constants.h"
#include "rewrite/convolution/conv.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/flow.h"
#include "rewrite/match/pattern.h"
#include "rewrite/match/query.h"

#include <math.h>

enum { WINDOW = 2, FRAME_LENGTH = 3 };

/* The basis grows with the square of the frame: here it has 17 MB. */
enum { LONGEST_FRAME = 2048 };

static const char *const PATTERNS[] = {"y=STFT(signal, #step, ...)", NULL};

/* Of [2 * bins, 1, length]: the real and the imaginary part of each bin. The recipe is the length.
 */
static float basis(const void *recipe, const int64_t *index)
{
    int64_t length = *(const int64_t *)recipe;
    double angle = -2 * OSC_PI * (double)(index[0] / 2 * index[2] % length) / (double)length;
    return (float)(index[0] % 2 ? sin(angle) : cos(angle));
}

typedef struct {
    int64_t length;
    osc_floats window;
} windowing;

static float windowed_basis(const void *recipe, const int64_t *index)
{
    const windowing *w = recipe;
    return basis(&w->length, index) * (w->window.count ? osc_float_at(&w->window, index[2]) : 1);
}

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    const osc_node *node = c->anchor;
    uint32_t signal = osc_captured(match, "signal"), window = osc_node_input(node, WINDOW);
    double step = osc_scalar(c, osc_captured(match, "step"));
    double length = window != OSC_NONE ? (double)osc_fixed_dim_of(c, window, 0)
                                       : osc_scalar(c, osc_node_input(node, FRAME_LENGTH));
    int64_t rank = osc_rank_of(c, signal);
    if (!osc_is_float32(c, signal) ||
        (rank != 2 && (rank != 3 || osc_fixed_dim_of(c, signal, 2) != 1))) {
        osc_decline(c, "its signal is not proved to be real and of float32");
        return;
    }
    if (!(length >= 1 && length <= LONGEST_FRAME && step >= 1 && step <= INT32_MAX) ||
        (window != OSC_NONE && !osc_is_folded(c, window))) {
        osc_decline(c, "its window is not a constant of at most %d samples", LONGEST_FRAME);
        return;
    }
    windowing w = {.length = (int64_t)length};
    bool is_computed = window != OSC_NONE && !osc_floats_of(c, window, &w.window);
    int64_t bins = osc_node_int(node, "onesided", 1) ? w.length / 2 + 1 : w.length;
    uint32_t filters =
        osc_emit_floats(c, (int64_t[]){2 * bins, 1, w.length}, 3, windowed_basis, OSC_KEY(w));
    filters = is_computed ? OSC_EMIT(c, "Mul", filters, window) : filters;
    uint32_t samples = rank == 2 ? signal : osc_emit_on_axis(c, "Squeeze", signal, 2);
    uint32_t y = OSC_EMIT(c, "Conv", osc_emit_on_axis(c, "Unsqueeze", samples, 1), filters);
    osc_stand_for(c, node);
    osc_set_ints(c, "strides", &(int64_t){(int64_t)step}, 1);
    y = osc_emit_channels_to_end(c, y, 3);
    osc_replace(c, osc_captured(match, "y"), OSC_EMIT(c, "Reshape", y, OSC_INTS(c, 0, 0, bins, 2)));
}

const osc_rewrite osc_rewrite_stft_as_conv = {
    .name = "stft-as-conv",
    .family = OSC_FAMILY_SLOW_OPERATORS,
    .summary = "Computes STFT as one strided Conv with the Fourier basis.",
    .least_opset = 17,
    .rounds_differently = true,
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
};

/* A few of a transformer's channels are far larger than the rest, and would take all of a row's
 * range. Smoothing moves a part of that into the weights (Xiao et al. 2023; Lin et al. 2024). Each
 * strength of it is judged by the noise that rounding would then add to the layer's output. */
#include "rewrite/quantize/input_scales.h"

#include <math.h>

static const double STRENGTHS[] = {0.25, 0.5};

/* Smoothing has to take away this much of the noise, since it rests on samples. */
#define LEAST_GAIN 0.15

/* A channel that calibration found nearly silent may speak later. It counts as this share of the
 * usual one. */
#define QUIETEST_CHANNEL 0.1

enum { JUDGED_PANELS = 4 };

typedef struct {
    const osc_layer *layer;
    const osc_quantized_form *form;
    const osc_input_statistics *seen;
    size_t depth, block_size;
    osc_panel_row *panel;
    double *input_power;  /* the mean square of each input */
    double *weight_power; /* the sum of the squares in each row of weights */
    float *largest;       /* in each row of weights */
} smoother;

static void read_weights(smoother *s)
{
    for (size_t p = 0; p < osc_panel_count(&s->layer->weights); p++) {
        osc_read_panel(&s->layer->weights, p, s->panel);
        for (size_t k = 0; k < s->depth; k++) {
            for (size_t j = 0; j < OSC_PANEL_COLUMNS; j++) {
                float size = fabsf(s->panel[k][j]);
                s->weight_power[k] += (double)size * (double)size;
                s->largest[k] = OSC_MAX(s->largest[k], size);
            }
        }
    }
}

static double squared_step(double largest, unsigned bits)
{
    double step = ldexp(largest, 1 - (int)bits);
    return step * step;
}

static double noise_of_weights(const smoother *s, const float *scales)
{
    size_t panels = osc_panel_count(&s->layer->weights), judged = OSC_MIN(panels, JUDGED_PANELS);
    double noise = 0;
    for (size_t i = 0; i < judged; i++) {
        osc_read_panel(&s->layer->weights, i * panels / judged, s->panel);
        for (size_t first = 0; first < s->depth; first += s->block_size) {
            osc_panel_row largest = {0};
            double power = 0;
            for (size_t k = first; k < OSC_MIN(first + s->block_size, s->depth); k++) {
                power += s->input_power[k] * (double)scales[k] * (double)scales[k];
                for (size_t j = 0; j < OSC_PANEL_COLUMNS; j++)
                    largest[j] = OSC_MAX(largest[j], fabsf(s->panel[k][j]) / scales[k]);
            }
            for (size_t j = 0; j < OSC_PANEL_COLUMNS; j++)
                noise += squared_step(largest[j], s->form->weight_bits) * power;
        }
    }
    return noise * (double)panels / (double)judged;
}

static double noise_of_inputs(const smoother *s, const float *scales)
{
    /* DynamicQuantizeMatMul has one range for all rows. Everything else has one for each. */
    bool has_one_range = !s->layer->is_for_our_kernels && !s->form->block_size;
    size_t rows = has_one_range ? 1 : OSC_MIN(s->seen->rows, OSC_SAMPLE_ROWS);
    double noise = 0;
    for (size_t r = 0; r < rows; r++) {
        for (size_t first = 0; first < s->depth; first += s->block_size) {
            double largest = 0, power = 0;
            for (size_t k = first; k < OSC_MIN(first + s->block_size, s->depth); k++) {
                float size = has_one_range ? OSC_MAX(s->seen->highest[k], -s->seen->lowest[k])
                                           : fabsf(s->seen->samples[r * s->depth + k]);
                largest = OSC_MAX(largest, (double)(size * scales[k]));
                power += s->weight_power[k] / ((double)scales[k] * (double)scales[k]);
            }
            noise += squared_step(largest, s->form->activation_bits) * power;
        }
    }
    return noise / (double)rows;
}

static double noise_with(const smoother *s, const float *scales)
{
    return noise_of_weights(s, scales) + noise_of_inputs(s, scales);
}

static double mean_root(const double *powers, size_t count)
{
    double sum = 0;
    for (size_t k = 0; k < count; k++)
        sum += sqrt(powers[k]);
    return sum / (double)count;
}

/* Gives whether any strength helps. */
static bool smooth(const smoother *s, float *scales, float *trial)
{
    double usual_input = mean_root(s->input_power, s->depth);
    double usual_weight = mean_root(s->weight_power, s->depth);
    if (!(usual_input > 0 && usual_weight > 0))
        return false;
    double least_noise = (1 - LEAST_GAIN) * noise_with(s, scales);
    bool helps = false;
    for (size_t i = 0; i < OSC_COUNT_OF(STRENGTHS); i++) {
        for (size_t k = 0; k < s->depth; k++) {
            double weight = fmax(sqrt(s->weight_power[k]) / usual_weight, QUIETEST_CHANNEL);
            double input = fmax(sqrt(s->input_power[k]) / usual_input, QUIETEST_CHANNEL);
            trial[k] = (float)pow(weight / input, STRENGTHS[i]);
        }
        double noise = noise_with(s, trial);
        if (noise < least_noise) {
            least_noise = noise;
            helps = true;
            memcpy(scales, trial, s->depth * sizeof *scales);
        }
    }
    return helps;
}

/* Our kernels keep the scales of weights in float16. A power of two in the input scales puts the
 * largest of them high in that type's range. */
static void fit_to_float16(const smoother *s, float *scales)
{
    enum { LARGEST_SCALE_EXPONENT = 11, LOWEST_EXPONENT = -100 };
    float largest = 0;
    for (size_t k = 0; k < s->depth; k++)
        largest = OSC_MAX(largest, s->largest[k] / scales[k]);
    int exponent;
    frexpf(largest, &exponent);
    exponent -= LARGEST_SCALE_EXPONENT + (int)s->form->weight_bits - 1;
    for (size_t k = 0; k < s->depth; k++)
        scales[k] = ldexpf(scales[k], OSC_MAX(exponent, LOWEST_EXPONENT));
}

/* A channel's own extreme is often passed by later requests, and the extreme of all wastes the
 * steps of a quiet one. So its range ends between the two. Cutting off costs far more than coarse
 * steps do: ranges of 0.7 times these lost 10 dB on ResNet-50, and 1.4 times only 3. */
static double range_end(double own, double of_all)
{
    const double headroom = 1.1;
    return headroom * sqrt(fmax(own, of_all * QUIETEST_CHANNEL * QUIETEST_CHANNEL) * of_all);
}

static void fit_to_ranges(const osc_input_statistics *seen, unsigned bits, float *scales,
                          int8_t *zeros)
{
    double below = 0, above = 0, steps = ldexp(1, (int)bits) - 1;
    /* GCC 12 for Arm crashes on this loop if it calls fmax. */
    for (size_t k = 0; k < seen->size; k++) {
        below = OSC_MAX(-(double)seen->lowest[k], below);
        above = OSC_MAX((double)seen->highest[k], above);
    }
    for (size_t k = 0; k < seen->size; k++) {
        double low = range_end(-(double)seen->lowest[k], below);
        double range = fmax(low + range_end((double)seen->highest[k], above), 1e-20);
        scales[k] = (float)(steps / range);
        zeros[k] = (int8_t)(round(low * steps / range) - (steps + 1) / 2);
    }
}

bool osc_choose_input_scales(osc_arena *arena, const osc_layer *layer,
                             const osc_quantized_form *form, const osc_input_statistics *seen,
                             osc_panel_row *panel, osc_rounded_weights *out)
{
    size_t size = seen->size;
    float *scales = OSC_NEW(arena, float, size), *trial = OSC_NEW(arena, float, size);
    int8_t *zeros = OSC_NEW(arena, int8_t, size);
    smoother s = {.layer = layer,
                  .form = form,
                  .seen = seen,
                  .depth = size,
                  .block_size = out->block_size,
                  .panel = panel,
                  .input_power = OSC_NEW(arena, double, size),
                  .weight_power = OSC_NEW(arena, double, size),
                  .largest = OSC_NEW(arena, float, size)};
    if (!scales || !trial || !zeros || !s.input_power || !s.weight_power || !s.largest)
        return false;
    out->input_scales = scales;
    out->input_zeros = zeros;
    if (layer->weights.channels) {
        fit_to_ranges(seen, form->activation_bits, scales, zeros);
        return true;
    }
    for (size_t k = 0; k < size; k++) {
        scales[k] = 1;
        s.input_power[k] = seen->rows ? seen->square_sums[k] / (double)seen->rows : 0;
    }
    read_weights(&s);
    bool keeps_blocks = form->block_size && layer->weights.blocks.bits == form->weight_bits;
    out->is_smoothed = !keeps_blocks && smooth(&s, scales, trial);
    if (layer->is_for_our_kernels)
        fit_to_float16(&s, scales);
    return true;
}

/* The inner loops have a fixed number of lanes, so that compilers vectorize them for any CPU. */
#include "experiment/quality/vectors.h"

#include "base/largest.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

/* Sums of floats are moved into doubles after each block, before they lose their small terms. */
enum { LANES = 8, BLOCK = 128 };

bool osc_floats_are_ordinary(const float *x, size_t count)
{
    int odd = 0;
    size_t whole = count / BLOCK * BLOCK;
    for (size_t i = 0; i < whole; i += BLOCK)
        for (size_t k = 0; k < BLOCK; k++)
            odd |= !(fabsf(x[i + k]) < OSC_HUGE);
    for (size_t i = whole; i < count; i++)
        odd |= !(fabsf(x[i]) < OSC_HUGE);
    return !odd;
}

osc_powers osc_powers_of(const float *x, const float *y, size_t count)
{
    double expected[LANES] = {0}, got[LANES] = {0}, error[LANES] = {0};
    size_t whole = count / LANES * LANES;
    for (size_t i = 0; i < whole; i += LANES)
        for (size_t k = 0; k < LANES; k++) {
            double a = x[i + k], b = y[i + k];
            expected[k] += a * a;
            got[k] += b * b;
            error[k] += (a - b) * (a - b);
        }
    osc_powers sums = {0};
    for (size_t i = whole; i < count; i++) {
        double a = x[i], b = y[i];
        sums.expected += a * a;
        sums.got += b * b;
        sums.error += (a - b) * (a - b);
    }
    for (size_t k = 0; k < LANES; k++) {
        sums.expected += expected[k];
        sums.got += got[k];
        sums.error += error[k];
    }
    return sums;
}

/* By the law of cosines, which gives exactly 0 for equal vectors. */
double osc_cosine_loss(osc_powers powers)
{
    double a = sqrt(powers.expected), b = sqrt(powers.got);
    if (a == 0 || b == 0)
        return a == b ? 0 : 1;
    return fmax(powers.error - (a - b) * (a - b), 0) / (2 * a * b);
}

/* e^x for x up to 0, to about float precision. It is 0 where it would be too small to count. */
static inline float exp_of_negative(float x)
{
    /* Adding 1.5 * 2^23 leaves the nearest whole number in the lowest bits. */
    const float rounder = 12582912.0F;
    float shifted = x * 1.44269504F + rounder, twos = shifted - rounder;
    uint32_t counts = x > -60 ? UINT32_MAX : 0, bits, rest_bits;
    float rest = x - twos * 0.693359375F + twos * 2.12194440e-4F, scale;
    memcpy(&bits, &shifted, sizeof bits);
    memcpy(&rest_bits, &rest, sizeof rest_bits);
    bits = (bits + 127) << 23 & counts;
    rest_bits &= counts;
    memcpy(&scale, &bits, sizeof scale);
    memcpy(&rest, &rest_bits, sizeof rest);
    float high = 1.0F / 24 + rest * (1.0F / 120 + rest * (1.0F / 720));
    return scale * (1 + rest * (1 + rest * (0.5F + rest * (1.0F / 6 + rest * high))));
}

typedef struct {
    double totals[2], weighted_gap;
} softmax_sums;

static void add_block(const float *x, const float *y, const float tops[2], softmax_sums *sums)
{
    float first[LANES] = {0}, second[LANES] = {0}, gaps[LANES] = {0};
    float top_x = tops[0], top_y = tops[1];
    for (size_t i = 0; i < BLOCK; i += LANES)
        for (size_t k = 0; k < LANES; k++) {
            float a = x[i + k] - top_x, b = y[i + k] - top_y, weight = exp_of_negative(a);
            first[k] += weight;
            second[k] += exp_of_negative(b);
            gaps[k] += weight * (a - b);
        }
    for (size_t k = 0; k < LANES; k++) {
        sums->totals[0] += first[k];
        sums->totals[1] += second[k];
        sums->weighted_gap += gaps[k];
    }
}

static bool flips_if_scaled(const float *restrict x, const float *restrict y, size_t count,
                            size_t top, float factor, float *restrict scaled)
{
    size_t whole = count / LANES * LANES;
    for (size_t i = 0; i < whole; i += LANES)
        for (size_t k = 0; k < LANES; k++)
            scaled[i + k] = x[i + k] + factor * (y[i + k] - x[i + k]);
    for (size_t i = whole; i < count; i++)
        scaled[i] = x[i] + factor * (y[i] - x[i]);
    return osc_largest_float(scaled, count) != top;
}

osc_logits_difference osc_logits_compare(const float *x, const float *y, size_t count,
                                         float *scratch)
{
    size_t top = osc_largest_float(x, count), other_top = osc_largest_float(y, count);
    const float tops[] = {x[top], y[other_top]};
    softmax_sums sums = {0};
    size_t whole = count / BLOCK * BLOCK;
    for (size_t i = 0; i < whole; i += BLOCK)
        add_block(x + i, y + i, tops, &sums);
    for (size_t i = whole; i < count; i++) {
        double a = (double)x[i] - tops[0], b = (double)y[i] - tops[1], weight = exp(a);
        sums.totals[0] += weight;
        sums.totals[1] += exp(b);
        sums.weighted_gap += weight * (a - b);
    }
    int amplified = flips_if_scaled(x, y, count, top, OSC_AMPLIFICATION, scratch) +
                    flips_if_scaled(x, y, count, top, -OSC_AMPLIFICATION, scratch);
    return (osc_logits_difference){
        .kl = sums.weighted_gap / sums.totals[0] + log(sums.totals[1] / sums.totals[0]),
        .log_totals = {tops[0] + log(sums.totals[0]), tops[1] + log(sums.totals[1])},
        .flips = top != other_top,
        .amplified_flips = amplified / 2.0};
}

size_t osc_logits_sample(float *x, size_t count, double chance)
{
    size_t top = osc_largest_float(x, count);
    float largest = x[top];
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += x[i] = exp_of_negative(x[i] - largest);
    double left = chance * total;
    for (size_t i = 0; i < count; i++)
        if ((left -= x[i]) < 0)
            return i;
    return top;
}

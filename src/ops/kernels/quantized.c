/* Prepares what a quantized convolution needs of its input's zeros, for any instruction set. */
#include "ops/kernels/quantized.h"

#include <string.h>

void osc_quantized_conv_prepare(const osc_quantized_conv_job *job, const int8_t *input_zeros,
                                float *zeros, int32_t *corrections)
{
    const size_t channels = job->conv.channels, columns = job->conv.columns;
    const size_t taps = job->conv.y.taps * job->conv.x.taps;
    for (size_t c = 0; c < channels; c++)
        zeros[c] = input_zeros[c];
    memset(corrections, 0, osc_padded_columns(columns) * sizeof *corrections);
    const uint8_t *stored = job->panels;
    for (size_t first = 0; first < columns; first += OSC_PANEL) {
        int32_t sums[OSC_QUAD_BYTES] = {0};
        for (size_t tap = 0; tap < taps; tap++) {
            for (size_t c = 0; c < channels; c += OSC_QUAD, stored += OSC_QUAD_BYTES) {
                int8_t quad[OSC_QUAD] = {0};
                memcpy(quad, input_zeros + c, channels - c < OSC_QUAD ? channels - c : OSC_QUAD);
                for (size_t at = 0; at < OSC_QUAD_BYTES; at += OSC_QUAD)
                    for (size_t i = 0; i < OSC_QUAD; i++)
                        sums[at + i] += (stored[at + i] - 128) * quad[i];
            }
        }
        for (size_t at = 0; at < OSC_QUAD_BYTES; at++)
            corrections[first + at / OSC_QUAD] -= sums[at];
    }
}

/* Prepares what a quantized convolution needs of its filter, for any instruction set. */
#include "ops/kernels/quantized.h"

#include <string.h>

static size_t padded_columns(const osc_quantized_conv_job *job)
{
    return job->conv.columns + OSC_MOST_TILE_COLUMNS;
}

size_t osc_prepared_filter_size(const osc_quantized_conv_job *job)
{
    return 2 * padded_columns(job) + job->conv.channels;
}

/* Takes from each column's correction the product of its weights and the input's zeros. */
static void correct_for_zeros(const osc_quantized_conv_job *job, int32_t *corrections)
{
    const size_t channels = job->conv.channels, columns = job->conv.columns;
    const size_t taps = job->conv.y.taps * job->conv.x.taps;
    const uint8_t *stored = job->panels;
    for (size_t first = 0; first < columns; first += OSC_PANEL) {
        int32_t sums[OSC_QUAD_BYTES] = {0};
        for (size_t tap = 0; tap < taps; tap++) {
            for (size_t c = 0; c < channels; c += OSC_QUAD, stored += OSC_QUAD_BYTES) {
                int8_t quad[OSC_QUAD] = {0};
                memcpy(quad, job->input_zeros + c,
                       channels - c < OSC_QUAD ? channels - c : OSC_QUAD);
                for (size_t at = 0; at < OSC_QUAD_BYTES; at += OSC_QUAD)
                    for (size_t i = 0; i < OSC_QUAD; i++)
                        sums[at + i] += (stored[at + i] - 128) * quad[i];
            }
        }
        for (size_t at = 0; at < OSC_QUAD_BYTES; at++)
            corrections[first + at / OSC_QUAD] -= sums[at];
    }
}

osc_prepared_filter osc_prepare_filter(const osc_quantized_conv_job *job, int32_t *room)
{
    float *scales = (float *)(room + padded_columns(job)), *zeros = scales + padded_columns(job);
    memset(room, 0, osc_prepared_filter_size(job) * sizeof *room);
    correct_for_zeros(job, room);
    memcpy(scales, job->scales, job->conv.columns * sizeof *scales);
    for (size_t c = 0; c < job->conv.channels; c++)
        zeros[c] = job->input_zeros[c];
    return (osc_prepared_filter){.corrections = room, .scales = scales, .zeros = zeros};
}

/* Finding the block with the largest value first lets the loop vectorize. */
#include "base/largest.h"

#include <math.h>

enum { LANES = 16, BLOCK = 512 };

static float largest_in_block(const float *block)
{
    float lanes[LANES], best = -INFINITY;
    for (size_t k = 0; k < LANES; k++)
        lanes[k] = -INFINITY;
    for (size_t i = 0; i < BLOCK; i += LANES)
#pragma GCC unroll 4
        for (size_t k = 0; k < LANES; k++)
            lanes[k] = block[i + k] > lanes[k] ? block[i + k] : lanes[k];
    for (size_t k = 0; k < LANES; k++)
        best = lanes[k] > best ? lanes[k] : best;
    return best;
}

size_t osc_largest_float(const float *row, size_t count)
{
    float best = -INFINITY;
    size_t whole = count / BLOCK * BLOCK, start = 0;
    for (size_t i = 0; i < count; i += i < whole ? BLOCK : 1) {
        float value = i < whole ? largest_in_block(row + i) : row[i];
        if (value > best) {
            best = value;
            start = i;
        }
    }
    for (size_t i = start; i < count; i++)
        if (row[i] == best)
            return i;
    return 0;
}

/* Finding the value first lets the loop vectorize. */
#include "base/largest.h"

#include <math.h>

size_t osc_largest_float(const float *row, size_t count)
{
    enum { LANES = 16 };
    float lanes[LANES], best = -INFINITY;
    size_t whole = count / LANES * LANES;
    for (size_t k = 0; k < LANES; k++)
        lanes[k] = -INFINITY;
    for (size_t i = 0; i < whole; i += LANES)
        for (size_t k = 0; k < LANES; k++)
            lanes[k] = row[i + k] > lanes[k] ? row[i + k] : lanes[k];
    for (size_t i = 0; i < LANES + count - whole; i++) {
        float value = i < LANES ? lanes[i] : row[whole + i - LANES];
        best = value > best ? value : best;
    }
    for (size_t i = 0; i < count; i++)
        if (row[i] == best)
            return i;
    return 0;
}

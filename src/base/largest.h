/* Finds the largest of many floats, such as the logits of a vocabulary. */
#ifndef OSC_BASE_LARGEST_H
#define OSC_BASE_LARGEST_H

#include <stddef.h>

/* The position of the first of the largest, as NumPy has it. NaN is passed over. */
size_t osc_largest_float(const float *row, size_t count);

#endif

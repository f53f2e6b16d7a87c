/* Spells an inferred size, for the tests to read. */
#ifndef SIZE_TEXT_H
#define SIZE_TEXT_H

#include "model/infer/size.h"

/* Such as "past_sequence_length + sequence_length". */
const char *size_text(osc_arena *arena, const osc_sizes *sizes, osc_size size);

#endif

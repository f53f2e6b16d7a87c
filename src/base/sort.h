/* A stable sort of indices, linear on input that is already in order. */
#ifndef OSC_BASE_SORT_H
#define OSC_BASE_SORT_H

#include "base/arena.h"

/* Whether `a` must come strictly before `b`. */
typedef bool osc_before(const void *context, uint32_t a, uint32_t b);

/* When memory runs out, `arena` remembers it and the order stays as it was. */
void osc_sort_ids(osc_arena *arena, osc_ids *ids, osc_before *before, const void *context);

/* For qsort and bsearch. */
int osc_compare_int64(const void *a, const void *b);

#endif

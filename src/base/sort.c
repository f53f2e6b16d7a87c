/* Merge sort. Traces are nearly in order, so most merges are skipped after one comparison. */
#include "base/sort.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    osc_before *before;
    const void *context;
    uint32_t *spare;
} sorter;

static void sort(const sorter *s, uint32_t *ids, size_t count)
{
    if (count < 2)
        return;
    size_t half = count / 2;
    sort(s, ids, half);
    sort(s, ids + half, count - half);
    if (!s->before(s->context, ids[half], ids[half - 1]))
        return;
    memcpy(s->spare, ids, half * sizeof *ids);
    for (size_t left = 0, right = half, out = 0; left < half; out++) {
        if (right < count && s->before(s->context, ids[right], s->spare[left]))
            ids[out] = ids[right++];
        else
            ids[out] = s->spare[left++];
    }
}

void osc_sort_ids(osc_arena *arena, osc_ids *ids, osc_before *before, const void *context)
{
    sorter s = {before, context, malloc((ids->len / 2 + 1) * sizeof(uint32_t))};
    if (s.spare)
        sort(&s, ids->at, ids->len);
    else
        arena->failed = true;
    free(s.spare);
}

int osc_compare_int64(const void *a, const void *b)
{
    const int64_t *x = a, *y = b;
    return (*x > *y) - (*x < *y);
}

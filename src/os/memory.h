/* What this process holds in memory. */
#ifndef OSC_OS_MEMORY_H
#define OSC_OS_MEMORY_H

#include <stdbool.h>

/* In bytes. What the system does not tell is NaN. */
typedef struct {
    double peak_bytes; /* resident, since the start or the last reset */
    /* These three are all that is resident now. */
    double code_bytes;   /* of the program, its libraries and their devices */
    double mapped_bytes; /* of other files */
    double heap_bytes;   /* of no file, stacks included */

    double freed_bytes;    /* the part of the heap that malloc keeps for later */
    double mappable_bytes; /* `mapped_bytes` if every page had been read */
} osc_memory_use;

static inline double osc_resident_bytes(const osc_memory_use *use)
{
    return use->code_bytes + use->mapped_bytes + use->heap_bytes;
}

/* Takes some milliseconds for each gigabyte. */
osc_memory_use osc_memory_use_now(void);

/* Lowers the peak, also that of `osc_peak_memory_bytes`, to what is resident now. False if the
 * system does not allow it. */
bool osc_memory_reset_peak(void);

#endif

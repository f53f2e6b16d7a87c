/* Compares release numbers. */
#ifndef OSC_BASE_VERSION_H
#define OSC_BASE_VERSION_H

#include <stdbool.h>

/* Like strcmp, but runs of digits compare as numbers, so "1.9.0" comes before "1.10". */
int osc_version_compare(const char *a, const char *b);

static inline bool osc_version_at_least(const char *version, const char *oldest)
{
    return osc_version_compare(version, oldest) >= 0;
}

#endif

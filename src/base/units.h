/* Quantities as people read them: three significant figures and a unit. NaN prints as unknown. */
#ifndef OSC_BASE_UNITS_H
#define OSC_BASE_UNITS_H

#include <stddef.h>
#include <stdint.h>

#define OSC_US INT64_C(1000)
#define OSC_MS INT64_C(1000000)
#define OSC_SECOND INT64_C(1000000000)

/* Returned by value, so that `osc_show_time(ns).text` can be an argument of printf. */
typedef struct {
    char text[48];
} osc_shown;

osc_shown osc_show_time(double ns);
osc_shown osc_show_bytes(double bytes);
osc_shown osc_show_share(double fraction);
osc_shown osc_show_number(double value);

/* A number that keeps its three figures however small it is. */
osc_shown osc_show_factor(double value);

/* With thousands separators, and a decimal only if a small count is not whole. */
osc_shown osc_show_count(double count);

/* "1 run", "3,025 nodes". */
osc_shown osc_show_many(size_t count, const char *noun);

#endif

/* What the files that read traces and reports share. */
#ifndef OSC_API_READING_H
#define OSC_API_READING_H

#include "api/internal.h"
#include "trace/trace.h"

#include <locale.h>

struct ortscope_trace {
    osc_trace *events;
    osc_str file; /* mapped, so it outlasts its name; `at` is NULL if it was a pipe */
};

/* Numbers are spelled by printf, so this thread uses the C locale between these two calls,
 * whichever the application has chosen. */
static inline locale_t osc_locale_enter(void)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain ? uselocale(plain) : plain;
}

static inline void osc_locale_leave(locale_t before)
{
    if (before)
        freelocale(uselocale(before));
}

#endif

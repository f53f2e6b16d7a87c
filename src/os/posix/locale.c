/* POSIX locales of one thread. */
#include "os/locale.h"

#include <locale.h>

void *osc_locale_enter(void)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain ? uselocale(plain) : plain;
}

void osc_locale_leave(void *previous)
{
    if (previous)
        freelocale(uselocale(previous));
}

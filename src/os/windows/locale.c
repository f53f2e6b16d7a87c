/* The locale of one thread, as far as the C library has one. */
#include "os/locale.h"

#include "base/text.h"

#include <locale.h>
#include <stdlib.h>

/* We use msvcrt.dll. Programs from Microsoft's compiler, Python too, set the locale of another C
 * library, so ours stays "C" in them. */
typedef struct {
    int sharing;
    char name[];
} saved_locale;

void *osc_locale_enter(void)
{
    const char *name = setlocale(LC_NUMERIC, NULL);
    if (!name || osc_same(name, "C"))
        return NULL;
    saved_locale *saved = malloc(sizeof *saved + strlen(name) + 1);
    if (!saved)
        return NULL;
    memcpy(saved->name, name, strlen(name) + 1);
    saved->sharing = _configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
    setlocale(LC_NUMERIC, "C");
    return saved;
}

void osc_locale_leave(void *previous)
{
    saved_locale *saved = previous;
    if (!saved)
        return;
    setlocale(LC_NUMERIC, saved->name);
    if (saved->sharing == _DISABLE_PER_THREAD_LOCALE)
        _configthreadlocale(saved->sharing);
    free(saved);
}

/* The environment and the process id on POSIX. */
#include "os/environment.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *osc_environment_get(const char *name)
{
    return getenv(name);
}

void osc_environment_set(const char *name, const char *value)
{
    setenv(name, value, 1);
}

static bool overridden(const char *entry, const char *const *added)
{
    for (; added && *added; added++)
        if (strncmp(entry, *added, strcspn(*added, "=") + 1) == 0)
            return true;
    return false;
}

char *const *osc_environment_with(osc_arena *arena, const char *const *added)
{
    osc_texts entries = {0};
    for (char **entry = environ; *entry; entry++)
        if (!overridden(*entry, added))
            OSC_PUSH(arena, entries, *entry);
    for (; added && *added; added++)
        OSC_PUSH(arena, entries, *added);
    OSC_PUSH(arena, entries, NULL);
    return (char *const *)entries.at;
}

const char *osc_program_find(osc_arena *arena, const char *name)
{
    if (strchr(name, '/'))
        return access(name, X_OK) == 0 ? name : NULL;
    for (const char *at = getenv("PATH"); at && *at; at += *at == ':') {
        int len = (int)strcspn(at, ":");
        const char *path = osc_arena_printf(arena, "%.*s/%s", len, at, name);
        if (len && access(path, X_OK) == 0)
            return path;
        at += len;
    }
    return NULL;
}

int32_t osc_process_id(void)
{
    return getpid();
}

/* Looks past a library in LD_PRELOAD, with the extensions of glibc's loader. */
#include "os/preload.h"

#include "os/library.h"

#include <dlfcn.h>
#include <errno.h>

osc_symbol_finder *osc_preload_system_dlsym(void)
{
    /* Its version since glibc 2.34, and before that on x86-64 and on AArch64. */
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"};
    static _Atomic(osc_symbol_finder *) known;
    for (size_t i = 0; !known && i < OSC_COUNT_OF(versions); i++)
        known = __extension__(osc_symbol_finder *) dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    return known;
}

void *osc_preload_find_in(void *handle, const char *name, const void *ours)
{
    void *found = osc_preload_system_dlsym()(handle == RTLD_DEFAULT ? RTLD_NEXT : handle, name);
    return found == ours ? NULL : found;
}

/* Node and Java load a library as a private dependency of an add-on, where RTLD_NEXT does not look.
 */
void *osc_preload_find_anywhere(const char *name, const void *ours)
{
    void *found = osc_preload_find_in(RTLD_NEXT, name, ours);
    osc_arena arena = {0};
    osc_texts paths = {0};
    osc_libraries_loaded(&arena, &paths);
    for (size_t i = 0; !found && i < paths.len; i++) {
        void *handle = dlopen(paths.at[i], RTLD_LAZY | RTLD_NOLOAD);
        if (handle && !(found = osc_preload_find_in(handle, name, ours)))
            dlclose(handle);
    }
    osc_arena_free(&arena);
    return found;
}

const char *osc_preload_program_name(void)
{
    return program_invocation_short_name;
}

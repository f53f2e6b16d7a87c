/* Loads libraries with dlopen. */
#include "os/library.h"

#include <dlfcn.h>
#include <string.h>

osc_library *osc_library_open(const char *path)
{
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

/* Here a library says itself where its dependencies are. */
void osc_libraries_prefer_beside(const char *path)
{
    (void)path;
}

const char *osc_library_error(void)
{
    return dlerror();
}

bool osc_library_find(osc_library *library, const char *name, void *function)
{
    void *symbol = dlsym(library, name);
    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

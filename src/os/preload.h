/* What a preloaded library needs in order to stand in for a function of another library.
 * It exists only where OSC_CAN_PRELOAD is set. */
#ifndef OSC_OS_PRELOAD_H
#define OSC_OS_PRELOAD_H

#include <stdbool.h>

/* The system's own dlsym, for a library that replaces it. */
typedef void *osc_symbol_finder(void *handle, const char *name);
osc_symbol_finder *osc_preload_system_dlsym(void);

/* Both give the definition of `name` that our own, at `ours`, hides, or NULL. The first looks where
 * the program's dlsym with `handle` would; the second looks in every loaded library. */
void *osc_preload_find_in(void *handle, const char *name, const void *ours);
void *osc_preload_find_anywhere(const char *name, const void *ours);

/* The name of the program that we were loaded into, without its folder. */
const char *osc_preload_program_name(void);

#endif

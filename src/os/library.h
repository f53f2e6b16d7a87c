/* Dynamic libraries. */
#ifndef OSC_OS_LIBRARY_H
#define OSC_OS_LIBRARY_H

#include "base/arena.h"

typedef struct osc_library osc_library;

/* Loads a library, whose code then stays for the life of the process. After NULL,
 * `osc_library_error` gives the reason. */
osc_library *osc_library_open(const char *path);
const char *osc_library_error(void);

/* Stores a function's address in the pointer at `function`, and returns whether there is one. */
bool osc_library_find(osc_library *library, const char *name, void *function);

/* For a worker. A library that is later asked for by its name alone, as DirectML.dll is, will be
 * looked for beside the one at `path` before the system's own. It changes the whole process. */
void osc_libraries_prefer_beside(const char *path);

/* Keeps the library that holds `address` loaded, even after the program closes it. */
void osc_library_keep(const void *address);

/* Adds the path of each library that this process has loaded. */
void osc_libraries_loaded(osc_arena *arena, osc_texts *paths);

/* Adds the names of the libraries that the file of a library is linked to, without loading it. */
void osc_library_needs(osc_arena *arena, const char *path, osc_texts *names);

/* The path of a library that the system finds by `name` with no help from the environment, or NULL.
 */
const char *osc_library_in_system(osc_arena *arena, const char *name);

/* How many bytes of a loaded library can be read from `address` on, or 0 if it lies in none. */
size_t osc_library_bytes_after(const void *address);

#endif

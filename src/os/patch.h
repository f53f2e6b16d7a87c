/* Changes a table of calls in a library that the program has loaded. This needs no other file of
 * ours, so that the operator library stays small. */
#ifndef OSC_OS_PATCH_H
#define OSC_OS_PATCH_H

#include <stdbool.h>

/* Stores a function's address in the pointer at `function`, and returns whether there is one.
 * `library` is a name without the system's prefix and extension, or NULL for the program itself.
 * Nothing is loaded. */
bool osc_patch_find(const char *library, const char *name, void *function);

/* Overwrites an entry of a loaded library's table, even a constant one. */
bool osc_patch_entry(void (*const *entry)(void), void (*function)(void));

#endif

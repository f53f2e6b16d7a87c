/* Where packages lie: Python's, and those that we have fetched. */
#ifndef OSC_RUNTIME_PACKAGE_H
#define OSC_RUNTIME_PACKAGE_H

#include "runtime/workspace.h"

/* ORT's library in a folder, or in one of the places where a package keeps it. NULL if none. */
const char *osc_runtime_in_folder(osc_arena *arena, const char *folder);

/* Where fetched packages of a kind are kept, such as "runtimes". NULL if there is no home. */
const char *osc_cache_folder(osc_arena *arena, const char *kind);

/* The folder of a package that `python3` would import, or NULL. */
const char *osc_python_package(osc_workspace *workspace, const char *name);

/* The folders that hold the packages of the active virtual environment and of `python3`. */
osc_texts osc_python_sites(osc_workspace *workspace);

/* The folders on LD_LIBRARY_PATH. */
osc_texts osc_library_path_folders(osc_arena *arena);

#endif

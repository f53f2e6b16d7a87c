/* Where packages lie: Python's, and those that we have fetched. */
#ifndef OSC_RUNTIME_PACKAGE_H
#define OSC_RUNTIME_PACKAGE_H

#include "os/conventions.h"
#include "runtime/workspace.h"

#define OSC_RUNTIME_LIBRARY OSC_LIBRARY_FILE("onnxruntime")

/* ORT's library in a folder, or in one of the places where a package keeps it. NULL if none. */
const char *osc_runtime_in_folder(osc_arena *arena, const char *folder);

/* Where fetched packages of a kind are kept, such as "runtimes". NULL if there is no home. */
const char *osc_cache_folder(osc_arena *arena, const char *kind);

/* For `python -c`. With `-m pip`, Python would look for pip in the current folder first. */
extern const char osc_pip_script[];

/* The folder of a package that Python would import, or NULL. */
const char *osc_python_package(osc_workspace *workspace, const char *name);

/* The folders that hold the packages of the active virtual environment and of Python. */
osc_texts osc_python_sites(osc_workspace *workspace);

#endif

/* As much of POSIX's header as tests/helpers/app.h needs. */
#ifndef DLFCN_H
#define DLFCN_H

#include <windows.h>

#define dlopen(path, mode) ((void *)LoadLibraryA(path))
#define dlsym(library, name) ((void *)GetProcAddress(library, name))

#endif

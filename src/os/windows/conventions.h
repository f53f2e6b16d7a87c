/* The conventions of Windows. Include os/conventions.h. linux/conventions.h explains each. */
#ifndef OSC_OS_WINDOWS_CONVENTIONS_H
#define OSC_OS_WINDOWS_CONVENTIONS_H

#include <stddef.h>

typedef wchar_t osc_system_char;

#define OSC_HAS_WINDOWS_PATHS 1
#define OSC_HAS_WINDOWS_SHELL 1

#define OSC_LIBRARY_FILE(stem) stem ".dll"
#define OSC_LIBRARY_PATTERN(stem) stem ".dll"

#define OSC_LIBRARY_PATH_VARIABLE "PATH"
#define OSC_LIST_SEPARATORS ";"

#define OSC_CAN_PRELOAD 0

/* python3.exe is usually only a shortcut to the Microsoft Store. */
#define OSC_PYTHON "python"
#define OSC_SITE_PACKAGES "Lib/site-packages"
#define OSC_CONDA_LIBRARIES "Library/bin"

#define OSC_NPM_SYSTEM "win32"
#define OSC_NUGET_SYSTEM "win"

/* DirectML.dll and the shader compilers are among them. */
#define OSC_RUNTIME_FILES "*.dll"

#define OSC_TAR_PATTERNS_FOLLOW "--"

#define OSC_SQLITE_LIBRARY "winsqlite3.dll"
#define OSC_SQLITE_SOURCE "it is a part of Windows 10 and later"
#define OSC_ZSTD_LIBRARY "libzstd.dll"
#define OSC_NVML_LIBRARY "nvml.dll"
#define OSC_CUDA_DRIVER_LIBRARY "nvcuda.dll"
#define OSC_CUDA_RUNTIME_START "cudart64"

#define OSC_C_SET_VARIABLE "_putenv_s(%s, %s);"
#define OSC_C_PATH_PREFIX "L"

#endif

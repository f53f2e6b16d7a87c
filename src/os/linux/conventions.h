/* The conventions of Linux. Include os/conventions.h. */
#ifndef OSC_OS_LINUX_CONVENTIONS_H
#define OSC_OS_LINUX_CONVENTIONS_H

/* A unit of the text that the system's own calls take. It is ONNX Runtime's ORTCHAR_T. */
typedef char osc_system_char;

/* Whether paths have drives and backslashes, and names compare without case. */
#define OSC_HAS_WINDOWS_PATHS 0
/* Whether commands are typed into cmd or PowerShell, and not into a POSIX shell. */
#define OSC_HAS_WINDOWS_SHELL 0

/* A dynamic library's file, and a pattern that also matches the names with a version. */
#define OSC_LIBRARY_FILE(stem) "lib" stem ".so"
#define OSC_LIBRARY_PATTERN(stem) "lib" stem ".so*"

/* The variable that lists folders of libraries, and the characters that divide such a list. The
 * first of them is the one to write. */
#define OSC_LIBRARY_PATH_VARIABLE "LD_LIBRARY_PATH"
#define OSC_LIST_SEPARATORS ":;"

/* Whether a library can be put into any program that we start, through LD_PRELOAD. */
#define OSC_CAN_PRELOAD 1

/* Python's program. In an environment: a pattern for pip's packages, and conda's libraries. */
#define OSC_PYTHON "python3"
#define OSC_SITE_PACKAGES "lib/python3*/site-packages"
#define OSC_CONDA_LIBRARIES "lib"

/* This system's name in the packages of npm and of NuGet. */
#define OSC_NPM_SYSTEM "linux"
#define OSC_NUGET_SYSTEM "linux"

/* The files that belong with ONNX Runtime's library, among those that a package has beside it. */
#define OSC_RUNTIME_FILES "libonnxruntime*"

/* The argument after which the system's tar takes the names of members for patterns. */
#define OSC_TAR_PATTERNS_FOLLOW "--wildcards"

#define OSC_SQLITE_LIBRARY "libsqlite3.so.0"
#define OSC_SQLITE_SOURCE "libsqlite3-0 or sqlite-libs"
#define OSC_ZSTD_LIBRARY "libzstd.so.1"
#define OSC_NVML_LIBRARY "libnvidia-ml.so.1"
#define OSC_CUDA_DRIVER_LIBRARY "libcuda.so.1"
#define OSC_CUDA_RUNTIME_START "libcudart"

/* In C code that we print: how to set a variable, and what precedes a path for ONNX Runtime. */
#define OSC_C_SET_VARIABLE "setenv(%s, %s, 1);"
#define OSC_C_PATH_PREFIX ""

#endif

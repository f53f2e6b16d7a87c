/* Where this system keeps what we look for, and how it wants a path handed to its libraries. */
#ifndef OSC_OS_PLACES_H
#define OSC_OS_PLACES_H

#include "os/path.h"

/* A path as the system's own calls take it, and so does ONNX Runtime. Never NULL. */
const osc_system_char *osc_path_for_system(osc_arena *arena, const char *path);

/* The other way round. It is a copy only on a system that needs one. */
const char *osc_path_from_system(osc_arena *arena, const osc_system_char *path);

/* The folder that holds the caches of this user's programs, or NULL if there is no home. */
const char *osc_user_cache_folder(osc_arena *arena);

/* The folders in which a user may have installed the library `stem` by hand, best first. */
osc_texts osc_library_folders(osc_arena *arena, const char *stem);

/* The system's own tar, for `osc_process_run`. */
const char *osc_tar_program(osc_arena *arena);

/* What comes before and after the major version in the file name of one of NVIDIA's libraries, such
 * as "cublas". */
typedef struct {
    const char *start, *ending;
} osc_nvidia_file;

osc_nvidia_file osc_nvidia_file_of(osc_arena *arena, const char *stem);

/* Adds the folders of libraries in one part of NVIDIA's wheels, such as nvidia/cudnn. */
void osc_nvidia_wheel_folders(osc_arena *arena, const char *part, osc_texts *folders);

/* Adds the folders of libraries in the installed toolkits that may be for CUDA `major`. */
void osc_cuda_toolkit_folders(osc_arena *arena, int major, osc_texts *folders);

#endif

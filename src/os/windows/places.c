/* The usual places on Windows. */
#include "os/places.h"

#include "os/environment.h"
#include "os/library.h"
#include "os/windows/win32.h"

#include <wchar.h>

const osc_system_char *osc_path_for_system(osc_arena *arena, const char *path)
{
    osc_wide_path wide = osc_wide_path_of(path);
    const wchar_t *copy = osc_arena_copy(arena, wide.text, (wcslen(wide.text) + 1) * sizeof *copy);
    return copy ? copy : L"";
}

const char *osc_path_from_system(osc_arena *arena, const osc_system_char *path)
{
    return osc_narrow_path(arena, path);
}

const char *osc_user_cache_folder(osc_arena *arena)
{
    (void)arena;
    return osc_environment_setting("LOCALAPPDATA");
}

/* Windows has an old onnxruntime.dll of its own, which would hide one that the user has fetched. */
osc_texts osc_library_folders(osc_arena *arena, const char *stem)
{
    const char *name = osc_arena_printf(arena, "%s.dll", stem);
    const char *windows_own = osc_library_in_system(arena, name);
    osc_texts on_path = osc_path_list_split(arena, osc_environment_get("PATH")), folders = {0};
    OSC_PUSH(arena, folders, osc_folder_of(arena, osc_program_path(arena)));
    for (size_t i = 0; i < on_path.len; i++) {
        const char *file = osc_path_join(arena, on_path.at[i], name);
        if (osc_is_file(file) && !(windows_own && osc_is_same_file(file, windows_own)))
            OSC_PUSH(arena, folders, on_path.at[i]);
    }
    return folders;
}

/* Git's GNU tar may come first on PATH, and it takes a drive for the name of a host. */
const char *osc_tar_program(osc_arena *arena)
{
    const char *path = osc_library_in_system(arena, "tar.exe");
    return path ? path : "tar";
}

osc_nvidia_file osc_nvidia_file_of(osc_arena *arena, const char *stem)
{
    bool has_width = !osc_among(stem, "nvJitLink nvinfer nvonnxparser");
    return (osc_nvidia_file){.start = osc_arena_printf(arena, "%s%s_", stem, has_width ? "64" : ""),
                             .ending = osc_among(stem, "nvrtc nvJitLink") ? "0_0.dll" : ".dll"};
}

/* From CUDA 13 on, the DLLs lie one folder deeper. */
void osc_nvidia_wheel_folders(osc_arena *arena, const char *part, osc_texts *folders)
{
    osc_find_files(arena, part, "bin", folders);
    osc_find_files(arena, part, "bin/x86_64", folders);
}

void osc_cuda_toolkit_folders(osc_arena *arena, int major, osc_texts *folders)
{
    const char *chosen = osc_environment_setting("CUDA_PATH");
    const char *programs = osc_environment_setting("ProgramFiles");
    osc_texts toolkits = {0};
    if (chosen)
        OSC_PUSH(arena, toolkits, chosen);
    if (programs)
        osc_find_files(arena, programs,
                       osc_arena_printf(arena, "NVIDIA GPU Computing Toolkit/CUDA/v%d.*", major),
                       &toolkits);
    for (size_t i = 0; i < toolkits.len; i++) {
        osc_find_files(arena, toolkits.at[i], "bin", folders);
        osc_find_files(arena, toolkits.at[i], "bin/x64", folders);
    }
    /* cuDNN's installer keeps a folder for each version of CUDA, and puts none on PATH. */
    osc_texts cudnn = {0};
    if (programs)
        osc_find_files(arena, programs, osc_arena_printf(arena, "NVIDIA/CUDNN/v*/bin/%d.*", major),
                       &cudnn);
    for (size_t i = 0; i < cudnn.len; i++) {
        OSC_PUSH(arena, *folders, cudnn.at[i]);
        osc_find_files(arena, cudnn.at[i], "x64", folders);
    }
}

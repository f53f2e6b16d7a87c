/* The usual places on Linux. */
#include "os/places.h"

#include "os/environment.h"
#include "os/file.h"

const osc_system_char *osc_path_for_system(osc_arena *arena, const char *path)
{
    (void)arena;
    return path;
}

const char *osc_path_from_system(osc_arena *arena, const osc_system_char *path)
{
    (void)arena;
    return path;
}

const char *osc_user_cache_folder(osc_arena *arena)
{
    const char *chosen = osc_environment_setting("XDG_CACHE_HOME");
    const char *home = osc_environment_setting("HOME");
    return chosen ? chosen : home ? osc_path_join(arena, home, ".cache") : NULL;
}

osc_texts osc_library_folders(osc_arena *arena, const char *stem)
{
    osc_texts folders = osc_path_list_split(arena, osc_environment_get("LD_LIBRARY_PATH"));
    osc_find_files(arena, "/usr", "local", &folders);
    osc_find_files(arena, "/usr", "lib/*-linux-gnu", &folders);
    osc_find_files(arena, "/opt", osc_arena_printf(arena, "%s*", stem), &folders);
    OSC_PUSH(arena, folders, "/usr");
    return folders;
}

const char *osc_tar_program(osc_arena *arena)
{
    (void)arena;
    return "tar";
}

osc_nvidia_file osc_nvidia_file_of(osc_arena *arena, const char *stem)
{
    return (osc_nvidia_file){.start = osc_arena_printf(arena, "lib%s.so.", stem), .ending = ""};
}

void osc_nvidia_wheel_folders(osc_arena *arena, const char *part, osc_texts *folders)
{
    osc_find_files(arena, part, "lib", folders);
}

void osc_cuda_toolkit_folders(osc_arena *arena, int major, osc_texts *folders)
{
    const char *home = osc_environment_setting("CUDA_HOME");
    if (home)
        osc_find_files(arena, home, "lib64", folders);
    osc_find_files(arena, "/usr/local", osc_arena_printf(arena, "cuda-%d*/lib64", major), folders);
}

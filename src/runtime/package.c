/* Knows the layouts of packages, and asks Python for its own. */
#include "runtime/package.h"

#include "base/units.h"
#include "os/file.h"

#include <stdlib.h>

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *osc_runtime_in_folder(osc_arena *arena, const char *folder)
{
    static const char *const places[] = {
        ".",
        "lib",
        "lib64",
        "capi",
        "onnxruntime/capi",
        "lib/python3*/site-packages/onnxruntime/capi",
#ifdef __aarch64__
        "bin/napi-v*/linux/arm64",
        "runtimes/linux-arm64/native",
#else
        "bin/napi-v*/linux/x64",
        "runtimes/linux-x64/native",
#endif
    };
    osc_texts found = {0};
    for (size_t i = 0; i < OSC_COUNT_OF(places); i++)
        osc_find_files(arena, folder, osc_arena_printf(arena, "%s/libonnxruntime.so*", places[i]),
                       &found);
    for (size_t i = 0; i < found.len; i++)
        if (osc_is_file(found.at[i]))
            return osc_real_path(arena, found.at[i]);
    return NULL;
}

const char *osc_cache_folder(osc_arena *arena, const char *kind)
{
    if (setting("ORTSCOPE_CACHE"))
        return osc_arena_printf(arena, "%s/%s", setting("ORTSCOPE_CACHE"), kind);
    if (setting("XDG_CACHE_HOME"))
        return osc_arena_printf(arena, "%s/ortscope/%s", setting("XDG_CACHE_HOME"), kind);
    return setting("HOME") ? osc_arena_printf(arena, "%s/.cache/ortscope/%s", setting("HOME"), kind)
                           : NULL;
}

const char *osc_python_package(osc_workspace *workspace, const char *name)
{
    /* Finds it without importing it, and never in the current folder. */
    static const char script[] = "import sys; sys.path[:] = filter(None, sys.path); "
                                 "import importlib.util as u; "
                                 "print(u.find_spec(sys.argv[1]).submodule_search_locations[0])";
    const char *argv[] = {"python3", "-B", "-W", "ignore", "-c", script, name, NULL};
    const char *line = osc_workspace_ask(workspace, argv, 20 * OSC_SECOND);
    return line && *line ? osc_str_copy(&workspace->arena, (osc_str){line, strlen(line) - 1})
                         : NULL;
}

static void split(osc_arena *arena, const char *text, const char *separator, osc_texts *out)
{
    for (const char *at = text; at && *(at += strspn(at, separator));) {
        osc_str part = {at, strcspn(at, separator)};
        OSC_PUSH(arena, *out, osc_str_copy(arena, part));
        at += part.len;
    }
}

osc_texts osc_python_sites(osc_workspace *workspace)
{
    static const char script[] = "import sys; print(*sys.path, sep='\\n')";
    const char *argv[] = {"python3", "-B", "-W", "ignore", "-c", script, NULL};
    osc_texts sites = {0};
    if (setting("VIRTUAL_ENV"))
        osc_find_files(&workspace->arena, setting("VIRTUAL_ENV"), "lib/python3*/site-packages",
                       &sites);
    split(&workspace->arena, osc_workspace_ask(workspace, argv, 20 * OSC_SECOND), "\n", &sites);
    return sites;
}

osc_texts osc_library_path_folders(osc_arena *arena)
{
    osc_texts folders = {0};
    split(arena, getenv("LD_LIBRARY_PATH"), ":;", &folders);
    return folders;
}

/* Knows the layouts of packages, and asks Python for its own. */
#include "runtime/package.h"

#include "base/units.h"
#include "os/environment.h"
#include "os/file.h"
#include "os/places.h"

const char *osc_runtime_in_folder(osc_arena *arena, const char *folder)
{
    static const char *const places[] = {
        ".",
        "lib",
        "lib64",
        "capi",
        "onnxruntime/capi",
        OSC_SITE_PACKAGES "/onnxruntime/capi",
        "bin/napi-v*/" OSC_NPM_SYSTEM "/" OSC_PACKAGE_PROCESSOR,
        "runtimes/" OSC_NUGET_SYSTEM "-" OSC_PACKAGE_PROCESSOR "/native",
        OSC_CONDA_LIBRARIES,
    };
    osc_texts found = {0};
    for (size_t i = 0; i < OSC_COUNT_OF(places); i++)
        osc_find_files(arena, folder,
                       osc_path_join(arena, places[i], OSC_LIBRARY_PATTERN("onnxruntime")), &found);
    for (size_t i = 0; i < found.len; i++)
        if (osc_is_file(found.at[i]))
            return osc_real_path(arena, found.at[i]);
    return NULL;
}

const char *osc_cache_folder(osc_arena *arena, const char *kind)
{
    const char *chosen = osc_environment_setting("ORTSCOPE_CACHE");
    if (chosen)
        return osc_path_join(arena, chosen, kind);
    const char *users = osc_user_cache_folder(arena);
    return users ? osc_path_join(arena, osc_path_join(arena, users, "ortscope"), kind) : NULL;
}

const char osc_pip_script[] = "import sys; sys.path[:] = filter(None, sys.path); import runpy; "
                              "runpy.run_module('pip', run_name='__main__', alter_sys=True)";

/* The lines that a script prints, as UTF-8 whatever the system's code page is. */
static osc_texts ask_python(osc_workspace *workspace, const char *script, const char *argument)
{
    const char *argv[] = {OSC_PYTHON, "-B", "-Xutf8", "-W", "ignore", "-c", script, argument, NULL};
    osc_texts lines = {0};
    for (const char *at = osc_workspace_ask(workspace, argv, 20 * OSC_SECOND);
         at && *(at += strspn(at, "\r\n"));) {
        osc_str line = {at, strcspn(at, "\r\n")};
        OSC_PUSH(&workspace->arena, lines, osc_str_copy(&workspace->arena, line));
        at += line.len;
    }
    return lines;
}

const char *osc_python_package(osc_workspace *workspace, const char *name)
{
    /* Finds it without importing it, and never in the current folder. */
    static const char script[] = "import sys; sys.path[:] = filter(None, sys.path); "
                                 "import importlib.util as u; "
                                 "print(u.find_spec(sys.argv[1]).submodule_search_locations[0])";
    osc_texts lines = ask_python(workspace, script, name);
    return lines.len ? lines.at[lines.len - 1] : NULL;
}

osc_texts osc_python_sites(osc_workspace *workspace)
{
    const char *environment = osc_environment_setting("VIRTUAL_ENV");
    osc_texts sites = {0};
    if (environment)
        osc_find_files(&workspace->arena, environment, OSC_SITE_PACKAGES, &sites);
    osc_texts own = ask_python(workspace, "import sys; print(*sys.path, sep='\\n')", NULL);
    for (size_t i = 0; i < own.len; i++)
        OSC_PUSH(&workspace->arena, sites, own.at[i]);
    return sites;
}

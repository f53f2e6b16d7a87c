/* Looks for ONNX Runtime where its packages put it. */
#include "runtime/runtimes.h"

#include "base/sort.h"
#include "base/version.h"
#include "io/file.h"
#include "os/environment.h"
#include "os/gpu.h"
#include "os/places.h"
#include "runtime/cuda_trouble.h"

#include <limits.h>

bool osc_is_release(const char *text)
{
    for (int part = 0; part < 3; part++) {
        size_t digits = strspn(text, "0123456789");
        if (!digits || digits > 4 || text[digits] != (part < 2 ? '.' : '\0'))
            return false;
        text += digits + 1;
    }
    return true;
}

static void add(osc_workspace *workspace, const char *path, const char *origin, osc_runtimes *out)
{
    for (size_t i = 0; path && i < out->len; i++)
        if (osc_same(out->at[i].path, path))
            return;
    if (path)
        OSC_PUSH(&workspace->arena, *out, (osc_runtime){.path = path, .origin = origin});
}

static void add_folder(osc_workspace *workspace, const char *folder, const char *origin,
                       osc_runtimes *out)
{
    if (folder && *folder)
        add(workspace, osc_runtime_in_folder(&workspace->arena, folder), origin, out);
}

static void add_system(osc_workspace *workspace, osc_runtimes *out)
{
    osc_texts folders = osc_library_folders(&workspace->arena, "onnxruntime");
    for (size_t i = 0; i < folders.len; i++)
        add_folder(workspace, folders.at[i], "system", out);
}

static bool is_newer(const void *context, uint32_t a, uint32_t b)
{
    const osc_texts *folders = context;
    return osc_version_compare(folders->at[a], folders->at[b]) > 0;
}

static void add_cache(osc_workspace *workspace, const char *ep, osc_runtimes *out)
{
    const char *cache = osc_release_cache(&workspace->arena, ep);
    osc_texts folders = {0};
    osc_ids order = {0};
    if (cache)
        osc_find_files(&workspace->arena, cache, "[0-9]*", &folders);
    for (uint32_t i = 0; i < folders.len; i++)
        OSC_PUSH(&workspace->arena, order, i);
    osc_sort_ids(&workspace->arena, &order, is_newer, &folders);
    for (size_t i = 0; i < order.len; i++)
        add_folder(workspace, folders.at[order.at[i]], "cache", out);
}

const char *osc_release_cache(osc_arena *arena, const char *ep)
{
    return osc_cache_folder(arena, osc_needs_gpu_build(ep) ? "runtimes-gpu" : "runtimes");
}

/* The downloads are large, so they are made only for a driver that can use them. */
static osc_status provide_for_gpu(osc_workspace *workspace, const char *release, const char *folder,
                                  osc_error *err)
{
    osc_arena *arena = &workspace->arena;
    int driver = workspace->only_installs ? INT_MAX : osc_cuda_driver_major();
    if (!osc_runtime_in_folder(arena, folder)) {
        if (!driver)
            return OSC_FAIL(err, OSC_RUNTIME,
                            "CUDA cannot load, since this machine has no NVIDIA driver "
                            "(" OSC_CUDA_DRIVER_LIBRARY
                            "), so ONNX Runtime %s for GPUs was not fetched; " OSC_DRIVER_ADVICE,
                            release);
        OSC_TRY(osc_gpu_runtime_fetch(workspace, release, folder, err));
    }
    const char *path = osc_runtime_in_folder(arena, folder);
    int major = path ? osc_cuda_major_of(arena, path) : 0;
    if (major && driver < major)
        return osc_cuda_driver_trouble(release, major, err);
    return major ? osc_cuda_libraries_fetch(workspace, path, major, err) : OSC_OK;
}

static osc_status add_release(osc_workspace *workspace, const char *release, const char *ep,
                              osc_runtimes *out, osc_error *err)
{
    if (osc_version_compare(release, OSC_OLDEST_RELEASE) < 0)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "ONNX Runtime %s is too old; the oldest supported release is 1.13.1",
                        release);
    const char *cache = osc_release_cache(&workspace->arena, ep);
    if (!cache)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "there is no home folder to keep ONNX Runtime %s in; set ORTSCOPE_CACHE",
                        release);
    const char *folder = osc_path_join(&workspace->arena, cache, release);
    if (osc_needs_gpu_build(ep))
        OSC_TRY(provide_for_gpu(workspace, release, folder, err));
    else if (!osc_runtime_in_folder(&workspace->arena, folder))
        OSC_TRY(osc_runtime_fetch(workspace, release, folder, err));
    add_folder(workspace, folder, "cache", out);
    return OSC_OK;
}

static osc_status add_choice(osc_workspace *workspace, const char *choice, const char *origin,
                             const char *ep, osc_runtimes *out, osc_error *err)
{
    if (osc_is_release(choice))
        return add_release(workspace, choice, ep, out, err);
    if (osc_is_file(choice)) {
        add(workspace, osc_real_path(&workspace->arena, choice), origin, out);
        return OSC_OK;
    }
    if (!osc_is_folder(choice))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s %s: no such file or folder; give a whole release number such as "
                        "1.24.3, or the path of " OSC_RUNTIME_LIBRARY,
                        origin, choice);
    const char *path = osc_runtime_in_folder(&workspace->arena, choice);
    if (!path)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s %s: holds no " OSC_RUNTIME_LIBRARY
                        ", which Python wheels before 1.19 lack; "
                        "give the release number instead, and it is fetched",
                        origin, choice);
    add(workspace, path, origin, out);
    return OSC_OK;
}

osc_status osc_runtime_resolve(osc_workspace *workspace, const char *choice, const char *flag,
                               const char *ep, const char **path, osc_error *err)
{
    osc_runtimes found = {0};
    OSC_TRY(add_choice(workspace, choice, flag, ep, &found, err));
    OSC_TRY(osc_arena_status(&workspace->arena, err));
    if (!found.len)
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s %s: its library has gone; try again", flag, choice);
    *path = found.at[0].path;
    return OSC_OK;
}

static osc_status add_installed(osc_workspace *workspace, osc_runtimes *out, osc_error *err)
{
    add_folder(workspace, osc_environment_setting("VIRTUAL_ENV"), "python", out);
    add_folder(workspace, osc_environment_setting("CONDA_PREFIX"), "conda", out);
    add_folder(workspace, osc_python_package(workspace, "onnxruntime"), "python", out);
    OSC_TRY(osc_task_check(workspace->task, err));
    add_system(workspace, out);
    add_cache(workspace, NULL, out);
    add_cache(workspace, "CUDA", out);
    return osc_arena_status(&workspace->arena, err);
}

osc_status osc_runtimes_list(osc_workspace *workspace, osc_runtimes *out, osc_error *err)
{
    if (osc_environment_setting("ORTSCOPE_ORT"))
        OSC_TRY(add_choice(workspace, osc_environment_setting("ORTSCOPE_ORT"), "ORTSCOPE_ORT", NULL,
                           out, err));
    return add_installed(workspace, out, err);
}

bool osc_runtime_suits(osc_arena *arena, const char *path, const char *ep)
{
    return !osc_needs_gpu_build(ep) || osc_gpu_provider_file(arena, path, ep);
}

static void put_suited_first(osc_arena *arena, const char *ep, osc_runtimes *runtimes)
{
    osc_runtimes sorted = {0};
    for (int suited = 1; suited >= 0; suited--)
        for (size_t i = 0; i < runtimes->len; i++)
            if (osc_runtime_suits(arena, runtimes->at[i].path, ep) == suited)
                OSC_PUSH(arena, sorted, runtimes->at[i]);
    *runtimes = sorted;
}

osc_status osc_runtimes_choose(osc_workspace *workspace, const char *choice, const char *ep,
                               osc_runtimes *out, osc_error *err)
{
    if (choice)
        OSC_TRY(add_choice(workspace, choice, "--ort", ep, out, err));
    else if (osc_environment_setting("ORTSCOPE_ORT"))
        OSC_TRY(add_choice(workspace, osc_environment_setting("ORTSCOPE_ORT"), "ORTSCOPE_ORT", ep,
                           out, err));
    else
        OSC_TRY(add_installed(workspace, out, err));
    put_suited_first(&workspace->arena, ep, out);
    OSC_TRY(osc_arena_status(&workspace->arena, err));
    if (!out->len)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "found no ONNX Runtime library; fetch one with `ortscope runtimes install "
                        "%s%s`, or name yours with --ort PATH",
                        OSC_PINNED_RELEASE, osc_needs_gpu_build(ep) ? " --ep cuda" : "");
    return OSC_OK;
}

/* Fetches Microsoft's builds with the user's own npm or pip, so that their mirrors, proxies and
 * checksums apply. Nothing in a package is run. npm goes first: it reaches back further, and its
 * builds include WebGPU. */
#include "runtime/runtimes.h"

#include "base/units.h"
#include "base/version.h"
#include "io/file.h"
#include "os/environment.h"
#include "os/places.h"
#include "os/process.h"

#define FETCH_TIMEOUT_NS (3600 * OSC_SECOND)

typedef struct {
    osc_workspace *workspace;
    const char *wheel;
    const char *release;   /* or, for pip, a range such as "~=13.0" */
    const char *other_way; /* for the user to take, if a whole wheel cannot be fetched */
    const char *work; /* beside the destination, so that the result can be renamed into place */
    osc_buf failures;
} fetch;

static bool run_tool(fetch *f, const char *label, const char *const *argv)
{
    osc_arena *arena = &f->workspace->arena;
    const char *env[] = {osc_arena_printf(arena, "TMPDIR=%s", f->work), NULL};
    osc_process_spec spec = {
        .argv = argv, .env = env, .output_path = osc_path_join(arena, f->work, "log")};
    bool exists = osc_program_exists(argv[0]);
    if (exists && osc_process_run(&spec, FETCH_TIMEOUT_NS, f->workspace->task))
        return true;
    osc_buf_printf(&f->failures, "\n  %s: %s", label,
                   exists ? osc_workspace_last_words(f->workspace, spec.output_path)
                          : "not installed");
    return false;
}

static const char *from_npm(fetch *f)
{
    osc_arena *arena = &f->workspace->arena;
    const char *pack[] = {"npm",
                          "pack",
                          osc_arena_printf(arena, "onnxruntime-node@%s", f->release),
                          "--ignore-scripts",
                          "--loglevel=error",
                          "--logs-max=0",
                          "--pack-destination",
                          f->work,
                          NULL};
    const char *unpack[] = {
        osc_tar_program(arena),
        "-xzf",
        osc_arena_printf(arena, "%s/onnxruntime-node-%s.tgz", f->work, f->release),
        "-C",
        f->work,
        OSC_TAR_PATTERNS_FOLLOW,
        "package/bin/*/" OSC_NPM_SYSTEM "/" OSC_PACKAGE_PROCESSOR "/" OSC_RUNTIME_FILES,
        NULL};
    if (!run_tool(f, "npm", pack) || !run_tool(f, "tar", unpack))
        return NULL;
    return osc_path_join(arena, f->work, "package");
}

static const char *from_pip(fetch *f)
{
    osc_arena *arena = &f->workspace->arena;
    const char *target = osc_path_join(arena, f->work, "wheel");
    bool is_range = !osc_is_digit(*f->release);
    /* The library is the same in every wheel, and 3.11 has the widest range of releases. */
    const char *install[] = {
        OSC_PYTHON,
        "-c",
        osc_pip_script,
        "install",
        "--quiet",
        "--no-deps",
        "--no-compile",
        "--only-binary=:all:",
        "--python-version=3.11",
        "--target",
        target,
        osc_arena_printf(arena, "%s%s%s", f->wheel, is_range ? "" : "==", f->release),
        NULL};
    return run_tool(f, "pip", install) ? target : NULL;
}

static osc_status install(fetch *f, const char *library, const char *destination, osc_error *err)
{
    osc_arena *arena = &f->workspace->arena;
    const char *staged = osc_path_join(arena, f->work, "staged");
    OSC_TRY(osc_folder_make(staged, err));
    osc_texts files = {0};
    osc_find_files(arena, osc_folder_of(arena, library), OSC_RUNTIME_FILES, &files);
    OSC_TRY(osc_arena_status(arena, err));
    int problem = 0;
    for (size_t i = 0; i < files.len && !problem; i++) {
        const char *name = osc_basename(files.at[i]);
        /* A package may hold the library under several names. */
        if (!osc_starts(name, OSC_RUNTIME_LIBRARY) || osc_same(name, osc_basename(library)))
            problem = osc_file_rename(files.at[i], osc_path_join(arena, staged, name));
    }
    if (!problem)
        problem = osc_file_rename(staged, destination);
    /* Losing the race to another ortscope is as good as winning it. */
    if (problem && !osc_runtime_in_folder(arena, destination))
        return OSC_FAIL(err, OSC_BAD_INPUT, "cannot create %s: %s; remove it and try again",
                        destination, strerror(problem));
    return OSC_OK;
}

static osc_status try_sources(fetch *f, const char *destination, osc_error *err)
{
    static const struct {
        const char *tool;
        const char *(*get)(fetch *);
    } sources[] = {{"npm", from_npm}, {"pip", from_pip}};
    for (size_t i = 0; i < OSC_COUNT_OF(sources); i++) {
        osc_task_progress(f->workspace->task, "fetching ONNX Runtime %s with %s", f->release,
                          sources[i].tool);
        const char *package = sources[i].get(f);
        OSC_TRY(osc_task_check(f->workspace->task, err));
        const char *library = package ? osc_runtime_in_folder(&f->workspace->arena, package) : NULL;
        if (library)
            return install(f, library, destination, err);
        if (package)
            osc_buf_printf(&f->failures, "\n  %s: its package has no C library", sources[i].tool);
    }
    return OSC_FAIL(err, OSC_RUNTIME,
                    "cannot fetch ONNX Runtime %s; check that this release exists and that npm or "
                    "pip works here, or name a library with --ort PATH%s",
                    f->release, osc_buf_string(&f->failures));
}

/* npm's packages hold no CUDA provider: they download it in an install script. */
static osc_status try_gpu(fetch *f, const char *destination, osc_error *err)
{
    bool has_library = osc_version_at_least(f->release, OSC_OLDEST_WHEEL);
    if (has_library)
        osc_task_tell(f->workspace->task,
                      "fetching ONNX Runtime %s for GPUs with pip (200 to 300 MB)", f->release);
    const char *package = has_library ? from_pip(f) : NULL;
    OSC_TRY(osc_task_check(f->workspace->task, err));
    const char *library = package ? osc_runtime_in_folder(&f->workspace->arena, package) : NULL;
    if (library)
        return install(f, library, destination, err);
    if (package || !has_library)
        osc_buf_text(&f->failures, "\n  pip: its wheel has no C library, as none has before 1.19");
    return OSC_FAIL(err, OSC_RUNTIME,
                    "cannot fetch a GPU build of ONNX Runtime %s; check that `pip index versions "
                    "onnxruntime-gpu` lists it, or unpack the onnxruntime-" OSC_NUGET_SYSTEM
                    "-x64-gpu "
                    "archive from its GitHub page, and name that folder with --ort, or with "
                    "bisect's --builds%s",
                    f->release, osc_buf_string(&f->failures));
}

/* The wheel is kept whole: genai's metadata says which ONNX Runtime it needs. */
static osc_status try_wheel(fetch *f, const char *destination, osc_error *err)
{
    osc_task_progress(f->workspace->task, "fetching %s %s with pip", f->wheel, f->release);
    const char *package = from_pip(f);
    OSC_TRY(osc_task_check(f->workspace->task, err));
    if (package && (osc_file_rename(package, destination) == 0 || osc_is_folder(destination)))
        return OSC_OK;
    return OSC_FAIL(
        err, OSC_RUNTIME,
        "cannot fetch %s %s; check that this release exists and that pip works here, or %s%s",
        f->wheel, f->release, f->other_way, osc_buf_string(&f->failures));
}

static osc_status fetch_beside(fetch f, const char *destination,
                               osc_status (*attempt)(fetch *, const char *, osc_error *),
                               osc_error *err)
{
    f.failures.arena = &f.workspace->arena;
    const char *cache = osc_folder_of(&f.workspace->arena, destination);
    OSC_TRY(osc_folder_make(cache, err));
    OSC_TRY(osc_folder_make_temporary(&f.workspace->arena, cache, &f.work, err));
    osc_status status = attempt(&f, destination, err);
    osc_folder_remove(f.work);
    return status;
}

osc_status osc_runtime_fetch(osc_workspace *workspace, const char *release, const char *destination,
                             osc_error *err)
{
    return fetch_beside((fetch){.workspace = workspace, .wheel = "onnxruntime", .release = release},
                        destination, try_sources, err);
}

osc_status osc_gpu_runtime_fetch(osc_workspace *workspace, const char *release,
                                 const char *destination, osc_error *err)
{
    return fetch_beside(
        (fetch){.workspace = workspace, .wheel = "onnxruntime-gpu", .release = release},
        destination, try_gpu, err);
}

osc_status osc_genai_fetch(osc_workspace *workspace, const char *wheel, const char *release,
                           const char *destination, osc_error *err)
{
    return fetch_beside((fetch){.workspace = workspace,
                                .wheel = wheel,
                                .release = release,
                                .other_way = "name a library with --genai PATH"},
                        destination, try_wheel, err);
}

osc_status osc_tokenizers_fetch(osc_workspace *workspace, const char *release,
                                const char *destination, osc_error *err)
{
    return fetch_beside((fetch){.workspace = workspace,
                                .wheel = "tokenizers",
                                .release = release,
                                .other_way = "pass --prompt-ids"},
                        destination, try_wheel, err);
}

osc_status osc_cuda_libraries_fetch(osc_workspace *workspace, const char *runtime_path, int major,
                                    osc_error *err)
{
    osc_arena *arena = &workspace->arena;
    osc_cuda_libraries all = osc_cuda_libraries_find(workspace, runtime_path, major);
    OSC_ARRAY(osc_cuda_library) wanted = {0};
    osc_buf packages = {.arena = arena};
    int megabytes = 0;
    for (size_t i = 0; i < all.libraries.len; i++) {
        osc_cuda_library library = all.libraries.at[i];
        if (library.path || !library.megabytes ||
            osc_among(library.package, osc_buf_string(&packages)) ||
            osc_is_folder(osc_cuda_package_folder(arena, major, library.package)))
            continue;
        OSC_PUSH(arena, wanted, library);
        osc_buf_join(&packages, " ", library.package);
        megabytes += library.megabytes;
    }
    if (wanted.len)
        osc_task_tell(workspace->task,
                      "fetching what this machine lacks of CUDA %d with pip (about %d MB, once for "
                      "all releases): %s",
                      major, megabytes, osc_buf_string(&packages));
    for (size_t i = 0; i < wanted.len; i++)
        OSC_TRY(fetch_beside(
            (fetch){.workspace = workspace,
                    .wheel = wanted.at[i].package,
                    .release = wanted.at[i].version,
                    .other_way = "put its libraries on " OSC_LIBRARY_PATH_VARIABLE},
            osc_cuda_package_folder(arena, major, wanted.at[i].package), try_wheel, err));
    return osc_arena_status(arena, err);
}

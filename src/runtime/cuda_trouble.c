/* Recognises the wording of the system's loader, of ORT, and of CUDA's own errors. */
#include "runtime/cuda_trouble.h"

#include "os/conventions.h"
#include "os/gpu.h"

#include <stdlib.h>

/* What to suggest to someone who has one CUDA and not the other. */
static const struct {
    int major, least_driver;
    const char *release; /* the newest on PyPI that is built for it */
} generations[] = {{12, 525, "1.26.0"}, {13, 580, "1.32.0"}};

osc_status osc_cuda_driver_trouble(const char *version, int major, osc_error *err)
{
    int driver = osc_cuda_driver_major();
    if (!driver)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "CUDA cannot load in ONNX Runtime %s, since this machine has no NVIDIA "
                        "driver (" OSC_CUDA_DRIVER_LIBRARY "); " OSC_DRIVER_ADVICE,
                        version);
    osc_error_set(err,
                  "CUDA cannot load in ONNX Runtime %s, since the NVIDIA driver is too old for "
                  "this build's CUDA %d; update the driver",
                  version, major);
    for (size_t i = 0; i < OSC_COUNT_OF(generations); i++)
        if (generations[i].major == major && driver < major)
            osc_error_set(err, "%s to %d or later", err->message, generations[i].least_driver);
    for (size_t i = 0; i < OSC_COUNT_OF(generations); i++)
        if (generations[i].major == driver && driver < major)
            osc_error_set(err, "%s, or pass --ort %s, which is built for the driver's CUDA %d",
                          err->message, generations[i].release, driver);
    return OSC_RUNTIME;
}

static bool says_any(const char *words, const char *const *signs)
{
    for (; *signs; signs++)
        if (strstr(words, *signs))
            return true;
    return false;
}

#define SAYS(words, ...) says_any((words), (const char *const[]){__VA_ARGS__, NULL})

static bool is_not_found(osc_arena *arena, const char *words, const char *name)
{
    /* The words of Linux's loader, and those of ORT on Windows. */
    return strstr(words, osc_arena_printf(arena, "%s: cannot open shared object", name)) ||
           strstr(words, osc_arena_printf(arena, "%s\" which is missing", name));
}

/* ORT loads these three only when a node needs them, and has its own words for their absence. */
static bool is_unavailable(const char *words, const char *title)
{
    if (osc_same(title, "cuDNN"))
        return SAYS(words, "cuDNN is unavailable", "cuDNN is not available",
                    "cuDNN library was not");
    if (osc_same(title, "cuFFT"))
        return SAYS(words, "cuFFT is unavailable", "cuFFT library was not");
    return osc_same(title, "NVRTC") && SAYS(words, "NVRTC library could not be loaded");
}

/* Installs `first`, and with one of CUDA's libraries all the others that are missing too. */
static const char *install_command(osc_arena *arena, const osc_cuda_libraries *cuda,
                                   const osc_cuda_library *first)
{
    osc_buf command = {.arena = arena};
    osc_buf_text(&command, "pip install");
    for (size_t i = 0; i < cuda->libraries.len; i++) {
        const osc_cuda_library *library = &cuda->libraries.at[i];
        const char *word = osc_arena_printf(arena, " \"%s%s\"", library->package, library->version);
        if ((library == first || (!library->path && library->megabytes && first->megabytes)) &&
            !strstr(osc_buf_string(&command), word))
            osc_buf_text(&command, word);
    }
    return osc_buf_string(&command);
}

static osc_status lacks_library(osc_workspace *workspace, const osc_cuda_failure *f, size_t index,
                                osc_error *err)
{
    const osc_cuda_library *library = &f->cuda->libraries.at[index];
    const char *command = install_command(&workspace->arena, f->cuda, library);
    if (library->path)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "%s is damaged or incomplete: ONNX Runtime %s cannot use %s; install it "
                        "again, as with `%s --force-reinstall`",
                        library->title, f->version, library->path, command);
    for (size_t i = 0; i < OSC_COUNT_OF(generations); i++) {
        int major = generations[i].major;
        if (major == f->cuda->major)
            continue;
        osc_cuda_libraries other = osc_cuda_libraries_find(workspace, f->runtime_path, major);
        if (index < other.libraries.len && other.libraries.at[index].path)
            return OSC_FAIL(err, OSC_RUNTIME,
                            "the CUDA version is wrong: ONNX Runtime %s is built for CUDA %d, but "
                            "this machine has %s only for CUDA %d (%s); run `%s`, or pass --ort "
                            "%s, which is built for CUDA %d",
                            f->version, f->cuda->major, library->title, major,
                            other.libraries.at[index].path, command, generations[i].release, major);
    }
    return OSC_FAIL(err, OSC_RUNTIME,
                    "%s is missing: ONNX Runtime %s cannot load %s for CUDA %d; run `%s`, or put "
                    "its folder on " OSC_LIBRARY_PATH_VARIABLE,
                    library->title, f->version, library->name, f->cuda->major, command);
}

static osc_status library_trouble(osc_workspace *workspace, const osc_cuda_failure *f,
                                  osc_error *err)
{
    bool lacks_part = SAYS(f->words, "Cannot load symbol cudnn", "SUBLIBRARY_LOADING_FAILED",
                           "SUBLIBRARY_VERSION_MISMATCH");
    for (size_t i = 0; i < f->cuda->libraries.len; i++) {
        const osc_cuda_library *library = &f->cuda->libraries.at[i];
        /* The loader starts its complaint about a file that it has found with the file's path. */
        bool is_unfit = library->path && strstr(f->words, osc_arena_printf(&workspace->arena,
                                                                           "/%s: ", library->name));
        /* With enable_cudnn=0 the words begin alike, and the user's own option is the cause. */
        bool is_absent = is_unavailable(f->words, library->title) &&
                         (!library->path || strstr(f->words, "dlopen failed"));
        if (is_not_found(&workspace->arena, f->words, library->name) || is_unfit || is_absent ||
            (lacks_part && osc_same(library->title, "cuDNN")))
            return lacks_library(workspace, f, i, err);
    }
    return OSC_OK;
}

static osc_status device_trouble(osc_arena *arena, const osc_cuda_failure *f, osc_error *err)
{
    if (is_not_found(arena, f->words, OSC_CUDA_DRIVER_LIBRARY) ||
        SAYS(f->words, "CUDA failure 34:", "CUDA failure 35:", "CUDA failure 36:",
             "driver version is insufficient", "compiled with an unsupported toolchain"))
        return osc_cuda_driver_trouble(f->version, f->cuda->major, err);
    static const struct {
        const char *number, *text, *meaning;
    } known[] = {
        {"100", "no CUDA-capable device is detected",
         "the driver finds no GPU; check that `nvidia-smi` lists one, and that "
         "CUDA_VISIBLE_DEVICES does not hide it"},
        {"101", "Invalid device ID",
         "there is no GPU with this device_id; `nvidia-smi -L` lists them, from 0"},
        {"46", "busy or unavailable",
         "the GPU is busy, or admits only one process; `nvidia-smi` shows its compute mode and who "
         "is using it"},
        {"209", "no kernel image is available",
         "this build has no kernels for this model of GPU; try another release with --ort"},
        {"803", "unsupported display driver",
         "the driver's library and its kernel module differ in version; restart the machine, or "
         "take the other " OSC_CUDA_DRIVER_LIBRARY " off " OSC_LIBRARY_PATH_VARIABLE},
    };
    for (size_t i = 0; i < OSC_COUNT_OF(known); i++)
        if (SAYS(f->words, osc_arena_printf(arena, "CUDA failure %s:", known[i].number),
                 known[i].text))
            return OSC_FAIL(err, OSC_RUNTIME, "CUDA cannot run in ONNX Runtime %s, since %s",
                            f->version, known[i].meaning);
    return OSC_OK;
}

static osc_status memory_trouble(const osc_cuda_failure *f, osc_error *err)
{
    if (SAYS(f->words, "Available memory of "))
        return OSC_FAIL(err, OSC_RUNTIME,
                        "device memory ran out while %s %s, at the limit that gpu_mem_limit sets; "
                        "raise it, or leave that option out",
                        f->doing, f->model);
    if (!SAYS(f->words, "Failed to allocate memory for requested buffer",
              "CUDA failure 2:", "out of memory", "_ALLOC_FAILED", "_DEVICE_ALLOCATION_FAILED"))
        return OSC_OK;
    return OSC_FAIL(err, OSC_RUNTIME,
                    "device memory ran out while %s %s; see with `nvidia-smi` what else holds "
                    "some, or use %s",
                    f->doing, f->model,
                    osc_same(f->doing, "loading") ? "a model with smaller weights, such as float16"
                                                  : "a smaller batch or a shorter sequence");
}

osc_status osc_cuda_trouble(osc_workspace *workspace, const osc_cuda_failure *failure,
                            osc_error *err)
{
    if (library_trouble(workspace, failure, err) == OSC_OK &&
        device_trouble(&workspace->arena, failure, err) == OSC_OK &&
        memory_trouble(failure, err) == OSC_OK)
        return OSC_OK;
    return OSC_FAIL(err, OSC_RUNTIME, "%s\n  ONNX Runtime says: %s", err->message, failure->words);
}

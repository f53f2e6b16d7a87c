/* A worker is given the folders and not the libraries themselves. It then loads only what its model
 * needs, and cuDNN and NVRTC find their own parts, which they too load by name. */
#include "runtime/cuda_libraries.h"

#include "base/provider.h"
#include "os/file.h"
#include "os/library.h"
#include "runtime/package.h"

#include <stdlib.h>

enum { FOLLOWS_CUDA = -1, ONE_BEHIND_CUDA = -2 };

/* From CUDA 13 on, the packages of CUDA's own parts have lost their suffix, such as "-cu12". */
static const struct {
    const char *stem, *title, *package;
    int number;        /* in the file's name, which also is the package's major version */
    bool keeps_suffix; /* in the package's name */
    int megabytes[2];  /* for CUDA 12, and later */
} known[] = {
    {"libcudart", "the CUDA runtime", "nvidia-cuda-runtime", FOLLOWS_CUDA, false, {3, 3}},
    {"libcublas", "cuBLAS", "nvidia-cublas", FOLLOWS_CUDA, false, {580, 400}},
    {"libcublasLt", "cuBLAS", "nvidia-cublas", FOLLOWS_CUDA, false, {580, 400}},
    {"libcurand", "cuRAND", "nvidia-curand", 10, false, {70, 80}},
    {"libcufft", "cuFFT", "nvidia-cufft", ONE_BEHIND_CUDA, false, {200, 170}},
    {"libnvJitLink", "nvJitLink", "nvidia-nvjitlink", FOLLOWS_CUDA, false, {40, 50}},
    {"libnvrtc", "NVRTC", "nvidia-cuda-nvrtc", FOLLOWS_CUDA, false, {90, 60}},
    {"libcudnn", "cuDNN", "nvidia-cudnn", 9, true, {720, 500}},
    {"libnvinfer", "TensorRT", "tensorrt", 10, true, {0, 0}},
    {"libnvonnxparser", "TensorRT", "tensorrt", 10, true, {0, 0}},
};

bool osc_needs_gpu_build(const char *ep)
{
    return ep && osc_among(osc_provider_append_name(ep), "CUDA TensorRT");
}

const char *osc_gpu_provider_file(osc_arena *arena, const char *runtime_path, const char *ep)
{
    const char *path = osc_arena_printf(arena, "%s/libonnxruntime_providers_%s.so",
                                        osc_folder_of(arena, runtime_path),
                                        osc_same_provider(ep, "CUDA") ? "cuda" : "tensorrt");
    return osc_is_file(path) ? path : NULL;
}

/* The number with which the build's providers are linked to a library, or else `usual`. */
static int linked_number(osc_arena *arena, const char *runtime_path, const char *stem, int usual)
{
    static const char *const providers[] = {"CUDA", "TensorRT"};
    const char *prefix = osc_arena_printf(arena, "%s.so.", stem);
    osc_texts names = {0};
    for (size_t i = 0; i < OSC_COUNT_OF(providers); i++) {
        const char *file = osc_gpu_provider_file(arena, runtime_path, providers[i]);
        if (file)
            osc_library_needs(arena, file, &names);
    }
    for (size_t i = 0; i < names.len; i++)
        if (osc_starts(names.at[i], prefix))
            return (int)strtol(names.at[i] + strlen(prefix), NULL, 10);
    return usual;
}

int osc_cuda_major_of(osc_arena *arena, const char *runtime_path)
{
    return linked_number(arena, runtime_path, "libcublas", 0);
}

const char *osc_cuda_package_folder(osc_arena *arena, int major, const char *package)
{
    const char *cache = osc_cache_folder(arena, "cuda");
    return cache ? osc_arena_printf(arena, "%s/%d/%s", cache, major, package) : NULL;
}

typedef struct {
    const char *path; /* NULL stands for the system's folders */
    bool is_users;    /* on LD_LIBRARY_PATH */
    bool is_used;
} place;

typedef struct {
    osc_arena *arena;
    int major;
    OSC_ARRAY(place) places;
    size_t beside_wheel; /* how many of the first places are */
} search;

static bool has_file(osc_arena *arena, const char *folder, const char *pattern)
{
    osc_texts found = {0};
    osc_find_files(arena, folder, pattern, &found);
    return found.len > 0;
}

/* cuDNN, cuRAND and TensorRT have the same file names for every CUDA, so only pip's record of the
 * package tells which one they are for. */
static bool is_for_other_cuda(const search *s, const char *site, const char *package)
{
    return has_file(s->arena, site, osc_arena_printf(s->arena, "%s_cu[0-9]*-info", package)) &&
           !has_file(s->arena, site,
                     osc_arena_printf(s->arena, "%s_cu%d*-info", package, s->major));
}

/* LD_LIBRARY_PATH cannot name a folder that has one of its separators. */
static void add_folder(search *s, const char *folder)
{
    if (!strpbrk(folder, ":;"))
        OSC_PUSH(s->arena, s->places, (place){.path = folder});
}

static void add_matches(search *s, const char *folder, const char *pattern)
{
    osc_texts found = {0};
    if (folder && *folder)
        osc_find_files(s->arena, folder, pattern, &found);
    for (size_t i = 0; i < found.len; i++)
        add_folder(s, found.at[i]);
}

/* CUDA 13's wheels share nvidia/cu13/lib. The others each have nvidia/PART/lib. */
static void add_site(search *s, const char *site)
{
    osc_texts parts = {0};
    osc_find_files(s->arena, site, "nvidia/*", &parts);
    for (size_t i = 0; i < parts.len; i++) {
        const char *part = osc_basename(parts.at[i]);
        bool is_shared = osc_starts(part, "cu") && osc_is_digit(part[2]);
        if (is_shared ? strtol(part + 2, NULL, 10) == s->major
                      : !is_for_other_cuda(s, site, osc_arena_printf(s->arena, "nvidia_%s", part)))
            add_matches(s, parts.at[i], "lib");
    }
    if (!is_for_other_cuda(s, site, "tensorrt"))
        add_matches(s, site, "tensorrt_libs");
    add_matches(s, site, "torch/lib");
}

static void list_places(search *s, osc_workspace *workspace, const char *runtime_path)
{
    osc_arena *arena = s->arena;
    const char *folder = osc_folder_of(arena, runtime_path);
    if (osc_ends(folder, "/onnxruntime/capi"))
        add_site(s, osc_folder_of(arena, osc_folder_of(arena, folder)));
    s->beside_wheel = s->places.len;
    osc_texts users = osc_library_path_folders(arena), sites = osc_python_sites(workspace);
    for (size_t i = 0; i < users.len; i++)
        OSC_PUSH(arena, s->places, (place){.path = users.at[i], .is_users = true});
    for (size_t i = 0; i < sites.len; i++)
        add_site(s, sites.at[i]);
    OSC_PUSH(arena, s->places, (place){0});
    add_matches(s, getenv("CONDA_PREFIX"), "lib");
    add_matches(s, getenv("CUDA_HOME"), "lib64");
    add_matches(s, "/usr/local", osc_arena_printf(arena, "cuda-%d*/lib64", s->major));
    add_matches(s, osc_cuda_package_folder(arena, s->major, ""), "nvidia*/nvidia/*/lib");
}

/* Returns the place that has the library, or NULL. */
static const place *locate(search *s, osc_cuda_library *library)
{
    const char *name = library->name;
    for (place *at = s->places.at; at < s->places.at + s->places.len; at++) {
        const char *path = at->path ? osc_arena_printf(s->arena, "%s/%s", at->path, name)
                                    : osc_library_in_system(s->arena, name);
        if (path && osc_is_file(path)) {
            at->is_used = true;
            library->path = path;
            return at;
        }
    }
    return NULL;
}

static const char *search_path_of(const search *s)
{
    osc_buf joined = {.arena = s->arena};
    bool differs = false;
    for (const place *at = s->places.at; at < s->places.at + s->places.len; at++) {
        if (!at->path || !(at->is_used || at->is_users))
            continue;
        /* A worker may change its folder before a library is loaded. */
        const char *real = osc_real_path(s->arena, at->path);
        osc_buf_join(&joined, ":", real && !strpbrk(real, ":;") ? real : at->path);
        differs |= !at->is_users;
    }
    return differs ? osc_buf_string(&joined) : NULL;
}

osc_cuda_libraries osc_cuda_libraries_find(osc_workspace *workspace, const char *runtime_path,
                                           int major)
{
    osc_arena *arena = &workspace->arena;
    search s = {.arena = arena, .major = major};
    list_places(&s, workspace, runtime_path);
    bool is_builds = major == osc_cuda_major_of(arena, runtime_path);
    const char *suffix = osc_arena_printf(arena, "-cu%d", major);
    osc_cuda_libraries all = {.major = major, .lie_beside_wheel = true};
    for (size_t i = 0; i < OSC_COUNT_OF(known); i++) {
        int number = known[i].number == FOLLOWS_CUDA      ? major
                     : known[i].number == ONE_BEHIND_CUDA ? major - 1
                                                          : known[i].number;
        if (is_builds)
            number = linked_number(arena, runtime_path, known[i].stem, number);
        osc_cuda_library library = {
            .name = osc_arena_printf(arena, "%s.so.%d", known[i].stem, number),
            .title = known[i].title,
            .package = osc_arena_printf(arena, "%s%s", known[i].package,
                                        known[i].keeps_suffix || major < 13 ? suffix : ""),
            .version = osc_arena_printf(arena, "~=%d.0", number),
            .megabytes = known[i].megabytes[major > 12]};
        const place *found = locate(&s, &library);
        if (found && found->path && !found->is_users && library.megabytes)
            all.lie_beside_wheel &= found < s.places.at + s.beside_wheel;
        OSC_PUSH(arena, all.libraries, library);
    }
    all.search_path = search_path_of(&s);
    return all;
}

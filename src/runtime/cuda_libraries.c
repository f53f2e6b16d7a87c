/* A worker is given the folders and not the libraries themselves. It then loads only what its model
 * needs, and cuDNN and NVRTC find their own parts, which they too load by name. */
#include "runtime/cuda_libraries.h"

#include "base/provider.h"
#include "os/environment.h"
#include "os/file.h"
#include "os/library.h"
#include "os/places.h"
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
    {"cudart", "the CUDA runtime", "nvidia-cuda-runtime", FOLLOWS_CUDA, false, {3, 3}},
    {"cublas", "cuBLAS", "nvidia-cublas", FOLLOWS_CUDA, false, {580, 400}},
    {"cublasLt", "cuBLAS", "nvidia-cublas", FOLLOWS_CUDA, false, {580, 400}},
    {"curand", "cuRAND", "nvidia-curand", 10, false, {70, 80}},
    {"cufft", "cuFFT", "nvidia-cufft", ONE_BEHIND_CUDA, false, {200, 170}},
    {"nvJitLink", "nvJitLink", "nvidia-nvjitlink", FOLLOWS_CUDA, false, {40, 50}},
    {"nvrtc", "NVRTC", "nvidia-cuda-nvrtc", FOLLOWS_CUDA, false, {90, 60}},
    {"cudnn", "cuDNN", "nvidia-cudnn", 9, true, {720, 500}},
    {"nvinfer", "TensorRT", "tensorrt", 10, true, {0, 0}},
    {"nvonnxparser", "TensorRT", "tensorrt", 10, true, {0, 0}},
};

bool osc_needs_gpu_build(const char *ep)
{
    return ep && osc_among(osc_provider_append_name(ep), "CUDA TensorRT");
}

const char *osc_gpu_provider_file(osc_arena *arena, const char *runtime_path, const char *ep)
{
    const char *path = osc_path_beside(arena, runtime_path,
                                       osc_same_provider(ep, "CUDA")
                                           ? OSC_LIBRARY_FILE("onnxruntime_providers_cuda")
                                           : OSC_LIBRARY_FILE("onnxruntime_providers_tensorrt"));
    return osc_is_file(path) ? path : NULL;
}

/* The number with which the build's providers are linked to a library, or else `usual`. */
static int linked_number(osc_arena *arena, const char *runtime_path, const char *stem, int usual)
{
    static const char *const providers[] = {"CUDA", "TensorRT"};
    osc_nvidia_file name = osc_nvidia_file_of(arena, stem);
    osc_texts names = {0};
    for (size_t i = 0; i < OSC_COUNT_OF(providers); i++) {
        const char *file = osc_gpu_provider_file(arena, runtime_path, providers[i]);
        if (file)
            osc_library_needs(arena, file, &names);
    }
    for (size_t i = 0; i < names.len; i++) {
        const char *linked = names.at[i];
        if (!osc_starts(linked, name.start) || !osc_ends(linked, name.ending))
            continue;
        /* An ending may start with a digit. */
        linked = osc_str_copy(arena, (osc_str){linked, strlen(linked) - strlen(name.ending)});
        if (osc_starts(linked, name.start))
            return (int)strtol(linked + strlen(name.start), NULL, 10);
    }
    return usual;
}

int osc_cuda_major_of(osc_arena *arena, const char *runtime_path)
{
    return linked_number(arena, runtime_path, "cublas", 0);
}

const char *osc_cuda_package_folder(osc_arena *arena, int major, const char *package)
{
    const char *cache = osc_cache_folder(arena, "cuda");
    return cache ? osc_arena_printf(arena, "%s/%d/%s", cache, major, package) : NULL;
}

typedef struct {
    const char *path; /* NULL stands for the system's folders */
    bool is_users;    /* in OSC_LIBRARY_PATH_VARIABLE */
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

/* The variable cannot name a folder that has one of its separators. */
static void add_folders(search *s, const osc_texts *folders)
{
    for (size_t i = 0; i < folders->len; i++)
        if (!strpbrk(folders->at[i], OSC_LIST_SEPARATORS))
            OSC_PUSH(s->arena, s->places, (place){.path = folders->at[i]});
}

static osc_texts matches(const search *s, const char *folder, const char *pattern)
{
    osc_texts found = {0};
    if (folder && *folder)
        osc_find_files(s->arena, folder, pattern, &found);
    return found;
}

static void add_matches(search *s, const char *folder, const char *pattern)
{
    osc_texts found = matches(s, folder, pattern);
    add_folders(s, &found);
}

static void add_wheel_part(search *s, const char *part)
{
    osc_texts found = {0};
    osc_nvidia_wheel_folders(s->arena, part, &found);
    add_folders(s, &found);
}

/* CUDA 13's wheels share nvidia/cu13. The others each have nvidia/PART. */
static void add_site(search *s, const char *site)
{
    osc_texts parts = {0};
    osc_find_files(s->arena, site, "nvidia/*", &parts);
    for (size_t i = 0; i < parts.len; i++) {
        const char *part = osc_basename(parts.at[i]);
        bool is_shared = osc_starts(part, "cu") && osc_is_digit(part[2]);
        if (is_shared ? strtol(part + 2, NULL, 10) == s->major
                      : !is_for_other_cuda(s, site, osc_arena_printf(s->arena, "nvidia_%s", part)))
            add_wheel_part(s, parts.at[i]);
    }
    if (!is_for_other_cuda(s, site, "tensorrt"))
        add_matches(s, site, "tensorrt_libs");
    add_matches(s, site, "torch/lib");
}

static void list_places(search *s, osc_workspace *workspace, const char *runtime_path)
{
    osc_arena *arena = s->arena;
    const char *folder = osc_folder_of(arena, runtime_path);
    if (osc_path_ends(folder, "/onnxruntime/capi"))
        add_site(s, osc_folder_of(arena, osc_folder_of(arena, folder)));
    s->beside_wheel = s->places.len;
    osc_texts users = osc_path_list_split(arena, osc_environment_get(OSC_LIBRARY_PATH_VARIABLE));
    osc_texts sites = osc_python_sites(workspace);
    for (size_t i = 0; i < users.len; i++)
        OSC_PUSH(arena, s->places, (place){.path = users.at[i], .is_users = true});
    for (size_t i = 0; i < sites.len; i++)
        add_site(s, sites.at[i]);
    OSC_PUSH(arena, s->places, (place){0});
    add_matches(s, osc_environment_get("CONDA_PREFIX"), OSC_CONDA_LIBRARIES);
    osc_texts toolkits = {0};
    osc_cuda_toolkit_folders(arena, s->major, &toolkits);
    add_folders(s, &toolkits);
    osc_texts fetched =
        matches(s, osc_cuda_package_folder(arena, s->major, ""), "nvidia*/nvidia/*");
    for (size_t i = 0; i < fetched.len; i++)
        add_wheel_part(s, fetched.at[i]);
}

/* Returns the place that has the library, or NULL. */
static const place *locate(search *s, osc_cuda_library *library)
{
    const char *name = library->name;
    for (place *at = s->places.at; at < s->places.at + s->places.len; at++) {
        const char *path = at->path ? osc_path_join(s->arena, at->path, name)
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
        osc_buf_join(&joined, (char[]){*OSC_LIST_SEPARATORS, '\0'},
                     real && !strpbrk(real, OSC_LIST_SEPARATORS) ? real : at->path);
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
        osc_nvidia_file file = osc_nvidia_file_of(arena, known[i].stem);
        osc_cuda_library library = {
            .name = osc_arena_printf(arena, "%s%d%s", file.start, number, file.ending),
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

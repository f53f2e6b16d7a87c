/* Looks for genai's library where its wheel puts it. */
#include "runtime/genai.h"

#include "base/version.h"
#include "io/file.h"
#include "os/environment.h"

#define GENAI_LIBRARY OSC_LIBRARY_FILE("onnxruntime-genai")

static const char *library_in(osc_arena *arena, const char *folder)
{
    static const char *const places[] = {".", "lib", "onnxruntime_genai",
                                         OSC_SITE_PACKAGES "/onnxruntime_genai"};
    osc_texts found = {0};
    for (size_t i = 0; folder && *folder && i < OSC_COUNT_OF(places); i++)
        osc_find_files(arena, folder, osc_path_join(arena, places[i], GENAI_LIBRARY), &found);
    return found.len ? osc_real_path(arena, found.at[0]) : NULL;
}

static const char *release_after(osc_arena *arena, const char *text, const char *marker)
{
    const char *at = strstr(text, marker);
    if (!at)
        return NULL;
    at += strcspn(at, "0123456789\r");
    return osc_is_digit(*at) ? osc_str_copy(arena, (osc_str){at, strspn(at, "0123456789.")}) : NULL;
}

static void read_metadata(osc_arena *arena, osc_genai_build *build)
{
    osc_texts found = {0};
    osc_find_files(arena, osc_folder_of(arena, build->path),
                   "../onnxruntime_genai*.dist-info/METADATA", &found);
    osc_str bytes;
    osc_error ignored;
    if (found.len != 1 || osc_file_map(found.at[0], SIZE_MAX, &bytes, &ignored) != OSC_OK)
        return;
    const char *text = osc_str_copy(arena, bytes);
    osc_file_unmap(bytes);
    build->version = release_after(arena, text, "\nVersion: ");
    build->least_ort = release_after(arena, text, "\nRequires-Dist: onnxruntime");
}

/* The wheel for CUDA has the same library as the other, and one more beside it. */
static const char *if_suited(osc_arena *arena, const char *path, const char *ep)
{
    if (!path || !osc_needs_gpu_build(ep))
        return path;
    const char *cuda = osc_path_beside(arena, path, OSC_LIBRARY_FILE("onnxruntime-genai-cuda"));
    return osc_is_file(cuda) ? path : NULL;
}

static const char *installed(osc_workspace *workspace, const char *ep)
{
    osc_arena *arena = &workspace->arena;
    const char *path = if_suited(arena, library_in(arena, osc_environment_get("VIRTUAL_ENV")), ep);
    if (path)
        return path;
    return if_suited(arena, library_in(arena, osc_python_package(workspace, "onnxruntime_genai")),
                     ep);
}

osc_status osc_genai_choose(osc_workspace *workspace, const char *choice, const char *ep,
                            osc_genai_build *out, osc_error *err)
{
    osc_arena *arena = &workspace->arena;
    *out = (osc_genai_build){0};
    if (!choice) {
        out->path = installed(workspace, ep);
        choice = OSC_PINNED_GENAI;
    }
    bool for_gpu = osc_needs_gpu_build(ep);
    const char *cache = osc_cache_folder(arena, for_gpu ? "genai-gpu" : "genai");
    if (!out->path && osc_is_release(choice) && cache) {
        const char *folder = osc_path_join(arena, cache, choice);
        if (!library_in(arena, folder))
            OSC_TRY(osc_genai_fetch(workspace,
                                    for_gpu ? "onnxruntime-genai-cuda" : "onnxruntime-genai",
                                    choice, folder, err));
        out->path = library_in(arena, folder);
    } else if (!out->path) {
        out->path = osc_is_file(choice) ? osc_real_path(arena, choice) : library_in(arena, choice);
    }
    if (!out->path)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "--genai %s: found no " GENAI_LIBRARY
                        "; give its path, or a release such as %s",
                        choice, OSC_PINNED_GENAI);
    if (!if_suited(arena, out->path, ep))
        return OSC_FAIL(err, OSC_RUNTIME,
                        "--genai %s: this build of onnxruntime-genai has no CUDA library; name "
                        "that of the wheel onnxruntime-genai-cuda, or a release such as %s",
                        choice, OSC_PINNED_GENAI);
    read_metadata(arena, out);
    return osc_arena_status(arena, err);
}

osc_status osc_genai_check_fit(const osc_genai_build *build, const char *ort_version,
                               osc_error *err)
{
    if (!build->least_ort || osc_version_at_least(ort_version, build->least_ort))
        return OSC_OK;
    return OSC_FAIL(err, OSC_RUNTIME,
                    "onnxruntime-genai %s needs ONNX Runtime %s or later, and this is %s; pass "
                    "--ort %s, or an older release with --genai",
                    build->version ? build->version : build->path, build->least_ort, ort_version,
                    build->least_ort);
}

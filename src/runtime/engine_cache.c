/* ORT names an engine after the model's file name and the names in its graph. Weights, most options
 * and the shapes that it was tuned for play no part, so each combination gets a folder to itself.
 */
#include "runtime/engine_cache.h"

#include "base/intern.h"
#include "base/provider.h"
#include "base/version.h"
#include "os/file.h"

#include <inttypes.h>

#define TIMING_PATH_SINCE "1.18"

/* Settings that our own trials and inspections change. */
#define NO_PART_OF_ENGINES "disable_prepacking optimized_model_ allow_spinning set_denormal_as_zero"

static bool is_wanted(const osc_setup *setup)
{
    if (!setup->ep || !osc_same(osc_provider_append_name(setup->ep), "TensorRT") ||
        setup->ep_library || setup->genai || setup->builds_engines)
        return false;
    for (size_t i = 0; i < setup->ep_options.len; i++) {
        osc_str key = {setup->ep_options.at[i], strcspn(setup->ep_options.at[i], "=")};
        /* An INT8 calibration table is looked for in the engines' folder. */
        if (osc_str_find(key, OSC_STR("_cache")) || osc_str_find(key, OSC_STR("_ep_context")) ||
            osc_str_find(key, OSC_STR("_calibration_table")))
            return false;
    }
    return true;
}

/* Fixed dimensions, for one, change an engine and leave ORT's name for it as it is. */
static uint64_t key_of(osc_arena *arena, const char *runtime_path, const osc_setup *setup)
{
    osc_buf key = {.arena = arena};
    osc_buf_text(&key, runtime_path);
    for (osc_model_part part = 0; part < OSC_PARTS; part++) {
        const char *path = osc_setup_part(setup, part);
        osc_file_info file = path ? osc_file_info_of(path) : (osc_file_info){0};
        osc_buf_printf(&key, "\n%s %" PRIu64 " %" PRId64 " %" PRId64, path ? path : "", file.number,
                       file.bytes, file.modified_ns);
    }
    for (size_t i = 0; i < setup->ep_options.len; i++)
        if (!osc_starts(setup->ep_options.at[i], "trt_cuda_graph_enable="))
            osc_buf_printf(&key, "\n%s", setup->ep_options.at[i]);
    const osc_texts *others[] = {&setup->fixed_dims, &setup->config, &setup->environment};
    for (size_t list = 0; list < OSC_COUNT_OF(others); list++)
        for (size_t i = 0; i < others[list]->len; i++)
            if (!osc_mentions(others[list]->at[i], NO_PART_OF_ENGINES))
                osc_buf_printf(&key, "\n%s", others[list]->at[i]);
    /* TensorRT takes its nodes after the first level of optimization. */
    osc_buf_text(&key, setup->opt_level == 0 ? "\nunoptimized" : "");
    return osc_hash((osc_str){key.at, key.len});
}

static osc_status point_at(const osc_engine_cache *cache, const char *folder, osc_error *err)
{
    OSC_TRY(osc_folder_make(folder, err));
    osc_file_remove(cache->link);
    int problem = osc_link_make(folder, cache->link);
    return problem ? osc_file_cannot_write(cache->link, problem, err) : OSC_OK;
}

osc_status osc_engine_cache_join(osc_engine_cache *cache, osc_workspace *workspace,
                                 const char *runtime_path, const char *version, osc_setup *setup,
                                 osc_error *err)
{
    *cache = (osc_engine_cache){0};
    if (!is_wanted(setup))
        return OSC_OK;
    osc_arena *arena = &workspace->arena;
    OSC_TRY(osc_workspace_path(workspace, ".engines", &cache->link, err));
    const char *root = osc_real_path(arena, workspace->folder);
    root = osc_path_join(arena, root ? root : workspace->folder, "tensorrt");
    cache->folder =
        osc_arena_printf(arena, "%s/%016" PRIx64, root, key_of(arena, runtime_path, setup));
    OSC_TRY(osc_arena_status(arena, err));
    /* Few accounts may make a link on Windows. Each worker then builds its own engines. */
    if (point_at(cache, cache->folder, err) != OSC_OK) {
        *cache = (osc_engine_cache){0};
        return OSC_OK;
    }
    cache->was_warm = workspace->engine_cache_users++ > 0;
    osc_texts options = {0};
    for (size_t i = 0; i < setup->ep_options.len; i++)
        OSC_PUSH(arena, options, setup->ep_options.at[i]);
    OSC_PUSH(arena, options, "trt_engine_cache_enable=1");
    OSC_PUSH(arena, options, osc_arena_printf(arena, "trt_engine_cache_path=%s", cache->link));
    /* The times of a layer's kernels hold for any model, so all engines share them. */
    if (osc_version_at_least(version, TIMING_PATH_SINCE)) {
        OSC_PUSH(arena, options, "trt_timing_cache_enable=1");
        OSC_PUSH(arena, options, osc_arena_printf(arena, "trt_timing_cache_path=%s", root));
    }
    setup->ep_options = options;
    return osc_arena_status(arena, err);
}

/* An engine with free dimensions is read or built in the first run, for that run's shapes. In one
 * folder, a variant with a large batch would retune the engine of one with a small batch. */
osc_status osc_engine_cache_follow(const osc_engine_cache *cache, const osc_feeds *feeds,
                                   osc_error *err)
{
    if (!cache->link || !feeds->len)
        return OSC_OK;
    osc_arena scratch = {0};
    osc_buf shapes = {.arena = &scratch};
    for (size_t i = 0; i < feeds->len; i++) {
        const osc_shape *shape = &feeds->at[i].shape;
        osc_buf_printf(&shapes, "\n%s", feeds->at[i].name);
        for (uint32_t axis = 0; axis < shape->rank; axis++)
            osc_buf_printf(&shapes, " %" PRId64, shape->dims[axis]);
    }
    const char *folder = osc_arena_printf(&scratch, "%s/%016" PRIx64, cache->folder,
                                          osc_hash((osc_str){shapes.at, shapes.len}));
    osc_status status = scratch.failed ? OSC_FAIL_MEMORY(err) : point_at(cache, folder, err);
    osc_arena_free(&scratch);
    return status;
}

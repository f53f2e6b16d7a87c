/* The program's processes write the files, and name each subfolder's model in the spool. */
#include "workflows/record/saved_requests.h"

#include "io/file.h"
#include "model/inputs/usual_limit.h"
#include "model/onnx/model.h"
#include "trace/spool.h"

#include <errno.h>

static void count_entry(void *count, const char *name)
{
    (void)name;
    ++*(size_t *)count;
}

osc_status osc_requests_folder_prepare(osc_arena *arena, const char *path, const char **out,
                                       osc_error *err)
{
    size_t entries = 0;
    int problem = osc_folder_make_private(path);
    if (problem == EEXIST && osc_is_folder(path))
        problem = osc_folder_list(path, count_entry, &entries);
    if (problem == EEXIST || entries)
        return OSC_FAIL(err, OSC_USAGE,
                        "--save-requests %s: exists and is not an empty folder; name a new one, so "
                        "that no requests are mixed or overwritten",
                        path);
    if (problem || (problem = osc_path_check_writable(path)))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "--save-requests %s: %s; name a new folder inside one that exists and that "
                        "you may write to",
                        path, strerror(problem));
    *out = osc_real_path(arena, path);
    return *out ? OSC_OK : OSC_FAIL_MEMORY(err);
}

static void add_file(void *context, const char *name)
{
    osc_saved_requests *saved = context;
    osc_arena scratch = {0};
    saved->requests++;
    saved->bytes +=
        osc_file_info_of(osc_arena_printf(&scratch, "%s/%s", saved->folder, name)).bytes;
    osc_arena_free(&scratch);
}

static const char *model_of(osc_arena *arena, const char *spool, const char *name)
{
    osc_str owner;
    osc_error ignored;
    if (osc_file_map(osc_arena_printf(arena, OSC_SPOOL_MODEL_OF, spool, name), SIZE_MAX, &owner,
                     &ignored) != OSC_OK)
        return NULL;
    const char *model = osc_str_copy(arena, owner);
    osc_file_unmap(owner);
    return osc_path_is_absolute(model) ? model : NULL;
}

static const char *usual_limit_of(const char *path)
{
    osc_model *model;
    osc_error ignored; /* The program may have removed its model. */
    if (!path || osc_model_open(path, &model, &ignored) != OSC_OK)
        return osc_usual_limit(NULL);
    const char *limit = osc_usual_limit(model);
    osc_model_close(model);
    return limit;
}

osc_saved_requests_list osc_saved_requests_find(osc_arena *arena, const char *path,
                                                const char *spool)
{
    osc_saved_requests_list list = {0};
    osc_texts folders = {0};
    osc_find_prefixed(arena, osc_path_join(arena, path, ""), "*", &folders);
    for (size_t i = 0; i < folders.len; i++) {
        osc_saved_requests saved = {.folder = folders.at[i],
                                    .model = model_of(arena, spool, osc_basename(folders.at[i]))};
        saved.usual_limit = usual_limit_of(saved.model);
        if (osc_folder_list(saved.folder, add_file, &saved) == 0 && saved.requests)
            OSC_PUSH(arena, list, saved);
    }
    return list;
}

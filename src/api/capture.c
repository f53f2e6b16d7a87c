/* Models and windows, as the public header and the Python package have them. */
#include "api/internal.h"
#include "capture/table.h"
#include "capture/windows.h"
#include "os/environment.h"
#include "os/library.h"
#include "trace/import/spool.h"
#include "trace/spool.h"

#include <stdlib.h>

struct ortscope_model {
    uint64_t number;
};

static ortscope_status misuse(const char *message, ortscope_error *err)
{
    osc_error why;
    return osc_api_result(OSC_FAIL(&why, OSC_USAGE, "%s", message), &why, err);
}

/* Under `record`, gives what OrtGetApiBase would have given if our library had been preloaded. */
static const void *as_recorded(const void *base)
{
    const char *path = OSC_CAN_PRELOAD ? NULL : osc_environment_get(OSC_CAPTURE_LIBRARY_VARIABLE);
    osc_library *library = path ? osc_library_open(path) : NULL;
    const void *(*wrap)(const void *base, const char *program);
    if (!library || !osc_library_find(library, "ortscope_hook_wrap_base", (void *)&wrap))
        return base;
    osc_arena arena = {0};
    base = wrap(base, osc_basename(osc_program_path(&arena)));
    osc_arena_free(&arena);
    return base;
}

ortscope_status ortscope_ort_wrap(const struct OrtApiBase *base, const struct OrtApi **out,
                                  ortscope_error *err)
{
    *out = NULL;
    if (!base)
        return misuse("ortscope_ort_wrap: pass the result of OrtGetApiBase()", err);
    osc_error why;
    const void *table;
    osc_status status = osc_table_wrap(as_recorded(base), &table, &why);
    if (status == OSC_OK)
        osc_library_keep(table);
    *out = table;
    return osc_api_result(status, &why, err);
}

ortscope_status ortscope_model_create(ortscope_model **out, ortscope_error *err)
{
    osc_error why;
    if (!(*out = malloc(sizeof **out)))
        return osc_api_result(OSC_FAIL_MEMORY(&why), &why, err);
    (*out)->number = osc_capture_new_model();
    return ORTSCOPE_OK;
}

ortscope_status ortscope_model_add_session(ortscope_model *model, struct OrtSession *session,
                                           const char *label, ortscope_error *err)
{
    osc_watched_session *watched = osc_table_session(session);
    if (!model || !watched)
        return misuse(model ? "this session was not created through the table that "
                              "ortscope_ort_wrap gave; use that table for all calls"
                            : "ortscope_model_add_session: the model is NULL",
                      err);
    osc_error why;
    return osc_api_result(osc_capture_add_to_model(watched, model->number, label, &why), &why, err);
}

void ortscope_model_close(ortscope_model *model)
{
    if (model)
        osc_capture_close_model(model->number);
    free(model);
}

ortscope_status ortscope_window_start(ortscope_model *model, ortscope_window **out,
                                      ortscope_error *err)
{
    *out = NULL;
    if (!model)
        return misuse("ortscope_window_start: the model is NULL", err);
    osc_error why;
    return osc_api_result(osc_capture_start(model->number, NULL, 0, out, &why), &why, err);
}

static osc_status collect_file(const char *folder, const osc_ints *numbers, void *path,
                               osc_error *err)
{
    return osc_spool_merge(folder, &(osc_merge_options){.numbers = numbers}, path, err);
}

static osc_status collect_trace(const char *folder, const osc_ints *numbers, void *out,
                                osc_error *err)
{
    osc_arena arena = {0};
    const char *own = NULL;
    osc_status status = osc_folder_make_temporary(&arena, folder, &own, err);
    const char *path = status == OSC_OK ? osc_arena_printf(&arena, "%s/trace.json", own) : NULL;
    if (status == OSC_OK)
        status = collect_file(folder, numbers, (void *)path, err);
    if (status == OSC_OK)
        status = osc_api_trace_open(path, "window", out, err);
    osc_folder_remove(own);
    osc_arena_free(&arena);
    return status;
}

ortscope_status ortscope_window_end(ortscope_window *window, ortscope_trace **out,
                                    ortscope_error *err)
{
    if (out)
        *out = NULL;
    if (!window)
        return misuse("ortscope_window_end: pass the handle that ortscope_window_start gave", err);
    osc_error why;
    return osc_api_result(osc_capture_end(window, out ? collect_trace : NULL, (void *)out, &why),
                          &why, err);
}

ortscope_status ortscope_hook_start_window(osc_watched_session *const *sessions, size_t count,
                                           ortscope_window **out, ortscope_error *err)
{
    osc_error why;
    return osc_api_result(osc_capture_start(0, sessions, count, out, &why), &why, err);
}

ortscope_status ortscope_hook_end_window(ortscope_window *window, const char *path,
                                         ortscope_error *err)
{
    osc_error why;
    return osc_api_result(osc_capture_end(window, path ? collect_file : NULL, (void *)path, &why),
                          &why, err);
}

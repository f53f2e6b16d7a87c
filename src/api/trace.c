/* The public trace: a file that has been read, and can be written again. */
#include "api/reading.h"
#include "io/file.h"
#include "os/mapping.h"
#include "trace/import/profile.h"

#include <stdlib.h>

static osc_status read_trace(ortscope_trace *trace, const char *path, const char *name,
                             osc_error *err)
{
    if (!trace || !(trace->events = osc_trace_create()))
        return OSC_FAIL_MEMORY(err);
    if (!osc_same(path, "-") && osc_is_file(path))
        OSC_TRY(osc_file_map(path, SIZE_MAX, &trace->file, err));
    if (!osc_mapping_release_file(&trace->file))
        return OSC_FAIL_MEMORY(err);
    return osc_import_profile(trace->events, path, &(osc_import_options){.name = name}, err);
}

osc_status osc_api_trace_open(const char *path, const char *name, ortscope_trace **out,
                              osc_error *err)
{
    *out = calloc(1, sizeof **out);
    void *locale = osc_locale_enter();
    osc_status status = read_trace(*out, path, name, err);
    osc_locale_leave(locale);
    if (status != OSC_OK) {
        ortscope_trace_close(*out);
        *out = NULL;
    }
    return status;
}

ortscope_status ortscope_trace_open(const char *path, ortscope_trace **out, ortscope_error *err)
{
    if (out)
        *out = NULL;
    osc_error why;
    osc_status status =
        path && out ? osc_api_trace_open(path, NULL, out, &why)
                    : OSC_FAIL(&why, OSC_USAGE, "ortscope_trace_open: `path` or `out` is NULL");
    return osc_api_result(status, &why, err);
}

static osc_status save(const ortscope_trace *trace, const char *path, osc_error *err)
{
    if (!trace || !path)
        return OSC_FAIL(err, OSC_USAGE, "ortscope_trace_save: `trace` or `path` is NULL");
    if (!trace->file.at)
        return OSC_FAIL(err, OSC_USAGE,
                        "cannot write %s: the trace came through a pipe, whose bytes are not "
                        "kept; open it from a file",
                        path);
    return osc_file_write(path, trace->file, err);
}

ortscope_status ortscope_trace_save(const ortscope_trace *trace, const char *path,
                                    ortscope_error *err)
{
    osc_error why;
    return osc_api_result(save(trace, path, &why), &why, err);
}

void ortscope_trace_close(ortscope_trace *trace)
{
    if (!trace)
        return;
    osc_trace_close(trace->events);
    osc_file_unmap(trace->file);
    free(trace);
}

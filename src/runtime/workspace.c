/* The temporary folder of a command. */
#include "runtime/workspace.h"

#include "io/file.h"
#include "os/environment.h"
#include "os/process.h"

osc_status osc_workspace_path(osc_workspace *workspace, const char *suffix, const char **out,
                              osc_error *err)
{
    if (!workspace->folder)
        OSC_TRY(osc_folder_make_temporary(&workspace->arena, NULL, &workspace->folder, err));
    *out = osc_arena_printf(&workspace->arena, "%s/%u%s", workspace->folder, ++workspace->files,
                            suffix);
    return osc_arena_status(&workspace->arena, err);
}

osc_status osc_workspace_private_file(osc_workspace *workspace, const char *name, const char **out,
                                      osc_error *err)
{
    /* In the build tree, and in an installation. */
    static const char *const places[] = {"lib", "../" OSC_LIBDIR};
    const char *folder = osc_folder_of(&workspace->arena, workspace->program), *path = NULL;
    for (size_t i = 0; i < OSC_COUNT_OF(places); i++) {
        path = osc_arena_printf(&workspace->arena, "%s/%s/ortscope/%s", folder, places[i], name);
        if ((*out = osc_real_path(&workspace->arena, path)))
            return OSC_OK;
    }
    return OSC_FAIL(err, OSC_RUNTIME,
                    "%s is missing; install ortscope with `make install` or pip, not by copying "
                    "the program alone",
                    path);
}

const char *osc_workspace_ask(osc_workspace *workspace, const char *const *argv, int64_t timeout_ns)
{
    osc_process_spec spec = {.argv = argv};
    osc_error ignored;
    osc_str output;
    if (!osc_program_exists(argv[0]) ||
        osc_workspace_path(workspace, ".log", &spec.output_path, &ignored) != OSC_OK ||
        !osc_process_run(&spec, timeout_ns, workspace->task) ||
        osc_file_map(spec.output_path, SIZE_MAX, &output, &ignored) != OSC_OK)
        return NULL;
    const char *text = osc_str_copy(&workspace->arena, output);
    osc_file_unmap(output);
    return text;
}

const char *osc_workspace_last_words(osc_workspace *workspace, const char *log_path)
{
    enum { MOST_BYTES = 400 };
    osc_str log;
    osc_error ignored;
    if (osc_file_map(log_path, SIZE_MAX, &log, &ignored) != OSC_OK)
        return "";
    size_t start = log.len > MOST_BYTES ? log.len - MOST_BYTES : 0;
    const char *line = start ? memchr(log.at + start, '\n', MOST_BYTES - 2) : NULL;
    osc_buf words = {.arena = &workspace->arena};
    bool gap = false;
    for (const char *at = line ? line : log.at + start; at < log.at + log.len; at++) {
        bool blank = (unsigned char)*at <= ' ';
        if (!blank)
            osc_buf_printf(&words, "%s%c", gap && words.len ? " " : "", *at);
        gap = blank;
    }
    osc_file_unmap(log);
    return osc_buf_string(&words);
}

void osc_workspace_close(osc_workspace *workspace)
{
    osc_folder_remove(workspace->folder);
    osc_arena_free(&workspace->arena);
    workspace->folder = NULL;
}

/* The temporary folder of a command. */
#include "runner/lab.h"

#include "host/process.h"
#include "io/file.h"

osc_status osc_lab_path(osc_lab *lab, const char *suffix, const char **out, osc_error *err)
{
    if (!lab->folder)
        OSC_TRY(osc_folder_make_temporary(&lab->arena, NULL, &lab->folder, err));
    *out = osc_arena_printf(&lab->arena, "%s/%u%s", lab->folder, ++lab->files, suffix);
    return osc_arena_status(&lab->arena, err);
}

osc_status osc_lab_private_file(osc_lab *lab, const char *name, const char **out, osc_error *err)
{
    /* In the build tree, and in an installation. */
    static const char *const places[] = {"lib", "../" OSC_LIBDIR};
    const char *folder = osc_folder_of(&lab->arena, lab->program), *path = NULL;
    for (size_t i = 0; i < OSC_COUNT_OF(places); i++) {
        path = osc_arena_printf(&lab->arena, "%s/%s/ortscope/%s", folder, places[i], name);
        if ((*out = osc_real_path(&lab->arena, path)))
            return OSC_OK;
    }
    return OSC_FAIL(err, OSC_RUNTIME,
                    "%s is missing; install ortscope with `make install` or pip, not by copying "
                    "the program alone",
                    path);
}

const char *osc_lab_ask(osc_lab *lab, const char *const *argv, int64_t timeout_ns)
{
    osc_process_spec spec = {.argv = argv};
    osc_error ignored;
    osc_str output;
    if (!osc_program_exists(argv[0]) ||
        osc_lab_path(lab, ".log", &spec.output_path, &ignored) != OSC_OK ||
        !osc_process_run(&spec, timeout_ns, lab->task) ||
        osc_file_map(spec.output_path, SIZE_MAX, &output, &ignored) != OSC_OK)
        return NULL;
    const char *text = osc_str_copy(&lab->arena, output);
    osc_file_unmap(output);
    return text;
}

const char *osc_lab_last_words(osc_lab *lab, const char *log_path)
{
    enum { MOST_BYTES = 400 };
    osc_str log;
    osc_error ignored;
    if (osc_file_map(log_path, SIZE_MAX, &log, &ignored) != OSC_OK)
        return "";
    size_t start = log.len > MOST_BYTES ? log.len - MOST_BYTES : 0;
    const char *line = start ? memchr(log.at + start, '\n', MOST_BYTES - 2) : NULL;
    osc_buf words = {.arena = &lab->arena};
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

void osc_lab_close(osc_lab *lab)
{
    osc_folder_remove(lab->folder);
    osc_arena_free(&lab->arena);
    lab->folder = NULL;
}

/* Keeps drafts beside the output, so that the last of them only has to be renamed. */
#include "workflows/optimize/optimizing.h"

#include "io/file.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static const char *in_folder_of(osc_optimizing *o, const char *file, const char *name)
{
    return osc_arena_printf(&o->workspace->arena, "%s/%s",
                            osc_folder_of(&o->workspace->arena, file), name);
}

/* NULL if the report goes to no file. */
static const char *report_path(const osc_optimizing *o)
{
    return o->workspace->outputs.len ? o->workspace->outputs.at[0] : NULL;
}

static bool have_same_bytes(const char *a, const char *b)
{
    osc_str x = {0}, y = {0};
    osc_error ignored;
    bool same = osc_file_map(a, SIZE_MAX, &x, &ignored) == OSC_OK &&
                osc_file_map(b, SIZE_MAX, &y, &ignored) == OSC_OK && osc_str_equal(x, y);
    osc_file_unmap(x);
    osc_file_unmap(y);
    return same;
}

/* With links resolved, and a slash at its end. Empty if it does not exist. */
static const char *real_folder_of(osc_optimizing *o, const char *file)
{
    osc_arena *arena = &o->workspace->arena;
    const char *real = osc_real_path(arena, osc_folder_of(arena, file));
    return real ? osc_arena_printf(arena, "%s%s", real, real[1] ? "/" : "") : "";
}

/* Neither has to exist yet. */
static bool is_same_place(osc_optimizing *o, const char *a, const char *b)
{
    return osc_is_same_file(a, b) ||
           (osc_same(osc_basename(a), osc_basename(b)) && *real_folder_of(o, a) &&
            osc_same(real_folder_of(o, a), real_folder_of(o, b)));
}

static osc_status check_data_file(osc_optimizing *o, const char *name, osc_error *err)
{
    osc_arena *arena = &o->workspace->arena;
    const char *in = o->options->run.setup.model, *out = o->options->output_path;
    const char *from = in_folder_of(o, in, name), *to = in_folder_of(o, out, name);
    const char *report = report_path(o), *real = osc_real_path(arena, to);
    if (osc_is_same_file(from, out) || is_same_place(o, to, out))
        return OSC_FAIL(err, OSC_USAGE, "%s is the name of the model's weights; choose another",
                        out);
    if (report && is_same_place(o, to, report))
        return OSC_FAIL(err, OSC_USAGE, "%s is the name of the model's weights; choose another",
                        report);
    if (*name == '/' || strstr(osc_arena_printf(arena, "/%s", name), "/../"))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: its external data \"%s\" lies outside its folder; save the model with "
                        "the data beside it",
                        in, name);
    /* As in a Hugging Face cache. ORT follows such a link only for a model that is one too. */
    if (real && !osc_starts(real, real_folder_of(o, out)))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: is a link out of its folder, which ONNX Runtime would refuse as the "
                        "output's external data; write to another folder",
                        to);
    if (!o->shares_data && osc_is_file(to) && !have_same_bytes(from, to))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: exists, and is not this model's external data, which needs that name; "
                        "write to another folder",
                        to);
    return OSC_OK;
}

osc_status osc_stage_check(osc_optimizing *o, osc_error *err)
{
    const char *in = o->options->run.setup.model, *out = o->options->output_path;
    const osc_model *model = o->analysis.source;
    if (osc_is_same_file(in, out) || (report_path(o) && is_same_place(o, report_path(o), out)))
        return OSC_FAIL(err, OSC_USAGE,
                        "%s would be overwritten; give the optimized model a name of its own", out);
    if (osc_is_special(out))
        return OSC_FAIL(err, OSC_USAGE, "%s is no plain file; name one for the optimized model",
                        out);
    OSC_TRY(osc_file_check_writable(out, err));
    osc_intern files = {.arena = &o->workspace->arena};
    for (size_t i = 0; i < model->weights.len; i++)
        if (model->weights.at[i].file)
            osc_intern_add(&files, osc_str_of(model->weights.at[i].file));
    o->shares_data = files.keys.len && osc_same(real_folder_of(o, in), real_folder_of(o, out));
    for (uint32_t i = 0; i < files.keys.len; i++) {
        const char *name = osc_intern_text(&files, i);
        OSC_TRY(check_data_file(o, name, err));
        if (!o->shares_data)
            OSC_PUSH(&o->workspace->arena, o->data, name);
    }
    if (files.keys.len)
        OSC_PUSH(&o->workspace->arena, o->notes,
                 osc_arena_printf(&o->workspace->arena,
                                  "The output's external data, such as %s, is %s.",
                                  osc_intern_text(&files, 0),
                                  o->shares_data ? "the input's own: keep it beside the output"
                                                 : "a copy beside it"));
    return osc_arena_status(&o->workspace->arena, err);
}

static osc_status open_stage(osc_optimizing *o, osc_error *err)
{
    osc_arena *arena = &o->workspace->arena;
    if (o->stage)
        return OSC_OK;
    OSC_TRY(osc_folder_make_temporary(arena, osc_folder_of(arena, o->options->output_path),
                                      &o->stage, err));
    for (size_t i = 0; i < o->data.len; i++) {
        const char *to = osc_arena_printf(arena, "%s/data/%s", o->stage, o->data.at[i]);
        osc_task_progress(o->workspace->task, "copying %s", o->data.at[i]);
        OSC_TRY(osc_folder_make(osc_folder_of(arena, to), err));
        OSC_TRY(
            osc_file_copy(in_folder_of(o, o->options->run.setup.model, o->data.at[i]), to, err));
        OSC_TRY(osc_task_check(o->workspace->task, err));
    }
    return osc_folder_make(osc_arena_printf(arena, "%s/data", o->stage), err);
}

osc_status osc_stage_draft(osc_optimizing *o, const char **path, osc_error *err)
{
    osc_arena *arena = &o->workspace->arena;
    OSC_TRY(open_stage(o, err));
    *path = osc_arena_printf(arena, o->shares_data ? "%s-%u.onnx" : "%s/data/.draft-%u.onnx",
                             o->stage, ++o->workspace->files);
    if (o->shares_data)
        OSC_PUSH(arena, o->strays, *path);
    return osc_arena_status(arena, err);
}

osc_status osc_stage_publish(osc_optimizing *o, const char *path, osc_error *err)
{
    osc_arena *arena = &o->workspace->arena;
    const char *in = o->options->run.setup.model, *out = o->options->output_path;
    if (path == in) {
        OSC_TRY(osc_stage_draft(o, &path, err));
        OSC_TRY(osc_file_copy(in, path, err));
    }
    OSC_TRY(osc_task_check(o->workspace->task, err));
    for (size_t i = 0; i < o->data.len; i++) {
        const char *to = in_folder_of(o, out, o->data.at[i]);
        OSC_TRY(osc_folder_make(osc_folder_of(arena, to), err));
        if (!osc_is_file(to) &&
            rename(osc_arena_printf(arena, "%s/data/%s", o->stage, o->data.at[i]), to) != 0)
            return osc_file_cannot_write(to, errno, err);
    }
    return rename(path, out) == 0 ? OSC_OK : osc_file_cannot_write(out, errno, err);
}

void osc_stage_close(osc_optimizing *o)
{
    for (size_t i = 0; i < o->strays.len; i++)
        unlink(o->strays.at[i]);
    osc_folder_remove(o->stage);
}

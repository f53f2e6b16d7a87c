/* Drafts wait beside the output, so that the last of them only has to be renamed. ONNX Runtime
 * looks for external data only in a model's own folder, which decides where each draft lies. */
#include "workflows/optimize/files.h"

#include "io/file.h"
#include "io/protection.h"
#include "io/writer.h"
#include "model/onnx/model.h"
#include "model/onnx/save.h"

#include <errno.h>

static const char *beside(const osc_output_files *f, const char *file, const char *name)
{
    return osc_path_beside(&f->workspace->arena, file, name);
}

static const char *copy_of_data(const osc_output_files *f, const char *name)
{
    osc_arena *arena = &f->workspace->arena;
    return osc_path_join(arena, osc_path_join(arena, f->folder, "data"), name);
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

/* With links resolved. Empty if it does not exist. */
static const char *real_folder_of(const osc_output_files *f, const char *file)
{
    osc_arena *arena = &f->workspace->arena;
    const char *real = osc_real_path(arena, osc_folder_of(arena, file));
    return real ? real : "";
}

static bool is_same_target(const osc_output_files *f, const char *a, const char *b)
{
    return osc_is_same_file(a, b) || osc_is_same_place(&f->workspace->arena, a, b);
}

osc_texts osc_data_names_of(osc_arena *arena, const osc_model *model)
{
    osc_intern seen = {.arena = arena};
    osc_texts names = {0};
    for (size_t i = 0; i < model->weights.len; i++) {
        const char *name = model->weights.at[i].file;
        if (name && osc_intern_add(&seen, osc_str_of(name)) == names.len)
            OSC_PUSH(arena, names, osc_intern_text(&seen, (uint32_t)names.len));
    }
    return names;
}

/* Looking into a model for this does not make an input of it. */
static bool is_used_by(const osc_output_files *f, const char *data_path, const char *model_path)
{
    if (!osc_is_file(data_path))
        return false;
    osc_model *model = NULL;
    osc_error ignored;
    bool was_on = osc_protection_enable(false);
    bool is_model = osc_model_open(model_path, &model, &ignored) == OSC_OK && model;
    osc_protection_enable(was_on);
    osc_texts names = is_model ? osc_data_names_of(&f->workspace->arena, model) : (osc_texts){0};
    osc_model_close(model);
    for (size_t i = 0; i < names.len; i++)
        if (osc_is_same_file(data_path, beside(f, model_path, names.at[i])))
            return true;
    return false;
}

static osc_status name_is_taken(const char *path, osc_error *err)
{
    return OSC_FAIL(err, OSC_BAD_INPUT,
                    "%s: exists, and is not this model's external data, which needs that name; "
                    "write to another folder",
                    path);
}

/* Fails if the model or the report would be written over this data file. */
static osc_status check_is_no_output(const osc_output_files *f, const char *data_path,
                                     osc_error *err)
{
    const osc_texts *reports = &f->workspace->outputs;
    for (size_t i = 0; i <= reports->len; i++) {
        const char *output = i < reports->len ? reports->at[i] : f->output_path;
        if (is_same_target(f, data_path, output))
            return OSC_FAIL(err, OSC_USAGE, "%s is the name of the model's weights; choose another",
                            output);
    }
    return OSC_OK;
}

static osc_status check_data_file(const osc_output_files *f, const char *name, osc_error *err)
{
    osc_arena *arena = &f->workspace->arena;
    const char *from = beside(f, f->input_path, name), *to = beside(f, f->output_path, name);
    OSC_TRY(check_is_no_output(f, to, err));
    if (osc_path_escapes(name))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: its external data \"%s\" lies outside its folder; save the model with "
                        "the data beside it",
                        f->input_path, name);
    /* As in a Hugging Face cache. ORT follows such a link only for a model that is one too. */
    const char *real = osc_real_path(arena, to);
    if (real && !osc_path_below(real, real_folder_of(f, f->output_path)))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: is a link out of its folder, which ONNX Runtime would refuse as the "
                        "output's external data; write to another folder",
                        to);
    /* The same command may have written it, and may get to write it again. */
    bool may_be_replaced = f->owns_old_data && osc_path_same(name, f->own_data_name);
    if (!f->shares_data && !may_be_replaced && osc_path_exists(to) && !have_same_bytes(from, to))
        return name_is_taken(to, err);
    return OSC_OK;
}

osc_status osc_output_files_open(osc_output_files *f, osc_workspace *workspace,
                                 const osc_model *input, const char *output_path,
                                 const char *own_data_name, osc_error *err)
{
    *f = (osc_output_files){.workspace = workspace,
                            .input_path = input->path,
                            .output_path = output_path,
                            .own_data_name = own_data_name
                                                 ? own_data_name
                                                 : osc_arena_printf(&workspace->arena, "%s.data",
                                                                    osc_basename(output_path)),
                            .data_names = osc_data_names_of(&workspace->arena, input)};
    bool is_taken = false;
    for (size_t i = 0; i < workspace->outputs.len; i++)
        is_taken |= is_same_target(f, workspace->outputs.at[i], output_path);
    if (is_taken)
        return OSC_FAIL(err, OSC_USAGE,
                        "%s would be overwritten; give the optimized model a name of its own",
                        output_path);
    if (osc_path_ends(output_path, ".ort"))
        return OSC_FAIL(
            err, OSC_USAGE,
            "%s: ONNX Runtime would take that name for its own format; end it with .onnx",
            output_path);
    if (osc_is_special(output_path))
        return OSC_FAIL(err, OSC_USAGE, "%s is no plain file; name one for the optimized model",
                        output_path);
    OSC_TRY(osc_file_check_writable(output_path, err));
    const char *own_data = beside(f, output_path, f->own_data_name);
    f->shares_data = f->data_names.len &&
                     osc_same(real_folder_of(f, f->input_path), real_folder_of(f, output_path));
    f->owns_old_data = is_used_by(f, own_data, output_path);
    for (size_t i = 0; i < f->data_names.len; i++)
        OSC_TRY(check_data_file(f, f->data_names.at[i], err));
    return osc_arena_status(&workspace->arena, err);
}

int64_t osc_output_files_bytes(const osc_output_files *f, osc_model_file file)
{
    int64_t bytes = osc_file_size(file.path);
    if (file.own_data_path)
        return bytes + OSC_MAX(osc_file_size(file.own_data_path), 0);
    for (size_t i = 0; i < f->data_names.len; i++)
        bytes += osc_file_size(beside(f, f->input_path, f->data_names.at[i]));
    return bytes;
}

int64_t osc_output_files_copy_bytes(const osc_output_files *f)
{
    return f->shares_data ? osc_file_size(f->input_path)
                          : osc_output_files_bytes(f, (osc_model_file){.path = f->input_path});
}

static osc_status make_folder(osc_output_files *f, osc_error *err)
{
    osc_arena *arena = &f->workspace->arena;
    if (f->folder)
        return OSC_OK;
    return osc_folder_make_temporary(arena, osc_folder_of(arena, f->output_path), &f->folder, err);
}

static osc_status copy_data(osc_output_files *f, osc_error *err)
{
    for (size_t i = 0; !f->has_copied_data && i < f->data_names.len; i++) {
        const char *name = f->data_names.at[i], *copy = copy_of_data(f, name);
        /* A deadline may have come between two files. */
        if (osc_is_file(copy))
            continue;
        OSC_TRY(osc_task_check(f->workspace->task, err));
        osc_task_progress(f->workspace->task, "copying %s", name);
        OSC_TRY(osc_folder_make(osc_folder_of(&f->workspace->arena, copy), err));
        OSC_TRY(osc_file_copy(beside(f, f->input_path, name), copy, err));
    }
    f->has_copied_data = true;
    return OSC_OK;
}

/* A path from which the input's data is found under its own names. */
static osc_status place_beside_data(osc_output_files *f, osc_model_file *out, osc_error *err)
{
    osc_arena *arena = &f->workspace->arena;
    OSC_TRY(make_folder(f, err));
    if (f->shares_data) {
        out->path = osc_arena_printf(arena, "%s-draft-%u.onnx", f->folder, ++f->drafts);
        OSC_PUSH(arena, f->drafts_in_place, out->path);
        return osc_arena_status(arena, err);
    }
    out->path = copy_of_data(f, osc_arena_printf(arena, ".draft-%u.onnx", ++f->drafts));
    OSC_TRY(osc_folder_make(osc_folder_of(arena, out->path), err));
    return copy_data(f, err);
}

static osc_status check_own_data(const osc_output_files *f, osc_error *err)
{
    const char *path = beside(f, f->output_path, f->own_data_name);
    OSC_TRY(check_is_no_output(f, path, err));
    OSC_TRY(osc_protection_check(path, err));
    if (f->owns_old_data || !osc_path_exists(path))
        return OSC_OK;
    return OSC_FAIL(err, OSC_BAD_INPUT,
                    "%s: exists, and the optimized model needs that name for its weights; give the "
                    "model another name",
                    path);
}

osc_status osc_output_files_place_with_own_data(osc_output_files *f, bool may_be_published,
                                                osc_model_file *out, osc_error *err)
{
    osc_arena *arena = &f->workspace->arena;
    *out = (osc_model_file){0};
    if (may_be_published)
        OSC_TRY(check_own_data(f, err));
    OSC_TRY(make_folder(f, err));
    out->path = osc_arena_printf(arena, "%s/%u/draft.onnx", f->folder, ++f->drafts);
    out->own_data_path = beside(f, out->path, f->own_data_name);
    return osc_folder_make(osc_folder_of(arena, out->path), err);
}

osc_status osc_output_files_save(osc_output_files *f, osc_model *model, bool may_be_published,
                                 bool wants_own_data, osc_model_file *out, osc_error *err)
{
    *out = (osc_model_file){0};
    osc_model_sizes sizes;
    OSC_TRY(osc_model_measure(model, &sizes, err));
    bool needs_own_data = wants_own_data || sizes.dropped_bytes ||
                          sizes.file_bytes + sizes.external_bytes > OSC_MOST_MODEL_BYTES;
    OSC_TRY(needs_own_data ? osc_output_files_place_with_own_data(f, may_be_published, out, err)
                           : place_beside_data(f, out, err));
    return osc_model_save(model, out->path, needs_own_data ? f->own_data_name : NULL,
                          f->workspace->task, err);
}

void osc_output_files_discard(const osc_output_files *f, osc_model_file *file)
{
    if (file->path && file->path != f->input_path)
        osc_file_remove(file->path);
    if (file->own_data_path)
        osc_file_remove(file->own_data_path);
    *file = (osc_model_file){0};
}

/* What has been done to the output's folder, so that it can be undone. */
typedef struct {
    osc_texts added;
    const char *replaced, *backup;
} changes;

static osc_status publish_copied_data(const osc_output_files *f, changes *done, osc_error *err)
{
    osc_arena *arena = &f->workspace->arena;
    for (size_t i = 0; i < f->data_names.len; i++) {
        const char *copy = copy_of_data(f, f->data_names.at[i]);
        const char *path = beside(f, f->output_path, f->data_names.at[i]);
        OSC_TRY(osc_folder_make(osc_folder_of(arena, path), err));
        /* Another command may have taken the name since it was checked. */
        int problem = osc_file_rename_no_replace(copy, path);
        if (!problem)
            OSC_PUSH(arena, done->added, path);
        else if (problem != EEXIST)
            return osc_file_cannot_write(path, problem, err);
        else if (!have_same_bytes(copy, path))
            return name_is_taken(path, err);
    }
    return OSC_OK;
}

static osc_status publish_own_data(const osc_output_files *f, const char *draft, changes *done,
                                   osc_error *err)
{
    osc_arena *arena = &f->workspace->arena;
    const char *path = beside(f, f->output_path, f->own_data_name);
    const char *backup = osc_path_join(arena, f->folder, "old.data");
    OSC_TRY(osc_arena_status(arena, err));
    /* The weights are no more public than they were. */
    const char *like = f->owns_old_data ? path : f->output_path;
    int problem = osc_is_file(like) ? osc_file_copy_permissions(like, draft) : 0;
    if (!problem && f->owns_old_data && !(problem = osc_file_rename(path, backup)))
        *done = (changes){.replaced = path, .backup = backup};
    if (!problem && !(problem = osc_file_rename_no_replace(draft, path)))
        OSC_PUSH(arena, done->added, path);
    return !problem            ? OSC_OK
           : problem == EEXIST ? name_is_taken(path, err)
                               : osc_file_cannot_write(path, problem, err);
}

static void undo(const changes *done)
{
    for (size_t i = 0; i < done->added.len; i++)
        osc_file_remove(done->added.at[i]);
    if (done->replaced)
        osc_file_rename(done->backup, done->replaced);
}

osc_status osc_output_files_publish(osc_output_files *f, osc_model_file file,
                                    osc_published_data *data, osc_error *err)
{
    if (file.path == f->input_path) {
        OSC_TRY(place_beside_data(f, &file, err));
        OSC_TRY(osc_file_copy(f->input_path, file.path, err));
    }
    /* A model may be left with no weight that is large enough for a data file. */
    bool has_own_data = file.own_data_path && (osc_file_size(file.own_data_path) > 0 ||
                                               is_used_by(f, file.own_data_path, file.path));
    data->place = has_own_data                               ? OSC_DATA_OWN
                  : file.own_data_path || !f->data_names.len ? OSC_DATA_NONE
                  : f->shares_data                           ? OSC_DATA_SHARED
                                                             : OSC_DATA_COPIED;
    if (data->place != OSC_DATA_NONE)
        data->name = has_own_data ? f->own_data_name : f->data_names.at[0];

    /* From here on an interrupt has to wait. */
    OSC_TRY(osc_task_check(f->workspace->task, err));
    changes done = {0};
    osc_status status = OSC_OK;
    if (data->place == OSC_DATA_OWN)
        status = publish_own_data(f, file.own_data_path, &done, err);
    if (data->place == OSC_DATA_COPIED)
        status = publish_copied_data(f, &done, err);
    if (status == OSC_OK)
        status = osc_writer_put_in_place(file.path, f->output_path, err);
    if (status != OSC_OK)
        undo(&done);
    return status;
}

void osc_output_files_close(osc_output_files *f)
{
    for (size_t i = 0; i < f->drafts_in_place.len; i++)
        osc_file_remove(f->drafts_in_place.at[i]);
    osc_folder_remove(f->folder);
    *f = (osc_output_files){0};
}

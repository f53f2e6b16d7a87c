/* Links are followed, as a hub's cache needs, so the output stands by itself. */
#include "workflows/optimize/output_folder.h"

#include "io/file.h"
#include "model/onnx/model.h"

#include <errno.h>

/* Deeper than this, links are taken to form a loop. */
enum { MOST_DEPTH = 16 };

static osc_arena *arena_of(const osc_output_folder *f)
{
    return &f->workspace->arena;
}

static const char *join(const osc_output_folder *f, const char *folder, const char *name)
{
    return osc_path_join(arena_of(f), folder, name);
}

static const char *beside(const osc_output_folder *f, const char *file, const char *name)
{
    return osc_path_has_folder(file) ? osc_path_beside(arena_of(f), file, name) : name;
}

static void pass_over(void *context, const char *name)
{
    (void)context, (void)name;
}

/* Hidden ones too. False if the folder cannot be read. */
static bool list_entries(const osc_output_folder *f, const char *folder, osc_texts *out)
{
    osc_texts all = {0};
    osc_find_files(arena_of(f), folder, "*", &all);
    osc_find_files(arena_of(f), folder, ".*", &all);
    for (size_t i = 0; i < all.len; i++)
        if (!osc_among(osc_basename(all.at[i]), ". .."))
            OSC_PUSH(arena_of(f), *out, all.at[i]);
    return osc_folder_list(folder, pass_over, NULL) == 0;
}

/* `path` has its links resolved, and need not exist. */
static bool lies_in(const osc_output_folder *f, const char *path, const char *folder)
{
    const char *real = osc_real_path(arena_of(f), folder);
    return real && osc_path_below(path, real);
}

static osc_status find_destination(osc_output_folder *f, osc_error *err)
{
    osc_arena *arena = arena_of(f);
    const char *path = osc_path_trim(arena, f->result->output_path);
    const char *parent = osc_real_path(arena, osc_folder_of(arena, path));
    f->destination = osc_real_path(arena, path);
    if (!f->destination && parent && *path)
        f->destination = join(f, parent, osc_basename(path));
    return f->destination ? OSC_OK : osc_file_cannot_write(path, ENOENT, err);
}

static osc_status is_taken(const char *path, osc_error *err)
{
    return OSC_FAIL(err, OSC_USAGE,
                    "%s exists, and is not an empty folder; remove it, or give the optimized "
                    "model's folder another name",
                    path);
}

static osc_status check_destination(const osc_output_folder *f, osc_error *err)
{
    const char *path = f->result->output_path, *parent = osc_folder_of(arena_of(f), f->destination);
    if (lies_in(f, f->destination, f->input->path))
        return OSC_FAIL(err, OSC_USAGE,
                        "%s %s the input's folder, which is never written; name a new folder "
                        "outside it",
                        path, lies_in(f, parent, f->input->path) ? "lies in" : "is");
    if (osc_path_ends(path, ".onnx"))
        return OSC_FAIL(err, OSC_USAGE,
                        "a folder in gives a folder out, so %s will not do; name a folder, or one "
                        ".onnx file as the input",
                        path);
    osc_texts entries = {0};
    if (osc_path_exists(f->destination) &&
        (!list_entries(f, f->destination, &entries) || entries.len))
        return is_taken(path, err);
    if (osc_is_folder(f->destination) &&
        osc_file_info_of(f->destination).device != osc_file_info_of(parent).device)
        return OSC_FAIL(err, OSC_USAGE,
                        "%s is a mount point, which cannot be replaced in one step; name a new "
                        "folder in it",
                        path);
    /* The user's shell would be left in a removed folder, which looks empty. */
    const char *current = osc_real_path(arena_of(f), ".");
    if (current && osc_same(f->destination, current))
        return OSC_FAIL(err, OSC_USAGE,
                        "%s is the current folder, which the output would replace; name a new "
                        "folder in it, or run this from another",
                        path);
    for (size_t i = 0; i < f->workspace->outputs.len; i++)
        if (osc_is_same_place(arena_of(f), f->workspace->outputs.at[i], f->destination))
            return OSC_FAIL(err, OSC_USAGE,
                            "%s would be overwritten; give the optimized model a name of its own",
                            path);
    return OSC_OK;
}

/* None for a file that is no model. */
static osc_texts data_names(const osc_output_folder *f, const char *path)
{
    osc_model *model = NULL;
    osc_error ignored;
    bool is_model = osc_model_open(path, &model, &ignored) == OSC_OK && model;
    osc_texts names = is_model ? osc_data_names_of(arena_of(f), model) : (osc_texts){0};
    osc_model_close(model);
    return names;
}

/* Whether `path` is one of `names`, which are relative to the file `model`. */
static bool is_among(const osc_output_folder *f, const char *path, const char *model,
                     const osc_texts *names)
{
    for (size_t i = 0; i < names->len; i++)
        if (osc_is_same_place(arena_of(f), path, beside(f, model, names->at[i])))
            return true;
    return false;
}

/* Data that another model reads too, in use or not, has to stay as it is. */
static osc_texts find_own_data(const osc_output_folder *f, const char *part)
{
    osc_arena *arena = arena_of(f);
    osc_texts own = data_names(f, part), models = {0};
    osc_find_files(arena, osc_folder_of(arena, part), "*.onnx", &models);
    for (size_t m = 0; own.len && m < models.len; m++) {
        if (osc_is_same_place(arena, models.at[m], part))
            continue;
        osc_texts theirs = data_names(f, models.at[m]), rest = {0};
        for (size_t i = 0; i < own.len; i++)
            if (!is_among(f, beside(f, part, own.at[i]), models.at[m], &theirs))
                OSC_PUSH(arena, rest, own.at[i]);
        own = rest;
    }
    return own;
}

/* Whether a part will be written to this place of the staging folder. The input's places cannot
 * tell, since a link to a folder gives one file two names there. */
static bool belongs_to_a_part(const osc_output_folder *f, const char *path)
{
    for (osc_model_part part = 0; part < OSC_PARTS; part++) {
        const char *model =
            f->input->parts[part] ? join(f, f->staging, osc_part_name(f->input, part)) : NULL;
        if (model && (osc_is_same_place(arena_of(f), path, model) ||
                      is_among(f, path, model, &f->own_data[part])))
            return true;
    }
    return false;
}

static void list_file(osc_output_folder *f, const char *name, osc_file_action action)
{
    OSC_PUSH(arena_of(f), f->result->files, (osc_output_file){.name = name, .action = action});
}

static osc_status copy_folder(osc_output_folder *f, const char *folder, int depth, osc_error *err)
{
    if (depth > MOST_DEPTH || lies_in(f, f->staging, folder))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: is a link that leads in a circle or to the output, so it cannot be "
                        "copied; remove it",
                        folder);
    osc_texts entries = {0};
    if (!list_entries(f, folder, &entries))
        return osc_file_cannot_read(folder, EACCES, err);
    for (size_t i = 0; i < entries.len; i++) {
        const char *path = entries.at[i], *name = osc_path_below(path, f->input->path);
        if (!name)
            return OSC_FAIL_MEMORY(err);
        OSC_TRY(osc_task_check(f->workspace->task, err));
        if (osc_is_folder(path)) {
            OSC_TRY(osc_folder_make(join(f, f->staging, name), err));
            OSC_TRY(copy_folder(f, path, depth + 1, err));
        } else if (!osc_is_file(path)) {
            list_file(f, name, OSC_FILE_LEFT_OUT);
        } else if (!belongs_to_a_part(f, join(f, f->staging, name))) {
            osc_task_progress(f->workspace->task, "copying %s", name);
            OSC_TRY(osc_file_copy(path, join(f, f->staging, name), err));
            list_file(f, name, OSC_FILE_COPIED);
        }
    }
    return osc_arena_status(arena_of(f), err);
}

/* An input that is a hub's onnx/ folder has these files above it, where the output will not. */
static osc_status copy_from_above(osc_output_folder *f, osc_error *err)
{
    static const char *const names[] = {"config.json", "generation_config.json", "tokenizer.json"};
    for (size_t i = 0; !f->input->is_genai && i < OSC_COUNT_OF(names); i++) {
        const char *path =
            osc_file_beside_model(arena_of(f), f->input->parts[OSC_PART_DECODER], names[i]);
        const char *above = join(f, join(f, f->input->path, ".."), names[i]);
        if (path && osc_path_same(path, above)) {
            OSC_TRY(osc_file_copy(path, join(f, f->staging, names[i]), err));
            list_file(f, names[i], OSC_FILE_COPIED);
        }
    }
    return osc_arena_status(arena_of(f), err);
}

osc_status osc_output_folder_open(osc_output_folder *f, osc_workspace *workspace,
                                  const osc_model_folder *input, osc_optimize_result *result,
                                  osc_error *err)
{
    *f = (osc_output_folder){.workspace = workspace, .result = result, .input = input};
    OSC_TRY(find_destination(f, err));
    OSC_TRY(check_destination(f, err));
    for (osc_model_part part = 0; part < OSC_PARTS; part++)
        if (input->parts[part])
            f->own_data[part] = find_own_data(f, input->parts[part]);
    OSC_TRY(osc_folder_make_temporary(arena_of(f), osc_folder_of(arena_of(f), f->destination),
                                      &f->hidden, err));
    f->staging = join(f, f->hidden, "output");
    OSC_TRY(osc_folder_make(f->staging, err));
    OSC_TRY(copy_folder(f, input->path, 0, err));
    return copy_from_above(f, err);
}

/* New weights take the name of the old where they can, so that the folder keeps its names. */
static const char *name_for_new_data(const osc_output_folder *f, osc_model_part part)
{
    const osc_texts *own = &f->own_data[part];
    const char *model = f->input->parts[part], *name = osc_basename(model);
    if (own->len == 1 && !osc_path_has_folder(own->at[0]))
        return own->at[0];
    do
        name = osc_arena_printf(arena_of(f), "%s.data", name);
    while (*name && osc_path_exists(beside(f, model, name)));
    return name;
}

osc_status osc_output_folder_open_part(osc_output_folder *f, osc_model_part part,
                                       const osc_model *model, osc_output_files *files,
                                       osc_error *err)
{
    return osc_output_files_open(files, f->workspace, model,
                                 join(f, f->staging, osc_part_name(f->input, part)),
                                 name_for_new_data(f, part), err);
}

void osc_output_folder_list_part(osc_output_folder *f, osc_model_part part,
                                 const osc_texts *rewrites, osc_published_data data)
{
    const char *model = osc_part_name(f->input, part);
    OSC_PUSH(arena_of(f), f->result->files,
             (osc_output_file){.name = model,
                               .action = rewrites->len ? OSC_FILE_REWRITTEN : OSC_FILE_COPIED,
                               .rewrites = *rewrites});
    bool is_new = data.place == OSC_DATA_OWN;
    if (is_new)
        list_file(f, beside(f, model, data.name), OSC_FILE_REWRITTEN);
    const osc_texts *own = &f->own_data[part];
    for (size_t i = 0; i < own->len; i++)
        if (!is_new || !osc_same(own->at[i], data.name))
            list_file(f, beside(f, model, own->at[i]),
                      data.place == OSC_DATA_COPIED ? OSC_FILE_COPIED : OSC_FILE_LEFT_OUT);
}

osc_status osc_output_folder_publish(osc_output_folder *f, osc_error *err)
{
    OSC_TRY(osc_task_check(f->workspace->task, err));
    /* This replaces an empty folder, and nothing else. */
    int problem = osc_file_rename(f->staging, f->destination);
    if (problem == ENOTEMPTY || problem == EEXIST || problem == ENOTDIR)
        return is_taken(f->result->output_path, err);
    return problem ? osc_file_cannot_write(f->result->output_path, problem, err) : OSC_OK;
}

void osc_output_folder_close(osc_output_folder *f)
{
    osc_folder_remove(f->hidden);
}

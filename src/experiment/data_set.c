/* A data set is either a folder of tensors or a file of texts. */
#include "experiment/data_set.h"

#include "base/units.h"
#include "experiment/text_set.h"
#include "io/protection.h"
#include "model/inputs/request_files.h"
#include "os/file.h"
#include "os/machine.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

struct osc_data_set {
    osc_arena arena;
    const char *path;
    double max_bytes; /* of one request */
    bool is_text;
    osc_text_set texts;
    osc_request_folder folder;
};

static osc_status open_texts(osc_workspace *workspace, osc_data_set *set, const char *model_path,
                             osc_error *err)
{
    const char *path = set->path;
    if (!osc_same(path, "-") && osc_file_info_of(path).kind == OSC_PATH_MISSING)
        return osc_file_cannot_read(path, ENOENT, err);
    if (osc_ends(path, ".npz") || osc_ends(path, ".npy") || osc_ends(path, ".pb"))
        return OSC_FAIL(err, OSC_USAGE,
                        "%s: holds one request; pass it with --inputs, or pass --data with a "
                        "folder that has an .npz file for each request",
                        path);
    const char *file = osc_is_folder(model_path)
                           ? osc_path_join(&set->arena, model_path, "model.onnx")
                           : model_path;
    const char *tokenizer = osc_file_beside_model(&set->arena, file, "tokenizer.json");
    if (!tokenizer)
        return OSC_FAIL(err, OSC_USAGE,
                        "%s: texts need a tokenizer.json beside %s; copy it there, "
                        "or " OSC_WAYS_TO_GET_REQUESTS,
                        path, model_path);
    return osc_text_set_open(workspace, &set->arena, path, tokenizer, &set->texts, err);
}

osc_status osc_data_set_open(osc_workspace *workspace, const char *path, const char *model_path,
                             osc_data_set **out, osc_error *err)
{
    osc_data_set *set = *out = calloc(1, sizeof *set);
    if (!set)
        return OSC_FAIL_MEMORY(err);
    set->path = osc_str_copy(&set->arena, osc_str_of(path));
    set->max_bytes = (double)osc_machine_detect("").memory_bytes / 2;
    set->is_text = !osc_is_folder(path);
    osc_status status = set->is_text
                            ? open_texts(workspace, set, model_path, err)
                            : osc_request_folder_list(&set->arena, path, &set->folder, err);
    if (status == OSC_OK)
        status = osc_protection_check_outputs(err);
    if (status != OSC_OK) {
        osc_data_set_close(set);
        *out = NULL;
    }
    return status;
}

void osc_data_set_close(osc_data_set *set)
{
    if (!set)
        return;
    osc_text_set_close(&set->texts);
    osc_arena_free(&set->arena);
    free(set);
}

size_t osc_data_set_count(const osc_data_set *set)
{
    return set->is_text ? set->texts.starts.len : set->folder.starts.len;
}

const char *osc_data_set_label(osc_arena *arena, const osc_data_set *set, size_t index)
{
    return set->is_text ? osc_arena_printf(arena, "%s:%u", set->path, set->texts.lines.at[index])
                        : osc_request_folder_path(arena, &set->folder, index);
}

static osc_status read_tensors(const osc_data_set *set, size_t index, osc_arena *arena,
                               osc_feeds *out, osc_error *err)
{
    return osc_request_folder_read(arena, &set->folder, index, set->max_bytes, out, err);
}

osc_status osc_data_set_fingerprint(osc_data_set *set, size_t index, uint64_t *out, osc_error *err)
{
    if (set->is_text) {
        osc_ints ids = osc_text_set_get(&set->texts, index).ids;
        *out = osc_hash((osc_str){(const char *)ids.at, ids.len * sizeof *ids.at});
        return OSC_OK;
    }
    osc_arena scratch = {0};
    osc_feeds tensors;
    osc_status status = read_tensors(set, index, &scratch, &tensors, err);
    *out = 0;
    /* A sum, so that the order of the arrays does not matter. */
    for (size_t i = 0; status == OSC_OK && i < tensors.len; i++) {
        const osc_feed *feed = &tensors.at[i];
        const char *form =
            osc_arena_printf(&scratch, "%s %s", feed->name, osc_shape_text(&scratch, &feed->shape));
        *out += feed->data.len ? osc_mix(osc_hash(osc_str_of(form)) ^ osc_hash(feed->data)) : 0;
    }
    osc_arena_free(&scratch);
    return status;
}

osc_status osc_data_set_size(osc_data_set *set, size_t index, double *out, osc_error *err)
{
    if (set->is_text) {
        *out = (double)osc_text_set_get(&set->texts, index).ids.len;
        return OSC_OK;
    }
    osc_arena scratch = {0};
    osc_feeds tensors;
    osc_status status = read_tensors(set, index, &scratch, &tensors, err);
    *out = 0;
    for (size_t i = 0; status == OSC_OK && i < tensors.len; i++)
        *out += tensors.at[i].data.len ? osc_shape_elements(&tensors.at[i].shape) : 0;
    /* Real tokens count once more, so that requests of one shape are told apart by their padding.
     */
    const osc_feed *mask = status == OSC_OK ? osc_token_mask(&tensors) : NULL;
    for (size_t i = 0; mask && i < (size_t)osc_shape_elements(&mask->shape); i++)
        *out += osc_element_get(mask->shape.type, mask->data.at, i) != 0;
    osc_arena_free(&scratch);
    return status;
}

double osc_data_set_size_limit(const osc_data_set *set, const osc_input_request *model)
{
    return set->is_text ? (double)osc_text_limit(model, &set->texts.rules) : INFINITY;
}

osc_status osc_data_set_plan(osc_data_set *set, size_t index, const osc_input_request *model,
                             osc_arena *arena, osc_input_plan *out, osc_error *err)
{
    const char *label = osc_data_set_label(arena, set, index);
    if (set->is_text) {
        osc_tokenized text = osc_text_set_get(&set->texts, index);
        return osc_complete_text(arena, model, &text, &set->texts.rules, label, out, err);
    }
    osc_feeds tensors;
    OSC_TRY(read_tensors(set, index, arena, &tensors, err));
    return osc_complete_tensors(arena, model, &tensors, label, out, err);
}

osc_status osc_data_set_feeds(osc_data_set *set, size_t index, const osc_input_request *model,
                              osc_arena *arena, osc_feeds *out, osc_error *err)
{
    osc_input_plan plan = {0};
    osc_status status = osc_data_set_plan(set, index, model, arena, &plan, err);
    *out = plan.feeds;
    return status;
}

static void take_real_tokens(osc_arena *arena, const osc_feed *ids, const osc_feed *mask,
                             osc_ints *out)
{
    size_t length = ids->data.len ? (size_t)osc_shape_dim(&ids->shape, -1) : 0;
    /* A mask also covers the cache, which comes first. */
    size_t mask_length = mask && mask->data.len ? (size_t)mask->shape.dims[1] : 0;
    for (size_t i = 0; i < length; i++)
        if (mask_length < length ||
            osc_element_get(mask->shape.type, mask->data.at, mask_length - length + i) != 0)
            OSC_PUSH(arena, *out, (int64_t)osc_element_get(ids->shape.type, ids->data.at, i));
}

osc_status osc_data_set_tokens(osc_data_set *set, size_t index, const char *input_name,
                               osc_arena *arena, osc_ints *out, osc_error *err)
{
    *out = (osc_ints){0};
    if (set->is_text) {
        osc_tokenized text = osc_text_set_get(&set->texts, index);
        *out = osc_tokenized_cut(arena, &text, set->texts.rules.most_tokens);
        return osc_arena_status(arena, err);
    }
    osc_arena scratch = {0};
    osc_feeds tensors;
    osc_status status = read_tensors(set, index, &scratch, &tensors, err);
    for (size_t i = 0; status == OSC_OK && !out->len && i < tensors.len; i++) {
        const osc_feed *feed = &tensors.at[i];
        bool is_unnamed_first = !i && (!*feed->name || osc_same(feed->name, "arr_0"));
        if ((osc_same(feed->name, input_name) || is_unnamed_first) && feed->shape.rank &&
            (feed->shape.type == OSC_INT64 || feed->shape.type == OSC_INT32))
            take_real_tokens(arena, feed, osc_token_mask(&tensors), out);
    }
    osc_arena_free(&scratch);
    OSC_TRY(status);
    OSC_TRY(osc_arena_status(arena, err));
    if (!out->len)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: has no tokens; save them as an array of integers named \"%s\"",
                        osc_data_set_label(arena, set, index), input_name);
    return OSC_OK;
}

void osc_data_set_add_notes(osc_arena *arena, const osc_data_set *set,
                            const osc_input_request *model, osc_texts *notes)
{
    if (set->texts.holds_pairs)
        OSC_PUSH(arena, *notes,
                 osc_arena_printf(arena,
                                  "%s: every line has one tab, so each is read as a pair of texts.",
                                  set->path));
    size_t limit = (size_t)osc_text_limit(model, &set->texts.rules), longer = 0;
    for (size_t i = 0; i < set->texts.starts.len; i++)
        longer += osc_text_set_get(&set->texts, i).ids.len > limit;
    if (!longer)
        return;
    const char *note = osc_arena_printf(
        arena, "%s: %s of %s %s cut to %s, the most that the model or its tokenizer takes.",
        set->path, osc_show_count((double)longer).text,
        osc_show_many(set->texts.starts.len, "text").text, longer > 1 ? "are" : "is",
        osc_show_many(limit, "token").text);
    OSC_PUSH(arena, *notes, note);
}

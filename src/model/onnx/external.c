/* Checks a model's external data before a runtime meets it: releases differ in what they say
 * about a missing file, and some crash on a short one. */
#include "model/onnx/model.h"

#include "io/file.h"

#include <math.h>

static bool lies_under(const char *path, const char *folder)
{
    return folder && osc_path_below(path, folder);
}

static osc_status measure_file(osc_arena *arena, const osc_model *model, const char *location,
                               double *size, osc_error *err)
{
    const char *folder = osc_folder_of(arena, model->path);
    const char *path = osc_path_join(arena, folder, location);
    bool escapes = osc_path_escapes(location);
    const char *real = escapes ? NULL : osc_real_path(arena, path);
    const char *real_model = osc_real_path(arena, model->path);
    /* In a hub's cache the model and its data are links into one folder of blobs. */
    if (escapes || (real && !lies_under(real, osc_real_path(arena, folder)) &&
                    !(real_model && lies_under(real, osc_folder_of(arena, real_model)))))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: its external data \"%s\" lies outside the model's folder; save the "
                        "model again with its data beside it",
                        model->path, location);
    int64_t bytes = osc_file_size(path);
    if (bytes < 0)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: its external data \"%s\" is missing; copy that file into %s",
                        model->path, location, osc_same(folder, ".") ? "the same folder" : folder);
    *size = (double)bytes;
    return OSC_OK;
}

static const char *weight_name(const osc_model *model, size_t weight)
{
    for (size_t v = 0; v < model->values.len; v++)
        if (model->values.at[v].weight == weight)
            return model->values.at[v].name;
    return "";
}

static osc_status check_weights(osc_arena *arena, const osc_model *model, osc_error *err)
{
    const char *measured = NULL;
    double size = 0;
    for (size_t i = 0; i < model->weights.len; i++) {
        const osc_weight *weight = &model->weights.at[i];
        if (!weight->file)
            continue;
        if (!measured || !osc_same(measured, weight->file))
            OSC_TRY(measure_file(arena, model, weight->file, &size, err));
        measured = weight->file;
        double end = (double)weight->file_offset +
                     fmax((double)weight->file_bytes, osc_shape_bytes(&weight->shape));
        if (end > size || weight->file_offset < 0)
            return OSC_FAIL(
                err, OSC_BAD_INPUT,
                "%s: tensor \"%s\" ends at byte %.0f of %s, which has %.0f%s; copy that "
                "file again",
                model->path, weight_name(model, i), end, weight->file, size,
                size > 100 && size < 200 ? " (the size of a Git LFS pointer)" : "");
    }
    return osc_arena_status(arena, err);
}

osc_status osc_model_check_external_data(const osc_model *model, osc_error *err)
{
    osc_arena arena = {0};
    osc_status status = check_weights(&arena, model, err);
    osc_arena_free(&arena);
    return status;
}

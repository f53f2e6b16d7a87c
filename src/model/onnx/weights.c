/* External files are mapped when a weight in them is first read, and stay so with the model. */
#include "model/onnx/weights.h"

#include "io/file.h"
#include "model/onnx/tensor.h"

#include <math.h>

/* Empty if the file cannot be read, or its name leads out of the model's folder. */
static osc_str data_file(osc_model *model, const char *name)
{
    osc_arena *arena = &model->arena;
    model->data_file_names.arena = arena;
    uint32_t id = osc_intern_add(&model->data_file_names, osc_str_of(name));
    if (id == model->data_files.len) {
        const char *path = osc_path_beside(arena, model->path, name);
        osc_str bytes = {0};
        osc_error ignored;
        if (osc_path_escapes(name) || osc_file_map(path, SIZE_MAX, &bytes, &ignored) != OSC_OK)
            bytes = (osc_str){0};
        if (!OSC_PUSH(arena, model->data_files, bytes))
            osc_file_unmap(bytes);
    }
    return id < model->data_files.len ? model->data_files.at[id] : (osc_str){0};
}

double osc_weight_external_bytes(const osc_weight *weight)
{
    return weight->file_bytes > 0 ? (double)weight->file_bytes : osc_shape_bytes(&weight->shape);
}

bool osc_weight_external_data(osc_model *model, const osc_weight *weight, osc_str *out)
{
    osc_str file = weight->file ? data_file(model, weight->file) : (osc_str){0};
    double bytes = ceil(osc_weight_external_bytes(weight));
    bool is_inside = file.at && weight->file_offset >= 0 && bytes >= 0 &&
                     (double)weight->file_offset + bytes <= (double)file.len;
    if (is_inside)
        *out = (osc_str){file.at + weight->file_offset, (size_t)bytes};
    return is_inside;
}

bool osc_weight_data(osc_model *model, const osc_weight *weight, osc_str *out)
{
    double bytes = osc_shape_bytes(&weight->shape);
    *out = weight->raw;
    if (weight->is_sparse || isnan(bytes))
        return false;
    if (weight->file && !osc_weight_external_data(model, weight, out))
        return false;
    if (weight->compute) {
        void *elements = osc_arena_alloc(&model->arena, (size_t)bytes, 1);
        if (!elements)
            return false;
        weight->compute(weight->recipe, 0, (size_t)osc_shape_elements(&weight->shape), elements);
        *out = (osc_str){elements, (size_t)bytes};
    } else if (!out->at) {
        *out = osc_onnx_gather_elements(&model->arena, weight->message, weight->shape.type);
    }
    return (double)out->len == bytes;
}

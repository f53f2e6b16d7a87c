/* Writes a model's files. */
#include "model/onnx/save.h"

#include "base/units.h"
#include "io/file.h"
#include "model/graph/edit.h"
#include "model/onnx/encoder.h"
#include "model/onnx/weights.h"

#include <math.h>

static osc_str name_in_graph(osc_buf *key, uint32_t graph, const char *name)
{
    key->len = 0;
    osc_buf_add(key, &graph, sizeof graph);
    osc_buf_text(key, name);
    return (osc_str){key->at, key->len};
}

/* Links are by number in memory, and by name in the file. After editing, a subgraph may need an
 * outer value whose name it also uses for one of its own, which therefore gets another. Only a
 * search node goes by the names of its subgraphs' inputs and outputs. */
static void rename_shadowing_values(osc_model *model)
{
    osc_arena arena = {0};
    osc_intern names = {.arena = &arena};
    osc_buf key = {.arena = &arena};
    for (size_t v = 0; model->graphs.len > 1 && v < model->values.len; v++)
        if (!model->values.at[v].is_dead)
            osc_intern_add(
                &names, name_in_graph(&key, model->values.at[v].graph, model->values.at[v].name));
    for (size_t v = 0; v < model->values.len; v++) {
        osc_value *value = &model->values.at[v];
        uint32_t owner = value->is_dead ? OSC_NONE : model->graphs.at[value->graph].owner;
        const osc_weight *weight = osc_value_weight(model, (uint32_t)v);
        bool is_port = value->is_input || value->is_output;
        if (owner == OSC_NONE || (weight && weight->is_sparse) ||
            (is_port && !osc_is_onnx_domain(model->nodes.at[owner].domain)))
            continue;
        for (; owner != OSC_NONE; owner = model->graphs.at[model->nodes.at[owner].graph].owner)
            if (osc_intern_find(&names, name_in_graph(&key, model->nodes.at[owner].graph,
                                                      value->name)) != OSC_NONE)
                value->name = osc_model_new_name(model, value->name);
    }
    osc_arena_finish(&arena, &model->arena);
}

osc_status osc_model_measure(osc_model *model, osc_model_sizes *out, osc_error *err)
{
    osc_arena arena = {0};
    osc_intern used = {.arena = &arena}, counted = {.arena = &arena};
    osc_buf key = {.arena = &arena};
    *out = (osc_model_sizes){0};
    rename_shadowing_values(model);
    osc_status status = osc_onnx_encode(model, (osc_onnx_target){0}, &out->file_bytes, &used, err);
    for (size_t i = 0; status == OSC_OK && i < model->weights.len; i++) {
        const osc_weight *weight = &model->weights.at[i];
        if (!weight->file)
            continue;
        osc_str place = osc_onnx_external_key(&key, weight);
        size_t known = counted.keys.len;
        if (osc_intern_add(&counted, place) != known)
            continue;
        uint64_t bytes = (uint64_t)fmin(fmax(osc_weight_external_bytes(weight), 0), 0x1p52);
        *(osc_intern_find(&used, place) == OSC_NONE ? &out->dropped_bytes : &out->external_bytes) +=
            bytes;
    }
    osc_arena_finish(&arena, &model->arena);
    return status == OSC_OK ? osc_arena_status(&model->arena, err) : status;
}

static osc_status write_files(osc_model *model, const char *path, osc_onnx_target target,
                              osc_error *err)
{
    osc_writer data;
    uint64_t bytes;
    if (!target.data_name)
        return osc_onnx_encode(model, target, &bytes, NULL, err);
    const char *data_path = osc_path_beside(&model->arena, path, target.data_name);
    OSC_TRY(osc_arena_status(&model->arena, err));
    OSC_TRY(osc_writer_open(&data, data_path, err));
    target.data = &data;
    return osc_writer_finish(&data, osc_onnx_encode(model, target, &bytes, NULL, err), err);
}

osc_status osc_model_save(osc_model *model, const char *path, const char *data_name,
                          const osc_task *task, osc_error *err)
{
    osc_onnx_target target = {.data_name = data_name, .task = task};
    uint64_t bytes;
    rename_shadowing_values(model);
    OSC_TRY(osc_arena_status(&model->arena, err));
    OSC_TRY(osc_onnx_encode(model, target, &bytes, NULL, err));
    if (bytes > OSC_MOST_MODEL_BYTES)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: would have %s, past protobuf's limit of 2 GiB; save %s with external "
                        "data first",
                        path, osc_show_bytes((double)bytes).text, model->path);
    osc_writer file;
    OSC_TRY(osc_writer_open(&file, path, err));
    target.file = &file;
    return osc_writer_finish(&file, write_files(model, path, target, err), err);
}

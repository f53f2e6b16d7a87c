/* Opens a model's file, and reads the fields of its ModelProto. */
#include "model/onnx/model.h"

#include "base/units.h"
#include "io/file.h"
#include "io/protection.h"
#include "io/sniff.h"
#include "model/onnx/proto.h"
#include "model/onnx/reader.h"
#include "model/onnx/tensor_fields.h"

#include <stdlib.h>

static void read_opset(osc_model *model, osc_str bytes)
{
    osc_opset opset = {
        .domain = osc_str_copy(&model->arena, osc_pb_member(bytes, OSC_ONNX_OPSET_DOMAIN)),
        .version = osc_pb_int_member(bytes, OSC_ONNX_OPSET_VERSION, 0),
    };
    if (osc_is_onnx_domain(opset.domain))
        model->opset = opset.version;
    OSC_PUSH(&model->arena, model->opsets, opset);
}

static void read_function(osc_model *model, osc_str bytes)
{
    osc_arena *arena = &model->arena;
    osc_function function = {
        .domain = osc_str_copy(arena, osc_pb_member(bytes, OSC_ONNX_FUNCTION_DOMAIN)),
        .name = osc_str_copy(arena, osc_pb_member(bytes, OSC_ONNX_FUNCTION_NAME)),
        .overload = osc_str_copy(arena, osc_pb_member(bytes, OSC_ONNX_FUNCTION_OVERLOAD)),
        .bytes = bytes,
    };
    OSC_PUSH(arena, model->functions, function);
}

static osc_status read_model(osc_onnx_reader *reader)
{
    osc_model *model = reader->model;
    osc_str graph = {0};
    osc_pb message = {.rest = model->file};
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        if (field.number == OSC_ONNX_MODEL_IR)
            model->ir_version = (int64_t)field.value;
        else if (field.number == OSC_ONNX_MODEL_GRAPH)
            graph = field.bytes;
        else if (field.number == OSC_ONNX_MODEL_OPSET)
            read_opset(model, field.bytes);
        else if (field.number == OSC_ONNX_MODEL_FUNCTION)
            read_function(model, field.bytes);
        if (field.number != OSC_ONNX_MODEL_GRAPH)
            OSC_TRY(osc_onnx_list_external(reader, OSC_MESSAGE_MODEL, &field));
    }
    OSC_TRY(osc_onnx_reader_status(reader, &message));
    if (!graph.at)
        return OSC_FAIL(reader->err, OSC_BAD_INPUT,
                        "%s: holds no graph, so it is cut off or not an ONNX model; pass the "
                        "exported .onnx file",
                        model->path);
    OSC_TRY(osc_onnx_read_graph(reader, NULL, graph, OSC_NONE));
    uint32_t on_cycle = osc_model_link(model);
    if (on_cycle != OSC_NONE)
        return OSC_FAIL(reader->err, OSC_BAD_INPUT,
                        "%s: is invalid: its graph has a cycle through the %s node \"%s\"; export "
                        "it again",
                        model->path, model->nodes.at[on_cycle].op,
                        osc_node_label(&model->arena, model, &model->nodes.at[on_cycle]));
    return osc_arena_status(&model->arena, reader->err);
}

static osc_status check_start(const osc_model *model, osc_error *err)
{
    osc_str file = model->file;
    if (!file.at)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: has %s, past protobuf's limit of 2 GiB; save it with external data",
                        model->path, osc_show_bytes((double)file.len).text);
    if (!file.len)
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: is empty; download or export the model again",
                        model->path);
    const char *mistake = osc_sniff_mistake(file);
    if (osc_str_starts(file, OSC_STR("PK\x03\x04")))
        mistake = "is a zip archive or a PyTorch checkpoint; unpack it, or export it to ONNX";
    else if (osc_str_starts(file, OSC_STR("\x1f\x8b")))
        mistake = "is compressed; unpack it first";
    else if (file.at[0] == '[' || file.at[0] == '{')
        mistake = "is JSON, not an ONNX model; a profile is read by `ortscope report`";
    return mistake ? OSC_FAIL(err, OSC_BAD_INPUT, "%s: %s", model->path, mistake) : OSC_OK;
}

static void protect_external_data(osc_arena *scratch, const osc_model *model)
{
    const char *folder = osc_folder_of(scratch, model->path), *previous = "";
    for (size_t i = 0; i < model->weights.len; i++) {
        const char *file = model->weights.at[i].file;
        if (!file || osc_same(file, previous))
            continue;
        osc_protect_input(osc_path_join(scratch, folder, file));
        previous = file;
    }
}

osc_status osc_model_open(const char *path, osc_model **out, osc_error *err)
{
    *out = NULL;
    osc_model *model = calloc(1, sizeof *model);
    if (!model)
        return OSC_FAIL_MEMORY(err);
    model->path = osc_str_copy(&model->arena, osc_str_of(path));
    osc_status status = osc_file_map(path, INT32_MAX, &model->file, err);
    bool is_flatbuffer =
        model->file.at && model->file.len > 8 && memcmp(model->file.at + 4, "ORTM", 4) == 0;
    if (status == OSC_OK && !is_flatbuffer)
        status = check_start(model, err);
    if (status == OSC_OK && !is_flatbuffer) {
        osc_onnx_reader reader;
        osc_onnx_reader_open(&reader, model, err);
        status = read_model(&reader);
        protect_external_data(&reader.scratch, model);
        osc_arena_free(&reader.scratch);
    }
    if (status == OSC_OK && !is_flatbuffer)
        *out = model;
    else
        osc_model_close(model);
    return status;
}

void osc_model_close(osc_model *model)
{
    if (!model)
        return;
    for (size_t i = 0; i < model->data_files.len; i++)
        osc_file_unmap(model->data_files.at[i]);
    osc_file_unmap(model->file);
    osc_arena_free(&model->arena);
    free(model);
}

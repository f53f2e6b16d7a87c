/* The guard pads a few channels to one block, and reshapes that to the size which it has here. ORT
 * runs these two nodes although nothing reads them, and its error names the second. Our own editing
 * would drop them, so they are added to the file's bytes. */
#include "workflows/optimize/cpu_guard.h"

#include "io/file.h"
#include "io/protection.h"
#include "model/onnx/model.h"
#include "model/onnx/optimized_for.h"
#include "model/onnx/write.h"
#include "os/cpu.h"

#define GUARD_NAME "this model was optimized for another kind of CPU; use the original"
#define GUARD_VALUE(part) "ortscope/cpu_guard/" part

static void put_node(osc_buf *graph, const char *name, const char *domain, const char *op,
                     const char *const inputs[2], const char *output)
{
    osc_buf node = {.arena = graph->arena};
    for (size_t i = 0; i < 2 && inputs[i]; i++)
        osc_pb_put_text(&node, OSC_ONNX_NODE_INPUT, inputs[i]);
    osc_pb_put_text(&node, OSC_ONNX_NODE_OUTPUT, output);
    osc_pb_put_text(&node, OSC_ONNX_NODE_NAME, name);
    osc_pb_put_text(&node, OSC_ONNX_NODE_OP, op);
    osc_pb_put_text(&node, OSC_ONNX_NODE_DOMAIN, domain);
    osc_pb_put_message(graph, OSC_ONNX_GRAPH_NODE, &node);
}

/* If this size were wrong, the draft would fail its check. */
static void put_guard(osc_buf *graph)
{
    static const float channels[4];
    int64_t block = osc_cpu_features() & (OSC_CPU_AVX512F | OSC_CPU_NEON) ? 16 : 8;
    osc_onnx_put_tensor(graph, OSC_ONNX_GRAPH_WEIGHT, GUARD_VALUE("channels"),
                        &(osc_shape){OSC_FLOAT32, 4, (int64_t[]){1, OSC_COUNT_OF(channels), 1, 1}},
                        (osc_str){(const char *)channels, sizeof channels});
    osc_onnx_put_tensor(graph, OSC_ONNX_GRAPH_WEIGHT, GUARD_VALUE("size"),
                        &(osc_shape){OSC_INT64, 1, (int64_t[]){1}},
                        (osc_str){(const char *)&block, sizeof block});
    put_node(graph, GUARD_VALUE("pad"), OSC_BLOCKED_DOMAIN, "ReorderInput",
             (const char *[]){GUARD_VALUE("channels"), NULL}, GUARD_VALUE("block"));
    put_node(graph, GUARD_NAME, "", "Reshape",
             (const char *[]){GUARD_VALUE("block"), GUARD_VALUE("size")}, GUARD_VALUE("checked"));
}

/* Editing leaves the parts of an earlier guard that it cannot tell to be unused. */
static bool is_of_guard(const osc_pb_field *field)
{
    uint32_t name = field->number == OSC_ONNX_GRAPH_NODE     ? OSC_ONNX_NODE_OUTPUT
                    : field->number == OSC_ONNX_GRAPH_WEIGHT ? OSC_ONNX_TENSOR_NAME
                    : field->number == OSC_ONNX_GRAPH_INFO   ? OSC_ONNX_INFO_NAME
                                                             : 0;
    return name && osc_str_starts(osc_pb_member(field->bytes, name), OSC_STR(GUARD_VALUE("")));
}

static void put_guarded_model(osc_buf *out, osc_str file)
{
    osc_pb model = {.rest = file};
    for (osc_pb_field field; osc_pb_next(&model, &field);) {
        if (field.number != OSC_ONNX_MODEL_GRAPH) {
            osc_pb_put_field(out, &field);
            continue;
        }
        osc_buf guarded = {.arena = out->arena};
        osc_pb graph = {.rest = field.bytes};
        for (osc_pb_field part; osc_pb_next(&graph, &part);)
            if (!is_of_guard(&part))
                osc_pb_put_field(&guarded, &part);
        /* ORT starts with the last of the nodes that nothing reads. */
        put_guard(&guarded);
        osc_pb_put_message(out, field.number, &guarded);
    }
}

bool osc_has_cpu_guard(const osc_model *model)
{
    for (size_t n = 0; n < model->nodes.len; n++)
        if (osc_same(model->nodes.at[n].name, GUARD_NAME))
            return true;
    return false;
}

osc_status osc_add_cpu_guard(const char *path, osc_error *err)
{
    osc_model *model = NULL;
    bool was_on = osc_protection_enable(false);
    osc_status status = osc_model_open(path, &model, err);
    osc_protection_enable(was_on);
    bool is_blocked = status == OSC_OK && model && osc_model_has_blocked_layout(model);
    osc_arena arena = {0};
    osc_buf guarded = {.arena = &arena};
    if (is_blocked) {
        put_guarded_model(&guarded, model->file);
        status = osc_arena_status(&arena, err);
    }
    osc_model_close(model);
    if (status == OSC_OK && is_blocked)
        status = osc_file_write(path, (osc_str){guarded.at, guarded.len}, err);
    osc_arena_free(&arena);
    return status;
}

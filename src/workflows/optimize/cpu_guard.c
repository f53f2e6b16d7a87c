/* The guard pads a few channels to one block, and reshapes that to the size which it has here. ORT
 * runs these two nodes although nothing reads them, and its error names the second. Our own editing
 * would drop them, so they are added to the file's bytes. */
#include "workflows/optimize/cpu_guard.h"

#include "io/file.h"
#include "io/protection.h"
#include "model/onnx/model.h"
#include "model/onnx/write.h"
#include "os/cpu.h"

#define BLOCKED_DOMAIN "com.microsoft.nchwc"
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
    put_node(graph, GUARD_VALUE("pad"), BLOCKED_DOMAIN, "ReorderInput",
             (const char *[]){GUARD_VALUE("channels"), NULL}, GUARD_VALUE("block"));
    put_node(graph, GUARD_NAME, "", "Reshape",
             (const char *[]){GUARD_VALUE("block"), GUARD_VALUE("size")}, GUARD_VALUE("checked"));
}

static void put_guarded_model(osc_buf *out, osc_str file)
{
    osc_pb model = {.rest = file};
    for (osc_pb_field field; osc_pb_next(&model, &field);) {
        if (field.number != OSC_ONNX_MODEL_GRAPH) {
            osc_pb_put_field(out, &field);
            continue;
        }
        osc_buf guard = {.arena = out->arena};
        put_guard(&guard);
        osc_pb_put_header(out, field.number, guard.len + field.bytes.len);
        osc_buf_add(out, field.bytes.at, field.bytes.len);
        /* ORT starts with the last of the nodes that nothing reads. */
        osc_buf_add(out, guard.at, guard.len);
    }
}

osc_status osc_add_cpu_guard(const char *path, osc_error *err)
{
    osc_model *model = NULL;
    bool was_on = osc_protection_enable(false);
    osc_status status = osc_model_open(path, &model, err);
    osc_protection_enable(was_on);
    bool is_blocked = false;
    for (size_t n = 0; status == OSC_OK && model && n < model->nodes.len; n++)
        is_blocked |= osc_same(model->nodes.at[n].domain, BLOCKED_DOMAIN);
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

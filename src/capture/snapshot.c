/* Walks over a model's bytes for what ties a session to files or gives it a state. This runs inside
 * applications, so it builds no graph, and steps over the weights. */
#include "capture/snapshot.h"

#include "base/intern.h"
#include "io/wire/protobuf.h"
#include "model/onnx/proto.h"
#include "os/file.h"
#include "os/mapping.h"

#include <stdlib.h>

/* A second session would start the random ones from their first number again. An EPContext node
 * may stand for a compiled file that only its provider knows. */
#define UNREPEATABLE_OPERATORS                                                             \
    "RandomNormal RandomNormalLike RandomUniform RandomUniformLike Bernoulli Multinomial " \
    "EPContext"
#define BUILT_IN_DOMAINS "ai.onnx ai.onnx.ml com.microsoft com.microsoft.nchwc"

/* Protobuf itself refuses messages that are nested more deeply. */
enum { DEEPEST = 100 };

typedef struct {
    const char *path;
    osc_file_info info;
} noted_file;

struct osc_snapshot {
    osc_arena arena;
    const char *folder; /* NULL for a model in memory */
    osc_intern names;
    OSC_ARRAY(noted_file) files;
    bool is_unrepeatable, has_custom_operators;
};

typedef enum {
    MODEL,
    FUNCTION,
    GRAPH,
    NODE,
    ATTRIBUTE,
    SPARSE_TENSOR,
    TENSOR,
    EXTERNAL_ENTRY,
    OPSET,
    OPERATOR_NAME,
} part;

/* The fields that lead from one part of a model to another. */
static const struct {
    part outer;
    uint32_t field;
    part inner;
} nesting[] = {
    {MODEL, OSC_ONNX_MODEL_GRAPH, GRAPH},
    {MODEL, OSC_ONNX_MODEL_FUNCTION, FUNCTION},
    {MODEL, OSC_ONNX_MODEL_OPSET, OPSET},
    {FUNCTION, OSC_ONNX_FUNCTION_NODE, NODE},
    {FUNCTION, OSC_ONNX_FUNCTION_DEFAULT, ATTRIBUTE},
    {GRAPH, OSC_ONNX_GRAPH_NODE, NODE},
    {GRAPH, OSC_ONNX_GRAPH_WEIGHT, TENSOR},
    {GRAPH, OSC_ONNX_GRAPH_SPARSE_WEIGHT, SPARSE_TENSOR},
    {NODE, OSC_ONNX_NODE_OP, OPERATOR_NAME},
    {NODE, OSC_ONNX_NODE_ATTRIBUTE, ATTRIBUTE},
    {ATTRIBUTE, OSC_ONNX_ATTR_TENSOR, TENSOR},
    {ATTRIBUTE, OSC_ONNX_ATTR_TENSORS, TENSOR},
    {ATTRIBUTE, OSC_ONNX_ATTR_GRAPH, GRAPH},
    {ATTRIBUTE, OSC_ONNX_ATTR_GRAPHS, GRAPH},
    {ATTRIBUTE, OSC_ONNX_ATTR_SPARSE, SPARSE_TENSOR},
    {ATTRIBUTE, OSC_ONNX_ATTR_SPARSES, SPARSE_TENSOR},
    {SPARSE_TENSOR, OSC_ONNX_SPARSE_VALUES, TENSOR},
    {SPARSE_TENSOR, OSC_ONNX_SPARSE_INDICES, TENSOR},
    {TENSOR, OSC_ONNX_TENSOR_EXTERNAL, EXTERNAL_ENTRY},
};

static void note_file(osc_snapshot *snapshot, osc_str name)
{
    /* Where the external data of a model in memory comes from depends on the session's options. */
    if (!snapshot->folder || !name.len) {
        snapshot->is_unrepeatable = true;
        return;
    }
    if (osc_intern_add(&snapshot->names, name) != snapshot->files.len)
        return;
    noted_file file = {.path = osc_arena_printf(&snapshot->arena, "%s/%.*s", snapshot->folder,
                                                (int)name.len, name.at)};
    file.info = osc_file_info_of(file.path);
    snapshot->is_unrepeatable |= file.info.kind != OSC_PATH_FILE;
    OSC_PUSH(&snapshot->arena, snapshot->files, file);
}

static void walk(osc_snapshot *snapshot, part kind, osc_str bytes, int depth)
{
    if (kind == OPERATOR_NAME) {
        snapshot->is_unrepeatable |= osc_str_among(bytes, UNREPEATABLE_OPERATORS);
    } else if (kind == OPSET) {
        osc_str domain = osc_pb_member(bytes, OSC_ONNX_OPSET_DOMAIN);
        snapshot->has_custom_operators |= domain.len && !osc_str_among(domain, BUILT_IN_DOMAINS);
    } else if (kind == EXTERNAL_ENTRY) {
        if (osc_str_equal(osc_pb_member(bytes, OSC_ONNX_ENTRY_KEY), OSC_STR("location")))
            note_file(snapshot, osc_pb_member(bytes, OSC_ONNX_ENTRY_VALUE));
    } else if (depth < DEEPEST) {
        osc_pb_field field;
        for (osc_pb message = {.rest = bytes}; osc_pb_next(&message, &field);)
            for (size_t i = 0; field.type == OSC_PB_BYTES && i < OSC_COUNT_OF(nesting); i++)
                if (nesting[i].outer == kind && nesting[i].field == field.number)
                    walk(snapshot, nesting[i].inner, field.bytes, depth + 1);
    }
}

static void walk_model(osc_snapshot *snapshot, osc_str bytes)
{
    /* ORT's own format has no external data, and is no protobuf. */
    bool is_ort_format = bytes.len > 8 && memcmp(bytes.at + 4, "ORTM", 4) == 0;
    if (!is_ort_format)
        walk(snapshot, MODEL, bytes, 0);
}

static void walk_file(osc_snapshot *snapshot, const char *path)
{
    snapshot->folder = osc_real_path(&snapshot->arena, osc_folder_of(&snapshot->arena, path));
    note_file(snapshot, osc_str_of(osc_basename(path)));
    osc_str bytes = {0};
    osc_error ignored;
    /* Opening a pipe could disturb the application's own read of it. */
    if (snapshot->is_unrepeatable || osc_mapping_open(path, SIZE_MAX, &bytes, &ignored) != OSC_OK)
        snapshot->is_unrepeatable = true;
    else
        walk_model(snapshot, bytes);
    osc_mapping_close(bytes);
}

osc_snapshot *ortscope_hook_snapshot(const char *path, const void *bytes, size_t size)
{
    osc_snapshot *snapshot = path || bytes ? calloc(1, sizeof *snapshot) : NULL;
    if (!snapshot)
        return NULL;
    snapshot->names.arena = &snapshot->arena;
    if (path)
        walk_file(snapshot, path);
    else
        walk_model(snapshot, (osc_str){bytes, size});
    if (!snapshot->is_unrepeatable && !snapshot->arena.failed)
        return snapshot;
    osc_snapshot_close(snapshot);
    return NULL;
}

bool osc_snapshot_is_current(const osc_snapshot *snapshot)
{
    for (size_t i = 0; snapshot && i < snapshot->files.len; i++) {
        const noted_file *file = &snapshot->files.at[i];
        osc_file_info now = osc_file_info_of(file->path);
        bool is_same_file = now.device == file->info.device && now.number == file->info.number;
        bool is_unchanged =
            now.bytes == file->info.bytes && now.modified_ns == file->info.modified_ns;
        if (!is_same_file || !is_unchanged)
            return false;
    }
    return snapshot != NULL;
}

bool osc_snapshot_has_custom_operators(const osc_snapshot *snapshot)
{
    return snapshot->has_custom_operators;
}

void osc_snapshot_close(osc_snapshot *snapshot)
{
    if (snapshot)
        osc_arena_free(&snapshot->arena);
    free(snapshot);
}

/* Writes an edited model as a list of pieces, most of which lie in the mapped original. */
#include "model/onnx/edit.h"

#include "base/units.h"
#include "io/writer.h"

#include <sys/mman.h>

enum { FIRST_IR_WITH_FUNCTIONS = 8 };
enum { CHUNK_BYTES = 16 << 20 };

typedef struct {
    OSC_ARRAY(osc_str) at;
    size_t bytes;
} pieces;

typedef struct {
    const osc_edit *edit;
    osc_arena arena;
    osc_intern gone_weights, gone_inputs, stale_infos, domains, called;
    osc_buf infos, outputs;
    int64_t ir_version;
} saver;

static void add(saver *s, pieces *list, osc_str piece)
{
    OSC_PUSH(&s->arena, list->at, piece);
    list->bytes += piece.len;
}

static void add_buffer(saver *s, pieces *list, const osc_buf *buffer)
{
    add(s, list, (osc_str){buffer->at, buffer->len});
}

static bool holds(const osc_intern *set, osc_str name)
{
    return osc_intern_find(set, name) != OSC_NONE;
}

static bool is_needed(const osc_edit *edit, const char *name)
{
    uint32_t id = osc_intern_find(&edit->names, osc_str_of(name));
    return id != OSC_NONE && edit->is_needed[id];
}

static void survey_patch(saver *s, const osc_patch *patch)
{
    const osc_model *model = s->edit->model;
    for (size_t i = 0; i < patch->reshaped.len; i++)
        osc_intern_add(&s->stale_infos, osc_str_of(patch->reshaped.at[i]));
    for (size_t i = 0; i < patch->not_inputs.len; i++)
        osc_intern_add(&s->gone_inputs, osc_str_of(model->values.at[patch->not_inputs.at[i]].name));
    osc_buf_add(&s->infos, patch->infos.at, patch->infos.len);
    osc_buf_add(&s->outputs, patch->outputs.at, patch->outputs.len);
}

static void survey(saver *s)
{
    const osc_edit *edit = s->edit;
    const osc_model *model = edit->model;
    for (size_t i = 0; i < edit->patches.len; i++)
        if (!edit->patches.at[i]->dropped)
            survey_patch(s, edit->patches.at[i]);
    s->ir_version = model->ir_version;
    for (size_t i = 0; i < edit->order.len; i++) {
        size_t n = edit->order.at[i];
        const osc_new_node *node =
            n < model->nodes.len ? NULL : edit->fresh.at[n - model->nodes.len];
        if (node && node->domain)
            osc_intern_add(&s->domains, osc_str_of(node->domain));
        if (node && node->domain && osc_same(node->domain, OSC_OPS_DOMAIN)) {
            osc_intern_add(&s->called, osc_str_of(node->op));
            s->ir_version = OSC_MAX(s->ir_version, FIRST_IR_WITH_FUNCTIONS);
        }
    }
    /* Before IR 4 every weight is listed as an input, and is constant all the same. */
    bool listed_are_constant = model->ir_version < OSC_FIRST_IR_WITH_OVERRIDES;
    for (const osc_value *v = model->values.at; v && v < model->values.at + model->values.len;
         v++) {
        osc_str name = osc_str_of(v->name);
        bool unneeded = v->consumer_count && !is_needed(edit, v->name);
        if (v->graph != OSC_MAIN_GRAPH)
            continue;
        if (v->weight != OSC_NONE && listed_are_constant &&
            (unneeded || s->ir_version != model->ir_version))
            osc_intern_add(&s->gone_inputs, name);
        if (unneeded && (!v->is_input || holds(&s->gone_inputs, name))) {
            osc_intern_add(&s->gone_weights, name);
            osc_intern_add(&s->stale_infos, name);
        }
    }
}

static void add_nodes(saver *s, pieces *graph)
{
    const osc_edit *edit = s->edit;
    const osc_model *model = edit->model;
    for (size_t i = 0; i < edit->order.len; i++) {
        size_t n = edit->order.at[i];
        osc_buf made = {.arena = &s->arena};
        if (n < model->nodes.len)
            osc_pb_put_header(&made, OSC_ONNX_GRAPH_NODE, model->nodes.at[n].bytes.len);
        else
            osc_onnx_put_node(&made, edit->fresh.at[n - model->nodes.len]);
        add_buffer(s, graph, &made);
        if (n < model->nodes.len)
            add(s, graph, model->nodes.at[n].bytes);
    }
}

/* Steps on, and gives the field with its tag. */
static bool next_field(osc_pb *message, osc_pb_field *field, osc_str *whole)
{
    const char *start = message->rest.at;
    if (!osc_pb_next(message, field))
        return false;
    *whole = osc_str_span(start, field->bytes.at + field->bytes.len);
    return true;
}

static osc_str new_output(const saver *s, osc_str name, osc_str otherwise)
{
    osc_pb outputs = {.rest = {s->outputs.at, s->outputs.len}};
    osc_pb_field field;
    for (osc_str whole; next_field(&outputs, &field, &whole);)
        if (osc_str_equal(osc_pb_member(field.bytes, 1), name))
            return whole;
    return otherwise;
}

static pieces graph_pieces(saver *s, osc_str bytes)
{
    pieces graph = {0};
    add_nodes(s, &graph);
    osc_intern old_outputs = {.arena = &s->arena};
    osc_pb message = {.rest = bytes};
    osc_pb_field field;
    for (osc_str whole; next_field(&message, &field, &whole);) {
        uint32_t n = field.number;
        if (n == OSC_ONNX_GRAPH_NODE)
            continue;
        osc_str name =
            osc_pb_member(field.bytes, n == OSC_ONNX_GRAPH_WEIGHT ? OSC_ONNX_TENSOR_NAME : 1);
        const osc_intern *gone = n == OSC_ONNX_GRAPH_WEIGHT  ? &s->gone_weights
                                 : n == OSC_ONNX_GRAPH_INPUT ? &s->gone_inputs
                                 : n == OSC_ONNX_GRAPH_INFO  ? &s->stale_infos
                                                             : NULL;
        if (n == OSC_ONNX_GRAPH_OUTPUT && osc_intern_add(&old_outputs, name) != OSC_NONE)
            whole = new_output(s, name, whole);
        if (!gone || !holds(gone, name))
            add(s, &graph, whole);
    }
    message.rest = (osc_str){s->outputs.at, s->outputs.len};
    for (osc_str whole; next_field(&message, &field, &whole);)
        if (!holds(&old_outputs, osc_pb_member(field.bytes, 1)))
            add(s, &graph, whole);
    add_buffer(s, &graph, &s->infos);
    return graph;
}

static pieces model_pieces(saver *s)
{
    const osc_edit *edit = s->edit;
    const osc_model *model = edit->model;
    pieces all = {0};
    osc_intern defined = {.arena = &s->arena};
    osc_pb message = {.rest = model->file};
    osc_pb_field field;
    for (osc_str whole; next_field(&message, &field, &whole);) {
        osc_buf made = {.arena = &s->arena};
        pieces graph =
            field.number == OSC_ONNX_MODEL_GRAPH ? graph_pieces(s, field.bytes) : (pieces){0};
        if (field.number == OSC_ONNX_MODEL_GRAPH)
            osc_pb_put_header(&made, field.number, graph.bytes);
        else if (field.number == OSC_ONNX_MODEL_IR)
            osc_pb_put_int(&made, field.number, s->ir_version);
        else if (field.number == OSC_ONNX_MODEL_FUNCTION &&
                 osc_str_among(osc_pb_member(field.bytes, 10), OSC_OPS_DOMAIN))
            osc_intern_add(&defined, osc_pb_member(field.bytes, 1));
        add(s, &all, made.len ? (osc_str){made.at, made.len} : whole);
        for (size_t i = 0; i < graph.at.len; i++)
            add(s, &all, graph.at.at[i]);
    }
    osc_buf added = {.arena = &s->arena};
    for (uint32_t i = 0; i < s->domains.keys.len; i++) {
        const char *domain = osc_intern_text(&s->domains, i);
        if (!osc_model_opset(model, domain))
            osc_onnx_put_opset(&added, domain,
                               osc_same(domain, OSC_OPS_DOMAIN) ? OSC_OPS_VERSION : 1);
    }
    for (size_t i = 0; i < edit->functions.len; i++) {
        osc_str name = osc_str_of(edit->functions.at[i].name);
        if (holds(&s->called, name) && !holds(&defined, name))
            osc_pb_put_bytes(&added, OSC_ONNX_MODEL_FUNCTION, edit->functions.at[i].message);
    }
    add_buffer(s, &all, &added);
    return all;
}

static osc_status stream(const osc_model *model, const pieces *all, const char *path,
                         osc_error *err)
{
    osc_writer writer;
    OSC_TRY(osc_writer_open(&writer, path, err));
    uint64_t released = 0;
    for (size_t i = 0; i < all->at.len; i++) {
        for (osc_str rest = all->at.at[i]; rest.len && !writer.problem;) {
            size_t len = OSC_MIN(rest.len, CHUNK_BYTES);
            osc_writer_add(&writer, (osc_str){rest.at, len});
            rest = (osc_str){rest.at + len, rest.len - len};
            /* What has been copied need not stay resident. */
            if (writer.bytes - released >= CHUNK_BYTES) {
                madvise((void *)model->file.at, model->file.len, MADV_DONTNEED);
                released = writer.bytes;
            }
        }
    }
    return osc_writer_finish(&writer, OSC_OK, err);
}

osc_status osc_edit_save(const osc_edit *edit, const char *path, osc_error *err)
{
    saver s = {.edit = edit};
    s.gone_weights.arena = s.gone_inputs.arena = s.stale_infos.arena = s.domains.arena = &s.arena;
    s.called.arena = s.infos.arena = s.outputs.arena = &s.arena;
    survey(&s);
    pieces all = s.arena.failed ? (pieces){0} : model_pieces(&s);
    osc_status status = osc_arena_status(&s.arena, err);
    if (status == OSC_OK && all.bytes > INT32_MAX)
        status =
            OSC_FAIL(err, OSC_REFUSED,
                     "the result would have %s, past protobuf's limit of 2 GiB; save the model "
                     "with external data first",
                     osc_show_bytes((double)all.bytes).text);
    if (status == OSC_OK)
        status = stream(edit->model, &all, path, err);
    osc_arena_free(&s.arena);
    return status;
}

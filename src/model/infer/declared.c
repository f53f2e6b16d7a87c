/* Turns ValueInfoProto messages into facts. */
#include "model/infer/declared.h"

#include "io/wire/protobuf.h"
#include "model/infer/facts.h"
#include "model/onnx/proto.h"

/* The atoms of the named axes of a graph's inputs. */
typedef struct {
    osc_intern names;
    osc_ids atoms;
} named_axes;

static osc_str type_message(const osc_rule_context *c, uint32_t value, osc_declaration list)
{
    return osc_pb_member(c->model->values.at[value].declared[list], OSC_ONNX_INFO_TYPE);
}

static osc_dtype element_type(osc_str type)
{
    int64_t number =
        osc_pb_int_member(osc_pb_member(type, OSC_ONNX_TYPE_TENSOR), OSC_ONNX_TYPE_ELEMENT, 0);
    return number > 0 && number <= UINT8_MAX ? (osc_dtype)number : OSC_UNDEFINED;
}

osc_inferred osc_declared_type(const osc_rule_context *c, uint32_t value)
{
    for (osc_declaration list = 0; value != OSC_NONE && list < OSC_DECLARATIONS; list++) {
        osc_str type = type_message(c, value, list),
                sequence = osc_pb_member(type, OSC_ONNX_TYPE_SEQUENCE);
        if (sequence.at)
            return osc_unknown_sequence(
                c, element_type(osc_pb_member(sequence, OSC_ONNX_SEQUENCE_ITEM)));
        if (element_type(type) != OSC_UNDEFINED)
            return (osc_inferred){.type = element_type(type)};
    }
    return (osc_inferred){0};
}

static osc_size input_axis(const osc_rule_context *c, uint32_t value, uint32_t axis, osc_str name,
                           named_axes *named)
{
    osc_arena *arena = &c->inference->arena;
    if (!name.len || osc_str_among(name, "? None -1")) {
        const char *label =
            osc_arena_printf(arena, "%s.shape[%u]", c->model->values.at[value].name, axis);
        return osc_size_new_input_axis(c->sizes, value, axis, label);
    }
    uint32_t id = osc_intern_add(&named->names, name);
    if (id < named->atoms.len && c->assumes_declared)
        return named->atoms.at[id];
    const char *label = osc_intern_text(&named->names, id);
    if (id < named->atoms.len) /* Two atoms with one name would make a message baffling. */
        label = osc_arena_printf(arena, "%s of %s", label, c->model->values.at[value].name);
    osc_size atom = osc_size_new_input_axis(c->sizes, value, axis, label);
    if (id == named->atoms.len)
        OSC_PUSH(arena, named->atoms, atom);
    return atom;
}

/* Without `named`, the free axes are unknown atoms. */
static osc_dim_list read_dims(const osc_rule_context *c, uint32_t value, osc_declaration list,
                              named_axes *named)
{
    osc_str tensor = osc_pb_member(type_message(c, value, list), OSC_ONNX_TYPE_TENSOR);
    osc_pb shape = {.rest = osc_pb_member(tensor, OSC_ONNX_TYPE_SHAPE)};
    osc_dim_list dims = {.is_known = shape.rest.at != NULL};
    for (osc_pb_field dim; dims.is_known && osc_pb_next(&shape, &dim);) {
        if (dim.number != OSC_ONNX_SHAPE_DIM)
            continue;
        osc_str name = osc_pb_member(dim.bytes, OSC_ONNX_DIM_NAME);
        int64_t size = name.len ? -1 : osc_pb_int_member(dim.bytes, OSC_ONNX_DIM_VALUE, -1);
        osc_dims_push(&dims, size >= 0 ? osc_size_of(c->sizes, size)
                             : named   ? input_axis(c, value, dims.rank, name, named)
                                       : osc_unknown_size(c));
    }
    return dims;
}

osc_dim_list osc_declared_dims(const osc_rule_context *c, uint32_t value, osc_declaration list)
{
    return value == OSC_NONE ? (osc_dim_list){0} : read_dims(c, value, list, NULL);
}

void osc_declare_inputs(const osc_rule_context *c, uint32_t graph)
{
    named_axes named = {.names = {.arena = &c->inference->arena}};
    const osc_ids *inputs = &c->model->graphs.at[graph].inputs;
    for (size_t i = 0; i < inputs->len; i++) {
        uint32_t value = inputs->at[i];
        osc_inferred *facts = osc_facts_to_set(c, value);
        if (!facts || osc_value_constant(c->model, value))
            continue;
        *facts = osc_declared_type(c, value);
        osc_dim_list dims =
            read_dims(c, value, OSC_AS_INPUT, graph == OSC_MAIN_GRAPH ? &named : NULL);
        /* ONNX Runtime takes a tensor of any shape for an input that is declared as a scalar. */
        if (dims.is_known && (dims.rank || c->assumes_declared))
            osc_set_dims(c, facts, dims);
    }
}

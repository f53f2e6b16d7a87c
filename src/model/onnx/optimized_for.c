/* Reads and sets our entries in a model's metadata_props. */
#include "model/onnx/optimized_for.h"

#include "io/wire/protobuf.h"
#include "model/onnx/proto.h"

#define TARGET_KEY "ortscope.target"
#define CPU_ONLY_KEY "ortscope.cpu_only"
#define TIED_KEY "ortscope.tied_to"

static const char *read_entry(osc_arena *arena, const osc_model *model, const char *key)
{
    osc_str value = {0};
    osc_pb message = {.rest = model->file};
    for (osc_pb_field field; osc_pb_next(&message, &field);)
        if (field.number == OSC_ONNX_MODEL_METADATA && field.type == OSC_PB_BYTES &&
            osc_str_equal(osc_pb_member(field.bytes, OSC_ONNX_ENTRY_KEY), osc_str_of(key)))
            value = osc_pb_member(field.bytes, OSC_ONNX_ENTRY_VALUE);
    return value.len ? osc_str_copy(arena, value) : NULL;
}

static bool uses_domain(const osc_model *model, const char *domain)
{
    for (size_t n = 0; n < model->nodes.len; n++)
        if (osc_same(model->nodes.at[n].domain, domain))
            return true;
    return false;
}

bool osc_model_has_blocked_layout(const osc_model *model)
{
    return uses_domain(model, OSC_BLOCKED_DOMAIN);
}

osc_optimized_for osc_optimized_for_read(osc_arena *arena, const osc_model *model)
{
    if (!model)
        return (osc_optimized_for){0};
    osc_optimized_for entries = {.target = read_entry(arena, model, TARGET_KEY),
                                 .cpu_only = read_entry(arena, model, CPU_ONLY_KEY),
                                 .tied_to = read_entry(arena, model, TIED_KEY)};
    bool is_blocked = osc_model_has_blocked_layout(model);
    if (is_blocked && !entries.tied_to)
        entries.tied_to = "ONNX Runtime on the kind of CPU that first saved it";
    if (is_blocked && !entries.cpu_only)
        entries.cpu_only = "ONNX Runtime's blocked layout";
    /* The releases that recorded no target put our operators only into models for the CPU. */
    if (!entries.target && !entries.cpu_only && uses_domain(model, OSC_OPS_DOMAIN))
        entries.cpu_only = "ortscope's operators";
    return entries;
}

static void set_entry(osc_model *model, const char *key, const char *value)
{
    if (value)
        OSC_PUSH(&model->arena, model->new_metadata,
                 (osc_metadata){key, osc_str_copy(&model->arena, osc_str_of(value))});
}

void osc_optimized_for_write(osc_model *model, osc_optimized_for entries)
{
    model->new_metadata.len = 0;
    set_entry(model, TARGET_KEY, entries.target);
    set_entry(model, CPU_ONLY_KEY, entries.cpu_only);
    set_entry(model, TIED_KEY, entries.tied_to);
}

/* Compares each tensor that one part gives with the input of the part that takes it. */
#include "model/inputs/folder_fit.h"

#include "os/file.h"

#define EXPORT_AGAIN "export the model again, so that all its parts come from one export"

static const osc_value *port_named(const osc_model *model, const char *name)
{
    uint32_t value = osc_model_port(model, name);
    return value == OSC_NONE ? NULL : &model->values.at[value];
}

/* From axis `first` on. */
static bool shapes_agree(const osc_value *a, const osc_value *b, uint32_t first)
{
    if (!a->has_shape || !b->has_shape)
        return true;
    bool agree = a->shape.type == b->shape.type && a->shape.rank == b->shape.rank;
    for (uint32_t axis = first; agree && axis < a->shape.rank; axis++)
        agree = a->shape.dims[axis] < 0 || b->shape.dims[axis] < 0 ||
                a->shape.dims[axis] == b->shape.dims[axis];
    return agree;
}

static osc_status check_handover(osc_arena *arena, const osc_model *giver, const osc_value *given,
                                 const osc_model *taker, const osc_value *taken, osc_error *err)
{
    if (shapes_agree(given, taken, 1))
        return OSC_OK;
    return OSC_FAIL(err, OSC_BAD_INPUT, "%s: takes \"%s\" as %s, but %s gives %s; " EXPORT_AGAIN,
                    taker->path, taken->name, osc_shape_text(arena, &taken->shape),
                    osc_basename(giver->path), osc_shape_text(arena, &given->shape));
}

static osc_status check_encoder(osc_arena *arena, const osc_model *encoder,
                                const osc_model *decoder, osc_error *err)
{
    const osc_value *states = port_named(decoder, OSC_ENCODER_STATES);
    if (!encoder && states)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s/encoder_model.onnx is missing, and %s needs its output; copy it there, "
                        "or name the decoder's file to run that alone",
                        osc_folder_of(arena, decoder->path), osc_basename(decoder->path));
    if (!encoder)
        return OSC_OK;
    const osc_ids *outputs = &encoder->graphs.at[OSC_MAIN_GRAPH].outputs;
    if (!states || !outputs->len)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: takes no \"" OSC_ENCODER_STATES "\" from %s; " EXPORT_AGAIN,
                        decoder->path, osc_basename(encoder->path));
    return check_handover(arena, encoder, &encoder->values.at[outputs->at[0]], decoder, states,
                          err);
}

static osc_status check_first_step(osc_arena *arena, const osc_model *first, const osc_model *later,
                                   osc_error *err)
{
    static const char past[] = "past_key_values";
    const osc_ids *inputs = &later->graphs.at[OSC_MAIN_GRAPH].inputs;
    for (size_t i = 0; i < inputs->len; i++) {
        const osc_value *cache = &later->values.at[inputs->at[i]];
        if (!osc_starts(cache->name, past))
            continue;
        const char *name = osc_arena_printf(arena, "present%s", cache->name + strlen(past));
        const osc_value *present = port_named(first, name);
        if (!present)
            return OSC_FAIL(err, OSC_BAD_INPUT,
                            "%s: has no output \"%s\", which %s needs; " EXPORT_AGAIN, first->path,
                            name, osc_basename(later->path));
        OSC_TRY(check_handover(arena, first, present, later, cache, err));
    }
    const osc_value *logits = port_named(first, "logits"), *others = port_named(later, "logits");
    if (logits && others && !shapes_agree(logits, others, 2))
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: its logits are %s, but those of %s are %s; %s",
                        later->path, osc_shape_text(arena, &others->shape),
                        osc_basename(first->path), osc_shape_text(arena, &logits->shape),
                        EXPORT_AGAIN);
    return OSC_OK;
}

osc_status osc_parts_check_fit(osc_arena *arena, osc_model *const parts[OSC_PARTS], osc_error *err)
{
    const osc_model *first = parts[OSC_PART_FIRST_STEP], *decoder = parts[OSC_PART_DECODER];
    OSC_TRY(check_encoder(arena, parts[OSC_PART_ENCODER], first ? first : decoder, err));
    return first ? check_first_step(arena, first, decoder, err) : OSC_OK;
}

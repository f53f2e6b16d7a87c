/* Matches the user's tensors and shapes to the model's inputs, and has the rest made up. */
#include "model/inputs/input_slots.h"

#include "base/units.h"
#include "model/inputs/batch.h"
#include "model/inputs/numpy.h"

#include <math.h>

static const osc_preset presets[OSC_INPUT_ATTEMPTS] = {
    {.sequence = 128, .past = 128, .image = 224, .audio = 80000},
    {.sequence = 32, .past = 32, .image = 256, .audio = 16000},
    {.sequence = 16, .past = 0, .image = 384, .audio = 512},
    {.sequence = 16, .past = 0, .image = 512, .audio = 512, .plain_values = true},
    {.sequence = 1024, .past = 0, .image = 640, .audio = 16000, .takes_audio = true},
    {.sequence = 1, .past = 1, .image = 64, .audio = 1, .plain_values = true},
};

static osc_slot *find_slot(osc_chooser *c, const char *name)
{
    for (size_t i = 0; i < c->slots.len; i++)
        if (*name ? osc_same(c->slots.at[i].port->name, name) : !c->slots.at[i].given)
            return &c->slots.at[i];
    return NULL;
}

static const char *input_names(const osc_chooser *c)
{
    enum { MOST_NAMES = 8 };
    osc_buf names = {.arena = c->arena};
    for (size_t i = 0; i < OSC_MIN(c->slots.len, MOST_NAMES + 1); i++)
        osc_buf_join(&names, ", ", i < MOST_NAMES ? c->slots.at[i].port->name : "...");
    return names.len ? osc_buf_string(&names) : "none";
}

static bool has_known_rank(const osc_chooser *c, const osc_slot *slot)
{
    return slot->port->shape.rank || !c->request->model || slot->value == OSC_NONE ||
           c->request->model->values.at[slot->value].has_shape;
}

static bool fits(const osc_chooser *c, const osc_slot *slot, const osc_shape *shape)
{
    const osc_shape *declared = &slot->port->shape;
    bool same = declared->rank == shape->rank;
    for (uint32_t axis = 0; same && axis < shape->rank; axis++)
        same = declared->dims[axis] < 0 || declared->dims[axis] == shape->dims[axis];
    return same || !has_known_rank(c, slot) || slot->port->kind == OSC_PORT_OPTIONAL;
}

/* NumPy makes float64 and int64 by default, so a change of type is taken if the values survive. */
static bool convert(osc_arena *arena, osc_feed *feed, osc_dtype type)
{
    osc_dtype from = feed->shape.type;
    if (!osc_dtype_is_plain(from) || !osc_dtype_is_plain(type))
        return false;
    size_t count = (size_t)osc_shape_elements(&feed->shape), item_bytes = osc_dtype_bits(type) / 8;
    char *data = osc_arena_alloc(arena, count, item_bytes);
    for (size_t i = 0; data && i < count; i++) {
        double value = osc_element_get(from, feed->data.at, i);
        osc_element_set(type, data, i, value);
        double stored = osc_element_get(type, data, i);
        if (osc_dtype_is_float(type) ? isinf(stored) && !isinf(value) : stored != value)
            return false;
    }
    feed->shape.type = type;
    feed->data = (osc_str){data, data ? count * item_bytes : 0};
    return true;
}

static osc_status take_given(osc_chooser *c, osc_feed feed, osc_texts *notes, osc_error *err)
{
    const osc_model *model = c->request->model;
    /* numpy.savez calls the arrays that it is given by position arr_0, arr_1 and so on. */
    osc_slot *slot = find_slot(c, feed.name);
    bool is_tensor = feed.shape.type != OSC_UNDEFINED;
    if (slot && !is_tensor)
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s (%s): " OSC_NO_TENSOR, feed.source, feed.name);
    if (!slot && is_tensor && osc_starts(feed.name, "arr_"))
        slot = find_slot(c, "");
    bool spare =
        !is_tensor || !find_slot(c, "") || (model && osc_model_port(model, feed.name) != OSC_NONE);
    if (!slot && spare && *feed.name) {
        OSC_PUSH(c->arena, *notes,
                 osc_arena_printf(c->arena, "%s: \"%s\" is not a required input, and is not used.",
                                  feed.source, feed.name));
        return OSC_OK;
    }
    if (!slot)
        return OSC_FAIL(
            err, OSC_BAD_INPUT,
            "%s: %s has no input \"%s\" left to fill; name each tensor after one of its "
            "inputs: %s",
            feed.source, c->request->model_path, feed.name, input_names(c));
    const osc_port *port = slot->port;
    osc_shape was = feed.shape;
    bool retyped = port->kind == OSC_PORT_TENSOR && was.type != port->shape.type;
    if (!fits(c, slot, &was) || (retyped && !convert(c->arena, &feed, port->shape.type)))
        return OSC_FAIL(
            err, OSC_BAD_INPUT,
            "%s: holds %s, but input \"%s\" of %s takes %s; save it with that shape and "
            "type",
            feed.source, osc_shape_text(c->arena, &was), port->name, c->request->model_path,
            osc_shape_text(c->arena, &port->shape));
    if (slot->given)
        OSC_PUSH(c->arena, *notes,
                 osc_arena_printf(c->arena,
                                  "Input \"%s\" is in both %s and %s, and the last is used. To run "
                                  "many requests, pass a folder of them with --data.",
                                  port->name, slot->feed.source, feed.source));
    if (retyped)
        OSC_PUSH(c->arena, *notes,
                 osc_arena_printf(c->arena, "Input \"%s\" was converted from %s to %s.", port->name,
                                  osc_dtype_name(was.type), osc_dtype_name(port->shape.type)));
    feed.name = port->name;
    slot->feed = feed;
    slot->given = true;
    return OSC_OK;
}

static osc_status take_shape(osc_chooser *c, const osc_feed *wanted, osc_error *err)
{
    osc_slot *slot = find_slot(c, wanted->name);
    if (!slot || slot->given)
        return OSC_FAIL(err, OSC_USAGE, "--shape: %s has no input \"%s\" to make; its inputs: %s",
                        c->request->model_path, wanted->name, input_names(c));
    if (!fits(c, slot, &wanted->shape))
        return OSC_FAIL(err, OSC_USAGE, "--shape: input \"%s\" of %s takes %s", wanted->name,
                        c->request->model_path, osc_shape_text(c->arena, &slot->port->shape));
    slot->feed.shape.rank = wanted->shape.rank;
    slot->feed.shape.dims = wanted->shape.dims;
    return OSC_OK;
}

static osc_status make_slots(osc_chooser *c, osc_texts *notes, osc_error *err)
{
    const osc_input_request *request = c->request;
    for (size_t i = 0; i < request->inputs->len; i++) {
        const osc_port *port = &request->inputs->at[i];
        osc_slot slot = {
            .port = port,
            .value = request->model ? osc_model_port(request->model, port->name) : OSC_NONE,
            .time_axis = OSC_NONE,
            .batch_axis = osc_batch_axis(request->model, request->inputs, port),
            .feed = {.name = port->name, .shape = port->shape, .seed = osc_mix(request->seed) + i}};
        slot.feed.seed = osc_mix(slot.feed.seed);
        slot.feed.shape.dims =
            osc_arena_copy(c->arena, port->shape.dims, port->shape.rank * sizeof(int64_t));
        OSC_PUSH(c->arena, c->slots, slot);
    }
    OSC_TRY(osc_arena_status(c->arena, err));
    /* Those that name an input go first: only then is it known whether another is spare or
     * misspelt. */
    for (int named = 1; named >= 0; named--)
        for (size_t i = 0; i < request->given.len; i++)
            if ((*request->given.at[i].name && find_slot(c, request->given.at[i].name)) == named)
                OSC_TRY(take_given(c, request->given.at[i], notes, err));
    for (size_t i = 0; i < request->shapes.len; i++)
        OSC_TRY(take_shape(c, &request->shapes.at[i], err));
    return OSC_OK;
}

static osc_status add_feed(osc_chooser *c, osc_slot *slot, double *bytes, osc_input_plan *out,
                           osc_error *err)
{
    const osc_input_request *request = c->request;
    if (slot->port->kind == OSC_PORT_OTHER)
        return OSC_FAIL(
            err, OSC_BAD_INPUT,
            "%s: input \"%s\" is a sequence or a map, which ortscope cannot feed; run it "
            "from your program with profiling on, and pass that file to `ortscope report`",
            request->model_path, slot->port->name);
    if (!slot->given && slot->port->kind == OSC_PORT_OPTIONAL)
        return OSC_OK;
    if (!slot->given) {
        osc_inputs_choose_values(c, slot);
        const osc_shape *shape = &slot->feed.shape;
        *bytes +=
            shape->type == OSC_STRING ? 64 * osc_shape_elements(shape) : osc_shape_bytes(shape);
        if (!(*bytes <= request->max_bytes))
            return OSC_FAIL(
                err, OSC_BAD_INPUT,
                "%s: with \"%s\" as %s, the inputs need %s, past the limit of half this "
                "machine's memory (%s); choose smaller sizes with --dim",
                request->model_path, slot->port->name, osc_shape_text(c->arena, shape),
                osc_show_bytes(*bytes).text, osc_show_bytes(request->max_bytes).text);
        if (!shape->rank && !has_known_rank(c, slot))
            OSC_PUSH(
                c->arena, out->notes,
                osc_arena_printf(c->arena,
                                 "Input \"%s\" declares no shape and was fed a scalar; give it "
                                 "one with --shape.",
                                 slot->port->name));
    }
    OSC_PUSH(c->arena, out->feeds, slot->feed);
    return OSC_OK;
}

static osc_status make_plan(osc_chooser *c, osc_input_plan *out, osc_error *err)
{
    *out = (osc_input_plan){0};
    if (c->request->note)
        OSC_PUSH(c->arena, out->notes, c->request->note);
    OSC_TRY(make_slots(c, &out->notes, err));
    OSC_TRY(osc_inputs_choose_sizes(c, err));
    double bytes = 0;
    for (size_t i = 0; i < c->slots.len; i++)
        OSC_TRY(add_feed(c, &c->slots.at[i], &bytes, out, err));
    out->dims = c->dims;
    return osc_arena_status(c->arena, err);
}

static osc_status choose(osc_chooser *c, osc_input_plan *out, osc_error *err)
{
    c->inner = (osc_inner_sizes){.model = c->request->model};
    osc_status status = make_plan(c, out, err);
    osc_inner_sizes_close(&c->inner);
    return status;
}

osc_status osc_inputs_choose(osc_arena *arena, const osc_input_request *request, int attempt,
                             osc_input_plan *out, osc_error *err)
{
    osc_chooser chooser = {.arena = arena, .request = request, .preset = presets[attempt]};
    osc_status status = choose(&chooser, out, err);
    out->attempt = attempt;
    return status;
}

osc_status osc_inputs_choose_for_prompt(osc_arena *arena, const osc_input_request *request,
                                        const osc_prompt_sizes *sizes, osc_chooser *chooser,
                                        osc_input_plan *out, osc_error *err)
{
    *chooser =
        (osc_chooser){.arena = arena, .prompt = sizes, .request = request, .preset = presets[0]};
    return choose(chooser, out, err);
}

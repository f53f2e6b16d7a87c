/* In order of authority: an axis's name, the operator that takes the input, and the axis's place.
 */
#include "model/inputs/batch.h"

#include "model/inputs/demands.h"

static bool is_free(const osc_port *port, uint32_t axis)
{
    return axis < port->shape.rank && port->shape.dims[axis] < 0;
}

static bool is_beside_the_data(const osc_port *port)
{
    bool is_state = osc_has_word(port->name, "state h c h0 c0 hx cx initial") &&
                    !osc_mentions(port->name, "last_hidden");
    return port->kind != OSC_PORT_TENSOR || is_state || osc_mentions(port->name, "past cache") ||
           osc_has_word(port->name, "mask");
}

const osc_port *osc_main_input(const osc_ports *inputs)
{
    /* A vector is the data only if no input has more axes, or if it is a waveform. */
    const osc_port *vector = NULL, *other = NULL;
    for (size_t i = 0; i < inputs->len; i++) {
        const osc_port *port = &inputs->at[i];
        if (!port->shape.rank)
            continue;
        if (is_beside_the_data(port))
            other = other ? other : port;
        else if (port->shape.rank > 1 || (osc_dtype_is_float(port->shape.type) &&
                                          osc_mentions(port->name, OSC_WAVEFORM_WORDS)))
            return port;
        else
            vector = vector ? vector : port;
    }
    return vector ? vector : other;
}

static bool may_be_batch(const osc_port *port, uint32_t axis)
{
    const char *name = osc_port_axis_name(port, axis);
    return !name || !(osc_names_time(name) || osc_mentions(name, "height width channel frame") ||
                      osc_among(name, "H W C h w c"));
}

static uint32_t stated_axis(const osc_model *model, const osc_port *port)
{
    uint32_t axis;
    for (axis = 0; axis < port->shape.rank; axis++)
        if (osc_port_axis_name(port, axis) && osc_names_batch(osc_port_axis_name(port, axis)))
            return axis;
    uint32_t value = model ? osc_model_port(model, port->name) : OSC_NONE;
    return osc_demand_batch_axis(model, value, port->shape.rank, &axis) ? axis : OSC_NONE;
}

/* The batch is first, or second after time. A vector of floats is one item. */
static uint32_t main_axis(const osc_model *model, const osc_port *port)
{
    uint32_t axis = stated_axis(model, port), rank = port->shape.rank;
    if (axis != OSC_NONE || (rank == 1 && port->shape.type != OSC_STRING))
        return axis;
    if (may_be_batch(port, 0))
        return 0;
    return rank == 3 && osc_names_time(osc_port_axis_name(port, 0)) ? 1 : OSC_NONE;
}

/* A state, such as [layers, batch, width], has its batch at the first free axis. */
static uint32_t state_axis(const osc_port *port, int64_t fixed_batch)
{
    uint32_t axis = 0, free_axes = 0;
    while (axis < port->shape.rank && !is_free(port, axis) && port->shape.dims[axis] != fixed_batch)
        axis++;
    if (axis + 1 >= port->shape.rank || !is_free(port, axis))
        return OSC_NONE;
    for (uint32_t i = 0; i < port->shape.rank; i++)
        free_axes += is_free(port, i);
    bool is_state = is_beside_the_data(port) ||
                    (free_axes == 1 && osc_names_nothing(osc_port_axis_name(port, axis)));
    return is_state && may_be_batch(port, axis) ? axis : OSC_NONE;
}

uint32_t osc_batch_axis(const osc_model *model, const osc_ports *inputs, const osc_port *port)
{
    const osc_port *data = osc_main_input(inputs);
    if (!data || !port->shape.rank)
        return OSC_NONE;
    uint32_t data_axis = main_axis(model, data), axis = stated_axis(model, port);
    if (port == data || axis != OSC_NONE)
        return port == data ? data_axis : axis;
    if (data_axis == OSC_NONE)
        return OSC_NONE;
    const char *name = osc_port_axis_name(data, data_axis);
    for (axis = 0; name && axis < port->shape.rank; axis++)
        if (osc_port_axis_name(port, axis) && osc_same(osc_port_axis_name(port, axis), name))
            return axis;
    if (is_free(port, 0))
        return osc_names_nothing(osc_port_axis_name(port, 0)) ? 0 : OSC_NONE;
    return state_axis(port, data->shape.dims[data_axis]);
}

osc_input_batch osc_batch_find(osc_arena *arena, const osc_model *model, const osc_ports *inputs,
                               const osc_feeds *feeds)
{
    uint32_t *axes = osc_arena_links(arena, feeds->len);
    osc_input_batch batch = {.items = 1, .axes = axes};
    const osc_port *data = osc_main_input(inputs);
    const osc_feed *fed = data ? osc_feed_named(feeds, data->name) : NULL;
    uint32_t data_axis = fed ? main_axis(model, data) : OSC_NONE;
    if (!axes || data_axis == OSC_NONE || data_axis >= fed->shape.rank)
        return batch;
    batch.items = fed->shape.dims[data_axis];
    if (!is_free(data, data_axis))
        return batch;
    batch.name = osc_port_dim_name(arena, data, data_axis);
    for (size_t i = 0; i < feeds->len; i++) {
        uint32_t index = osc_port_named(inputs, feeds->at[i].name);
        const osc_port *port = index == OSC_NONE ? NULL : &inputs->at[index];
        uint32_t axis = port ? osc_batch_axis(model, inputs, port) : OSC_NONE;
        if (!port || !is_free(port, axis))
            continue;
        /* An axis such as "batch_size * heads" has several rows for each item. */
        int64_t size = osc_shape_dim(&feeds->at[i].shape, axis);
        const char *name = osc_port_axis_name(port, axis);
        if (size == batch.items ||
            (name && osc_names_batch(name) && batch.items > 0 && size % batch.items == 0))
            axes[i] = axis;
    }
    return batch;
}

osc_status osc_batch_resize(osc_arena *arena, const osc_input_batch *batch, const osc_feeds *feeds,
                            int64_t items, osc_feeds *out, osc_error *err)
{
    *out = (osc_feeds){0};
    if (items != batch->items && (!batch->name || batch->items < 1 || items < 1))
        return OSC_FAIL(err, OSC_BAD_INPUT, "a batch of %lld cannot be made: %s", (long long)items,
                        batch->name ? "a batch needs at least one item"
                                    : "the model has no free batch axis; export it with one");
    for (size_t i = 0; i < feeds->len; i++) {
        osc_feed feed = feeds->at[i];
        uint32_t axis = items == batch->items ? OSC_NONE : batch->axes[i];
        osc_shape sizes = feed.shape;
        if (axis != OSC_NONE) {
            sizes.dims = osc_arena_copy(arena, sizes.dims, sizes.rank * sizeof *sizes.dims);
            if (!sizes.dims ||
                __builtin_mul_overflow(sizes.dims[axis] / batch->items, items, &sizes.dims[axis]))
                return OSC_FAIL_MEMORY(err);
        }
        if (feed.fill != OSC_FILL_DATA || osc_shape_elements(&sizes) == 0)
            feed.shape = sizes;
        else if (!osc_feed_resize(arena, &feed, &sizes) && !arena->failed)
            return OSC_FAIL(err, OSC_BAD_INPUT,
                            "%s: the items of \"%s\", which is %s, cannot be repeated; save a "
                            "batch of %lld",
                            feed.source, feed.name, osc_shape_text(arena, &feed.shape),
                            (long long)items);
        OSC_PUSH(arena, *out, feed);
    }
    return osc_arena_status(arena, err);
}

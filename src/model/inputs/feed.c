/* Carries out and describes the recipes of feeds. */
#include "model/inputs/feed.h"

#include "base/random.h"

#include <math.h>

void osc_feed_fill(const osc_feed *feed, void *out)
{
    size_t count = (size_t)osc_shape_elements(&feed->shape);
    size_t bytes = (size_t)osc_shape_bytes(&feed->shape);
    if (!count)
        return;
    if (feed->fill == OSC_FILL_DATA) {
        memcpy(out, feed->data.at, OSC_MIN(bytes, feed->data.len));
        return;
    }
    osc_dtype type = feed->shape.type;
    if (!osc_dtype_is_plain(type)) {
        /* Packed and 8-bit float types: bit patterns that are finite in every one of them. */
        uint64_t state = feed->seed;
        for (size_t i = 0; i < bytes; i++)
            ((uint8_t *)out)[i] =
                (uint8_t)((unsigned)(osc_random_unit(&state) * 256) & 0xb7) | 0x20;
        return;
    }
    size_t row = feed->shape.rank ? (size_t)osc_shape_dim(&feed->shape, -1) : 1;
    bool whole = !osc_dtype_is_float(type);
    uint64_t state = feed->seed;
    for (size_t i = 0; i < count; i++) {
        double value = feed->low;
        if (feed->fill == OSC_FILL_COUNTING)
            value += (double)(i % row);
        else if (feed->fill == OSC_FILL_UNIFORM)
            value += osc_random_unit(&state) * (feed->high - feed->low);
        osc_element_set(type, out, i, whole ? floor(value) : value);
    }
}

/* The element of a tensor that is element `index` once it is cropped or repeated to `sizes`. */
static size_t source_element(const osc_shape *old, const osc_shape *sizes, size_t index)
{
    size_t from = 0, stride = 1;
    for (uint32_t axis = old->rank; axis-- > 0;) {
        from += index % (size_t)sizes->dims[axis] % (size_t)old->dims[axis] * stride;
        index /= (size_t)sizes->dims[axis];
        stride *= (size_t)old->dims[axis];
    }
    return from;
}

static osc_str resized_strings(osc_arena *arena, const osc_feed *feed, const osc_shape *sizes)
{
    const char **strings = osc_feed_strings(arena, feed);
    osc_buf data = {.arena = arena};
    for (size_t i = 0; strings && !arena->failed && i < (size_t)osc_shape_elements(sizes); i++) {
        const char *text = strings[source_element(&feed->shape, sizes, i)];
        osc_buf_add(&data, text, strlen(text) + 1);
    }
    return (osc_str){arena->failed ? NULL : osc_buf_string(&data), data.len};
}

static osc_str resized_numbers(osc_arena *arena, const osc_feed *feed, const osc_shape *sizes)
{
    size_t item_bytes = osc_dtype_bits(feed->shape.type) / 8;
    size_t count = (size_t)osc_shape_elements(sizes);
    char *data = item_bytes ? osc_arena_alloc(arena, count, item_bytes) : NULL;
    for (size_t i = 0; data && i < count; i++)
        memcpy(data + i * item_bytes,
               feed->data.at + source_element(&feed->shape, sizes, i) * item_bytes, item_bytes);
    return (osc_str){data, count * item_bytes};
}

bool osc_feed_resize(osc_arena *arena, osc_feed *feed, const osc_shape *sizes)
{
    const osc_shape old = feed->shape;
    if (old.rank != sizes->rank)
        return false;
    if (!old.rank || memcmp(old.dims, sizes->dims, old.rank * sizeof *old.dims) == 0)
        return true;
    if (!feed->data.len)
        return false;
    osc_str data = old.type == OSC_STRING ? resized_strings(arena, feed, sizes)
                                          : resized_numbers(arena, feed, sizes);
    if (!data.at)
        return false;
    feed->shape.dims = osc_arena_copy(arena, sizes->dims, old.rank * sizeof *old.dims);
    feed->data = data;
    return feed->shape.dims != NULL;
}

const char **osc_feed_strings(osc_arena *arena, const osc_feed *feed)
{
    static const char *const samples[] = {"the quick brown fox", "jumps over", "a lazy dog"};
    size_t count = (size_t)osc_shape_elements(&feed->shape);
    const char **strings = OSC_NEW(arena, const char *, count);
    for (size_t i = 0, at = 0; strings && i < count; i++) {
        bool given = feed->fill == OSC_FILL_DATA;
        strings[i] = !given                ? samples[i % OSC_COUNT_OF(samples)]
                     : at < feed->data.len ? feed->data.at + at
                                           : "";
        at += strlen(strings[i]) + 1;
    }
    return strings;
}

double osc_feeds_bytes(const osc_feeds *feeds)
{
    double total = 0;
    for (size_t i = 0; i < feeds->len; i++) {
        double bytes = osc_shape_bytes(&feeds->at[i].shape);
        total += bytes > 0 ? bytes : 0;
    }
    return total;
}

const char *osc_feed_values_text(osc_arena *arena, const osc_feed *feed)
{
    if (feed->fill == OSC_FILL_DATA)
        return osc_arena_printf(arena, "from %s", feed->source);
    if (feed->shape.type == OSC_STRING)
        return "sample text";
    if (feed->fill == OSC_FILL_UNIFORM)
        return osc_arena_printf(arena, "random in [%.10g, %.10g)", feed->low, feed->high);
    return osc_arena_printf(arena, "%s %.10g",
                            feed->fill == OSC_FILL_COUNTING ? "counting from" : "all", feed->low);
}

const char *osc_feeds_text(osc_arena *arena, const osc_feeds *feeds)
{
    enum { MOST_NAMES = 3, MOST_GROUPS = 8 };
    osc_intern shapes = {.arena = arena};
    uint32_t *group = osc_arena_links(arena, feeds->len);
    osc_buf text = {.arena = arena};
    for (size_t i = 0; group && i < feeds->len; i++)
        group[i] = osc_intern_add(&shapes, osc_str_of(osc_shape_text(arena, &feeds->at[i].shape)));
    for (uint32_t id = 0; group && id < OSC_MIN(shapes.keys.len, MOST_GROUPS); id++) {
        size_t count = 0, named = 0;
        for (size_t i = 0; i < feeds->len; i++)
            count += group[i] == id;
        for (size_t i = 0; i < feeds->len && named < (count > MOST_NAMES ? 1 : count); i++)
            if (group[i] == id)
                osc_buf_join(&text, named++ ? ", " : "; ", feeds->at[i].name);
        if (count > named)
            osc_buf_printf(&text, " and %zu more", count - named);
        osc_buf_printf(&text, ": %s", osc_intern_text(&shapes, id));
    }
    if (shapes.keys.len > MOST_GROUPS)
        osc_buf_text(&text, "; ...");
    return feeds->len ? osc_buf_string(&text) : "none";
}

static const char from_prompt[] = "the prompt";

bool osc_feed_is_prompt(const osc_feed *feed)
{
    return feed->source == from_prompt;
}

void osc_feed_set_ids(osc_arena *arena, osc_feed *feed, const osc_ints *ids)
{
    size_t bytes = (size_t)osc_shape_bytes(&feed->shape);
    char *data = osc_arena_alloc(arena, bytes, 1);
    for (size_t i = 0; data && i < ids->len; i++)
        osc_element_set(feed->shape.type, data, i, (double)ids->at[i]);
    *feed = (osc_feed){.name = feed->name,
                       .shape = feed->shape,
                       .data = {data, data ? bytes : 0},
                       .source = from_prompt};
}

uint32_t osc_port_named(const osc_ports *ports, const char *name)
{
    for (uint32_t p = 0; p < ports->len; p++)
        if (osc_same(ports->at[p].name, name))
            return p;
    return OSC_NONE;
}

const osc_feed *osc_feed_named(const osc_feeds *feeds, const char *name)
{
    for (size_t i = 0; i < feeds->len; i++)
        if (osc_same(feeds->at[i].name, name))
            return &feeds->at[i];
    return NULL;
}

bool osc_holds_token_ids(const char *name, const osc_shape *shape)
{
    return shape->rank == 2 && (shape->type == OSC_INT64 || shape->type == OSC_INT32) &&
           !osc_mentions(name, "mask type segment position pos_id");
}

const osc_port *osc_token_port(const osc_ports *inputs)
{
    for (size_t i = 0; i < inputs->len; i++)
        if (osc_holds_token_ids(inputs->at[i].name, &inputs->at[i].shape))
            return &inputs->at[i];
    return NULL;
}

const char *osc_port_axis_name(const osc_port *port, uint32_t axis)
{
    const osc_texts *names = &port->dim_names;
    const char *name = axis < names->len ? names->at[axis] : "";
    /* Some converters give every free axis one name, which a batch cannot share with an image. */
    bool placeholder =
        osc_among(name, "? -1 None unk dynamic") ||
        (names->len > 2 && osc_same(name, names->at[0]) && osc_same(name, names->at[2]));
    return *name && !placeholder ? name : NULL;
}

const char *osc_port_dim_name(osc_arena *arena, const osc_port *port, uint32_t axis)
{
    const char *name = osc_port_axis_name(port, axis);
    return name ? name : osc_arena_printf(arena, "%s:%u", port->name, axis);
}

bool osc_names_batch(const char *axis_name)
{
    return axis_name && (osc_mentions(axis_name, "batch") || osc_among(axis_name, "B b bs bsz"));
}

bool osc_names_time(const char *axis_name)
{
    return axis_name &&
           (osc_mentions(axis_name, "seq len time token phon") || osc_among(axis_name, "T t"));
}

bool osc_names_nothing(const char *axis_name)
{
    return !axis_name || osc_mentions(axis_name, "unk_ _dim_ dynamic") ||
           (axis_name[0] == 's' && osc_is_digit(axis_name[1]));
}

osc_feed osc_feed_converted(osc_arena *arena, osc_feed feed, osc_dtype type)
{
    if (feed.shape.type == type || !osc_dtype_is_plain(type) ||
        !osc_dtype_is_plain(feed.shape.type))
        return feed;
    size_t count = feed.fill == OSC_FILL_DATA ? (size_t)osc_shape_elements(&feed.shape) : 0;
    size_t item_bytes = osc_dtype_bits(type) / 8;
    char *data = osc_arena_alloc(arena, count, item_bytes);
    for (size_t i = 0; data && i < count; i++)
        osc_element_set(type, data, i, osc_element_get(feed.shape.type, feed.data.at, i));
    feed.shape.type = type;
    feed.data = (osc_str){data, data ? count * item_bytes : 0};
    return feed;
}

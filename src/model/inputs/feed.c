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

bool osc_feed_resize(osc_arena *arena, osc_feed *feed, const osc_shape *sizes)
{
    const osc_shape old = feed->shape;
    if (old.rank != sizes->rank)
        return false;
    if (!old.rank || memcmp(old.dims, sizes->dims, old.rank * sizeof *old.dims) == 0)
        return true;
    size_t item_bytes = osc_dtype_bits(old.type) / 8, count = (size_t)osc_shape_elements(sizes);
    char *data = item_bytes && feed->data.len ? osc_arena_alloc(arena, count, item_bytes) : NULL;
    if (!data)
        return false;
    for (size_t i = 0; i < count; i++) {
        size_t from = 0, stride = 1, rest = i;
        for (uint32_t axis = old.rank; axis-- > 0;) {
            from += rest % (size_t)sizes->dims[axis] % (size_t)old.dims[axis] * stride;
            rest /= (size_t)sizes->dims[axis];
            stride *= (size_t)old.dims[axis];
        }
        memcpy(data + i * item_bytes, feed->data.at + from * item_bytes, item_bytes);
    }
    feed->shape.dims = osc_arena_copy(arena, sizes->dims, old.rank * sizeof *old.dims);
    feed->data = (osc_str){data, count * item_bytes};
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

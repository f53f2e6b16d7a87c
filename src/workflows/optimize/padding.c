/* A mask is [batch, tokens], and is 0 where a token is padding. */
#include "workflows/optimize/padding.h"

typedef struct {
    size_t position; /* among the feeds */
    osc_shape shape;
    size_t count;
    char *elements; /* a copy */
} mask_copy;

static bool copy_mask(osc_arena *arena, const osc_feeds *feeds, const char *name, mask_copy *out)
{
    for (size_t i = 0; name && i < feeds->len; i++) {
        const osc_shape *shape = &feeds->at[i].shape;
        if (!osc_same(feeds->at[i].name, name) || shape->rank != 2 ||
            !osc_dtype_is_plain(shape->type))
            continue;
        *out = (mask_copy){.position = i,
                           .shape = *shape,
                           .count = (size_t)osc_shape_elements(shape),
                           .elements = osc_arena_alloc(arena, (size_t)osc_shape_bytes(shape), 1)};
        if (out->elements)
            osc_feed_fill(&feeds->at[i], out->elements);
        return out->elements && out->count;
    }
    return false;
}

static bool is_padding(const mask_copy *mask, size_t token)
{
    return osc_element_get(mask->shape.type, mask->elements, token) == 0;
}

bool osc_sample_with_padding(osc_arena *arena, const osc_sample *sample, const char *name,
                             osc_sample *out)
{
    mask_copy mask;
    if (!copy_mask(arena, &sample->feeds, name, &mask) || mask.shape.dims[1] < 2)
        return false;
    size_t length = (size_t)mask.shape.dims[1];
    for (size_t token = 0; token < mask.count; token++)
        if (token % length > (length - 1) * (1 + token / length % 3) / 4)
            osc_element_set(mask.shape.type, mask.elements, token, 0);
    *out = (osc_sample){.label = osc_arena_printf(arena, "%s, with padding", sample->label)};
    for (size_t i = 0; i < sample->feeds.len; i++) {
        osc_feed feed = sample->feeds.at[i];
        if (i == mask.position) {
            feed.fill = OSC_FILL_DATA;
            feed.data = (osc_str){mask.elements, (size_t)osc_shape_bytes(&mask.shape)};
        }
        OSC_PUSH(arena, out->feeds, feed);
    }
    return true;
}

bool osc_feeds_have_padding(osc_arena *arena, const osc_feeds *feeds, const char *name)
{
    mask_copy mask;
    bool has_mask = copy_mask(arena, feeds, name, &mask);
    for (size_t token = 0; has_mask && token < mask.count; token++)
        if (is_padding(&mask, token))
            return true;
    return false;
}

osc_feed osc_output_ignoring_padding(osc_arena *arena, const osc_sample *sample, const char *name,
                                     const osc_feed *expected, osc_feed got)
{
    mask_copy mask;
    if (!copy_mask(arena, &sample->feeds, name, &mask) || got.data.len != expected->data.len ||
        !osc_dtype_is_plain(got.shape.type) || osc_shape_dim(&got.shape, 0) != mask.shape.dims[0] ||
        osc_shape_dim(&got.shape, 1) != mask.shape.dims[1])
        return got;
    char *elements = osc_arena_copy(arena, got.data.at, got.data.len);
    size_t bytes = got.data.len / mask.count;
    for (size_t token = 0; elements && token < mask.count; token++)
        if (is_padding(&mask, token))
            memcpy(elements + token * bytes, expected->data.at + token * bytes, bytes);
    got.data.at = elements ? elements : got.data.at;
    return got;
}

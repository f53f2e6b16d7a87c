/* The inputs of one decoder step. */
#include "model/inputs/sample.h"

uint32_t osc_cache_time_axis(const osc_shape *cache)
{
    uint32_t axis = 0;
    while (axis + 1 < cache->rank && cache->dims[axis])
        axis++;
    return axis;
}

/* The prompt has a batch of one. Keys and values may be stacked on an axis before it. */
static uint32_t batch_axis(const osc_shape *shape)
{
    return shape->rank > 4 && shape->dims[0] != 1;
}

static void fill_by_position(osc_arena *arena, osc_feed *feed, osc_drive_kind kind,
                             osc_step_sizes step)
{
    const osc_shape *shape = &feed->shape;
    int64_t count = (int64_t)osc_shape_elements(shape), last = osc_shape_dim(shape, -1);
    int64_t queries = shape->rank > 2 ? osc_shape_dim(shape, -2) : 1;
    /* `low` is the value that keeps a position: 1, or 0 in an additive mask. */
    double kept = feed->low, hidden = kept != 0 ? 0 : osc_dtype_is_float(shape->type) ? -65504 : 1;
    void *data = osc_arena_alloc(arena, (size_t)osc_shape_bytes(shape), 1);
    for (int64_t i = 0; data && i < count; i++) {
        int64_t row = shape->rank > 1 ? i / (count / shape->dims[0]) : 0, at = i % last;
        int64_t padding = step.padding[row % 2];
        bool visible = at >= padding && at < last - (queries - 1 - i / last % queries);
        osc_element_set(shape->type, data, (size_t)i,
                        kind == OSC_DRIVE_MASK ? (visible ? kept : hidden)
                                               : (double)OSC_MAX(step.past + at - padding, 0));
    }
    feed->fill = OSC_FILL_DATA;
    feed->data = (osc_str){data, data ? (size_t)osc_shape_bytes(shape) : 0};
}

static void resize(osc_shape *shape, osc_drive_kind kind, osc_step_sizes step)
{
    if (kind >= OSC_DRIVE_CACHE && kind != OSC_DRIVE_CROSS_CACHE)
        shape->dims[osc_cache_time_axis(shape)] = step.past;
    else if (kind != OSC_DRIVE_FIXED && kind <= OSC_DRIVE_POSITIONS)
        shape->dims[shape->rank - 1] =
            kind == OSC_DRIVE_MASK ? step.past + step.new_tokens : step.new_tokens;
    if (kind == OSC_DRIVE_MASK && shape->rank > 2 && shape->dims[shape->rank - 2] > 1)
        shape->dims[shape->rank - 2] = step.new_tokens;
    if (shape->rank > 1 || (shape->rank && kind == OSC_DRIVE_LAST_INDEX))
        shape->dims[batch_axis(shape)] *= step.batch;
}

osc_sample osc_decoder_sample(osc_arena *arena, const osc_decoder_ports *decoder,
                              osc_step_sizes step, uint64_t seed)
{
    osc_sample sample = {.label = osc_arena_printf(
                             arena, "batch %lld, %lld cached and %lld new tokens%s",
                             (long long)step.batch, (long long)step.past,
                             (long long)step.new_tokens,
                             step.padding[0] || step.padding[1] ? ", padded on the left" : "")};
    for (size_t i = 0; i < decoder->feeds.len; i++) {
        osc_feed feed = decoder->feeds.at[i];
        osc_drive_kind kind = decoder->plan.drives.at[i].kind;
        int64_t total = step.past + step.new_tokens;
        feed.shape.dims = osc_arena_copy(arena, feed.shape.dims, feed.shape.rank * sizeof(int64_t));
        feed.seed = seed * decoder->feeds.len + i;
        if (!feed.shape.dims)
            break;
        if (feed.fill != OSC_FILL_DATA || kind != OSC_DRIVE_FIXED)
            resize(&feed.shape, kind, step);
        if (kind == OSC_DRIVE_MASK || kind == OSC_DRIVE_POSITIONS) {
            fill_by_position(arena, &feed, kind, step);
        } else if (kind == OSC_DRIVE_TOKENS || kind >= OSC_DRIVE_CACHE) {
            feed.fill = OSC_FILL_UNIFORM;
            feed.low = kind == OSC_DRIVE_TOKENS ? 0 : -1;
            feed.high = kind != OSC_DRIVE_TOKENS  ? 1
                        : decoder->vocabulary > 0 ? (double)decoder->vocabulary
                                                  : OSC_UNKNOWN_VOCABULARY;
        } else if (kind > OSC_DRIVE_POSITIONS) {
            feed.low = (double)(kind == OSC_DRIVE_LAST_INDEX     ? total - 1
                                : kind == OSC_DRIVE_TOTAL_LENGTH ? total
                                : kind == OSC_DRIVE_HAS_PAST     ? step.past > 0
                                                                 : step.past);
        }
        OSC_PUSH(arena, sample.feeds, feed);
    }
    return sample;
}

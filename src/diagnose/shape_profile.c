/* Spells a range as TensorRT's provider reads it: "ids:1x8,mask:1x8". */
#include "diagnose/shape_profile.h"

enum { LEAST, TYPICAL, MOST, BOUNDS };

static int64_t bound_of(const osc_request_mix *mix, const osc_feed *feed, uint32_t axis, int bound)
{
    int64_t size = feed->shape.dims[axis];
    for (size_t r = 0; bound != TYPICAL && r < mix->requests.len; r++) {
        const osc_feed *other = osc_feed_named(&mix->requests.at[r], feed->name);
        if (other && other->shape.rank == feed->shape.rank)
            size = bound == LEAST ? OSC_MIN(size, other->shape.dims[axis])
                                  : OSC_MAX(size, other->shape.dims[axis]);
    }
    return size;
}

static const char *shapes_text(osc_arena *arena, const osc_feeds *typical,
                               const osc_request_mix *mix, int bound)
{
    osc_buf text = {.arena = arena};
    for (size_t i = 0; i < typical->len; i++) {
        const osc_feed *feed = &typical->at[i];
        for (uint32_t axis = 0; axis < feed->shape.rank; axis++) {
            if (!axis)
                osc_buf_join(&text, ",", feed->name);
            osc_buf_printf(&text, "%c%lld", axis ? 'x' : ':',
                           (long long)bound_of(mix, feed, axis, bound));
        }
    }
    return osc_buf_string(&text);
}

osc_texts osc_shape_profile_options(osc_arena *arena, const osc_feeds *typical,
                                    const osc_request_mix *mix, const osc_texts *ep_options)
{
    static const char *const keys[BOUNDS] = {"trt_profile_min_shapes", "trt_profile_opt_shapes",
                                             "trt_profile_max_shapes"};
    osc_texts options = {0};
    if (!mix || !typical || osc_pair_value(ep_options, keys[LEAST], NULL))
        return options;
    const char *shapes[BOUNDS];
    for (int bound = 0; bound < BOUNDS; bound++)
        shapes[bound] = shapes_text(arena, typical, mix, bound);
    for (int bound = 0; bound < BOUNDS && !osc_same(shapes[LEAST], shapes[MOST]); bound++)
        OSC_PUSH(arena, options, osc_arena_printf(arena, "%s=%s", keys[bound], shapes[bound]));
    return options;
}

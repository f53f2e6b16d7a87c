/* Weights are read in pieces, since they may be computed themselves. */
#include "rewrite/half/half_weights.h"

#include "rewrite/match/emit.h"

#include <math.h>

enum { PIECE = 1024 };

static void read_piece(const osc_floats *floats, size_t first, size_t count, float *out)
{
    if (floats->compute)
        floats->compute(floats->recipe, first, count, out);
    else
        memcpy(out, floats->elements + first * sizeof *out, count * sizeof *out);
}

osc_float_range osc_range_of(const osc_floats *floats)
{
    osc_float_range range = {0};
    float piece[PIECE];
    for (size_t first = 0; first < floats->count; first += PIECE) {
        size_t count = OSC_MIN(floats->count - first, PIECE);
        read_piece(floats, first, count, piece);
        for (size_t i = 0; i < count; i++) {
            float size = fabsf(piece[i]);
            if (size == INFINITY)
                range.has_infinity = true;
            else if (size > range.largest)
                range.largest = size;
        }
    }
    return range;
}

/* To the nearest, and on a tie to the even one. A finite value must be within float16's range. */
static uint16_t half_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t sign = bits >> 16 & 0x8000, size = bits & 0x7fffffff;
    if (!isfinite(value))
        return (uint16_t)(sign | (isnan(value) ? 0x7e00 : 0x7c00));
    if (fabsf(value) >= OSC_LEAST_NORMAL_HALF)
        return (uint16_t)(sign | (size - ((127U - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13);
    /* The last digit of 0.5 is worth what that of a subnormal float16 is, so the sum rounds. */
    float shifted = fabsf(value) + 0.5F;
    memcpy(&bits, &shifted, sizeof bits);
    return (uint16_t)(sign | (bits & 0x7ff));
}

typedef struct {
    osc_floats source;
    float least;
} half_recipe;

static void compute(const void *recipe, size_t first, size_t count, void *out)
{
    const half_recipe *r = recipe;
    float piece[PIECE];
    uint16_t halves[PIECE];
    for (size_t done = 0; done < count; done += PIECE) {
        size_t length = OSC_MIN(count - done, PIECE);
        read_piece(&r->source, first + done, length, piece);
        for (size_t i = 0; i < length; i++) {
            float x = piece[i];
            halves[i] = half_of(isfinite(x) ? OSC_MIN(OSC_MAX(x, r->least), OSC_LARGEST_HALF) : x);
        }
        memcpy((char *)out + done * sizeof *halves, halves, length * sizeof *halves);
    }
}

uint32_t osc_emit_half_weight(osc_rewrite_context *c, const osc_floats *floats, float least)
{
    half_recipe recipe = {.source = *floats, .least = least};
    osc_shape shape = floats->shape;
    shape.type = OSC_FLOAT16;
    if (floats->count <= PIECE) {
        uint16_t elements[PIECE];
        compute(&recipe, 0, floats->count, elements);
        return osc_emit_tensor(c, &shape, elements);
    }
    const half_recipe *kept = osc_arena_copy(&c->model->arena, &recipe, sizeof recipe);
    return kept ? osc_emit_computed(c, shape, compute, kept) : OSC_NONE;
}

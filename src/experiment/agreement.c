/* Compares tensors element by element. */
#include "experiment/agreement.h"

#include "base/intern.h"
#include "runtime/cuda_libraries.h"

#define FLOAT_TOLERANCE 1e-3
#define HALF_TOLERANCE 0.01

/* NVIDIA's kernels round their operands to float16's ten bits unless TF32 is turned off, and not
 * all of them do. That rounding alone moves the outputs of ResNet-50, MobileNetV3 and DINOv2 by
 * 0.1% to 0.2%. */
static bool may_use_tf32(const osc_setup *setup)
{
    return osc_needs_gpu_build(setup->ep) && !osc_setup_turns_tf32_off(setup);
}

double osc_output_tolerance(const osc_setup *a, const osc_setup *b)
{
    return may_use_tf32(a) || may_use_tf32(b) ? HALF_TOLERANCE : FLOAT_TOLERANCE;
}

bool osc_shapes_are_comparable(const osc_shape *a, const osc_shape *b)
{
    bool numbers = osc_dtype_is_plain(a->type) && osc_dtype_is_plain(b->type);
    return (numbers || a->type == b->type) && a->rank == b->rank &&
           (!a->rank || memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0);
}

const char *osc_tensor_compare(osc_arena *arena, const osc_feed *a, const osc_feed *b,
                               double tolerance, osc_agreement *out)
{
    osc_dtype type = a->shape.type, other = b->shape.type;
    bool numbers = osc_dtype_is_plain(type) && osc_dtype_is_plain(other);
    bool misfits = !osc_shapes_are_comparable(&a->shape, &b->shape);
    out->broken |= misfits;
    if (misfits)
        return osc_arena_printf(arena, "is %s, not %s", osc_shape_text(arena, &b->shape),
                                osc_shape_text(arena, &a->shape));
    bool identical = type == other && osc_str_equal(a->data, b->data);
    if (identical || !numbers)
        return identical ? NULL : "has other contents";
    double scale = 0, error = 0;
    size_t count = (size_t)osc_shape_elements(&a->shape), specials = 0;
    for (size_t i = 0; i < count; i++) {
        double x = osc_element_get(type, a->data.at, i), y = osc_element_get(other, b->data.at, i);
        if (isfinite(x) && isfinite(y)) {
            /* A mask's "minus infinity" is no scale for the other elements. */
            scale = fabs(x) > 1e30 && x == y ? scale : fmax(scale, fabs(x));
            error = fmax(error, fabs(x - y));
        } else {
            specials += x != y && !(isnan(x) && isnan(y));
        }
    }
    out->max_abs_error = fmax(out->max_abs_error, error);
    out->max_relative_error = fmax(out->max_relative_error, error > 0 ? error / scale : 0);
    out->broken |= specials > 0;
    if (specials)
        return osc_arena_printf(arena, "differs in %zu NaN or infinite elements", specials);
    if (OSC_MIN(osc_dtype_bits(type), osc_dtype_bits(other)) <= 16)
        tolerance = fmax(tolerance, HALF_TOLERANCE);
    if (osc_dtype_is_float(type) ? error <= tolerance * scale : type != other && error == 0)
        return NULL;
    return osc_arena_printf(arena, "differs by up to %.3g, where its largest size is %.3g", error,
                            scale);
}

const uint32_t *osc_outputs_pair(osc_arena *arena, const osc_feeds *expected, const osc_feeds *got)
{
    osc_intern names = {.arena = arena};
    osc_ids first = {0};
    for (uint32_t i = 0; i < got->len; i++)
        if (osc_intern_add(&names, osc_str_of(got->at[i].name)) == first.len)
            OSC_PUSH(arena, first, i);
    uint32_t *namesakes = osc_arena_links(arena, expected->len);
    bool has_any = false;
    for (size_t i = 0; namesakes && i < expected->len; i++) {
        uint32_t id = osc_intern_find(&names, osc_str_of(expected->at[i].name));
        namesakes[i] = id < first.len ? first.at[id] : OSC_NONE;
        has_any |= id < first.len;
    }
    if (!has_any && expected->len != got->len)
        return NULL;
    for (uint32_t i = 0; namesakes && !has_any && i < expected->len; i++)
        namesakes[i] = i;
    return namesakes;
}

osc_agreement osc_outputs_compare(osc_arena *arena, const osc_feeds *expected, const osc_feeds *got,
                                  double tolerance)
{
    const uint32_t *partners = osc_outputs_pair(arena, expected, got);
    if (!expected->len || !partners)
        return OSC_NO_AGREEMENT;
    osc_agreement result = {.verdict = OSC_OUTPUTS_MATCH};
    for (uint32_t i = 0; i < expected->len; i++) {
        const osc_feed *a = &expected->at[i];
        uint32_t other = partners[i];
        double before = result.max_relative_error;
        const char *why = other == OSC_NONE
                              ? "is missing"
                              : osc_tensor_compare(arena, a, &got->at[other], tolerance, &result);
        result.broken |= other == OSC_NONE;
        if (why && (!result.difference || result.max_relative_error > before))
            result.difference = osc_arena_printf(arena, "\"%s\" %s", a->name, why);
    }
    result.verdict = result.difference ? OSC_OUTPUTS_DIFFER : OSC_OUTPUTS_MATCH;
    return result;
}

/* The distance between two token ids means nothing, so only the first difference is named. */
osc_agreement osc_tokens_compare(osc_arena *arena, const osc_ints *expected, const osc_ints *got)
{
    osc_agreement agreement = OSC_NO_AGREEMENT;
    if (!expected->len || !got->len)
        return agreement;
    size_t same = 0;
    while (same < OSC_MIN(expected->len, got->len) && expected->at[same] == got->at[same])
        same++;
    if (same == OSC_MAX(expected->len, got->len))
        return (osc_agreement){.verdict = OSC_OUTPUTS_MATCH};
    agreement.verdict = OSC_OUTPUTS_DIFFER;
    agreement.difference =
        osc_arena_printf(arena, "the generated tokens differ from token %zu on", same + 1);
    return agreement;
}

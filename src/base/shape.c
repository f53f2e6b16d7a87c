/* The table of element types, and conversions between them and double. */
#include "base/shape.h"

#include <inttypes.h>
#include <math.h>

static const struct {
    const char *name, *aliases;
    unsigned bits;
    char kind; /* f float, i signed, u unsigned; upper case if elements cannot be converted */
} types[] = {
    {"unknown", "", 0, '-'},
    {"float32", "float", 32, 'f'},
    {"uint8", "", 8, 'u'},
    {"int8", "", 8, 'i'},
    {"uint16", "", 16, 'u'},
    {"int16", "", 16, 'i'},
    {"int32", "", 32, 'i'},
    {"int64", "", 64, 'i'},
    {"string", "", 0, '-'},
    {"bool", "", 8, 'u'},
    {"float16", "MLFloat16", 16, 'f'},
    {"float64", "double", 64, 'f'},
    {"uint32", "", 32, 'u'},
    {"uint64", "", 64, 'u'},
    {"complex64", "", 64, 'F'},
    {"complex128", "", 128, 'F'},
    {"bfloat16", "BFloat16", 16, 'f'},
    {"float8e4m3fn", "Float8E4M3FN", 8, 'F'},
    {"float8e4m3fnuz", "Float8E4M3FNUZ", 8, 'F'},
    {"float8e5m2", "Float8E5M2", 8, 'F'},
    {"float8e5m2fnuz", "Float8E5M2FNUZ", 8, 'F'},
    {"uint4", "UInt4x2", 4, 'U'},
    {"int4", "Int4x2", 4, 'I'},
    {"float4e2m1", "Float4E2M1 Float4E2M1x2", 4, 'F'},
    {"float8e8m0", "Float8E8M0", 8, 'F'},
    {"uint2", "UInt2x4", 2, 'U'},
    {"int2", "Int2x4", 2, 'I'},
    {"float6e2m3", "", 6, 'F'},
    {"float6e3m2", "", 6, 'F'},
};

static size_t row(osc_dtype type)
{
    return (size_t)type < OSC_COUNT_OF(types) ? (size_t)type : 0;
}

const char *osc_dtype_name(osc_dtype type)
{
    return types[row(type)].name;
}

osc_dtype osc_dtype_of_name(osc_str name)
{
    for (size_t i = 1; i < OSC_COUNT_OF(types); i++)
        if (osc_str_among(name, types[i].name) || osc_str_among(name, types[i].aliases))
            return (osc_dtype)i;
    return OSC_UNDEFINED;
}

unsigned osc_dtype_bits(osc_dtype type)
{
    return types[row(type)].bits;
}

bool osc_dtype_is_float(osc_dtype type)
{
    return (types[row(type)].kind | 0x20) == 'f';
}

bool osc_dtype_is_plain(osc_dtype type)
{
    return types[row(type)].kind >= 'a';
}

static double from_half(uint64_t bits)
{
    int exponent = (int)(bits >> 10 & 31);
    double fraction = (double)(bits & 1023);
    double size = exponent == 31  ? (fraction > 0 ? NAN : INFINITY)
                  : exponent == 0 ? ldexp(fraction, -24)
                                  : ldexp(fraction + 1024, exponent - 25);
    return bits >> 15 ? -size : size;
}

static uint64_t to_half(double value)
{
    uint64_t sign = signbit(value) ? 0x8000 : 0;
    if (!(fabs(value) < 65520))
        return sign | (isnan(value) ? 0x7e00 : 0x7c00);
    int exponent = OSC_MAX(ilogb(value), -14);
    /* A carry out of the fraction moves into the exponent, as it should. */
    return sign | (uint64_t)((exponent + 14) * 1024 + lrint(ldexp(fabs(value), 10 - exponent)));
}

double osc_element_get(osc_dtype type, const void *data, size_t index)
{
    unsigned bits = osc_dtype_bits(type);
    union {
        uint64_t bits;
        float f32;
        double f64;
    } cell = {0};
    if (!osc_dtype_is_plain(type))
        return NAN;
    memcpy(&cell, (const char *)data + index * (bits / 8), bits / 8);
    if (type == OSC_FLOAT16)
        return from_half(cell.bits);
    if (type == OSC_BFLOAT16)
        cell.bits <<= 16;
    if (osc_dtype_is_float(type))
        return type == OSC_FLOAT64 ? cell.f64 : cell.f32;
    if (types[type].kind == 'u')
        return (double)cell.bits;
    return (double)((int64_t)(cell.bits << (64 - bits)) >> (64 - bits));
}

void osc_element_set(osc_dtype type, void *data, size_t index, double value)
{
    unsigned bits = osc_dtype_bits(type);
    union {
        uint64_t bits;
        float f32;
        double f64;
    } cell = {0};
    if (!osc_dtype_is_plain(type))
        return;
    if (type == OSC_FLOAT64) {
        cell.f64 = value;
    } else if (type == OSC_FLOAT16) {
        cell.bits = to_half(value);
    } else if (osc_dtype_is_float(type)) {
        cell.f32 = (float)value;
        cell.bits = type == OSC_BFLOAT16 ? (cell.bits + 0x8000) >> 16 : cell.bits;
    } else if (type == OSC_BOOL) {
        cell.bits = value != 0;
    } else {
        bool is_signed = types[type].kind == 'i';
        double end = ldexp(1, (int)bits - is_signed);
        value = fmin(fmax(round(value), is_signed ? -end : 0), floor(nextafter(end, 0)));
        cell.bits = is_signed ? (uint64_t)(int64_t)value : (uint64_t)value;
    }
    memcpy((char *)data + index * (bits / 8), &cell, bits / 8);
}

double osc_shape_elements(const osc_shape *shape)
{
    double count = 1;
    for (uint32_t i = 0; i < shape->rank; i++)
        count *= shape->dims[i] < 0 ? NAN : (double)shape->dims[i];
    return count;
}

double osc_shape_bytes(const osc_shape *shape)
{
    unsigned bits = osc_dtype_bits(shape->type);
    return bits ? ceil(osc_shape_elements(shape) * bits / 8) : NAN;
}

int64_t osc_shape_dim(const osc_shape *shape, int64_t axis)
{
    axis += axis < 0 ? shape->rank : 0;
    return axis >= 0 && axis < shape->rank ? shape->dims[axis] : -1;
}

const char *osc_shape_text(osc_arena *arena, const osc_shape *shape)
{
    osc_buf text = {.arena = arena};
    osc_buf_printf(&text, "%s[", osc_dtype_name(shape->type));
    for (uint32_t i = 0; i < shape->rank; i++) {
        osc_buf_text(&text, i ? "," : "");
        if (shape->dims[i] < 0)
            osc_buf_text(&text, "?");
        else
            osc_buf_printf(&text, "%" PRId64, shape->dims[i]);
    }
    osc_buf_text(&text, "]");
    return osc_buf_string(&text);
}

const char *osc_shape_sizes_text(osc_arena *arena, const osc_shape *shape)
{
    const char *text = osc_shape_text(arena, shape);
    return text + strcspn(text, "[");
}

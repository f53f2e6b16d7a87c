/* Element types and shapes, as traces, graphs and runtimes all know them. */
#ifndef OSC_BASE_SHAPE_H
#define OSC_BASE_SHAPE_H

#include "base/text.h"

/* ONNX's numbering, which ort/types.h translates for ONNX Runtime. Types with no name here are
 * still valid values. */
typedef enum {
    OSC_UNDEFINED = 0,
    OSC_FLOAT32 = 1,
    OSC_UINT8 = 2,
    OSC_INT8 = 3,
    OSC_UINT16 = 4,
    OSC_INT16 = 5,
    OSC_INT32 = 6,
    OSC_INT64 = 7,
    OSC_STRING = 8,
    OSC_BOOL = 9,
    OSC_FLOAT16 = 10,
    OSC_FLOAT64 = 11,
    OSC_UINT32 = 12,
    OSC_UINT64 = 13,
    OSC_BFLOAT16 = 16,
    OSC_FLOAT8E8M0 = 24,
    OSC_UINT2 = 25,
    OSC_INT2 = 26,
} osc_dtype;

const char *osc_dtype_name(osc_dtype type);

/* From the name in a profile. OSC_UNDEFINED if it is not known. */
osc_dtype osc_dtype_of_name(osc_str name);

/* 0 for strings and unknown types. */
unsigned osc_dtype_bits(osc_dtype type);

bool osc_dtype_is_float(osc_dtype type);

/* Whether `osc_element_get` and `osc_element_set` handle the type. */
bool osc_dtype_is_plain(osc_dtype type);

/* Elements of unaligned little-endian data. Setting rounds, and clamps to the type's range. */
double osc_element_get(osc_dtype type, const void *data, size_t index);
void osc_element_set(osc_dtype type, void *data, size_t index, double value);

typedef struct {
    osc_dtype type;
    uint32_t rank;
    int64_t *dims; /* negative where a size is not fixed */
} osc_shape;

/* As doubles, which cannot overflow. NaN if a size is not fixed or the type has no width. */
double osc_shape_elements(const osc_shape *shape);
double osc_shape_bytes(const osc_shape *shape);

/* The size of an axis, counted from the end if negative. -1 if there is no such axis. */
int64_t osc_shape_dim(const osc_shape *shape, int64_t axis);

/* Such as "float32[1,3,224,224]". */
const char *osc_shape_text(osc_arena *arena, const osc_shape *shape);

/* The same without the type: "[1,3,224,224]". */
const char *osc_shape_sizes_text(osc_arena *arena, const osc_shape *shape);

#endif

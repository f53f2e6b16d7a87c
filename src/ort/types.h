/* Translates element types between ONNX's numbering, which is ours, and that of ONNX Runtime's C
 * API. The two agree up to 23. ORT then added the same three types in another order. */
#ifndef OSC_ORT_TYPES_H
#define OSC_ORT_TYPES_H

#include "base/shape.h"

enum { OSC_ORT_UINT2 = 24, OSC_ORT_INT2 = 25, OSC_ORT_FLOAT8E8M0 = 26 };

/* A later type may be numbered either way, so it is not given a width that could be too large. */
static inline osc_dtype osc_dtype_from_ort(unsigned type)
{
    switch (type) {
    case OSC_ORT_UINT2:
        return OSC_UINT2;
    case OSC_ORT_INT2:
        return OSC_INT2;
    case OSC_ORT_FLOAT8E8M0:
        return OSC_FLOAT8E8M0;
    default:
        return type < OSC_ORT_UINT2 ? (osc_dtype)type : OSC_UNDEFINED;
    }
}

static inline unsigned osc_dtype_to_ort(osc_dtype type)
{
    switch (type) {
    case OSC_UINT2:
        return OSC_ORT_UINT2;
    case OSC_INT2:
        return OSC_ORT_INT2;
    case OSC_FLOAT8E8M0:
        return OSC_ORT_FLOAT8E8M0;
    default:
        return type < OSC_FLOAT8E8M0 ? (unsigned)type : OSC_UNDEFINED;
    }
}

#endif

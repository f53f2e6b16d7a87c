/* Loads an ONNX Runtime library and fills our table of its calls. */
#ifndef OSC_ORT_LIBRARY_H
#define OSC_ORT_LIBRARY_H

#include "base/error.h"
#include "ort/abi.h"
#include "ort/types.h"

enum { OSC_ORT_OLDEST_API = 13 };

/* A call that the library is too old for is NULL. */
typedef struct {
    const char *version; /* such as "1.24.3" */
    int api;             /* its minor number */
#define OSC_ORT_MEMBER(slot, since, result, name, ...) result (*name)(__VA_ARGS__);
    OSC_ORT_CALLS(OSC_ORT_MEMBER)
    OSC_ORT_NEWER_CALLS(OSC_ORT_MEMBER)
#undef OSC_ORT_MEMBER
} osc_ort;

/* What OrtGetApiBase returns. */
typedef void (*osc_ort_call)(void);
typedef struct {
    const osc_ort_call *(*GetApi)(uint32_t version);
    const char *(*GetVersionString)(void);
} osc_ort_base;

/* Both fail with a phrase to put after the library's name. */
osc_status osc_ort_bind(const osc_ort_base *base, osc_ort *out, osc_error *err);

/* The library stays loaded for the life of the process. */
osc_status osc_ort_load(const char *path, osc_ort *out, osc_error *err);

/* Releases `result`, and turns it into OSC_REFUSED with ORT's own message. */
osc_status osc_ort_check(const osc_ort *ort, OrtStatus *result, osc_error *err);

/* Makes a call through `ort` and gives its status. */
#define OSC_ORT(ort, err, name, ...) osc_ort_check((ort), (ort)->name(__VA_ARGS__), (err))

#endif

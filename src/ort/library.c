/* Loads ONNX Runtime, and agrees on a version of its table. */
#include "ort/library.h"

#include "os/file.h"
#include "os/library.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

osc_status osc_ort_load(const char *path, osc_ort *out, osc_error *err)
{
    /* From 1.24 ORT looks for its providers beside the path it was opened by, links unresolved. */
    osc_arena arena = {0};
    const char *real = osc_real_path(&arena, path);
    osc_library *library = osc_library_open(real && *real ? real : path);
    osc_arena_free(&arena);
    if (!library)
        return OSC_FAIL(err, OSC_RUNTIME, "cannot be loaded (%s)", osc_library_error());
    const osc_ort_base *(*get_base)(void);
    if (!osc_library_find(library, "OrtGetApiBase", (void *)&get_base))
        return OSC_FAIL(err, OSC_RUNTIME, "is not ONNX Runtime's C library (no OrtGetApiBase)");
    return osc_ort_bind(get_base(), out, err);
}

osc_status osc_ort_bind(const osc_ort_base *base, osc_ort *out, osc_error *err)
{
    *out = (osc_ort){.version = base->GetVersionString()};
    char *minor_at;
    long major = strtol(out->version, &minor_at, 10);
    out->api = major > 1 ? INT_MAX : *minor_at ? (int)strtol(minor_at + 1, NULL, 10) : 0;
    /* Every accepted version gives the same table, and a refused one prints on stderr. */
    const osc_ort_call *table =
        out->api >= OSC_ORT_OLDEST_API ? base->GetApi(OSC_ORT_OLDEST_API) : NULL;
    if (!table)
        return OSC_FAIL(err, OSC_RUNTIME, "is ONNX Runtime %s, and the oldest supported is 1.%d",
                        out->version, OSC_ORT_OLDEST_API);

        /* A slot past the library's own table is unrelated memory, not NULL. */
#define FILL(slot, since, result, name, ...) \
    if (out->api >= (since))                 \
        memcpy(&out->name, &table[slot], sizeof out->name);
    OSC_ORT_CALLS(FILL)
    OSC_ORT_NEWER_CALLS(FILL)
#undef FILL
    return OSC_OK;
}

osc_status osc_ort_check(const osc_ort *ort, OrtStatus *result, osc_error *err)
{
    if (!result)
        return OSC_OK;
    osc_error_set(err, "%s", ort->GetErrorMessage(result));
    ort->ReleaseStatus(result);
    return OSC_REFUSED;
}

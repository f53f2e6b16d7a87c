/* dlopen and dlsym. */
#include "ort/genai.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

osc_status osc_genai_load(const char *path, const char *ort_path, osc_genai_calls *out,
                          osc_error *err)
{
    static const struct {
        const char *name;
        size_t offset;
    } calls[] = {
#define ENTRY(result, name, ...) {#name, offsetof(osc_genai_calls, name)},
        OSC_GENAI_CALLS(ENTRY)
#undef ENTRY
    };
    setenv("ORT_LIB_PATH", ort_path, 1);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "%s: cannot be loaded (%s); name an official release with --genai", path,
                        dlerror());
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        void *symbol = dlsym(library, calls[i].name);
        if (!symbol)
            return OSC_FAIL(err, OSC_RUNTIME,
                            "%s: has no %s, so it is not onnxruntime-genai 0.9 or later; name a "
                            "newer release with --genai",
                            path, calls[i].name);
        memcpy((char *)out + calls[i].offset, &symbol, sizeof symbol);
    }
    return OSC_OK;
}

osc_status osc_genai_check(const osc_genai_calls *calls, OgaResult *result, osc_error *err)
{
    if (!result)
        return OSC_OK;
    osc_error_set(err, "%s", calls->OgaResultGetError(result));
    calls->OgaDestroyResult(result);
    return OSC_REFUSED;
}

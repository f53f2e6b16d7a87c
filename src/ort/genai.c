/* Loads onnxruntime-genai, and looks its calls up by name. */
#include "ort/genai.h"

#include "os/environment.h"
#include "os/library.h"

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
    osc_environment_set("ORT_LIB_PATH", ort_path);
    osc_library *library = osc_library_open(path);
    if (!library)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "%s: cannot be loaded (%s); name an official release with --genai", path,
                        osc_library_error());
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        if (!osc_library_find(library, calls[i].name, (char *)out + calls[i].offset))
            return OSC_FAIL(err, OSC_RUNTIME,
                            "%s: has no %s, so it is not onnxruntime-genai 0.9 or later; name a "
                            "newer release with --genai",
                            path, calls[i].name);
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

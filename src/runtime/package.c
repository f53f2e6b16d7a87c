/* Where each kind of package keeps ONNX Runtime's library. */
#include "runtime/runtimes.h"

#include "os/file.h"

const char *osc_runtime_in_folder(osc_arena *arena, const char *folder)
{
    static const char *const places[] = {
        ".",
        "lib",
        "lib64",
        "capi",
        "onnxruntime/capi",
        "lib/python3*/site-packages/onnxruntime/capi",
#ifdef __aarch64__
        "bin/napi-v*/linux/arm64",
        "runtimes/linux-arm64/native",
#else
        "bin/napi-v*/linux/x64",
        "runtimes/linux-x64/native",
#endif
    };
    osc_texts found = {0};
    for (size_t i = 0; i < OSC_COUNT_OF(places); i++)
        osc_find_files(arena, folder, osc_arena_printf(arena, "%s/libonnxruntime.so*", places[i]),
                       &found);
    for (size_t i = 0; i < found.len; i++)
        if (osc_is_file(found.at[i]))
            return osc_real_path(arena, found.at[i]);
    return NULL;
}

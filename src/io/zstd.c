#include "io/zstd.h"

#include "os/conventions.h"
#include "os/library.h"

osc_status osc_zstd_open(const char *name, osc_zstd *out, osc_error *err)
{
    *out = (osc_zstd){0};
    void *(*create_stream)(void);
    osc_library *library = osc_library_open(OSC_ZSTD_LIBRARY);
    bool is_loaded = library &&
                     osc_library_find(library, "ZSTD_createDStream", (void *)&create_stream) &&
                     osc_library_find(library, "ZSTD_decompressStream", (void *)&out->decompress) &&
                     osc_library_find(library, "ZSTD_isError", (void *)&out->is_error) &&
                     osc_library_find(library, "ZSTD_getErrorName", (void *)&out->error_name) &&
                     osc_library_find(library, "ZSTD_freeDStream", (void *)&out->free_stream);
    if (!is_loaded)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: is compressed with zstd, and %s could not be loaded; install that "
                        "library, or decompress the file first with `zstd -d`",
                        name, OSC_ZSTD_LIBRARY);
    out->stream = create_stream();
    return out->stream ? OSC_OK : OSC_FAIL_MEMORY(err);
}

void osc_zstd_close(const osc_zstd *zstd)
{
    if (zstd->stream)
        zstd->free_stream(zstd->stream);
}

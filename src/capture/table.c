/* Copies the runtime's table of calls, and puts our wrappers into the copy. */
#include "capture/native.h"

#include "capture/state.h"
#include "os/library.h"

/* API 26 has 419 calls. The length of a later table is not known, so all that can be read after it
 * is copied too, up to this many. */
enum { KNOWN_SLOTS = 419, MOST_SLOTS = 2048 };

#define SLOT(slot, since, result, name, ...) SLOT_##name = (slot),
enum { OSC_ORT_CALLS(SLOT) OSC_ORT_NEWER_CALLS(SLOT) };

static const osc_ort_base *real_base;
static osc_ort_call table[MOST_SLOTS];

/* The read past the table's end is meant, and stays inside its segment. */
__attribute__((no_sanitize("address", "thread"))) static void copy_table(size_t readable_bytes)
{
    const volatile osc_ort_call *real = real_base->GetApi(OSC_ORT_OLDEST_API);
    for (size_t i = 0; i < OSC_MIN(readable_bytes / sizeof *table, MOST_SLOTS); i++)
        table[i] = real[i];
#define WRAP(name)     \
    if (osc_real.name) \
        table[SLOT_##name] = (osc_ort_call)osc_wrapped_##name;
    OSC_WRAPPED_CALLS(WRAP)
#undef WRAP
}

static const osc_ort_call *get_api(uint32_t version)
{
    return real_base->GetApi(version) ? table : NULL;
}

static const char *get_version(void)
{
    return real_base->GetVersionString();
}

static const osc_ort_base wrapped_base = {get_api, get_version};

osc_status osc_table_wrap_base(const void *base, const void **out, osc_error *err)
{
    osc_ort ort;
    *out = NULL;
    if (osc_ort_bind(base, &ort, err) != OSC_OK)
        return OSC_FAIL(err, OSC_RUNTIME, "the runtime %s", err->message);
    size_t readable_bytes = osc_library_bytes_after(
        (const void *)((const osc_ort_base *)base)->GetApi(OSC_ORT_OLDEST_API));
    osc_capture_lock();
    if (!real_base) {
        real_base = base;
        osc_real = ort;
        copy_table(readable_bytes ? readable_bytes : KNOWN_SLOTS * sizeof *table);
    }
    bool same = base == real_base || base == &wrapped_base;
    osc_capture_unlock();
    if (!same)
        return OSC_FAIL(err, OSC_USAGE,
                        "ONNX Runtime %s is already wrapped, and a process can wrap one library",
                        osc_real.version);
    *out = &wrapped_base;
    return OSC_OK;
}

osc_status osc_table_wrap(const void *base, const void **out, osc_error *err)
{
    OSC_TRY(osc_table_wrap_base(base, out, err));
    *out = table;
    return OSC_OK;
}

/* Where `record` can put its library in LD_PRELOAD, this answers for OrtGetApiBase, whether a
 * program links against it or looks it up with dlsym. */
#include "os/preload.h"
#include "capture/preload/attach.h"
#include "capture/state.h"
#include "os/library.h"
#include "os/signal.h"

#define ENTRY "OrtGetApiBase"

typedef const void *base_getter(void);

ORTSCOPE_API const void *OrtGetApiBase(void);
ORTSCOPE_API void *dlsym(void *restrict handle, const char *restrict name);

/* The first runtime that the program asks for is the one that we watch. */
static _Atomic(base_getter *) watched_entry;

#define OUR_ENTRY (__extension__(const void *) OrtGetApiBase)

/* The wrapped table points into the library, so the program's dlclose must not unload it. */
static bool claim(base_getter *entry)
{
    base_getter *claimed = NULL;
    if (!atomic_compare_exchange_strong(&watched_entry, &claimed, entry))
        return claimed == entry;
    osc_library_keep(__extension__(const void *) entry);
    return true;
}

const void *OrtGetApiBase(void)
{
    osc_attach_once();
    base_getter *entry = watched_entry ? watched_entry
                                       : __extension__(base_getter *)
                                             osc_preload_find_anywhere(ENTRY, OUR_ENTRY);
    if (!entry)
        return NULL;
    claim(entry);
    return ortscope_hook_wrap_base(entry(), osc_preload_program_name());
}

__attribute__((noinline)) static void *find_entry_for_program(void *handle)
{
    base_getter *entry = __extension__(base_getter *) osc_preload_find_in(handle, ENTRY, OUR_ENTRY);
    if (!entry || claim(entry))
        return entry ? __extension__(void *) OrtGetApiBase : NULL;
    osc_capture_note("%s loaded a second ONNX Runtime library, whose runs are not seen.",
                     osc_preload_program_name());
    return __extension__(void *) entry;
}

/* dlsym goes by its caller's address for RTLD_NEXT and RTLD_DEFAULT, so the call to the real one
 * must be a jump: cmake/capture.cmake always optimizes this file. */
ORTSCOPE_API void *dlsym(void *restrict handle, const char *restrict name)
{
    if (osc_same(name, ENTRY))
        return find_entry_for_program(handle);
    return osc_preload_system_dlsym()(handle, name);
}

/* Node and many servers handle Ctrl-C by tidying up, and raising it again with no handler. */
ORTSCOPE_API int raise(int sig)
{
    osc_watchdog_before_raise(sig);
    return osc_signal_this_thread(sig);
}

__attribute__((destructor)) static void note_unseen_runtime(void)
{
    osc_arena arena = {0};
    osc_texts libraries = {0};
    osc_libraries_loaded(&arena, &libraries);
    for (size_t i = 0; !osc_capture.python_is_hooked && i < libraries.len; i++)
        if (osc_starts(osc_basename(libraries.at[i]), "onnxruntime_pybind11_state"))
            osc_capture_note(
                "%s loaded onnxruntime's Python module, whose runs were not seen: Python must read "
                "PYTHONPATH and import `site`, so run it without -I, -E and -S.",
                osc_preload_program_name());
    osc_arena_free(&arena);
}

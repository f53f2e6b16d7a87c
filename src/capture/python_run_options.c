/* Run options of Python's binding, set through the C library that ships beside it. */
#include "capture/table.h"

#include "ort/library.h"
#include "os/places.h"

static osc_ort c_library;

const char *ortscope_hook_load_c_library(const char *library)
{
    osc_error ignored;
    return osc_ort_load(library, &c_library, &ignored) == OSC_OK &&
                   c_library.RunOptionsEnableProfiling
               ? c_library.version
               : NULL;
}

int ortscope_hook_verbosity(const void *run_options)
{
    osc_error ignored;
    int level = -1;
    OSC_ORT(&c_library, &ignored, RunOptionsGetRunLogVerbosityLevel, run_options, &level);
    return level;
}

void ortscope_hook_profile_run(void *run_options, const char *prefix)
{
    osc_error ignored;
    osc_arena arena = {0};
    if (prefix)
        OSC_ORT(&c_library, &ignored, RunOptionsEnableProfiling, run_options,
                osc_path_for_system(&arena, prefix));
    else
        OSC_ORT(&c_library, &ignored, RunOptionsDisableProfiling, run_options);
    osc_arena_free(&arena);
}

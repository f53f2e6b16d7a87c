/* Run options of Python's binding, set through the C library that ships beside it. */
#include "capture/table.h"

#include "ort/library.h"

static osc_ort borrowed;

const char *ortscope_door_borrow(const char *library)
{
    osc_error ignored;
    return osc_ort_load(library, &borrowed, &ignored) == OSC_OK &&
                   borrowed.RunOptionsEnableProfiling
               ? borrowed.version
               : NULL;
}

int ortscope_door_verbosity(const void *run_options)
{
    osc_error ignored;
    int level = -1;
    OSC_ORT(&borrowed, &ignored, RunOptionsGetRunLogVerbosityLevel, run_options, &level);
    return level;
}

void ortscope_door_profile_run(void *run_options, const char *prefix)
{
    osc_error ignored;
    if (prefix)
        OSC_ORT(&borrowed, &ignored, RunOptionsEnableProfiling, run_options, prefix);
    else
        OSC_ORT(&borrowed, &ignored, RunOptionsDisableProfiling, run_options);
}

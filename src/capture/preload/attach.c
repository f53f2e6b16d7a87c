/* Joins a recording when the library is loaded: by the system, by Python, or by the C API. */
#include "capture/preload/attach.h"

#include "capture/state.h"
#include "capture/table.h"
#include "os/environment.h"

__attribute__((constructor)) void osc_attach_once(void)
{
    static atomic_bool attached;
    const char *folder = osc_environment_get(OSC_SPOOL_VARIABLE);
    if (folder && !atomic_exchange(&attached, true))
        osc_capture_attach(folder);
}

const void *ortscope_hook_wrap_base(const void *base, const char *program)
{
    const void *wrapped;
    osc_error err;
    if (osc_table_wrap_base(base, &wrapped, &err) == OSC_OK)
        return wrapped;
    osc_capture_note("%s was not profiled: %s.", program, err.message);
    return base;
}

void ortscope_hook_python_is_installed(void)
{
    osc_capture.python_is_hooked = true;
}

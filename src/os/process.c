/* What follows from starting and stopping a process, on any system. */
#include "os/process.h"

bool osc_process_run(const osc_process_spec *spec, int64_t timeout_ns, const osc_task *task)
{
    osc_process process;
    osc_error ignored;
    return osc_process_start(spec, &process, &ignored) == OSC_OK &&
           osc_process_stop(&process, timeout_ns, task) && process.exit.status == 0;
}

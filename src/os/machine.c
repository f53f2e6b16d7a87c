/* What follows from a machine's description, on any system. */
#include "os/machine.h"

#include <math.h>

int osc_usable_cores(void)
{
    osc_machine machine = osc_machine_detect("");
    return (int)fmax(fmin(machine.allowed_cpus, ceil(machine.quota_cpus)), 1);
}

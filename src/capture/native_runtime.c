/* The runtime that the wrappers pass their calls on to. */
#include "capture/native.h"

osc_ort osc_real;

bool osc_real_succeeds(OrtStatus *status)
{
    if (status)
        osc_real.ReleaseStatus(status);
    return !status;
}

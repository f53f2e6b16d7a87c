/* Statuses and the version, as the public header has them. */
#include "api/internal.h"

#include <stdio.h>

const char *ortscope_version(void)
{
    return OSC_VERSION;
}

ortscope_status osc_api_result(osc_status status, const osc_error *err, ortscope_error *out)
{
    if (status == OSC_OK)
        return ORTSCOPE_OK;
    if (out)
        snprintf(out->message, sizeof out->message, "%s", err->message);
    return status == OSC_USAGE       ? ORTSCOPE_USAGE
           : status == OSC_BAD_INPUT ? ORTSCOPE_BAD_INPUT
           : status == OSC_NO_MEMORY ? ORTSCOPE_NO_MEMORY
                                     : ORTSCOPE_RUNTIME;
}

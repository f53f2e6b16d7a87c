/* Which official releases there are. */
#ifndef OSC_RUNTIME_RELEASES_H
#define OSC_RUNTIME_RELEASES_H

#include "runtime/runtimes.h"

/* The stable releases that npm, or else pip, lists for provider `ep`, and those in the cache,
 * oldest first. `*listed` is false if no registry answered. */
osc_status osc_releases_list(osc_workspace *workspace, const char *ep, osc_texts *out, bool *listed,
                             osc_error *err);

#endif

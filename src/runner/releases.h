/* Which official releases there are. */
#ifndef OSC_RUNNER_RELEASES_H
#define OSC_RUNNER_RELEASES_H

#include "runner/runtimes.h"

/* The stable releases that npm, or else pip, lists for provider `ep`, and those in the cache,
 * oldest first. `*listed` is false if no registry answered. */
osc_status osc_releases_list(osc_lab *lab, const char *ep, osc_texts *out, bool *listed,
                             osc_error *err);

#endif

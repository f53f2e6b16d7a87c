/* Times generations in a worker, token by token. */
#ifndef OSC_RUNTIME_GENERATOR_H
#define OSC_RUNTIME_GENERATOR_H

#include "runtime/client.h"
#include "runtime/protocol/latency.h"

/* Readies a generation, and runs nothing. Sets `plan->prompt_tokens` if a processor decides it. */
osc_status osc_generator_start(osc_client *client, osc_generation *plan, const osc_feeds *feeds,
                               osc_error *err);

/* Makes `count` more tokens, and if there is a prefix profiles each run of one part into a file of
 * its own. */
osc_status osc_generator_advance(osc_client *client, int64_t count, const char *profile_prefix,
                                 osc_model_part profiled_part, osc_error *err);

/* Warms up, then repeats the generation as the schedule says. `steps` gets its decode steps, as if
 * each were a run of the model. */
osc_status osc_generator_measure(osc_client *client, osc_generation *plan, const osc_feeds *feeds,
                                 const osc_schedule *schedule, osc_generated *out,
                                 osc_latency *steps, osc_error *err);

#endif

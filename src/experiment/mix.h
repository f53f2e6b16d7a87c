/* Chooses the requests of a data set that are timed. docs/inputs.md gives the method. */
#ifndef OSC_EXPERIMENT_MIX_H
#define OSC_EXPERIMENT_MIX_H

#include "model/inputs/inputs.h"
#include "runtime/client.h"

/* Makes the session's first run, on the typical request of `request->data`, which `plan` gets. Then
 * chooses `plan->mix` and runs each of its requests, so that one which fails is named. The session
 * is left with the typical request. All lives in the workspace. */
osc_status osc_mix_first_run(osc_client *client, const osc_input_request *request,
                             osc_input_plan *plan, osc_timings *first, osc_error *err);

/* For a generation: the real tokens of the typical request, whose ids are in the input of this
 * name. */
osc_status osc_typical_prompt(osc_workspace *workspace, const osc_input_request *request,
                              const char *input_name, osc_ints *ids, osc_request_mix **mix,
                              osc_error *err);

/* For a generation from audio or images: the typical request takes the place of `request->given`.
 */
osc_status osc_give_typical_request(osc_workspace *workspace, osc_input_request *request,
                                    osc_request_mix **mix, osc_error *err);

#endif

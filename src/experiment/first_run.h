/* Gets a session inputs that it accepts: the user's files, and generated ones for the rest. */
#ifndef OSC_EXPERIMENT_FIRST_RUN_H
#define OSC_EXPERIMENT_FIRST_RUN_H

#include "experiment/request.h"
#include "runtime/client.h"

/* What the model and its files say of its audio, unless the user says otherwise. */
osc_audio_format osc_audio_format_chosen(const osc_input_options *options, const char *model_path,
                                         const osc_model *model);

/* Reads the files of real inputs into `request->given`, and fills the rest of the request but its
 * ports.
 */
osc_status osc_input_request_prepare(osc_arena *arena, const osc_input_options *options,
                                     const char *model_path, osc_model *model,
                                     osc_input_request *request, osc_error *err);

/* Feeds the client's session and makes its first run. If the model rejects the inputs, other
 * choices are tried; `*attempts` counts those that ran. With a data set, see experiment/mix.h. */
osc_status osc_first_run(osc_client *client, const osc_input_request *request, osc_input_plan *plan,
                         osc_timings *first, int *attempts, osc_error *err);

#endif

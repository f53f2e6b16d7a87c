/* Measures what other options of the CUDA provider would gain. That needs no device events. */
#ifndef OSC_EXPERIMENT_DEVICE_TRIALS_H
#define OSC_EXPERIMENT_DEVICE_TRIALS_H

#include "experiment/inspect.h"

/* Fills `live->device_trials`, for the options that the gathered facts speak for. `dims` are the
 * sizes of the free dimensions in the model's feeds. */
osc_status osc_try_device_options(const osc_live_model *model, const osc_dims *dims,
                                  const osc_facts *facts, osc_live *live, osc_error *err);

#endif

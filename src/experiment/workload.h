/* Counts the items and the seconds of audio in the runs that are timed. */
#ifndef OSC_EXPERIMENT_WORKLOAD_H
#define OSC_EXPERIMENT_WORKLOAD_H

#include "experiment/request.h"
#include "runtime/client.h"

/* Of one run, or the mean of a mix's requests. All zeros is unknown. */
typedef struct {
    double items;
    bool is_batched; /* the model has a free batch axis, and some run has several items on it */
    bool items_vary; /* from one request of a mix to another */
    double audio_s;  /* of all the items together */
    int64_t sample_rate;
    bool audio_is_output;
} osc_workload;

/* `client` has run the plan's feeds. Where the audio is an output, each request is run again to see
 * its length, and the client is left with those feeds. `model` is optional. */
osc_status osc_workload_measure(osc_client *client, const osc_input_options *options,
                                const osc_model *model, osc_input_plan *plan, osc_workload *out,
                                osc_error *err);

/* The time of a run over that of its audio, so that less than 1 is faster than real time. NaN if
 * there is no audio. */
double osc_real_time_factor(const osc_workload *workload, double run_ns);

#endif

/* The inputs on which a model is timed and checked, and what the original gives on them. */
#ifndef OSC_WORKFLOWS_OPTIMIZE_SAMPLES_H
#define OSC_WORKFLOWS_OPTIMIZE_SAMPLES_H

#include "experiment/request.h"
#include "model/inputs/sample.h"
#include "runtime/client.h"

/* In the generation that is timed. The prefill makes the first. */
enum { OSC_OPTIMIZE_NEW_TOKENS = 17 };

/* Set the members before `samples`, and leave the rest zero. It lives in the workspace. */
typedef struct {
    osc_client *client; /* with the original's session */
    osc_input_request request;
    osc_texts *notes;
    const osc_generation *wanted; /* whose batch and prompt a decoder is to have; optional */
    const char *padding_mask;     /* the input with which to make padded samples too; optional */

    osc_samples samples;                   /* that the original runs on */
    OSC_ARRAY(osc_saved_outputs) outputs;  /* for each */
    OSC_ARRAY(osc_saved_outputs) prefills; /* which hold the caches of a decoder's samples */
    osc_feeds overrides;                   /* the user's values for inputs that have a default */

    osc_input_plan timed;             /* one request; of a decoder, the inputs of its prefill */
    const osc_generation *generation; /* that is timed, if the model is a decoder */
    osc_decoder_ports decoder;        /* then too */
    double peak_bytes;                /* of the original's process */
    double run_ns;                    /* of its first run, if it is no decoder */
} osc_sampler;

/* Finds what is timed: a generation if the model is a decoder, and else a run. Both use the user's
 * own inputs, and fail if the model rejects those. */
osc_status osc_sampler_start(osc_sampler *sampler, osc_error *err);

/* Adds samples of the timed sizes and of others. */
osc_status osc_sampler_finish(osc_sampler *sampler, osc_error *err);

void osc_sampler_close(osc_sampler *sampler);

/* For the two kinds of model. */

/* Keeps the sample if the original runs on it. If it does not, `err` has the reason. */
osc_status osc_sampler_offer(osc_sampler *sampler, osc_sample sample, bool *taken, osc_error *err);

/* Succeeds with no `generation` if the model is no decoder. */
osc_status osc_sampler_start_decoder(osc_sampler *sampler, osc_error *err);
osc_status osc_sampler_finish_decoder(osc_sampler *sampler, osc_error *err);

#endif

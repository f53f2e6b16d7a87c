/* The parts that the requests of several workflows share. */
#ifndef OSC_EXPERIMENT_REQUEST_H
#define OSC_EXPERIMENT_REQUEST_H

#include "model/inputs/inputs.h"
#include "runtime/protocol/latency.h"
#include "runtime/protocol/protocol.h"
#include "trace/timeline/timeline.h"

/* What the user says of a model's inputs. The rest is generated. */
typedef struct {
    osc_texts files;  /* real inputs: an .npz file, NAME=file.npy or a test_data_set folder */
    const char *data; /* many real requests: see experiment/data_set.h; optional */
    osc_dims dims;    /* the sizes of free dimensions */
    osc_feeds shapes; /* whole shapes: only names and sizes */
    int64_t seed;
    int64_t sample_rate; /* of the audio, in Hz; 0 leaves it to the model and its files */
} osc_input_options;

/* Which model to run, and how. Start from OSC_DEFAULT_RUN_REQUEST. */
typedef struct {
    const char *ort; /* a release, a library or its folder; NULL for the default */
    osc_setup setup; /* `setup.model` is the model's path */
    osc_input_options inputs;
    osc_schedule schedule;
    osc_texts conditions; /* shell text that a suggested command must repeat, to run it alike */
} osc_run_request;

#define OSC_DEFAULT_RUN_REQUEST ((osc_run_request){.setup.opt_level = -1, .schedule.warmup = -1})

/* What a language model is to generate. An empty list or a zero leaves the choice to us. */
typedef struct {
    osc_ints batches, prompt_tokens, new_tokens; /* every combination is measured */
    osc_ints prompt_ids;
    const char *prompt;
    osc_texts images, audios;
    int64_t beams;
    const char *genai;    /* a release of onnxruntime-genai, a library or its folder */
    osc_selection window; /* the new tokens to profile; `first` is 0 for the usual ones */
} osc_generation_request;

#endif

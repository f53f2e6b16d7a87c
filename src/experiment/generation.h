/* Opens a language model of any kind, times its generations and profiles them. */
#ifndef OSC_EXPERIMENT_GENERATION_H
#define OSC_EXPERIMENT_GENERATION_H

#include "experiment/inspect.h"
#include "model/inputs/decoder.h"
#include "model/inputs/folder.h"
#include "runtime/genai.h"

typedef enum { OSC_BARE_DECODER, OSC_GENAI_FOLDER, OSC_SEARCH_NODE } osc_model_kind;

/* One for each combination of batch, prompt length and number of new tokens. */
typedef OSC_ARRAY(osc_generated) osc_generated_rows;

/* A part that runs only once in a generation: an encoder, or a decoder for the first step. */
typedef struct {
    osc_analysis analysis; /* its timeline is NULL unless the part has been diagnosed */
    osc_latency latency;
    osc_live live;
} osc_early_part;

/* Set the members before `kind`, and leave the rest zero. */
typedef struct osc_generation_state {
    const osc_run_request *run; /* its model may also be a folder */
    const osc_generation_request *options;
    const char *save_trace; /* where to keep the profile, or NULL */
    osc_workspace *workspace;
    bool separate_caches;                        /* as in osc_generation */
    const struct osc_generation_state *baseline; /* whose request of a data set to use; optional */

    osc_model_kind kind;
    const char *path;        /* for messages: the file, or the folder if it has several parts */
    osc_model_folder folder; /* all zeros for a file */
    osc_setup setup;
    osc_schedule schedule;
    osc_genai_build genai;
    osc_model_card card;
    osc_input_request request, encoder_request;
    bool encoder_reads_prompt; /* otherwise the decoder does */
    osc_opened ports;
    osc_client client;
    osc_analysis analysis; /* of the decoder */
    osc_early_part encoder, first_step;
    osc_texts notes;
    osc_request_mix *mix; /* set once a request of a data set has been taken */
    osc_ints data_prompt; /* its tokens */

    /* Of the row that was measured last. */
    osc_generation plan;
    osc_input_plan inputs, encoder_inputs;
    osc_latency steps;

    /* Of the profiled pass. */
    size_t prefill_runs, growth_runs;
    int64_t early_context, late_context;
    bool lacks_encoders; /* so that its prefill is only a part of the time to first token */
} osc_generation_state;

static inline osc_analysis *osc_analysis_of_part(osc_generation_state *g, osc_model_part part)
{
    return part == OSC_PART_ENCODER      ? &g->encoder.analysis
           : part == OSC_PART_FIRST_STEP ? &g->first_step.analysis
                                         : &g->analysis;
}

/* Works out what the path is, starts a worker and loads the model in it. */
osc_status osc_generation_open(osc_generation_state *g, osc_error *err);

/* Accepts a state that was never opened. */
void osc_generation_close(osc_generation_state *g);

/* The ids of the prompt that the user gave, with a flag or in a data set; or none. */
osc_status osc_generation_prompt(osc_generation_state *g, osc_ints *out, osc_error *err);

/* Makes the inputs that `plan` needs. `*lead` is the number of ids before a search's new ones. */
osc_status osc_generation_lay_out(osc_generation_state *g, osc_generation *plan,
                                  osc_input_plan *inputs, int64_t *lead, osc_error *err);

/* Times every generation that the options ask for. */
osc_status osc_generation_measure(osc_generation_state *g, osc_generated_rows *rows,
                                  osc_error *err);

/* Profiles the last row's generation into the analysis of each part. */
osc_status osc_generation_profile(osc_generation_state *g, const osc_generated *row,
                                  osc_error *err);

/* Analyses those profiles, scaled to the row's times. `live` is the decoder's. */
osc_status osc_generation_diagnose(osc_generation_state *g, const osc_generated *row,
                                   osc_live *live, osc_error *err);

/* Makes one generation of the sizes that the options give, with no warm-up. */
osc_status osc_generation_once(osc_generation_state *g, osc_generated *out, osc_error *err);

#endif

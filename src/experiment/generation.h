/* Opens a language model of any kind, times its generations and profiles them. */
#ifndef OSC_EXPERIMENT_GENERATION_H
#define OSC_EXPERIMENT_GENERATION_H

#include "experiment/inspect.h"
#include "model/inputs/decoder.h"
#include "runtime/genai.h"

typedef enum { OSC_BARE_DECODER, OSC_GENAI_FOLDER, OSC_SEARCH_NODE } osc_model_kind;

/* One for each combination of batch, prompt length and number of new tokens. */
typedef OSC_ARRAY(osc_generated) osc_generated_rows;

/* Set the members before `kind`, and leave the rest zero. */
typedef struct {
    const osc_run_request *run; /* its model may also be a folder */
    const osc_generation_request *options;
    const char *save_trace; /* where to keep the profile, or NULL */
    osc_workspace *workspace;

    osc_model_kind kind;
    osc_setup setup;
    osc_schedule schedule;
    osc_genai_build genai;
    osc_model_card card;
    osc_input_request request;
    osc_opened ports;
    osc_client client;
    osc_analysis analysis;
    osc_texts notes;

    /* Of the row that was measured last. */
    osc_generation plan;
    osc_input_plan inputs;
    osc_latency steps;

    /* Of the profiled pass. */
    size_t prefill_runs, growth_runs;
    int64_t early_context, late_context;
    bool lacks_encoders; /* so that its prefill is only a part of the time to first token */
} osc_generation_state;

/* Works out what the path is, starts a worker and loads the model in it. */
osc_status osc_generation_open(osc_generation_state *g, osc_error *err);

/* Makes the inputs that `plan` needs. `*lead` is the number of ids before a search's new ones. */
osc_status osc_generation_lay_out(osc_generation_state *g, osc_generation *plan,
                                  osc_input_plan *inputs, int64_t *lead, osc_error *err);

/* Times every generation that the options ask for. */
osc_status osc_generation_measure(osc_generation_state *g, osc_generated_rows *rows,
                                  osc_error *err);

/* Profiles the last row's generation into the analysis. */
osc_status osc_generation_profile(osc_generation_state *g, const osc_generated *row,
                                  osc_error *err);

/* Analyses that profile, scaled to the row's times. */
osc_status osc_generation_diagnose(osc_generation_state *g, const osc_generated *row,
                                   osc_live *live, osc_error *err);

/* Makes one generation of the sizes that the options give, with no warm-up. */
osc_status osc_generation_once(osc_generation_state *g, osc_generated *out, osc_error *err);

#endif

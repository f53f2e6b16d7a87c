/* The state of one `generate` command, which its steps share. */
#ifndef OSC_WORKFLOWS_GENERATE_GENERATING_H
#define OSC_WORKFLOWS_GENERATE_GENERATING_H

#include "model/inputs/decoder.h"
#include "runtime/genai.h"
#include "workflows/inspect.h"

typedef enum { OSC_BARE_DECODER, OSC_GENAI_FOLDER, OSC_SEARCH_NODE } osc_model_kind;

typedef struct {
    const osc_options *options;
    osc_workspace *workspace;
    osc_model_kind kind;
    osc_setup setup;
    osc_schedule schedule;
    osc_genai_build genai;
    osc_model_card card;
    osc_input_request request;
    osc_opened ports;
    osc_client client;
    osc_study study;
    osc_texts notes;

    /* Of the row that was measured last. */
    osc_generation plan;
    osc_input_plan inputs;
    osc_latency steps;

    /* Of the profiled pass. */
    size_t prefill_runs, growth_runs;
    int64_t early_context, late_context;
    bool lacks_encoders; /* so that its prefill is only a part of the time to first token */
} osc_generating;

/* Fills the card from the config.json beside a model, if there is one. */
osc_status osc_model_card_read(osc_arena *arena, const char *model_path, osc_model_card *card,
                               osc_error *err);

/* Works out what the path is, starts a worker and loads the model in it. */
osc_status osc_generating_open(osc_generating *g, osc_error *err);

/* Makes the inputs that `plan` needs. `*lead` is the number of ids before a search's new ones. */
osc_status osc_generating_lay_out(osc_generating *g, osc_generation *plan, osc_input_plan *inputs,
                                  int64_t *lead, osc_error *err);

/* Profiles the last row's generation into the study. */
osc_status osc_generating_profile(osc_generating *g, const osc_generated *row, osc_error *err);

/* Analyses that profile, scaled to the row's times. */
osc_status osc_generating_diagnose(osc_generating *g, const osc_generated *row, osc_live *live,
                                   osc_error *err);

/* Makes one generation of the sizes that the options give, with no warm-up. */
osc_status osc_generating_once(osc_generating *g, osc_generated *out, osc_error *err);

#endif

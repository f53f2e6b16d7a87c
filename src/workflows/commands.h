/* The commands. Each gathers facts and fills a report; none prints. */
#ifndef OSC_WORKFLOWS_COMMANDS_H
#define OSC_WORKFLOWS_COMMANDS_H

#include "report/views/views.h"
#include "runtime/protocol/protocol.h"
#include "runtime/workspace.h"

/* What the flags asked for. */
typedef struct {
    osc_texts operands;
    const char *ort;
    osc_setup setup;
    osc_texts conditions; /* the flags that say how the model runs, as shell text */
    osc_dims dims;
    osc_feeds shapes;
    osc_texts inputs;
    int64_t seed;
    osc_schedule schedule;
    const char *model; /* that a trace was made from */
    const char *output, *save_trace;
    osc_selection selection;
    osc_ints batches, prompt_tokens, new_tokens, prompt_ids;
    int64_t beams;
    const char *prompt, *genai;
    osc_texts images, audios;
    osc_selection window; /* of tokens or runs; `first` is 0 if there is none */
    int64_t after_ns, for_ns;
    int window_signal;
    osc_texts vary;            /* KEY=a,b */
    bool generates;            /* generations are compared, not runs */
    double margin, fail_above; /* fractions; the latter is negative if there is no gate */
    bool throughput;           /* the goal of tuning, in place of latency */
    size_t max_events;         /* 0 for the usual limit */
    const char *good, *bad, *save_repro;
    osc_texts builds, tries;
    osc_texts only, skip, allow; /* rewrites, with commas between them */
    bool keep_all;
    const char *form, *export_to;
    osc_screen screen;
} osc_options;

typedef osc_status osc_command(const osc_options *options, osc_workspace *workspace,
                               osc_report *report, osc_error *err);

osc_command osc_command_profile, osc_command_report, osc_command_runtimes, osc_command_explain,
    osc_command_generate, osc_command_record, osc_command_compare, osc_command_tune,
    osc_command_bisect, osc_command_optimize, osc_command_export;

#endif

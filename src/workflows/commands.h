/* The commands. Each gathers facts and fills a report; none prints. */
#ifndef OSC_WORKFLOWS_COMMANDS_H
#define OSC_WORKFLOWS_COMMANDS_H

#include "report/views/comparison.h"
#include "runtime/protocol/protocol.h"
#include "runtime/workspace.h"

/* What the flags asked for. */
typedef struct {
    osc_texts operands;
    osc_run_request run;
    osc_generation_request generation;
    const char *model; /* that a trace was made from */
    const char *output, *save_trace;
    osc_selection selection;
    osc_selection window; /* of tokens or runs; `first` is 0 if there is none */
    int64_t after_ns, for_ns;
    int window_signal;
    osc_texts vary;            /* KEY=a,b */
    bool generates;            /* generations are compared, not runs */
    double margin, fail_above; /* fractions; the latter is negative if there is no gate */
    bool throughput;           /* the goal of tuning, in place of latency */
    const char *good, *bad, *save_repro;
    osc_texts builds, tries;
    const char *form, *export_to;
    osc_screen screen;
} osc_options;

typedef osc_status osc_command(const osc_options *options, osc_workspace *workspace,
                               osc_report *report, osc_error *err);

osc_command osc_command_profile, osc_command_report, osc_command_runtimes, osc_command_explain,
    osc_command_generate, osc_command_record, osc_command_compare, osc_command_tune,
    osc_command_bisect, osc_command_export;

osc_status osc_analysis_report(osc_analysis *analysis, const osc_options *options,
                               const osc_workspace *workspace, osc_report *report, osc_error *err);

#endif

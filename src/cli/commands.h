/* For each command: completes its request, runs its workflow, and shows the result in a report. */
#ifndef OSC_CLI_COMMANDS_H
#define OSC_CLI_COMMANDS_H

#include "experiment/quality/quality.h"
#include "report/views/commands.h"
#include "workflows/optimize/optimize.h"

enum { OSC_EXIT_GATE = 1, OSC_EXIT_USAGE = 2, OSC_EXIT_TROUBLE = 3 };

/* What the command line says. A flag writes straight into one of these members. */
typedef struct {
    osc_texts operands;

    /* The parts that several requests have. A command copies those that it needs. */
    osc_run_request run;
    osc_generation_request generation;
    osc_selection selection;
    const char *traced_model, *save_trace;
    osc_goal goal;
    double margin;
    osc_quality_limits quality;

    /* What only one command takes. */
    osc_record_request record;
    osc_compare_request compare;
    osc_bisect_request bisect;
    osc_tune_request tune;
    osc_optimize_request optimize;
    osc_export_request events;

    /* What to do with the result. */
    osc_screen screen;
    osc_severity fail_on; /* OSC_NO_FINDING for no gate */
} osc_arguments;

typedef struct {
    osc_report report;
    int exit_status;
    bool notes_only; /* stdout has been used for something else */
} osc_answer;

typedef osc_status osc_command(const osc_arguments *args, osc_workspace *workspace,
                               osc_answer *answer, osc_error *err);

osc_command osc_command_profile, osc_command_report, osc_command_generate, osc_command_record,
    osc_command_compare, osc_command_bisect, osc_command_tune, osc_command_optimize,
    osc_command_export, osc_command_runtimes, osc_command_explain;

#endif

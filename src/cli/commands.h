/* For each command: completes its request, runs its workflow, and shows the result in a report. */
#ifndef OSC_CLI_COMMANDS_H
#define OSC_CLI_COMMANDS_H

#include "cli/flags.h"

osc_status osc_command_optimize(const osc_invocation *call, osc_workspace *workspace,
                                osc_report *report, osc_error *err);

#endif

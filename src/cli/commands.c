/* Joins each workflow to its flags and to its view. */
#include "cli/commands.h"

#include "report/views/optimize.h"

osc_status osc_command_optimize(const osc_invocation *call, osc_workspace *workspace,
                                osc_report *report, osc_error *err)
{
    osc_optimize_request request = call->optimize;
    request.run = call->options.run;
    request.output_path = call->options.operands.at[1];
    request.margin = call->options.margin;
    osc_optimize_result result;
    OSC_TRY(osc_optimize(workspace, &request, &result, err));
    osc_view_optimize(report, &call->options.screen, &result);
    return OSC_OK;
}

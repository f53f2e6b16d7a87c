/* The report of `compare`. */
#include "report/views/commands.h"

#include "base/units.h"
#include "report/views/comparison.h"

static void add_gate(osc_report *report, const osc_compare_gate *gate)
{
    osc_buf names = {.arena = &report->arena};
    for (size_t i = 0; i < gate->failed.len; i++)
        osc_buf_join(&names, ", ", gate->failed.at[i]);
    osc_table *record = osc_report_record(report, "gate");
    osc_record_add(record, "limit", osc_share(gate->limit));
    osc_record_add(record, "failed", osc_list(&gate->failed));
    osc_report_line(report, "Gate", "%s%s (--fail-above %s)",
                    gate->outcome == OSC_GATE_FAILED ? "failed by " : "passed",
                    osc_buf_string(&names), osc_show_share(gate->limit).text);
}

void osc_view_compare(osc_report *report, const osc_screen *screen,
                      const osc_compare_result *result)
{
    osc_view_comparison_headline(report, &result->comparison);
    osc_view_comparison(report, screen, &result->comparison);
    osc_view_mix(report, result->comparison.rows.at[0]->variant.mix);
    if (result->gate.outcome != OSC_NO_GATE)
        add_gate(report, &result->gate);
    osc_report_notes(report, &result->notes);
}

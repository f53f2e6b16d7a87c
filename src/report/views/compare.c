/* The report of `compare`. */
#include "report/views/commands.h"

#include "base/units.h"
#include "report/views/comparison.h"
#include "report/views/quality.h"

/* The flags that set the gate. */
static const char *gate_flags(osc_arena *arena, const osc_compare_gate *gate)
{
    osc_buf flags = {.arena = arena};
    if (gate->limit >= 0)
        osc_buf_printf(&flags, "--fail-above %s", osc_show_share(gate->limit).text);
    for (osc_quality_metric m = 0; m < OSC_QUALITY_METRICS; m++)
        if (gate->quality.is_set[m])
            osc_buf_printf(&flags, "%s--quality %s=%.12g", flags.len ? " " : "",
                           osc_quality_metric_name(m), gate->quality.values[m]);
    return osc_buf_string(&flags);
}

static void add_gate(osc_report *report, const osc_compare_result *result)
{
    const osc_compare_gate *gate = &result->gate;
    osc_buf names = {.arena = &report->arena}, reasons = {.arena = &report->arena};
    osc_texts misses = {0};
    for (size_t i = 0; i < gate->failed.len; i++)
        osc_buf_join(&names, ", ", gate->failed.at[i]);
    for (size_t i = 0; osc_quality_has_limits(&gate->quality) && i < result->qualities.len; i++) {
        const osc_variant_quality *variant = &result->qualities.at[i];
        if (!variant->miss)
            continue;
        const char *miss =
            osc_arena_printf(&report->arena, "%s: %s", variant->label, variant->miss);
        OSC_PUSH(&report->arena, misses, miss);
        osc_buf_printf(&reasons, "%s %s", reasons.len || gate->failed.len > 1 ? ";" : ":",
                       gate->failed.len > 1 ? miss : variant->miss);
    }
    osc_table *record = osc_report_record(report, "gate");
    osc_record_add(record, "limit", osc_share(gate->limit < 0 ? NAN : gate->limit));
    osc_record_add(record, "failed", osc_list(&gate->failed));
    if (osc_quality_has_limits(&gate->quality))
        osc_record_add(record, "quality_misses", osc_list(&misses));
    osc_report_line(
        report, "Gate", "%s%s (%s)%s", gate->outcome == OSC_GATE_FAILED ? "failed by " : "passed",
        osc_buf_string(&names), gate_flags(&report->arena, gate), osc_buf_string(&reasons));
}

void osc_view_compare(osc_report *report, const osc_screen *screen,
                      const osc_compare_result *result)
{
    osc_view_comparison_headline(report, &result->comparison);
    osc_view_comparison(report, screen, &result->comparison);
    osc_view_mix(report, result->comparison.rows.at[0]->variant.mix);
    for (size_t i = 0; i < result->qualities.len; i++)
        osc_view_quality(report, result->qualities.at[i].label, &result->qualities.at[i].quality);
    if (result->gate.outcome != OSC_NO_GATE)
        add_gate(report, result);
    osc_report_notes(report, &result->notes);
}

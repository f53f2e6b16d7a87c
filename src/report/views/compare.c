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

/* Says of each undecided variant how slow it may be. */
static void add_doubts(const osc_compare_result *result, osc_buf *reasons)
{
    const osc_texts *undecided = &result->gate.undecided;
    for (size_t i = 1, next = 0; i < result->comparison.rows.len && next < undecided->len; i++) {
        const osc_variant *variant = &result->comparison.rows.at[i]->variant;
        if (variant->label != undecided->at[next])
            continue;
        next++;
        double most = NAN;
        for (int m = 0; m < OSC_METRICS; m++)
            most = fmax(most, variant->results[m].ratio.high);
        osc_buf_printf(reasons, "%s %s ", reasons->len ? ";" : ":", variant->label);
        if (most > 1 + result->gate.limit)
            osc_buf_printf(reasons, "may be within the limit, or up to %s",
                           osc_difference_text(reasons->arena, most));
        else
            osc_buf_text(reasons, "has too few runs for an interval");
    }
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
    if (gate->undecided.len)
        osc_record_add(record, "undecided", osc_list(&gate->undecided));
    add_doubts(result, &reasons);
    const char *outcome = gate->outcome == OSC_GATE_FAILED   ? "failed by "
                          : gate->outcome == OSC_GATE_PASSED ? "passed"
                                                             : "undecided";
    osc_report_line(report, "Gate", "%s%s (%s%s)%s", outcome, osc_buf_string(&names),
                    gate_flags(&report->arena, gate),
                    gate->limit >= 0 && osc_batch_varies(&result->comparison) ? ", on a whole run"
                                                                              : "",
                    osc_buf_string(&reasons));
    if (gate->outcome == OSC_GATE_UNDECIDED)
        osc_report_note(report, "An undecided gate exits with 0; --fail-undecided makes it fail.");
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

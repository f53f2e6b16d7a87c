/* The figures are a table, and a language model's perplexity and continuations are lines. */
#include "report/views/quality.h"

#include "os/path.h"

#define SCREEN_KEY "quality figures"

/* A screen table has no key in any format, so ours can be found by one. */
static osc_table *table_of(osc_report *report, osc_table_kind kind, const char *key,
                           const char *columns)
{
    for (size_t i = 0; i < report->tables.len; i++) {
        osc_table *table = report->tables.at[i];
        if (table->kind == kind && table->key && osc_same(table->key, key))
            return table;
    }
    osc_table *table = kind == OSC_TABLE_SCREEN ? osc_report_screen(report, columns)
                                                : osc_report_data(report, key, columns, false);
    if (table)
        table->key = key;
    return table;
}

static osc_cell limit_cell(osc_arena *arena, const osc_quality_figure *figure)
{
    if (isnan(figure->limit))
        return osc_blank();
    return osc_text(osc_arena_printf(arena, "%.12g, %s", figure->limit,
                                     osc_quality_allows(figure, figure->value) ? "met" : "MISSED"));
}

static void add_figure(osc_report *report, const char *variant, const osc_quality_figure *figure)
{
    osc_arena *arena = &report->arena;
    const char *metric = osc_quality_metric_name(figure->metric);
    osc_table *data = table_of(report, OSC_TABLE_DATA, "quality",
                               "variant,output,metric,value,worst,worst_request,limit,requests");
    OSC_CELLS(data, osc_text(variant), osc_text(figure->output), osc_text(metric),
              osc_number(figure->value), osc_number(figure->worst), osc_text(figure->worst_request),
              osc_number(figure->limit), osc_count(figure->requests));
    osc_table *screen = table_of(report, OSC_TABLE_SCREEN, SCREEN_KEY,
                                 "Quality of,Output,Metric,Mean,Limit,Requests,Worst request");
    const char *worst = osc_quality_value_text(arena, figure->metric, figure->worst);
    if (figure->worst != figure->value)
        worst = osc_arena_printf(arena, "%s (%s)", worst, osc_basename(figure->worst_request));
    OSC_CELLS(screen, osc_text(variant), osc_text(figure->output), osc_text(metric),
              osc_text(osc_quality_value_text(arena, figure->metric, figure->value)),
              limit_cell(arena, figure), osc_count(figure->requests), osc_text(worst));
}

static void add_language(osc_report *report, const char *variant, const osc_quality *quality)
{
    osc_table *data =
        table_of(report, OSC_TABLE_DATA, "language_quality",
                 "variant,perplexity_ratio,prompt,original_continuation,continuation");
    OSC_CELLS(data, osc_text(variant), osc_number(quality->perplexity_ratio),
              osc_text(quality->prompt), osc_text(quality->continuations[0]),
              osc_text(quality->continuations[1]));
    if (!isnan(quality->perplexity_ratio))
        osc_report_line(report, "Perplexity", "%s has %.4f times the original's", variant,
                        quality->perplexity_ratio);
    if (!quality->prompt)
        return;
    osc_report_line(report, "Prompt", "%s", quality->prompt);
    osc_report_line(report, "Original", "%s", quality->continuations[0]);
    osc_report_line(report, "This one", "%s", quality->continuations[1]);
}

void osc_view_quality(osc_report *report, const char *variant_label, const osc_quality *quality)
{
    if (quality->broken) {
        osc_report_line(report, "Quality", "unknown for %s: %s", variant_label, quality->broken);
        return;
    }
    for (size_t i = 0; i < quality->figures.len; i++)
        add_figure(report, variant_label, &quality->figures.at[i]);
    if (quality->prompt || !isnan(quality->perplexity_ratio))
        add_language(report, variant_label, quality);
    if (quality->original_varies)
        osc_report_note(report,
                        "The original's own outputs change from run to run (SNR %.1f dB), and that "
                        "is part of the figures for %s.",
                        quality->own_snr, variant_label);
}

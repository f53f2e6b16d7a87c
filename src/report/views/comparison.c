/* The variants of a comparison, and its headline. */
#include "report/views/comparison.h"

#include "base/units.h"

/* Between two figures for one ratio. A smaller one passes for rounding. */
#define NOTABLE_GAP 0.03

const char *osc_ratio_text(osc_arena *arena, osc_interval ratio)
{
    int digits = ratio.value > 0.8 && ratio.value < 1.25 ? 3 : ratio.value < 0.1 ? 4 : 2;
    if (isnan(ratio.low))
        return isnan(ratio.value) ? "unknown"
                                  : osc_arena_printf(arena, "%.*fx", digits, ratio.value);
    return osc_arena_printf(arena, "%.*fx (%.*f to %.*f)", digits, ratio.value, digits, ratio.low,
                            digits, ratio.high);
}

const char *osc_difference_text(osc_arena *arena, double ratio)
{
    double size = fmax(ratio, 1 / ratio);
    return osc_arena_printf(arena, "%s%s %s",
                            size < 1.5 ? osc_show_share(size - 1).text : osc_show_number(size).text,
                            size < 1.5 ? "" : " times", ratio > 1 ? "slower" : "faster");
}

static const char *clause(osc_arena *arena, const osc_race_result *s, double margin)
{
    if (s->verdict == OSC_SLOWER || s->verdict == OSC_FASTER)
        return osc_difference_text(arena, s->ratio.value);
    return s->verdict == OSC_SAME
               ? osc_arena_printf(arena, "the same within %s", osc_show_share(margin).text)
               : "not clearly different";
}

static bool outputs_differ(const osc_comparison_row *row)
{
    return !row->variant.failure && row->agreement.verdict == OSC_OUTPUTS_DIFFER &&
           !row->meets_quality;
}

static const char *outputs_text(const osc_comparison_row *row)
{
    if (row->agreement.verdict == OSC_OUTPUTS_MATCH)
        return "match";
    return row->meets_quality    ? "within the limit"
           : outputs_differ(row) ? "DIFFER"
                                 : "not compared";
}

static void headline_of_two(osc_report *report, const osc_comparison *c)
{
    osc_arena *arena = &report->arena;
    const osc_variant *a = &c->rows.at[0]->variant, *b = &c->rows.at[1]->variant;
    const osc_race_result *whole = &b->results[OSC_WHOLE];
    const char *outputs = outputs_differ(c->rows.at[1]) ? "; the outputs differ" : "";
    if (b->failure)
        osc_report_headline(report, "%s failed, so there is nothing to compare with %s", b->label,
                            a->label);
    else if (b->results[OSC_DECODE_STEP].ratio.value > 0)
        osc_report_headline(report, "%s against %s: the first token is %s, and decoding is %s%s",
                            b->label, a->label,
                            clause(arena, &b->results[OSC_FIRST_TOKEN], c->margin),
                            clause(arena, &b->results[OSC_DECODE_STEP], c->margin), outputs);
    else if (whole->verdict == OSC_UNSURE)
        osc_report_headline(report,
                            "Cannot tell whether %s differs from %s: it takes %s the time%s",
                            b->label, a->label, osc_ratio_text(arena, whole->ratio), outputs);
    else if (whole->verdict == OSC_SAME)
        osc_report_headline(report, "%s is as fast as %s, within %s%s", b->label, a->label,
                            osc_show_share(c->margin).text, outputs);
    else
        osc_report_headline(report, "%s is %s than %s%s", b->label, clause(arena, whole, c->margin),
                            a->label, outputs);
}

void osc_view_comparison_headline(osc_report *report, const osc_comparison *c)
{
    if (c->rows.len == 2) {
        headline_of_two(report, c);
        return;
    }
    size_t counts[OSC_FAILED + 1] = {0}, differing = 0;
    const osc_variant *best = NULL;
    for (size_t i = 1; i < c->rows.len; i++) {
        const osc_variant *variant = &c->rows.at[i]->variant;
        counts[variant->results->verdict]++;
        differing += outputs_differ(c->rows.at[i]);
        if (variant->results->verdict == OSC_FASTER &&
            (!best || variant->results->ratio.value < best->results->ratio.value))
            best = variant;
    }
    osc_buf text = {.arena = &report->arena};
    for (int verdict = OSC_FAILED; verdict >= 0; verdict--)
        if (counts[verdict])
            osc_buf_printf(&text, "%s%zu %s", text.len ? ", " : "", counts[verdict],
                           osc_verdict_name((osc_verdict)verdict));
    if (best)
        osc_buf_printf(&text, "; %s is %s", best->label,
                       osc_difference_text(&report->arena, best->results->ratio.value));
    if (differing)
        osc_buf_printf(&text, "; the outputs of %s differ",
                       osc_show_many(differing, "variant").text);
    osc_report_headline(report, "Against %s: %s", c->rows.at[0]->variant.label,
                        osc_buf_string(&text));
}

static void add_race_result(osc_table *data, const osc_race_result *s)
{
    OSC_CELLS(data, osc_number(s->ratio.value), osc_number(s->ratio.low), osc_number(s->ratio.high),
              osc_text(osc_verdict_name(s->verdict)));
}

static double tokens_per_s(const osc_comparison_row *row)
{
    return (double)(row->batch * OSC_SECOND) / row->variant.results[OSC_DECODE_STEP].time_ns.value;
}

static void add_data(osc_report *report, const osc_comparison *c, bool in_csv, bool generates)
{
    static const char *const sources[] = {
        [OSC_FROM_MODEL] = "model", [OSC_FROM_TRACE] = "trace", [OSC_FROM_REPORT] = "report"};
    osc_table *data = osc_report_data(
        report, "variants",
        osc_arena_printf(&report->arena,
                         "label,median_us,ratio,ratio_low,ratio_high,verdict,outputs_match,"
                         "max_abs_error,changed,op,kind,path,version,processes,samples,error%s",
                         generates ? ",ttft_us,ttft_ratio,ttft_ratio_low,ttft_ratio_high,"
                                     "ttft_verdict,decode_tok_s,decode_ratio,decode_ratio_low,"
                                     "decode_ratio_high,decode_verdict"
                                   : ""),
        in_csv);
    for (size_t i = 0; i < c->rows.len; i++) {
        const osc_comparison_row *row = c->rows.at[i];
        const osc_variant *variant = &row->variant;
        osc_outputs_verdict outputs = variant->failure ? OSC_NOT_COMPARED : row->agreement.verdict;
        bool explained = osc_is_clear(row) && row->changes.sentence;
        OSC_CELLS(data, osc_text(variant->label), osc_time(variant->results->time_ns.value));
        add_race_result(data, variant->results);
        OSC_CELLS(data, outputs ? osc_flag(outputs == OSC_OUTPUTS_MATCH) : osc_blank(),
                  osc_number(outputs ? row->agreement.max_abs_error : NAN),
                  osc_text(explained ? osc_change_kind_name(row->changes.kind) : NULL),
                  osc_text(explained ? row->changes.op : NULL), osc_text(sources[row->source]),
                  osc_text(row->path), osc_text(row->version), osc_count(variant->processes),
                  osc_count(variant->samples), osc_text(variant->failure));
        if (!generates)
            continue;
        OSC_CELLS(data, osc_time(variant->results[OSC_FIRST_TOKEN].time_ns.value));
        add_race_result(data, &variant->results[OSC_FIRST_TOKEN]);
        OSC_CELLS(data, osc_number(tokens_per_s(row)));
        add_race_result(data, &variant->results[OSC_DECODE_STEP]);
    }
}

static void add_screen(osc_report *report, const osc_comparison *c, osc_metric metric,
                       const char *heading)
{
    osc_table *table = osc_report_screen(
        report,
        osc_arena_printf(&report->arena, "Variant,%s,Time ratio (95%%),Verdict,Outputs,Processes",
                         heading));
    for (size_t i = 0; i < c->rows.len; i++) {
        const osc_comparison_row *row = c->rows.at[i];
        const osc_race_result *s = &row->variant.results[metric];
        bool ran = !row->variant.failure;
        OSC_CELLS(table, osc_text(row->variant.label),
                  !ran                        ? osc_blank()
                  : metric == OSC_DECODE_STEP ? osc_number(tokens_per_s(row))
                                              : osc_time(s->time_ns.value),
                  i && ran ? osc_text(osc_ratio_text(&report->arena, s->ratio)) : osc_blank(),
                  osc_text(osc_verdict_name(s->verdict)),
                  i && ran ? osc_text(outputs_text(row)) : osc_blank(),
                  ran ? osc_count(row->variant.processes) : osc_blank());
    }
}

static const char *one_line(osc_arena *arena, const char *text)
{
    osc_buf line = {.arena = arena};
    for (size_t len; *text; text += len + strspn(text + len, "\n ")) {
        len = strcspn(text, "\n");
        osc_buf_printf(&line, "%s%.*s", line.len ? "; " : "", (int)len, text);
    }
    return osc_buf_string(&line);
}

/* A ratio is made of paired runs, so a machine that changes its speed parts it from the medians. */
static void add_reason_for_two_figures(osc_report *report, const osc_comparison *c)
{
    for (size_t i = 1; i < c->rows.len; i++) {
        const osc_variant *variant = &c->rows.at[i]->variant;
        for (int m = 0; !variant->failure && m < OSC_METRICS; m++) {
            const osc_race_result *own = &variant->results[m];
            double of_medians =
                own->time_ns.value / c->rows.at[0]->variant.results[m].time_ns.value;
            if (!(fabs(log(of_medians / own->ratio.value)) > NOTABLE_GAP))
                continue;
            osc_report_note(
                report,
                "A time ratio compares runs made one after the other, so it can differ "
                "from the ratio of the medians (%s against %s for %s). Trust the first: "
                "a change in the machine's speed moves it less.",
                osc_ratio_text(&report->arena,
                               (osc_interval){.value = own->ratio.value, .low = NAN}),
                osc_ratio_text(&report->arena, (osc_interval){.value = of_medians, .low = NAN}),
                variant->label);
            return;
        }
    }
}

static void add_words(osc_report *report, const osc_comparison *c)
{
    bool unsure = false, apart = false;
    for (size_t i = 0; i < c->rows.len; i++) {
        const osc_comparison_row *row = c->rows.at[i];
        const osc_variant *variant = &row->variant;
        const char *who =
            c->rows.len > 2 ? osc_arena_printf(&report->arena, "%s: ", variant->label) : "";
        if (osc_is_clear(row) && row->changes.sentence)
            osc_report_line(report, "Why", "%s%s", who, row->changes.sentence);
        if (variant->failure)
            osc_report_note(report, "%s failed: %s", variant->label,
                            one_line(&report->arena, variant->failure));
        else if (outputs_differ(row))
            osc_report_note(report, "The outputs of %s are not the baseline's: %s.", variant->label,
                            row->agreement.difference);
        for (int m = 0; m < OSC_METRICS; m++)
            unsure |=
                variant->results[m].verdict == OSC_UNSURE && variant->results[m].ratio.value > 0;
        apart |= row->source != OSC_FROM_MODEL;
    }
    const osc_comparison_row *first = c->rows.at[0];
    if (first->version && first->inputs)
        osc_report_line(report, "Baseline", "%s on ONNX Runtime %s; %s", osc_basename(first->path),
                        first->version, first->inputs);
    if (c->other_cores >= OSC_BUSY_CORES)
        osc_report_note(report, "The machine was busy: other processes used %.1f cores.",
                        c->other_cores);
    if (!apart)
        add_reason_for_two_figures(report, c);
    if (apart)
        osc_report_note(report,
                        "Results from different times could not take turns, so a change in "
                        "the machine's own speed is in the ratio. The interval may not cover it.");
    else if (unsure)
        osc_report_note(
            report, "An unsure verdict needs more --time, a quieter machine or a wider --margin.");
}

void osc_view_comparison(osc_report *report, const osc_screen *screen, const osc_comparison *c)
{
    bool generates = c->rows.at[0]->variant.results[OSC_FIRST_TOKEN].time_ns.value > 0;
    add_data(report, c, !screen->by, generates);
    add_screen(report, c, generates ? OSC_FIRST_TOKEN : OSC_WHOLE,
               generates                                       ? "First token"
               : osc_pass_runs(c->rows.at[0]->variant.mix) > 1 ? "A request"
                                                               : "Median");
    if (generates)
        add_screen(report, c, OSC_DECODE_STEP, "Tokens/s");
    osc_table *record = osc_report_record(report, "comparison");
    osc_record_add(record, "margin", osc_share(c->margin));
    osc_record_add(record, "confidence", osc_share(OSC_CONFIDENCE));
    osc_record_add(record, "other_cores", osc_number(c->other_cores));
    add_words(report, c);
    osc_view_changes(report, screen, c);
}

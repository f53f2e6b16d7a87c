/* The variants of a comparison, and its headline. */
#include "report/views/comparison.h"

#include "base/units.h"
#include "os/path.h"
#include "report/views/device_memory.h"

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

const char *osc_screened_ratio_text(osc_arena *arena, osc_interval ratio)
{
    ratio.low = NAN;
    return osc_ratio_text(arena, ratio);
}

const char *osc_difference_text(osc_arena *arena, double ratio)
{
    /* "30% faster" is read both as 30% less time and as 30% more work in the same time. */
    if (ratio > 1 && ratio < 1.5)
        return osc_arena_printf(arena, "%s slower", osc_show_share(ratio - 1).text);
    double size = fmax(ratio, 1 / ratio);
    return osc_arena_printf(arena, "%s times %s",
                            size < 1.01 ? osc_arena_printf(arena, "%.3f", size)
                                        : osc_show_number(size).text,
                            ratio > 1 ? "slower" : "faster");
}

static double if_known(double figure)
{
    return figure > 0 ? figure : NAN;
}

static double items_per_s(const osc_variant *variant)
{
    return variant->serving.items > 0 && !variant->failure ? if_known(variant->costs.items_per_s)
                                                           : NAN;
}

/* A variant's time for one item, against the baseline's. */
static osc_race_result item_result(const osc_comparison *c, const osc_variant *variant)
{
    return osc_result_per_item(variant->results[OSC_WHOLE], if_known(variant->serving.items),
                               if_known(c->rows.at[0]->variant.serving.items), c->margin);
}

/* What the words and the screen are about: an item if batches differ, and else a run. */
static osc_race_result shown_result(const osc_comparison *c, const osc_variant *variant,
                                    osc_metric metric)
{
    return metric == OSC_WHOLE && osc_batch_varies(c) ? item_result(c, variant)
                                                      : variant->results[metric];
}

static double real_time_factor(const osc_comparison_row *row)
{
    return osc_real_time_factor(&row->workload, row->variant.results->time_ns.value);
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

/* Of the variants after the baseline, the one with the most items a second; or NULL if all failed.
 */
static const osc_variant *most_productive(const osc_comparison *c)
{
    const osc_variant *best = NULL;
    for (size_t i = 1; i < c->rows.len; i++) {
        const osc_variant *variant = &c->rows.at[i]->variant;
        if (!variant->failure && (!best || items_per_s(variant) > items_per_s(best)))
            best = variant;
    }
    return best;
}

static void headline_of_items(osc_report *report, const osc_comparison *c, const osc_variant *best)
{
    osc_buf troubles = {.arena = &report->arena};
    size_t differing = 0, failed = 0;
    for (size_t i = 1; i < c->rows.len; i++) {
        differing += outputs_differ(c->rows.at[i]);
        failed += c->rows.at[i]->variant.failure != NULL;
    }
    if (failed)
        osc_buf_printf(&troubles, "; %s failed", osc_show_many(failed, "variant").text);
    if (differing)
        osc_buf_printf(&troubles, "; the outputs of %s differ",
                       osc_show_many(differing, "variant").text);
    const osc_variant *first = &c->rows.at[0]->variant;
    osc_race_result item = item_result(c, best);
    osc_report_headline(report, "%s items a second with %s, against %s with %s: an item is %s%s",
                        osc_show_number(items_per_s(best)).text, best->label,
                        osc_show_number(items_per_s(first)).text, first->label,
                        clause(&report->arena, &item, c->margin), osc_buf_string(&troubles));
}

static void headline_of_many(osc_report *report, const osc_comparison *c)
{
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

void osc_view_comparison_headline(osc_report *report, const osc_comparison *c)
{
    const osc_variant *best = osc_batch_varies(c) ? most_productive(c) : NULL;
    if (best)
        headline_of_items(report, c, best);
    else if (c->rows.len == 2)
        headline_of_two(report, c);
    else
        headline_of_many(report, c);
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

#define COST_COLUMNS                                                                              \
    "load_us,peak_memory_bytes,items,items_per_s,item_ratio,item_ratio_low,item_ratio_high,item_" \
    "verdict,real_time_factor"

static void add_load_and_memory(osc_table *table, const osc_variant *variant)
{
    OSC_CELLS(table, osc_time(if_known(variant->costs.load_ns.value.value)),
              osc_bytes(round(if_known(variant->costs.peak_bytes.value.value))));
}

static void add_costs(osc_table *data, const osc_comparison *c, const osc_comparison_row *row)
{
    const osc_variant *variant = &row->variant;
    osc_race_result item = item_result(c, variant);
    add_load_and_memory(data, variant);
    OSC_CELLS(data, osc_number(if_known(variant->serving.items)), osc_number(items_per_s(variant)),
              osc_number(item.ratio.value), osc_number(item.ratio.low), osc_number(item.ratio.high),
              osc_text(isnan(item.ratio.value) ? NULL : osc_verdict_name(item.verdict)),
              osc_number(real_time_factor(row)));
    osc_add_device_cells(data, &variant->costs.device_memory);
}

static void add_data(osc_report *report, const osc_comparison *c, bool in_csv, bool generates)
{
    static const char *const sources[] = {
        [OSC_FROM_MODEL] = "model", [OSC_FROM_TRACE] = "trace", [OSC_FROM_REPORT] = "report"};
    osc_table *data = osc_report_data(
        report, "variants",
        osc_arena_printf(
            &report->arena,
            "label,median_us,ratio,ratio_low,ratio_high,verdict,outputs_match,"
            "max_abs_error,changed,op,kind,path,version,processes,samples,error%s," COST_COLUMNS
            "," OSC_DEVICE_COLUMNS,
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
        if (generates) {
            OSC_CELLS(data, osc_time(variant->results[OSC_FIRST_TOKEN].time_ns.value));
            add_race_result(data, &variant->results[OSC_FIRST_TOKEN]);
            OSC_CELLS(data, osc_number(tokens_per_s(row)));
            add_race_result(data, &variant->results[OSC_DECODE_STEP]);
        }
        add_costs(data, c, row);
    }
}

static void add_screen(osc_report *report, const osc_comparison *c, osc_metric metric,
                       const char *heading)
{
    bool by_item = osc_batch_varies(c);
    osc_table *table = osc_report_screen(
        report, osc_arena_printf(&report->arena, "Variant,%s%s,%s (95%%),Verdict,Outputs,Rounds",
                                 by_item ? "Items/s," : "", heading,
                                 by_item ? "Time an item" : "Time ratio"));
    for (size_t i = 0; i < c->rows.len; i++) {
        const osc_comparison_row *row = c->rows.at[i];
        const osc_variant *variant = &row->variant;
        osc_race_result result = shown_result(c, variant, metric);
        bool ran = !variant->failure;
        OSC_CELLS(table, osc_text(variant->label));
        if (by_item)
            OSC_CELLS(table, ran ? osc_number(items_per_s(variant)) : osc_blank());
        OSC_CELLS(table,
                  !ran                        ? osc_blank()
                  : metric == OSC_DECODE_STEP ? osc_number(tokens_per_s(row))
                                              : osc_time(variant->results[metric].time_ns.value),
                  i && ran ? osc_text(osc_ratio_text(&report->arena, result.ratio)) : osc_blank(),
                  osc_text(osc_verdict_name(result.verdict)),
                  i && ran ? osc_text(outputs_text(row)) : osc_blank(),
                  ran ? osc_count(variant->processes) : osc_blank());
    }
}

static void add_costs_screen(osc_report *report, const osc_comparison *c)
{
    bool has_costs = false, has_audio = false;
    for (size_t i = 0; i < c->rows.len; i++) {
        has_costs |= c->rows.at[i]->variant.costs.load_ns.value.value > 0;
        has_audio |= real_time_factor(c->rows.at[i]) > 0;
    }
    osc_table *table = has_costs ? osc_report_screen(report, "Variant,Load,Peak memory") : NULL;
    bool on_device = false;
    for (size_t i = 0; i < c->rows.len && !on_device; i++)
        on_device =
            osc_add_device_column(report, table, &c->rows.at[i]->variant.costs.device_memory);
    if (has_audio)
        osc_table_column(table, "Real-time factor");
    for (size_t i = 0; i < c->rows.len; i++) {
        const osc_comparison_row *row = c->rows.at[i];
        if (row->variant.failure)
            continue;
        OSC_CELLS(table, osc_text(row->variant.label));
        add_load_and_memory(table, &row->variant);
        if (on_device)
            OSC_CELLS(table, osc_bytes(osc_shown_device_bytes(&row->variant.costs.device_memory)));
        if (has_audio)
            OSC_CELLS(table, osc_text(osc_show_factor(real_time_factor(row)).text));
    }
}

const char *osc_one_line(osc_arena *arena, const char *text)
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
        if (osc_is_explained(c, row) && row->changes.sentence)
            osc_report_line(report, "Why", "%s%s", who, row->changes.sentence);
        if (variant->failure)
            osc_report_note(report, "%s failed: %s", variant->label,
                            osc_one_line(&report->arena, variant->failure));
        else if (outputs_differ(row))
            osc_report_note(report, "The outputs of %s are not the baseline's: %s.", variant->label,
                            row->agreement.difference);
        for (osc_metric m = 0; m < OSC_METRICS; m++) {
            osc_race_result result = shown_result(c, variant, m);
            unsure |= result.verdict == OSC_UNSURE && result.ratio.value > 0;
        }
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
               : osc_batch_varies(c)                           ? "A run"
                                                               : "Median");
    if (generates)
        add_screen(report, c, OSC_DECODE_STEP, "Tokens/s");
    add_costs_screen(report, c);
    osc_table *record = osc_report_record(report, "comparison");
    osc_record_add(record, "margin", osc_share(c->margin));
    osc_record_add(record, "confidence", osc_share(OSC_CONFIDENCE));
    osc_record_add(record, "other_cores", osc_number(c->other_cores));
    add_words(report, c);
    osc_view_changes(report, screen, c);
}

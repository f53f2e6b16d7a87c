/* What was tried, what was kept, and what it gained. */
#include "report/views/optimize.h"

#include "base/units.h"
#include "io/json/write.h"

static osc_interval speedup(const osc_race_result *results, osc_metric metric)
{
    return osc_interval_inverse(results[metric].ratio);
}

static osc_metric main_metric(const osc_optimize_result *r)
{
    return r->context ? OSC_DECODE_STEP : OSC_WHOLE;
}

static void add_attempts(osc_report *report, const osc_optimize_result *r)
{
    osc_arena *arena = &report->arena;
    osc_table *data =
        osc_report_data(report, "rewrites",
                        "name,matches,kept,reason,declined,speedup,speedup_low,speedup_high,"
                        "prefill_speedup,max_abs_error",
                        true);
    osc_table *screen = osc_report_screen(
        report, r->context ? "Rewrite,Matches,Kept,Decode speed-up,Prefill speed-up"
                           : "Rewrite,Matches,Kept,Speed-up");
    for (const osc_attempt *a = r->attempts.at; a < r->attempts.at + r->attempts.len; a++) {
        osc_interval gain = speedup(a->results, main_metric(r)),
                     first = speedup(a->results, OSC_FIRST_TOKEN);
        OSC_CELLS(data, osc_text(a->name), osc_count(a->matches), osc_flag(a->kept),
                  osc_text(a->reason), osc_count(a->declined), osc_number(gain.value),
                  osc_number(gain.low), osc_number(gain.high), osc_number(first.value),
                  osc_number(a->agreement.max_abs_error));
        if (!a->matches && !a->declined)
            continue;
        OSC_CELLS(screen, osc_text(a->name), osc_count(a->matches), osc_flag(a->kept));
        if (!isnan(gain.value))
            OSC_CELLS(screen, osc_text(osc_ratio_text(arena, gain)));
        if (!isnan(gain.value) && r->context)
            OSC_CELLS(screen, osc_text(osc_ratio_text(arena, first)));
        osc_table_end_row(screen);
        if (!a->kept)
            osc_report_line(report, "Not kept", "%s: %s", a->name, a->reason);
    }
}

static void add_interval(osc_table *record, const char *key, osc_interval value)
{
    osc_record_add(record, key, osc_number(value.value));
    osc_record_add(record, osc_arena_printf(record->arena, "%s_low", key), osc_number(value.low));
    osc_record_add(record, osc_arena_printf(record->arena, "%s_high", key), osc_number(value.high));
}

static void add_result(osc_report *report, const osc_optimize_result *r)
{
    const osc_comparison_row *after = &r->rows[1];
    osc_table *record = osc_report_record(report, "result");
    osc_texts labels = {0};
    for (size_t i = 0; i < r->samples.len; i++)
        OSC_PUSH(&report->arena, labels, r->samples.at[i].label);
    if (!record)
        return;
    osc_interval one = {1, 1, 1};
    add_interval(record, "speedup",
                 r->is_timed ? speedup(after->variant.results, main_metric(r)) : one);
    add_interval(record, "prefill_speedup",
                 !r->context   ? OSC_NO_INTERVAL
                 : r->is_timed ? speedup(after->variant.results, OSC_FIRST_TOKEN)
                               : one);
    osc_record_add(record, "max_abs_error", osc_number(after->agreement.max_abs_error));
    osc_record_add(record, "max_relative_error", osc_number(after->agreement.max_relative_error));
    osc_record_add(record, "ops_library", osc_text(r->ops_library));
    osc_record_add(record, "path", osc_text(r->out));
    osc_record_add(record, "changed", osc_flag(r->is_timed));
    osc_record_add(record, "version", osc_text(r->version));
    osc_record_add(record, "checked_at", osc_list(&labels));
}

static const char *gain_text(osc_arena *arena, const osc_race_result *s)
{
    return s->verdict == OSC_FASTER || s->verdict == OSC_SLOWER
               ? osc_difference_text(arena, s->ratio.value)
               : "not clearly faster";
}

static void add_words(osc_report *report, const osc_optimize_result *r)
{
    osc_arena *arena = &report->arena;
    const osc_comparison_row *after = &r->rows[1];
    const osc_race_result *s = after->variant.results;
    const char *in = osc_basename(r->in);
    if (!r->is_timed)
        osc_report_headline(report, "Nothing to gain: %s is an unchanged copy of %s", r->out, in);
    else if (r->context)
        osc_report_headline(report, "%s against %s: decoding is %s, and the prefill is %s", r->out,
                            in, gain_text(arena, &s[OSC_DECODE_STEP]),
                            gain_text(arena, &s[OSC_FIRST_TOKEN]));
    else
        osc_report_headline(report, "%s is %s than %s", r->out, gain_text(arena, s), in);
    bool raced = r->is_timed, matched = false;
    for (size_t i = 0; i < r->attempts.len; i++) {
        raced |= !isnan(speedup(r->attempts.at[i].results, main_metric(r)).value);
        matched |= r->attempts.at[i].matches || r->attempts.at[i].declined;
    }
    if (!matched)
        osc_report_line(report, "Why", "no rewrite that was tried matches anything in this graph");
    osc_buf flags = {.arena = arena};
    for (size_t i = 0; i < r->conditions.len; i++)
        osc_buf_text(&flags, r->conditions.at[i]);
    if (!r->is_timed)
        osc_report_line(report, "Next", "the session's options may still help: ortscope tune %s%s",
                        osc_shell_word(arena, r->in), osc_buf_string(&flags));
    if (raced)
        osc_report_line(
            report, "Timed", "in ONNX Runtime %s, on %s", r->version,
            r->context ? osc_arena_printf(arena, "a prefill of %lld tokens and the steps after it",
                                          (long long)r->context)
                       : r->samples.at[0].label);
    if (r->is_timed && after->agreement.max_abs_error == 0 && !after->agreement.difference)
        osc_report_line(report, "Outputs", "equal, over %s",
                        osc_show_many(r->samples.len, "different input").text);
    else if (r->is_timed)
        osc_report_line(report, "Outputs",
                        "off by at most %.2g (%.2g of their largest size), over %s",
                        after->agreement.max_abs_error, after->agreement.max_relative_error,
                        osc_show_many(r->samples.len, "different input").text);
    osc_buf library = {.arena = arena};
    if (!r->ops_library)
        return;
    osc_json_write_string(&library, r->ops_library);
    osc_report_callout(
        report,
        (osc_callout){
            "The gain needs ortscope's operators",
            "Without their library the model still runs, on standard operators.",
            osc_arena_printf(
                arena,
                "Register the library, whose path Python's ortscope.ops_library() also gives:\n"
                "options.register_custom_ops_library(%s)",
                osc_buf_string(&library))});
}

void osc_view_optimize(osc_report *report, const osc_screen *screen, const osc_optimize_result *r)
{
    add_words(report, r);
    add_attempts(report, r);
    add_result(report, r);
    osc_comparison comparison = {.margin = r->margin, .other_cores = r->other_cores};
    for (int i = 0; r->is_timed && i < 2; i++)
        OSC_PUSH(&report->arena, comparison.rows, &r->rows[i]);
    if (comparison.rows.len == 2)
        osc_view_comparison(report, &(osc_screen){.by = OSC_BY_RUN, .top = screen->top},
                            &comparison);
    else
        osc_report_data(report, "variants", "label", false);
    osc_report_notes(report, &r->notes);
}

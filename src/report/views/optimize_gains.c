/* A family's gain is an estimate from a profile, unless its rewrites were raced by themselves. */
#include "report/views/optimize_gains.h"

#include "base/units.h"

static const char *const FAMILIES[OSC_FAMILIES] = {
    [OSC_FAMILY_WEIGHTS_TYPES] = "weights and types",
    [OSC_FAMILY_SLOW_OPERATORS] = "slow operators",
    [OSC_FAMILY_CONVOLUTIONS] = "convolutions",
    [OSC_FAMILY_ATTENTION] = "attention",
    [OSC_FAMILY_LINEAR_LAYERS] = "linear layers",
    [OSC_FAMILY_ACTIVATIONS_NORMS] = "activations and norms",
    [OSC_FAMILY_UNNEEDED_ROWS] = "unneeded rows",
    [OSC_FAMILY_QUANTIZATION] = "quantization",
    [OSC_FAMILY_LOADING] = "loading",
};

typedef struct {
    osc_texts rewrites; /* that were kept */
    double speedup;     /* of the whole run, had only they been applied; NaN if unknown */
} family_gain;

/* Estimates are parts of the original's time, and so add up. A race is against the model before it.
 */
static family_gain gain_of(osc_arena *arena, const osc_optimize_result *r,
                           osc_rewrite_family family, osc_metric metric)
{
    family_gain gain = {.speedup = NAN};
    double time_left = 1, raced_ratio = 1;
    for (const osc_attempt *a = r->attempts; a < r->attempts + OSC_REWRITE_COUNT; a++) {
        if (a->rewrite->family != family || !osc_attempt_is_kept(a))
            continue;
        OSC_PUSH(arena, gain.rewrites, a->rewrite->name);
        if (!isnan(a->results[metric].ratio.value))
            raced_ratio *= a->results[metric].ratio.value;
        else if (!isnan(a->estimated_speedups[metric]))
            time_left += 1 / a->estimated_speedups[metric] - 1;
        else
            continue;
        gain.speedup = time_left > 0 ? 1 / (time_left * raced_ratio) : NAN;
    }
    return gain;
}

static void add_families(osc_report *report, const osc_optimize_result *r, osc_metric metric)
{
    osc_table *data = osc_report_data(report, "families", "name,rewrites,estimated_speedup", false);
    osc_buf gains = {.arena = &report->arena};
    size_t count = 0;
    for (osc_rewrite_family family = 0; family < OSC_FAMILIES; family++) {
        family_gain gain = gain_of(&report->arena, r, family, metric);
        if (!gain.rewrites.len)
            continue;
        OSC_CELLS(data, osc_text(FAMILIES[family]), osc_list(&gain.rewrites),
                  osc_number(gain.speedup));
        if (!isnan(gain.speedup))
            osc_buf_printf(&gains, "%s%s %.2fx", count++ ? "; " : "", FAMILIES[family],
                           gain.speedup);
    }
    if (count > 1)
        osc_report_line(report, "Gains", "%s (estimated, each by itself)", osc_buf_string(&gains));
}

static void add_remaining(osc_report *report, const osc_optimize_result *r)
{
    enum { MOST_NAMED = 4 };
    osc_table *data = osc_report_data(report, "remaining", "op,share", false);
    osc_buf text = {.arena = &report->arena};
    for (size_t i = 0; i < r->remaining.len; i++) {
        osc_operator_share op = r->remaining.at[i];
        OSC_CELLS(data, osc_text(op.op), osc_number(op.share));
        if (i < MOST_NAMED && op.share >= 0.02)
            osc_buf_printf(&text, "%s%s in %s", i ? ", " : "", osc_show_share(op.share).text,
                           op.op);
    }
    if (text.len)
        osc_report_line(report, "Time", "a %s %sspends %s",
                        r->prompt_tokens ? "decode step" : "run", r->is_changed ? "now " : "",
                        osc_buf_string(&text));
}

void osc_view_optimize_gains(osc_report *report, const osc_optimize_result *r, osc_metric metric)
{
    add_families(report, r, metric);
    add_remaining(report, r);
    for (const osc_attempt *a = r->attempts; a < r->attempts + OSC_REWRITE_COUNT; a++)
        if (osc_attempt_is_kept(a))
            osc_report_line(report, "Changed", "%s: %s", a->rewrite->name, a->rewrite->summary);
}

/* Reads limits, and holds figures against them. */
#include "experiment/quality/quality.h"

#include "io/json/scan.h"

#include <math.h>

/* KL against the square of the share of flipped positions, as measured on SmolLM2. */
#define USUAL_KL_FOR_FLIPS 4.0

static const struct {
    const char *name, *words;
    double above, most; /* the limits that mean something */
    const char *expected;
} metrics[OSC_QUALITY_METRICS] = {
    [OSC_COSINE] = {"cosine", "cosine", 0, 1, "a cosine above 0 and up to 1, such as cosine=0.995"},
    [OSC_TOP1] = {"top1", "top-1 agreement", 0, 1,
                  "a share above 0 and up to 1, such as top1=0.98"},
    [OSC_SNR] = {"snr", "SNR", 0, OSC_MOST_SNR, "decibels above 0 and up to 160, such as snr=30"},
    [OSC_KL] = {"kl", "KL divergence", 0, 100, "nats above 0 and up to 100, such as kl=0.005"},
};

static osc_status parse_limit(osc_str text, osc_quality_limits *limits, osc_error *err)
{
    enum { DECIMALS = 12 };
    const char *equals = osc_str_find(text, OSC_STR("="));
    for (int m = 0; equals && m < OSC_QUALITY_METRICS; m++) {
        if (!osc_str_equal(osc_str_span(text.at, equals), osc_str_of(metrics[m].name)))
            continue;
        int64_t scaled = 0;
        bool is_number =
            osc_json_number(osc_str_span(equals + 1, text.at + text.len), DECIMALS, &scaled);
        double value = (double)scaled / pow(10, DECIMALS);
        if (!is_number || value <= metrics[m].above || value > metrics[m].most)
            return OSC_EXPECTED("%s", metrics[m].expected);
        if (limits->is_set[m])
            return OSC_EXPECTED("only one limit for %s", metrics[m].name);
        limits->is_set[m] = true;
        limits->values[m] = value;
        return OSC_OK;
    }
    return OSC_EXPECTED("cosine, top1, snr or kl with its limit, such as cosine=0.995");
}

OSC_PARSER(osc_parse_quality)
{
    do {
        osc_str one = {text, strcspn(text, ",")};
        OSC_TRY(parse_limit(one, target, err));
        text += one.len;
    } while (*text++);
    return OSC_OK;
}

bool osc_quality_has_limits(const osc_quality_limits *limits)
{
    bool has_any = false;
    for (int m = 0; m < OSC_QUALITY_METRICS; m++)
        has_any |= limits->is_set[m];
    return has_any;
}

const char *osc_quality_metric_name(osc_quality_metric metric)
{
    return metrics[metric].name;
}

bool osc_quality_allows(const osc_quality_figure *figure, double value)
{
    return isnan(figure->limit) ||
           (figure->metric == OSC_KL ? value <= figure->limit : value >= figure->limit);
}

/* Flips grow as the square root of KL, by a factor that depends on how sure the model is. */
static double kl_at_flips(const osc_quality_figure *figure, double flips)
{
    if (figure->likely_flips > 0 && figure->loss > 0)
        return figure->loss * pow(flips / figure->likely_flips, 2);
    return fmax(USUAL_KL_FOR_FLIPS * flips * flips, flips > 0 ? figure->loss : 0);
}

double osc_quality_loss_at_limit(const osc_quality_figure *figure)
{
    switch (figure->metric) {
    case OSC_COSINE:
        return 1 - figure->limit;
    case OSC_TOP1:
        return kl_at_flips(figure, 1 - figure->limit);
    case OSC_SNR: /* A mean of decibels is not that of the powers, so the figure gives the scale. */
        return figure->loss > 0 && figure->value < OSC_MOST_SNR / 2
                   ? figure->loss * pow(10, (figure->value - figure->limit) / 10)
                   : pow(10, -figure->limit / 10);
    default:
        return figure->limit;
    }
}

const char *osc_quality_value_text(osc_arena *arena, osc_quality_metric metric, double value)
{
    enum { LEAST_DECIMALS = 4, MOST_DECIMALS = 9 };
    if (metric == OSC_SNR)
        return osc_arena_printf(arena, "%.1f dB", value);
    if (metric == OSC_KL || !(value < 1))
        return osc_arena_printf(arena, "%.3g", value);
    double decimals = fmin(fmax(1 - floor(log10(1 - value)), LEAST_DECIMALS), MOST_DECIMALS);
    return osc_arena_printf(arena, "%.*f", (int)decimals, value);
}

static const char *figure_miss(osc_arena *arena, const osc_quality_figure *figure)
{
    const char *value = osc_quality_value_text(arena, figure->metric, figure->value);
    /* Rounding must not make a miss look like the limit. */
    if (osc_same(value, osc_quality_value_text(arena, figure->metric, figure->limit)))
        value = osc_arena_printf(arena, "%.9g", figure->value);
    return osc_arena_printf(arena, "the %s of \"%s\" is %s, %s the limit of %.12g",
                            metrics[figure->metric].words, figure->output, value,
                            figure->metric == OSC_KL ? "above" : "below", figure->limit);
}

const char *osc_quality_miss(osc_arena *arena, const osc_quality *quality)
{
    if (quality->broken)
        return quality->broken;
    for (size_t i = 0; i < quality->figures.len; i++) {
        const osc_quality_figure *figure = &quality->figures.at[i];
        if (osc_quality_allows(figure, figure->value))
            continue;
        if (!quality->original_varies)
            return figure_miss(arena, figure);
        return osc_arena_printf(
            arena, "%s, but the original's own outputs change from run to run (SNR %.1f dB)",
            figure_miss(arena, figure), quality->own_snr);
    }
    return NULL;
}

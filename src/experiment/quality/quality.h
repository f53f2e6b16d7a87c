/* How close a model's outputs are to the original's, and how close they have to be. */
#ifndef OSC_EXPERIMENT_QUALITY_QUALITY_H
#define OSC_EXPERIMENT_QUALITY_QUALITY_H

#include "base/parse.h"

typedef enum { OSC_COSINE, OSC_TOP1, OSC_SNR, OSC_KL, OSC_QUALITY_METRICS } osc_quality_metric;

/* The SNR of equal outputs, in dB. Rounding to float32 alone gives about 150. */
#define OSC_MOST_SNR 160.0

/* What --quality says. All zeros is no limit. */
typedef struct {
    bool is_set[OSC_QUALITY_METRICS];
    double values[OSC_QUALITY_METRICS];
} osc_quality_limits;

/* One metric of one output, over some requests. */
typedef struct {
    const char *output;
    osc_quality_metric metric;
    double value;
    double worst; /* of any one request, */
    const char *worst_request;
    double limit; /* NaN if the figure is only for information */
    size_t requests;
    double worse_bound; /* the worse end of the 95% interval of `value` */

    /* For a search. `cautious_value` is what as many other requests are very likely to reach.
     * `loss` is smooth, and the losses of independent small errors add up: 1 - cosine, the power of
     * the noise against the signal's, or for the other two metrics the KL divergence. */
    double cautious_value, loss;
    double likely_flips; /* of top1: a steadier estimate of 1 - `value` */
} osc_quality_figure;

typedef struct {
    OSC_ARRAY(osc_quality_figure) figures;
    const char *broken;   /* why the outputs cannot be compared, as a clause; or NULL */
    bool original_varies; /* its own outputs change from run to run, */
    double own_snr;       /* with this SNR */

    /* Of a language model. Otherwise NaN and NULL. */
    double perplexity_ratio;
    const char *prompt, *continuations[2]; /* the original's, and the other model's */
} osc_quality;

/* Adds the limits in a text such as "cosine=0.995,snr=30" to an osc_quality_limits. */
osc_value_parser osc_parse_quality;

bool osc_quality_has_limits(const osc_quality_limits *limits);

/* As --quality spells it. */
const char *osc_quality_metric_name(osc_quality_metric metric);

/* Whether `value` is on the right side of the figure's limit, or that has none. */
bool osc_quality_allows(const osc_quality_figure *figure, double value);

/* The `loss` at which a figure about reaches its limit. */
double osc_quality_loss_at_limit(const osc_quality_figure *figure);

/* A value of a metric, with enough digits to tell it from a perfect one. */
const char *osc_quality_value_text(osc_arena *arena, osc_quality_metric metric, double value);

/* How the first limit is missed, as a clause. NULL if all are met. */
const char *osc_quality_miss(osc_arena *arena, const osc_quality *quality);

#endif

/* The arithmetic of the metrics, on rows of floats. */
#ifndef OSC_EXPERIMENT_QUALITY_VECTORS_H
#define OSC_EXPERIMENT_QUALITY_VECTORS_H

#include <stdbool.h>
#include <stddef.h>

/* From this size on, a number stands for an infinity, as in a mask. */
#define OSC_HUGE 1e30F

/* Whether none is NaN or huge. The other functions need that, but allow -OSC_HUGE among logits. */
bool osc_floats_are_ordinary(const float *x, size_t count);

/* The sums of the squares of x, of y and of their difference. */
typedef struct {
    double expected, got, error;
} osc_powers;

osc_powers osc_powers_of(const float *x, const float *y, size_t count);

/* 1 - cosine. It is 0 for two vectors of zeros, and 1 if only one is. */
double osc_cosine_loss(osc_powers powers);

/* How two rows of logits differ. */
typedef struct {
    double kl;              /* KL(softmax(x) || softmax(y)), in nats */
    double log_totals[2];   /* a logit less this is its log probability: of x, and of y */
    bool flips;             /* the largest is elsewhere */
    double amplified_flips; /* the same with each error amplified, averaged over both signs */
} osc_logits_difference;

#define OSC_AMPLIFICATION 1.3F

/* `scratch` has room for `count` floats. */
osc_logits_difference osc_logits_compare(const float *x, const float *y, size_t count,
                                         float *scratch);

/* The position that softmax(x) gives to `chance`, which is in [0, 1). It overwrites x. */
size_t osc_logits_sample(float *x, size_t count, double chance);

#endif

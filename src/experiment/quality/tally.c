/* An output is scored one row of its batch at a time, as floats, with its padding taken out. */
#include "experiment/quality/tally.h"

#include "experiment/agreement.h"
#include "experiment/quality/vectors.h"
#include "experiment/real_tokens.h"

#include <stdio.h>

#define SCORE_WORDS "logit prob score"
#define LEAST_PROBABILITY 1e-12F /* so that one rounded to zero has a logarithm */
#define PROBABILITY_SLACK 0.01   /* 16-bit probabilities add up to 1 only this well */
enum { LABEL_BYTES = 256 };

/* In the mean SNR they count only if there are no others. Silence that stays silent would otherwise
 * make up for much noise in the requests that matter. */
#define WEIGHT_OF_EQUAL_OUTPUTS 0x1p-60

/* A weighted mean over requests, with what its standard error needs. */
typedef struct {
    double requests, weight, sum, weight_squares, sum_squares, products;
    double largest_sum, its_weight; /* of the request that adds most */
} mean;

/* Each is of a shortfall, which grows as quality falls: 1 - cosine, flips, -SNR, or KL. */
typedef struct {
    mean plain, cautious, loss;
    double worst;
    char worst_request[LABEL_BYTES];
} metric_sums;

struct osc_output_sums {
    const char *name;
    bool is_float, holds_labels, was_empty;
    metric_sums metrics[OSC_QUALITY_METRICS];
};

/* The sums over one request. */
typedef struct {
    osc_powers powers;
    double rows, cosine_loss;
    double positions, kl, flips, amplified_flips;
    bool has_numbers, has_kl;
} score;

/* An output as [batch, tokens, width]. With no axis of tokens, a row is one token. */
typedef struct {
    const osc_feed *tensors[2];
    size_t batch, tokens, width;
    const bool *is_real; /* batch x tokens, or NULL if all are */
    const osc_ints *next_tokens;
} pair;

static void mean_add(mean *m, double sum, double weight)
{
    if (++m->requests == 1 || sum > m->largest_sum) {
        m->largest_sum = sum;
        m->its_weight = weight;
    }
    m->weight += weight;
    m->sum += sum;
    m->weight_squares += weight * weight;
    m->sum_squares += sum * sum;
    m->products += sum * weight;
}

static double mean_value(const mean *m)
{
    return m->sum / m->weight;
}

/* That of a ratio estimator (Cochran, Sampling Techniques, chapter 6). */
static double standard_error(const mean *m)
{
    double value = mean_value(m), n = m->requests;
    double squares = m->sum_squares - 2 * value * m->products + value * value * m->weight_squares;
    return n > 1 ? sqrt(fmax(squares, 0) * n / (n - 1)) / m->weight : 0;
}

/* A language model has rare positions at which any rounding tips it over: SmolLM2 in 8 bits had a
 * KL divergence of 2.3 at one, against a mean of 0.002. Such a request counts in the mean, but as
 * the measure of the spread it would keep most layers in float. */
static mean without_largest(mean m)
{
    enum { LEAST_REQUESTS = 8 };
    double sum = m.largest_sum, weight = m.its_weight;
    if (m.requests < LEAST_REQUESTS)
        return m;
    return (mean){.requests = m.requests - 1,
                  .weight = m.weight - weight,
                  .sum = m.sum - sum,
                  .weight_squares = m.weight_squares - weight * weight,
                  .sum_squares = m.sum_squares - sum * sum,
                  .products = m.products - sum * weight};
}

static bool is_real(const pair *p, size_t row, size_t token)
{
    return !p->is_real || p->is_real[row * p->tokens + token];
}

/* The real tokens of one row, copied into the tally. NULL if memory runs out. */
static float *copy_row(osc_quality_tally *t, const pair *p, int side, size_t row)
{
    const osc_feed *tensor = p->tensors[side];
    if (!OSC_RESERVE(&t->arena, t->rows[side], p->tokens * p->width))
        return NULL;
    float *out = t->rows[side].at;
    for (size_t token = 0; token < p->tokens; token++) {
        size_t first = (row * p->tokens + token) * p->width;
        for (size_t i = 0; is_real(p, row, token) && i < p->width; i++)
            *out++ = (float)osc_element_get(tensor->shape.type, tensor->data.at, first + i);
    }
    return t->rows[side].at;
}

/* The same with no copy, where the elements can be used as they are. */
static const float *row_of(osc_quality_tally *t, const pair *p, int side, size_t row)
{
    const osc_feed *tensor = p->tensors[side];
    if (p->is_real || tensor->shape.type != OSC_FLOAT32 ||
        (uintptr_t)tensor->data.at % sizeof(float))
        return copy_row(t, p, side, row);
    return (const float *)(const void *)tensor->data.at + row * p->tokens * p->width;
}

/* Replaces NaN and huge numbers, keeping their sign. False unless both have them in one place. */
static bool replace_specials(float *x, float *y, size_t count, float size)
{
    for (size_t i = 0; i < count; i++) {
        bool is_special = !(fabsf(x[i]) < OSC_HUGE), is_other_special = !(fabsf(y[i]) < OSC_HUGE);
        if (!is_special && !is_other_special)
            continue;
        if (is_special != is_other_special || !isnan(x[i]) != !isnan(y[i]) ||
            (x[i] > 0) != (y[i] > 0))
            return false;
        x[i] = y[i] = x[i] > 0 ? size : -size;
    }
    return true;
}

static bool are_probabilities(const float *x, const float *y, size_t count)
{
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        if (x[i] < 0 || y[i] < 0)
            return false;
        total += x[i];
    }
    return fabs(total - 1) < PROBABILITY_SLACK;
}

/* One position, whose classes lie `stride` apart. `next` is the text's own next token, or -1. */
static void score_position(osc_quality_tally *t, const float *x, const float *y, size_t classes,
                           size_t stride, int64_t next, score *s)
{
    float *own_x = t->scratch.at, *own_y = own_x + classes;
    if (stride > 1) {
        for (size_t i = 0; i < classes; i++) {
            own_x[i] = x[i * stride];
            own_y[i] = y[i * stride];
        }
        x = own_x;
        y = own_y;
    }
    if (are_probabilities(x, y, classes)) {
        for (size_t i = 0; i < classes; i++) {
            own_x[i] = logf(fmaxf(x[i], LEAST_PROBABILITY));
            own_y[i] = logf(fmaxf(y[i], LEAST_PROBABILITY));
        }
        x = own_x;
        y = own_y;
    }
    osc_logits_difference difference = osc_logits_compare(x, y, classes, own_y + classes);
    s->has_kl = true;
    s->positions++;
    s->kl += difference.kl;
    s->flips += difference.flips;
    s->amplified_flips += difference.amplified_flips;
    if (next >= 0 && (size_t)next < classes) {
        t->surprise_gap +=
            (x[next] - difference.log_totals[0]) - (y[next] - difference.log_totals[1]);
        t->predictions++;
    }
}

static void score_classes(osc_quality_tally *t, const pair *p, const float *x, const float *y,
                          size_t count, score *s)
{
    const osc_shape *shape = &p->tensors[0]->shape;
    bool is_image = shape->rank >= 4 && !p->is_real;
    size_t classes = shape->rank <= 2 ? count : (size_t)osc_shape_dim(shape, is_image ? 1 : -1);
    if (classes < 2 || !OSC_RESERVE(&t->arena, t->scratch, 3 * classes))
        return;
    size_t positions = count / classes;
    for (size_t i = 0; i < positions; i++) {
        size_t first = is_image ? i : i * classes;
        score_position(t, x + first, y + first, classes, is_image ? positions : 1,
                       i < p->next_tokens->len ? p->next_tokens->at[i] : -1, s);
    }
}

static void score_cosine(osc_quality_tally *t, const pair *p, const float *x, const float *y,
                         size_t count, osc_powers powers, score *s)
{
    const osc_shape *shape = &p->tensors[0]->shape;
    size_t size = shape->rank == 3 ? (size_t)shape->dims[2] : count;
    if (size < 2 || !OSC_RESERVE(&t->arena, t->scratch, size < count ? 2 * size : 0))
        return;
    if (size < count) {
        float *sum_x = t->scratch.at, *sum_y = sum_x + size;
        memset(sum_x, 0, 2 * size * sizeof *sum_x);
        for (size_t first = 0; first < count; first += size)
            for (size_t i = 0; i < size; i++) {
                sum_x[i] += x[first + i];
                sum_y[i] += y[first + i];
            }
        powers = osc_powers_of(sum_x, sum_y, size);
    }
    s->rows++;
    s->cosine_loss += osc_cosine_loss(powers);
}

static bool wants_classes(const osc_quality_tally *t)
{
    return t->of_language_model || t->limits->is_set[OSC_TOP1] || t->limits->is_set[OSC_KL];
}

/* False if the two have NaN or infinities in different places. */
static bool score_row(osc_quality_tally *t, const pair *p, size_t row, score *s)
{
    size_t count = 0;
    for (size_t token = 0; token < p->tokens; token++)
        count += is_real(p, row, token) ? p->width : 0;
    const float *x = row_of(t, p, 0, row), *y = row_of(t, p, 1, row);
    float *own_x = NULL, *own_y = NULL;
    if (!count || !x || !y)
        return true;
    if (!osc_floats_are_ordinary(x, count) || !osc_floats_are_ordinary(y, count)) {
        x = own_x = copy_row(t, p, 0, row);
        y = own_y = copy_row(t, p, 1, row);
        if (!x || !y)
            return true;
        if (!replace_specials(own_x, own_y, count, OSC_HUGE))
            return false;
    }
    if (wants_classes(t) && osc_dtype_is_float(p->tensors[0]->shape.type))
        score_classes(t, p, x, y, count, s);
    if (own_x)
        replace_specials(own_x, own_y, count, 0);
    osc_powers powers = osc_powers_of(x, y, count);
    s->has_numbers = true;
    s->powers.expected += powers.expected;
    s->powers.error += powers.error;
    if (t->limits->is_set[OSC_COSINE] || !t->of_language_model)
        score_cosine(t, p, x, y, count, powers, s);
    return true;
}

/* Each integer is a choice that the model has made. Strings are one choice in all. */
static void score_choices(const pair *p, score *s)
{
    const osc_feed *a = p->tensors[0], *b = p->tensors[1];
    if (!osc_dtype_is_plain(a->shape.type)) {
        s->positions = 1;
        s->flips = !osc_str_equal(a->data, b->data);
    }
    for (size_t i = 0; osc_dtype_is_plain(a->shape.type) && i < p->batch * p->tokens * p->width;
         i++) {
        if (p->is_real && !p->is_real[i / p->width])
            continue;
        s->positions++;
        s->flips += osc_element_get(a->shape.type, a->data.at, i) !=
                    osc_element_get(b->shape.type, b->data.at, i);
    }
    s->amplified_flips = OSC_AMPLIFICATION * s->flips;
}

static void record(metric_sums *m, const char *label, double shortfall, double cautious,
                   double loss, double weight)
{
    if (m->plain.requests == 0 || shortfall / weight > m->worst) {
        m->worst = shortfall / weight;
        size_t len = strlen(label); /* The end of a long path says most. */
        snprintf(m->worst_request, LABEL_BYTES, "%s",
                 label + (len < LABEL_BYTES ? 0 : len - LABEL_BYTES + 1));
    }
    mean_add(&m->plain, shortfall, weight);
    mean_add(&m->cautious, cautious, weight);
    mean_add(&m->loss, loss, weight);
}

static void record_score(osc_output_sums *sums, const char *label, const score *s)
{
    metric_sums *m = sums->metrics;
    if (s->rows > 0) {
        double loss = s->cosine_loss / s->rows;
        record(&m[OSC_COSINE], label, loss, loss, loss, 1);
    }
    if (s->has_numbers) {
        double bound = pow(10, OSC_MOST_SNR / 10);
        double noise = s->powers.error > 0 ? fmin(s->powers.error / s->powers.expected, bound) : 0;
        double decibels = noise * bound > 1 ? 10 * log10(noise) : -OSC_MOST_SNR;
        double weight = noise > 0 ? 1 : WEIGHT_OF_EQUAL_OUTPUTS;
        record(&m[OSC_SNR], label, weight * decibels, weight * decibels, weight * noise, weight);
    }
    double kl = fmax(s->kl, 0);
    if (s->has_kl)
        record(&m[OSC_KL], label, kl, kl, kl, s->positions);
    /* Bare choices have no KL, so their loss is one that flips grow with in the same way. */
    if (s->positions > 0)
        record(&m[OSC_TOP1], label, s->flips, s->amplified_flips,
               s->has_kl ? kl : s->flips * s->flips / s->positions, s->positions);
}

static osc_output_sums *sums_of(osc_quality_tally *t, const osc_feed *output)
{
    for (size_t i = 0; i < t->sums.len; i++)
        if (osc_same(t->sums.at[i]->name, output->name))
            return t->sums.at[i];
    osc_output_sums *sums = OSC_NEW(&t->arena, osc_output_sums, 1);
    if (!sums || !OSC_PUSH(&t->arena, t->sums, sums))
        return NULL;
    sums->name = osc_str_copy(&t->arena, osc_str_of(output->name));
    sums->is_float = osc_dtype_is_float(output->shape.type);
    /* Narrower integers are pixels or samples. */
    sums->holds_labels = !sums->is_float && osc_dtype_bits(output->shape.type) >= 32;
    return sums;
}

/* A single axis is the batch if it is as long as the inputs' first, and otherwise one vector. */
static size_t batch_of(const osc_shape *shape, const osc_feeds *inputs)
{
    bool has_batch = shape->rank > 1;
    for (size_t i = 0; shape->rank == 1 && i < inputs->len; i++)
        has_batch |= inputs->at[i].shape.rank > 1 && inputs->at[i].shape.dims[0] == shape->dims[0];
    return has_batch ? (size_t)shape->dims[0] : 1;
}

static bool is_only_last_position(const osc_feed *whole, const osc_feed *last)
{
    const osc_shape *a = &whole->shape, *b = &last->shape;
    return osc_mentions(whole->name, "logits") && a->rank == 3 && b->rank == 3 && a->dims[1] > 1 &&
           b->dims[1] == 1 && a->dims[0] == b->dims[0] && osc_dtype_is_plain(a->type) &&
           whole->data.len;
}

static osc_feed last_position(osc_arena *arena, const osc_feed *whole)
{
    size_t batch = (size_t)whole->shape.dims[0], row_bytes = whole->data.len / batch;
    size_t bytes = row_bytes / (size_t)whole->shape.dims[1];
    int64_t *dims = osc_arena_copy(arena, whole->shape.dims, 3 * sizeof *dims);
    char *data = osc_arena_alloc(arena, batch, bytes);
    if (!dims || !data)
        return *whole;
    dims[1] = 1;
    for (size_t row = 0; row < batch; row++)
        memcpy(data + row * bytes, whole->data.at + (row + 1) * row_bytes - bytes, bytes);
    return (osc_feed){
        .name = whole->name, .shape = {whole->shape.type, 3, dims}, .data = {data, batch * bytes}};
}

/* Gives why the two cannot be compared, or NULL. */
static const char *add_output(osc_quality_tally *t, osc_arena *arena,
                              const osc_compared_request *request, osc_feed expected,
                              const osc_feed *got)
{
    if (is_only_last_position(&expected, got))
        expected = last_position(arena, &expected);
    const osc_shape *shape = &expected.shape;
    if (!osc_shapes_are_comparable(shape, &got->shape))
        return osc_arena_printf(arena, "is %s, not %s", osc_shape_text(arena, &got->shape),
                                osc_shape_text(arena, shape));
    osc_output_sums *sums = sums_of(t, &expected);
    size_t elements = (size_t)osc_shape_elements(shape);
    if (sums && !elements)
        sums->was_empty = true;
    if (!sums || !elements)
        return NULL;
    pair p = {.tensors = {&expected, got},
              .batch = batch_of(shape, &request->inputs),
              .is_real = osc_real_tokens(arena, t->inputs, t->outputs, &request->inputs, &expected),
              .next_tokens = &request->next_tokens};
    p.tokens = p.is_real ? (size_t)shape->dims[1] : 1;
    p.width = elements / p.batch / p.tokens;
    score s = {0};
    if (!sums->is_float)
        score_choices(&p, &s);
    for (size_t row = 0; osc_dtype_is_plain(shape->type) && row < p.batch; row++)
        if (!score_row(t, &p, row, &s))
            return "differs in NaN or infinite elements";
    record_score(sums, request->label, &s);
    return NULL;
}

/* Only whole words count, since "representations" are no cache. */
static bool is_cache(const osc_feed *output)
{
    return output->shape.rank > 2 &&
           osc_has_word(output->name, "present presents past_key cache caches");
}

void osc_quality_tally_add(osc_quality_tally *t, const osc_compared_request *request)
{
    osc_arena scratch = {0};
    const uint32_t *partners = osc_outputs_pair(&scratch, &request->expected, &request->got);
    for (size_t i = 0; !t->broken && i < request->expected.len; i++) {
        const osc_feed *expected = &request->expected.at[i];
        if (is_cache(expected))
            continue;
        const char *why =
            !partners || partners[i] == OSC_NONE
                ? "is missing"
                : add_output(t, &scratch, request, *expected, &request->got.at[partners[i]]);
        if (why)
            t->broken = osc_arena_printf(&t->arena, "its output \"%s\" %s on %s", expected->name,
                                         why, request->label);
    }
    osc_arena_finish(&scratch, &t->arena);
}

/* Top-1 and KL go by the outputs that are named like scores, and the others by those of floats. */
static bool is_preferred(const osc_output_sums *sums, osc_quality_metric metric)
{
    return metric == OSC_TOP1 || metric == OSC_KL ? osc_mentions(sums->name, SCORE_WORDS)
                                                  : sums->is_float;
}

/* Where a preferred output cannot be measured, the others do not stand in for it. A wrong label is
 * no better for lying near the right one, so only top-1 may bind labels. */
static bool is_measured(const osc_quality_tally *t, const osc_output_sums *sums,
                        osc_quality_metric metric)
{
    if (sums->holds_labels && metric != OSC_TOP1 && t->limits->is_set[metric])
        return false;
    bool has_preferred = false;
    for (size_t i = 0; i < t->sums.len; i++)
        has_preferred |= is_preferred(t->sums.at[i], metric);
    return sums->metrics[metric].plain.requests > 0 &&
           (is_preferred(sums, metric) || !has_preferred);
}

static bool measures_any(const osc_quality_tally *t, osc_quality_metric metric)
{
    for (size_t i = 0; i < t->sums.len; i++)
        if (is_measured(t, t->sums.at[i], metric))
            return true;
    return false;
}

osc_status osc_quality_tally_check(const osc_quality_tally *t, const char *model, bool is_complete,
                                   osc_error *err)
{
    OSC_TRY(osc_arena_status(&t->arena, err));
    bool is_open = t->broken != NULL;
    for (size_t i = 0; i < t->sums.len; i++)
        is_open |= !is_complete && t->sums.at[i]->was_empty;
    for (osc_quality_metric m = 0; m < OSC_QUALITY_METRICS && !is_open; m++) {
        if (!t->limits->is_set[m] || measures_any(t, m))
            continue;
        const char *advice = measures_any(t, OSC_TOP1) && m != OSC_TOP1
                                 ? "use top1, as in --quality top1=0.98"
                             : measures_any(t, OSC_SNR) ? "use snr, as in --quality snr=30"
                                                        : "pass --data on which it gives numbers";
        return OSC_FAIL(err, OSC_USAGE,
                        "%s: has no output that %s can measure, since that needs %s; %s", model,
                        osc_quality_metric_name(m),
                        m == OSC_SNR      ? "a tensor of numbers other than labels"
                        : m == OSC_COSINE ? "a vector of two or more numbers other than labels"
                                          : "scores for two or more classes",
                        advice);
    }
    return OSC_OK;
}

static double value_of(osc_quality_metric metric, double shortfall)
{
    return metric == OSC_KL ? shortfall : metric == OSC_SNR ? -shortfall : 1 - shortfall;
}

static osc_quality_figure figure_of(const osc_quality_tally *t, osc_arena *arena,
                                    const osc_output_sums *sums, osc_quality_metric metric)
{
    const metric_sums *m = &sums->metrics[metric];
    /* Two standard errors of the difference between this sample and another as large. */
    mean spread = metric == OSC_KL ? without_largest(m->cautious) : m->cautious;
    double margin = 2 * sqrt(2) * standard_error(&spread);
    double cautious = fmax(mean_value(&m->cautious), mean_value(&m->plain)) + margin;
    return (osc_quality_figure){
        .output = osc_str_copy(arena, osc_str_of(sums->name)),
        .metric = metric,
        .value = value_of(metric, mean_value(&m->plain)),
        .worst = value_of(metric, m->worst),
        .worst_request = osc_str_copy(arena, osc_str_of(m->worst_request)),
        .limit = t->limits->is_set[metric] ? t->limits->values[metric] : NAN,
        .requests = (size_t)m->plain.requests,
        .worse_bound = value_of(metric, mean_value(&m->plain) + 2 * standard_error(&m->plain)),
        .cautious_value = value_of(metric, cautious),
        .loss = mean_value(&m->loss),
        .likely_flips = metric == OSC_TOP1 ? mean_value(&m->cautious) / OSC_AMPLIFICATION : NAN};
}

/* With no limit at all, the cosine is shown too, since most who look are choosing one. */
static bool is_shown_anyway(const osc_quality_tally *t, osc_quality_metric metric)
{
    if (metric == OSC_COSINE)
        return !t->of_language_model && !osc_quality_has_limits(t->limits);
    return metric == OSC_SNR || t->of_language_model;
}

osc_quality osc_quality_tally_result(const osc_quality_tally *t, osc_arena *arena)
{
    if (t->broken)
        return (osc_quality){.broken = osc_str_copy(arena, osc_str_of(t->broken)),
                             .perplexity_ratio = NAN};
    osc_quality quality = {.perplexity_ratio =
                               t->predictions > 0 ? exp(t->surprise_gap / t->predictions) : NAN};
    for (int has_limit = 1; has_limit >= 0; has_limit--)
        for (osc_quality_metric m = 0; m < OSC_QUALITY_METRICS; m++) {
            if (t->limits->is_set[m] != has_limit || (!has_limit && !is_shown_anyway(t, m)))
                continue;
            for (size_t i = 0; i < t->sums.len; i++)
                if (is_measured(t, t->sums.at[i], m))
                    OSC_PUSH(arena, quality.figures, figure_of(t, arena, t->sums.at[i], m));
        }
    return quality;
}

void osc_quality_tally_close(osc_quality_tally *t)
{
    osc_arena_free(&t->arena);
}

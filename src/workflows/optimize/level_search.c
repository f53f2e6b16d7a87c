/* If the fastest level of every layer misses a limit, each layer is quantized alone to find its
 * loss. That orders the upgrades, and a bisection on whole models finds how many of them fit. */
#include "workflows/optimize/quantizing.h"

#include "base/sort.h"
#include "base/units.h"

/* Times for all the sensitivities, and for each step of the bisection. */
#define SENSITIVITY_NS (100 * OSC_SECOND)
#define TRIAL_NS (8 * OSC_SECOND)
enum { LEAST_TRIAL_REQUESTS = 8, MOST_SENSITIVITY_REQUESTS = 24, MOST_TRIALS = 6 };

/* The bisection ends once this share of the possible gain is in doubt. */
#define GAIN_IN_DOUBT 0.01

typedef struct {
    osc_pipeline *p;
    osc_arena arena;
    const osc_pipeline_draft *switchable;
    osc_subject *subject;
    osc_layer_trade *trades;
    size_t layers;
    int64_t *levels; /* of the model that is measured */
    osc_measuring measuring;
    osc_quality fastest; /* with every layer at its fastest level */
} search;

static osc_status measure(search *s, osc_ids requests, osc_quality *out, osc_error *err)
{
    s->measuring.requests = requests;
    return osc_subject_measure(s->subject, &s->measuring, &s->arena, out, err);
}

static osc_status measure_loss(search *s, osc_ids requests, double *loss, osc_error *err)
{
    osc_quality quality;
    OSC_TRY(measure(s, requests, &quality, err));
    *loss = osc_loss_in_limits(&quality, &s->fastest);
    return OSC_OK;
}

static void reset_levels(search *s)
{
    memset(s->levels, 0, s->layers * sizeof *s->levels);
}

/* Layers of one shape mostly play one role, in neighbouring blocks. */
static bool has_smaller_shape(const void *context, uint32_t a, uint32_t b)
{
    const osc_layer *layers = context;
    const osc_layer_weights *first = &layers[a].weights, *second = &layers[b].weights;
    return first->depth != second->depth ? first->depth < second->depth
                                         : first->columns < second->columns;
}

/* `base` is the loss with no layer quantized. A group's layers share its loss. */
static osc_status measure_fastest_levels(search *s, const osc_ids *order, size_t group_size,
                                         osc_ids requests, double base, osc_error *err)
{
    for (size_t first = 0; first < order->len; first += group_size) {
        osc_task_progress(s->p->workspace->task, "the sensitivity of layer %zu of %zu", first + 1,
                          order->len);
        size_t end = OSC_MIN(first + group_size, order->len);
        reset_levels(s);
        for (size_t i = first; i < end; i++)
            s->levels[order->at[i]] = (int64_t)osc_fastest_level(&s->trades[order->at[i]]);
        double loss;
        OSC_TRY(measure_loss(s, requests, &loss, err));
        for (size_t i = first; i < end; i++)
            s->trades[order->at[i]].loss[s->levels[order->at[i]]] =
                fmax(loss - base, 0) / (double)(end - first);
    }
    return OSC_OK;
}

/* A layer that is sensitive to much noise is so to little. So a more exact level is measured once,
 * in all layers that have it, which share its loss as they do that of their fastest. */
static osc_status measure_exacter_level(search *s, size_t level, bool in_decoder, osc_ids requests,
                                        double base, osc_error *err)
{
    double fastest_loss = 0, loss;
    for (size_t i = 0; i < s->layers; i++) {
        const osc_layer_trade *trade = &s->trades[i];
        bool has_level = !isnan(trade->time_ns[level]) && level < osc_fastest_level(trade) &&
                         s->p->plan.layers.at[i].is_in_decoder == in_decoder;
        s->levels[i] = has_level ? (int64_t)level : 0;
        fastest_loss += has_level ? trade->loss[osc_fastest_level(trade)] : 0;
    }
    if (!(fastest_loss > 0))
        return OSC_OK;
    OSC_TRY(measure_loss(s, requests, &loss, err));
    double share = fmin(fmax(loss - base, 0) / fastest_loss, 1);
    for (osc_layer_trade *trade = s->trades; trade < s->trades + s->layers; trade++)
        if (s->levels[trade - s->trades])
            trade->loss[level] = share * trade->loss[osc_fastest_level(trade)];
    return OSC_OK;
}

static osc_status measure_sensitivities(search *s, osc_error *err)
{
    osc_pipeline *p = s->p;
    osc_ids order = {0};
    for (uint32_t i = 0; i < s->layers; i++)
        if (osc_fastest_level(&s->trades[i]))
            OSC_PUSH(&s->arena, order, i);
    osc_sort_ids(&s->arena, &order, has_smaller_shape, p->plan.layers.at);
    osc_tell_stage(p->workspace, "quantize: the sensitivity of %s",
                   osc_show_many(order.len, "layer").text);
    osc_ids requests = s->measuring.requests;
    reset_levels(s);
    double request_ns, base;
    OSC_TRY(osc_time_of_request(s->subject, s->measuring, &request_ns, err));
    double each_ns = osc_stage_budget_ns(p->workspace, SENSITIVITY_NS, 0.3) / (double)order.len;
    requests.len = OSC_MIN(requests.len, MOST_SENSITIVITY_REQUESTS);
    requests = osc_requests_within(requests, request_ns, each_ns, 1);
    size_t group_size = (size_t)fmin(ceil(request_ns / fmax(each_ns, 1)), (double)order.len);
    OSC_TRY(measure_loss(s, requests, &base, err));
    OSC_TRY(measure_fastest_levels(s, &order, OSC_MAX(group_size, 1), requests, base, err));
    for (size_t level = 1; level < OSC_MOST_LEVELS; level++)
        for (int in_decoder = 0; in_decoder < 2; in_decoder++)
            OSC_TRY(measure_exacter_level(s, level, in_decoder, requests, base, err));
    return OSC_OK;
}

/* Leaves the levels at the most upgrades that were seen to fit. */
static osc_status bisect(search *s, osc_ids requests, osc_error *err)
{
    osc_tell_stage(s->p->workspace, "quantize: spending the limit where it buys the most time");
    osc_upgrades upgrades = osc_order_upgrades(&s->arena, s->trades, s->layers);
    OSC_TRY(osc_arena_status(&s->arena, err));
    size_t fitting = 0, missing = upgrades.len;
    double small_ns = GAIN_IN_DOUBT * osc_gain_of_upgrades(&upgrades, 0, upgrades.len);
    for (int trial = 0; trial < MOST_TRIALS && missing - fitting > 1 &&
                        osc_gain_of_upgrades(&upgrades, fitting, missing) > small_ns;
         trial++) {
        size_t count = osc_halfway_upgrade(&upgrades, fitting, missing);
        osc_task_progress(s->p->workspace->task, "trying %zu of %zu changes", count, upgrades.len);
        osc_apply_upgrades(&upgrades, count, s->levels, s->layers);
        osc_quality quality;
        OSC_TRY(measure(s, requests, &quality, err));
        *(osc_has_margin(&quality) ? &fitting : &missing) = count;
    }
    size_t safer = osc_upgrades_within(&upgrades, fitting, OSC_SAFER_SHARE);
    osc_apply_upgrades(&upgrades, safer, s->levels, s->layers);
    for (size_t i = 0; i < s->layers; i++)
        s->p->plan.layers.at[i].safer_level = (size_t)s->levels[i];
    osc_apply_upgrades(&upgrades, fitting, s->levels, s->layers);
    return OSC_OK;
}

static osc_status choose_levels(search *s, osc_error *err)
{
    osc_pipeline *p = s->p;
    bool is_any_faster = false;
    for (size_t i = 0; i < s->layers; i++)
        is_any_faster |= (s->levels[i] = (int64_t)osc_fastest_level(&s->trades[i])) > 0;
    if (!is_any_faster)
        return OSC_OK;
    osc_tell_stage(p->workspace, "quantize: the quality with every layer at its fastest");
    osc_setup setup = osc_pipeline_draft_files(p, s->switchable);
    OSC_TRY(osc_subject_open(p->gate.meter, p->timed.runtime, &setup, &s->subject, err));
    double request_ns;
    OSC_TRY(osc_time_of_request(s->subject, s->measuring, &request_ns, err));
    osc_ids requests = osc_requests_within(p->gate.search, request_ns,
                                           osc_stage_budget_ns(p->workspace, TRIAL_NS, 0.025),
                                           LEAST_TRIAL_REQUESTS);
    p->result->quantization.search_requests = requests.len;
    OSC_TRY(measure(s, requests, &s->fastest, err));
    if (osc_has_margin(&s->fastest))
        return OSC_OK;
    p->result->quantization.miss_of_fastest = osc_miss_of_margin(&p->workspace->arena, &s->fastest);
    OSC_TRY(measure_sensitivities(s, err));
    return bisect(s, requests, err);
}

osc_status osc_search_levels(osc_pipeline *p, const osc_pipeline_draft *switchable,
                             osc_layer_trade *trades, osc_error *err)
{
    search s = {.p = p, .switchable = switchable, .trades = trades, .layers = p->plan.layers.len};
    int64_t count = (int64_t)s.layers;
    s.levels = OSC_NEW(&s.arena, int64_t, s.layers);
    osc_feed feed = osc_levels_feed(s.levels, &count);
    s.measuring = (osc_measuring){.requests = p->gate.search,
                                  .extra = {.at = &feed, .len = 1},
                                  .keeps_reference = true,
                                  .is_estimate = true,
                                  .skips_steps = true};
    osc_status status = s.levels ? choose_levels(&s, err) : OSC_FAIL_MEMORY(err);
    for (size_t i = 0; status == OSC_OK && i < s.layers; i++)
        p->plan.layers.at[i].level = (size_t)s.levels[i];
    osc_subject_close(s.subject);
    osc_arena_free(&s.arena);
    return status;
}

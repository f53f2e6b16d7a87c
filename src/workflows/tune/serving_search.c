/* A layout is a way to share out the cores. Each layout's batch doubles for as long as that gains,
 * the most promising layouts first. The best of all these then meet in one longer race. Every race
 * has the starting point as its baseline, so that ratios from different races can be compared. */
#include "workflows/tune/tuning.h"

#include "base/units.h"
#include "model/inputs/batch.h"
#include "os/machine.h"
#include "runtime/our_ops.h"

/* The share of the search's time for doubling batches. */
#define CLIMBING_SHARE 0.6

/* A batch's inputs and outputs pass through this process. */
#define MOST_BATCH_BYTES 256e6

/* A short race's p95 may be this much too high. */
#define DOUBT_IN_LIMITS 1.25

enum {
    MOST_BATCH = 4096,
    DOUBLINGS_WITHOUT_GAIN = 2, /* after which a layout's batch grows no further */
    LAYOUTS_AT_ONCE = 4,
    CLIMBING_ROUNDS = 2,
    SHORTLIST = 5,
    SHORTLIST_WITHIN_LIMITS = 3,
    SHORTLIST_ROUNDS = 4,
};

typedef struct {
    int64_t processes, callers;
    int threads;         /* 0 leaves it to ORT */
    int64_t next_batch;  /* 0 once there is none to try */
    osc_candidate *best; /* NULL until one has been raced */
    int without_gain;    /* doublings since the last gain */
} layout;

typedef struct {
    osc_tuning *t;
    osc_arena *arena;
    OSC_ARRAY(layout) layouts;
    bool varies_batch;
    double item_bytes;
    osc_candidates tried;
} search;

static void add_layout(search *s, int64_t processes, int threads, int64_t callers)
{
    for (const layout *l = s->layouts.at; l < s->layouts.at + s->layouts.len; l++)
        if (l->processes == processes && l->threads == threads && l->callers == callers)
            return;
    OSC_PUSH(
        s->arena, s->layouts,
        (layout){.processes = processes, .threads = threads, .callers = callers, .next_batch = 1});
}

static void list_layouts(search *s)
{
    const osc_tuning *t = s->t;
    const osc_setup *setup = &t->request.run.setup;
    const osc_tune_limits *limits = &t->request.limits;
    int64_t given_callers = t->request.run.schedule.concurrency;
    int cores = t->cores;
    if (!osc_setup_is_on_cpu(setup)) {
        /* A device does the work, and more callers only keep it fed. */
        int64_t most = osc_most_callers(setup, 4);
        for (int64_t callers = 1; !given_callers && callers <= most; callers *= 2)
            add_layout(s, 1, setup->threads, callers);
    } else {
        for (int threads = 1; threads <= cores; threads++) {
            bool is_round = !(threads & (threads - 1)) && cores % threads < cores / 4.0;
            if (is_round || threads == cores || threads == cores / 2)
                add_layout(s, given_callers ? 1 : cores / threads, threads,
                           OSC_MAX(given_callers, 1));
        }
        /* Callers that share a session share its weights too. */
        if (!given_callers)
            add_layout(s, 1, 1, cores);
        /* Two logical cores are often one real one, and idle cores make each run quicker. */
        if (!given_callers && (cores >= 4 || (cores > 1 && (limits->p95_ns || limits->peak_bytes))))
            add_layout(s, cores / 2, 1, 1);
    }
    add_layout(s, 1, setup->threads, t->start->row.variant.serving.callers);
}

static const char *label_of(search *s, const layout *l, int64_t batch)
{
    osc_buf label = {.arena = s->arena};
    osc_buf_printf(&label, "%lld process%s", (long long)l->processes, l->processes > 1 ? "es" : "");
    if (l->callers > 1)
        osc_buf_printf(&label, ", %lld callers", (long long)l->callers);
    if (l->threads)
        osc_buf_printf(&label, ", %s%s", osc_show_many((size_t)l->threads, "thread").text,
                       l->processes > 1 ? " each" : "");
    if (s->varies_batch)
        osc_buf_printf(&label, ", batch %lld", (long long)batch);
    return osc_buf_string(&label);
}

static osc_texts settings_of(search *s, int threads)
{
    osc_texts settings = {0};
    if (threads != s->t->request.run.setup.threads)
        OSC_PUSH(s->arena, settings, osc_arena_printf(s->arena, "threads=%d", threads));
    return settings;
}

/* A race holds the starting point and at least one other. */
static void check_room(const search *s, osc_variant *variant)
{
    double needed = variant->peak_bytes * (double)variant->serving.processes;
    double room = (double)osc_machine_detect("").memory_bytes - s->t->start->row.variant.peak_bytes;
    const char *place = "this machine";
    if (needed <= room) {
        needed = osc_variant_device_bytes(variant);
        room =
            osc_variant_device_room(variant) - osc_variant_device_bytes(&s->t->start->row.variant);
        place = "the device";
    }
    if (!variant->failure && variant->serving.processes > 1 && needed > room)
        osc_variant_fail(variant,
                         osc_arena_printf(s->arena,
                                          "it would run out of memory: its processes need %s, and "
                                          "%s has %s for them",
                                          osc_show_bytes(needed).text, place,
                                          osc_show_bytes(room).text));
}

static osc_status add_next(search *s, const layout *l, osc_candidate **out, osc_error *err)
{
    osc_tuning *t = s->t;
    const osc_variant *start = &t->start->row.variant;
    bool is_start_batch = !s->varies_batch || (double)l->next_batch == start->serving.items;
    *out = t->start;
    if (is_start_batch && l->processes == 1 && l->threads == start->setup.threads &&
        l->callers == start->serving.callers)
        return OSC_OK;
    osc_texts settings = settings_of(s, l->threads);
    OSC_TRY(osc_tuning_add(t, t->start, &settings, label_of(s, l, l->next_batch), out, err));
    (*out)->batch_items = is_start_batch ? 0 : l->next_batch;
    (*out)->row.variant.serving =
        (osc_serving){.processes = l->processes,
                      .callers = l->callers,
                      .items = is_start_batch ? start->serving.items : (double)l->next_batch};
    OSC_TRY(osc_tuning_prepare(t, *out, err));
    check_room(s, &(*out)->row.variant);
    return OSC_OK;
}

/* A larger batch than one that fails, or misses a limit, would do so too. */
static void advance(const search *s, layout *l, osc_candidate *raced)
{
    const osc_tuning *t = s->t;
    bool gains = !l->best || osc_tuning_beats(t, raced, l->best, t->request.margin);
    l->without_gain = gains ? 0 : l->without_gain + 1;
    if (!l->best || osc_tuning_beats(t, raced, l->best, 0))
        l->best = raced;
    l->next_batch *= 2;
    bool is_dead_end =
        isnan(osc_tuning_ratio(t, raced)) || osc_tuning_excess(t, raced) > DOUBT_IN_LIMITS;
    bool is_too_large =
        l->next_batch > MOST_BATCH || (double)l->next_batch * s->item_bytes > MOST_BATCH_BYTES;
    if (!s->varies_batch || is_dead_end || is_too_large ||
        l->without_gain == DOUBLINGS_WITHOUT_GAIN)
        l->next_batch = 0;
}

/* The open layouts that are to race next: all that are untried, or else the best few. */
static size_t choose_layouts(search *s, layout **chosen)
{
    size_t count = 0;
    for (layout *l = s->layouts.at; l < s->layouts.at + s->layouts.len; l++)
        if (l->next_batch)
            chosen[count++] = l;
    if (!count || !chosen[0]->best)
        return count;
    for (size_t i = 1; i < count; i++) {
        for (size_t k = i; k && osc_tuning_beats(s->t, chosen[k]->best, chosen[k - 1]->best, 0);
             k--) {
            layout *better = chosen[k];
            chosen[k] = chosen[k - 1];
            chosen[k - 1] = better;
        }
    }
    return OSC_MIN(count, LAYOUTS_AT_ONCE);
}

static osc_status race_next_batches(search *s, layout **layouts, size_t count, osc_error *err)
{
    osc_tuning *t = s->t;
    osc_candidates list = {0}, next = {0};
    OSC_PUSH(s->arena, list, t->start);
    for (size_t i = 0; i < count; i++) {
        osc_candidate *candidate;
        OSC_TRY(add_next(s, layouts[i], &candidate, err));
        OSC_PUSH(s->arena, next, candidate);
        if (candidate != t->start && candidate->row.agreement.verdict != OSC_OUTPUTS_DIFFER)
            OSC_PUSH(s->arena, list, candidate);
    }
    OSC_TRY(osc_arena_status(s->arena, err));
    osc_tuning_race_plan plan = {
        .screening = true, .is_one_of_many = true, .least_rounds = CLIMBING_ROUNDS};
    OSC_TRY(osc_tuning_race(t, list, plan, err));
    for (size_t i = 0; i < count; i++) {
        advance(s, layouts[i], next.at[i]);
        if (next.at[i] == t->start)
            continue;
        osc_tuning_record(t, t->start, next.at[i]);
        OSC_PUSH(s->arena, s->tried, next.at[i]);
    }
    return OSC_OK;
}

static osc_status climb(search *s, double until, osc_error *err)
{
    layout **chosen = (layout **)osc_arena_alloc(s->arena, s->layouts.len, sizeof(layout *));
    if (!chosen)
        return OSC_FAIL_MEMORY(err);
    size_t count;
    for (bool is_first = true; (count = choose_layouts(s, chosen)); is_first = false) {
        /* A batch may gain manyfold, so the best layout goes on past the time while it gains. */
        bool is_late = !is_first && osc_tuning_left_ns(s->t, until) < 0;
        if (is_late && chosen[0]->without_gain)
            break;
        OSC_TRY(race_next_batches(s, chosen, is_late ? 1 : count, err));
        if (is_late && (!chosen[0]->next_batch || chosen[0]->without_gain))
            break;
    }
    /* A layout whose last doubling gained nothing is unlikely to hide anything. */
    for (const layout *l = s->layouts.at; l < s->layouts.at + s->layouts.len; l++)
        s->t->result->skipped += l->next_batch && !l->without_gain;
    return OSC_OK;
}

/* Takes the best candidate that counts out of `pool`, or gives NULL. With `is_lenient`, one that
 * only just missed a limit is judged by its speed. */
static osc_candidate *take_best(const osc_tuning *t, osc_candidates *pool, bool is_lenient)
{
    size_t best = 0;
    for (size_t i = 1; i < pool->len; i++) {
        const osc_candidate *a = pool->at[i], *b = pool->at[best];
        bool are_near = is_lenient && osc_tuning_excess(t, a) <= DOUBT_IN_LIMITS &&
                        osc_tuning_excess(t, b) <= DOUBT_IN_LIMITS &&
                        !isnan(osc_tuning_ratio(t, b));
        if (are_near ? osc_tuning_ratio(t, a) < osc_tuning_ratio(t, b)
                     : osc_tuning_beats(t, a, b, 0))
            best = i;
    }
    if (!pool->len || isnan(osc_tuning_ratio(t, pool->at[best])))
        return NULL;
    osc_candidate *taken = pool->at[best];
    pool->at[best] = pool->at[--pool->len];
    return taken;
}

/* A smaller batch answers sooner. Processes share no interpreter's lock, as callers may. */
static bool is_simpler(const osc_serving *a, const osc_serving *b)
{
    return a->items != b->items ? a->items < b->items : a->callers < b->callers;
}

/* Of those that are about as fast as the fastest, the simplest wins. */
static void choose_base(search *s, osc_candidates shortlist)
{
    osc_tuning *t = s->t;
    osc_candidate *fastest = take_best(t, &shortlist, false), *winner = fastest;
    osc_candidates ranked = {0};
    for (osc_candidate *c = fastest; c; c = take_best(t, &shortlist, false)) {
        OSC_PUSH(s->arena, ranked, c);
        if (osc_tuning_excess(t, c) <= 1 &&
            !osc_tuning_beats(t, fastest, c, t->request.margin * 2 / 3) &&
            is_simpler(&c->row.variant.serving, &winner->row.variant.serving))
            winner = c;
    }
    for (size_t i = 0; i < ranked.len; i++) {
        osc_choice choice = {ranked.at[i], settings_of(s, ranked.at[i]->run.setup.threads)};
        if (choice.candidate == winner)
            t->base = choice;
        else if (choice.candidate != t->start && osc_tuning_excess(t, choice.candidate) <= 1)
            OSC_PUSH(s->arena, t->runners_up, choice);
    }
}

static void find_safest(search *s)
{
    osc_tuning *t = s->t;
    for (size_t i = 0; i < s->tried.len; i++) {
        osc_candidate *candidate = s->tried.at[i];
        if (!isnan(osc_tuning_ratio(t, candidate)) &&
            (!t->safest.candidate ||
             osc_tuning_excess(t, candidate) < osc_tuning_excess(t, t->safest.candidate)))
            t->safest = (osc_choice){candidate, settings_of(s, candidate->run.setup.threads)};
    }
}

static osc_status race_shortlist(search *s, double until, osc_error *err)
{
    osc_tuning *t = s->t;
    osc_candidates list = {0};
    OSC_PUSH(s->arena, list, t->start);
    for (size_t i = 0; i < SHORTLIST; i++) {
        osc_candidate *next = take_best(t, &s->tried, i >= SHORTLIST_WITHIN_LIMITS);
        if (next)
            OSC_PUSH(s->arena, list, next);
    }
    OSC_TRY(osc_arena_status(s->arena, err));
    if (list.len < 2)
        return OSC_OK;
    osc_tuning_race_plan plan = {.until = until, .ranks = true, .least_rounds = SHORTLIST_ROUNDS};
    OSC_TRY(osc_tuning_race(t, list, plan, err));
    for (size_t i = 1; i < list.len; i++)
        osc_tuning_record(t, t->start, list.at[i]);
    choose_base(s, list);
    return osc_arena_status(s->arena, err);
}

static bool is_batch_given(const osc_candidate *start, const osc_input_batch *batch)
{
    const osc_input_options *given = &start->run.inputs;
    bool is_given = false;
    for (size_t i = 0; i < given->dims.len; i++)
        is_given |= osc_same(given->dims.at[i].name, batch->name);
    for (size_t i = 0; i < start->inputs.feeds.len; i++)
        is_given |= batch->axes[i] != OSC_NONE &&
                    osc_feed_named(&given->shapes, start->inputs.feeds.at[i].name);
    return is_given;
}

/* One scale then serves the whole batch, so each item is rounded a little otherwise. */
static bool quantizes_dynamically(const osc_model *model)
{
    for (size_t n = 0; model && n < model->nodes.len; n++)
        if (osc_starts(model->nodes.at[n].op, "DynamicQuantize"))
            return true;
    return false;
}

/* Copies of one item cannot show that attention or a mean mixes them, so this runs the inputs
 * beside other items. */
static osc_status check_independence(search *s, int64_t items, osc_error *err)
{
    osc_tuning *t = s->t;
    osc_candidate *probe;
    OSC_TRY(
        osc_tuning_add(t, t->start, &(osc_texts){0}, "a batch of different items", &probe, err));
    probe->batch_items = 2 * items;
    probe->varies_items = true;
    OSC_TRY(osc_tuning_prepare(t, probe, err));
    const osc_agreement *agreement = &probe->row.agreement;
    bool is_telling = !probe->row.variant.failure && t->start->outputs.len &&
                      agreement->verdict != OSC_NOT_COMPARED;
    bool may_be_rounding = !agreement->broken && quantizes_dynamically(t->start->analysis.source);
    t->result->batch = !is_telling                               ? OSC_BATCH_UNCHECKED
                       : agreement->verdict == OSC_OUTPUTS_MATCH ? OSC_BATCH_INDEPENDENT
                       : may_be_rounding                         ? OSC_BATCH_UNCHECKED
                                                                 : OSC_BATCH_MIXES_ITEMS;
    return OSC_OK;
}

static osc_status find_batch(search *s, osc_error *err)
{
    osc_candidate *start = s->t->start;
    osc_tune_result *result = s->t->result;
    osc_input_batch batch = osc_batch_find(s->arena, start->analysis.source, &start->ports.inputs,
                                           &start->inputs.feeds);
    result->batch_name = batch.name;
    if (batch.name && is_batch_given(start, &batch))
        result->batch = OSC_BATCH_GIVEN;
    else if (batch.name)
        OSC_TRY(check_independence(s, OSC_MAX(batch.items, 1), err));
    s->varies_batch = result->batch >= OSC_BATCH_UNCHECKED;
    s->item_bytes = (osc_feeds_bytes(&start->inputs.feeds) + osc_feeds_bytes(&start->outputs)) /
                    (double)OSC_MAX(batch.items, 1);
    return OSC_OK;
}

osc_status osc_search_serving(osc_tuning *t, double until, osc_error *err)
{
    search s = {.t = t, .arena = &t->workspace->arena};
    int64_t callers = t->request.run.schedule.concurrency;
    t->start->row.variant.serving.processes = 1;
    t->start->row.variant.serving.callers =
        callers ? callers : osc_most_callers(&t->request.run.setup, t->cores);
    OSC_TRY(find_batch(&s, err));
    list_layouts(&s);
    OSC_TRY(osc_arena_status(s.arena, err));
    OSC_TRY(climb(&s, until * CLIMBING_SHARE, err));
    find_safest(&s);
    return race_shortlist(&s, until, err);
}

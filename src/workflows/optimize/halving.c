/* The search works on runs of neighbouring layers, since each border between the two types costs a
 * Cast. Each trial is a model of its own: one with every layer in both types would round at every
 * border, and so differ from the one that is written. */
#include "workflows/optimize/halving.h"

#include "base/units.h"
#include "os/clock.h"
#include "workflows/optimize/upgrades.h"

#include <stdlib.h>

enum { MOST_CALIBRATION_REQUESTS = 64, STEPS_IN_EVERY = 4, LEAST_TRIAL_REQUESTS = 8 };
enum { LEAST_GROUPS = 4, MOST_GROUPS = 16 };
#define CALIBRATION_NS (20 * OSC_SECOND)
#define TRIAL_NS (4 * OSC_SECOND)
#define SEARCH_NS (120 * OSC_SECOND)

void osc_find_caches(osc_pipeline *p)
{
    osc_arena *arena = &p->workspace->arena;
    const osc_sampler *decoder = &p->parts[0].sampler;
    osc_texts names = {0};
    for (size_t i = 0; decoder->generation && i < decoder->generation->drives.len; i++) {
        osc_drive drive = decoder->generation->drives.at[i];
        if (drive.kind < OSC_DRIVE_CACHE)
            continue;
        OSC_PUSH(arena, names, decoder->timed.feeds.at[i].name);
        OSC_PUSH(arena, names, decoder->request.outputs->at[drive.output].name);
    }
    /* One part of a folder may make a cache that only another reads. */
    for (size_t i = 0; p->result->folder && p->timed.generation && i < p->part_count; i++)
        osc_list_named_caches(arena, p->parts[i].input, &names);
    for (size_t i = 0; i < p->part_count; i++)
        p->parts[i].use.caches = names;
}

typedef struct {
    osc_pipeline *p;
    osc_half_plan *plan;
    osc_rewrite_set rewrites;
    osc_arena arena;
    osc_pipeline_draft draft;
    osc_subject *subject; /* which runs the draft */
    osc_measuring measuring;
    osc_ids layers; /* entries of the plan */
    size_t groups;
} search;

static void close_draft(search *s)
{
    osc_subject_close(s->subject);
    s->subject = NULL;
    osc_pipeline_draft_discard(s->p, &s->draft);
}

/* Loads the model as the plan now has it. */
static osc_status open_draft(search *s, osc_error *err)
{
    osc_pipeline *p = s->p;
    close_draft(s);
    s->draft = (osc_pipeline_draft){.chosen = s->rewrites, .allowed = s->rewrites};
    OSC_TRY(osc_pipeline_draft_make(p, &s->draft, OSC_ALL_REWRITES, err));
    osc_setup setup = osc_pipeline_draft_files(p, &s->draft);
    return osc_subject_open(p->gate.meter, p->timed.runtime, &setup, &s->subject, err);
}

/* ---- Calibration ---- */

static void add_ranges(osc_half_plan *plan, const osc_feeds *outputs)
{
    for (size_t i = 0; i < outputs->len; i++) {
        const osc_feed *output = &outputs->at[i];
        if (!osc_starts(output->name, OSC_OBSERVED_PREFIX) || output->data.len != sizeof(float))
            continue;
        size_t entry = strtoul(output->name + strlen(OSC_OBSERVED_PREFIX), NULL, 10);
        if (entry < plan->entries.len)
            plan->entries.at[entry].largest = fmax(
                plan->entries.at[entry].largest, osc_element_get(OSC_FLOAT32, output->data.at, 0));
    }
}

static osc_status observe_request(search *s, size_t index, osc_error *err)
{
    osc_task_progress(s->p->workspace->task, "calibrating on request %zu", index + 1);
    osc_arena scratch = {0};
    osc_saved_outputs outputs;
    osc_status status = osc_subject_outputs(s->subject, s->p->gate.calibration.at[index],
                                            index % STEPS_IN_EVERY != 0, &scratch, &outputs, err);
    if (status == OSC_OK) {
        add_ranges(s->plan, &outputs.tensors);
        osc_saved_outputs_close(&outputs);
    }
    osc_arena_free(&scratch);
    return status;
}

static osc_status calibrate(search *s, osc_error *err)
{
    osc_pipeline *p = s->p;
    osc_tell_stage(p->workspace, "float16: the range of each value");
    s->plan->is_observing = true;
    osc_status status = open_draft(s, err);
    s->plan->is_observing = false;
    OSC_TRY(status);
    for (uint32_t i = 0; i < s->plan->entries.len; i++)
        if (s->plan->entries.at[i].is_layer)
            OSC_PUSH(&s->arena, s->layers, i);
    int64_t end_ns = osc_now_ns() + (int64_t)osc_stage_budget_ns(p->workspace, CALIBRATION_NS, 0.1);
    size_t *done = &p->result->quantization.calibration_requests;
    do
        OSC_TRY(observe_request(s, (*done)++, err));
    while (*done < OSC_MIN(p->gate.calibration.len, MOST_CALIBRATION_REQUESTS) &&
           osc_now_ns() < end_ns);
    return osc_arena_status(&s->arena, err);
}

/* ---- The search ---- */

static size_t group_of(const search *s, size_t layer)
{
    return layer * s->groups / s->layers.len;
}

static osc_half_entry *layer_at(const search *s, size_t layer)
{
    return &s->plan->entries.at[s->layers.at[layer]];
}

/* A group is converted if its level is 1. */
static void set_levels(search *s, const int64_t *levels)
{
    for (size_t i = 0; i < s->layers.len; i++)
        layer_at(s, i)->is_kept = !levels[group_of(s, i)];
}

static osc_status measure(search *s, const int64_t *levels, osc_quality *out, osc_error *err)
{
    set_levels(s, levels);
    OSC_TRY(open_draft(s, err));
    return osc_subject_measure(s->subject, &s->measuring, &s->arena, out, err);
}

/* `all` is the quality with every group converted. */
static osc_status measure_groups(search *s, const osc_quality *all, osc_layer_trade *trades,
                                 osc_error *err)
{
    osc_tell_stage(s->p->workspace, "float16: the sensitivity of %s",
                   osc_show_many(s->layers.len, "layer").text);
    for (size_t group = 0; group < s->groups; group++) {
        osc_task_progress(s->p->workspace->task, "the sensitivity of part %zu of %zu", group + 1,
                          s->groups);
        int64_t levels[MOST_GROUPS] = {0};
        levels[group] = 1;
        osc_quality quality;
        OSC_TRY(measure(s, levels, &quality, err));
        /* Each group has as many layers as any other, and is taken to gain as much. */
        for (size_t level = 0; level < OSC_MOST_LEVELS; level++)
            trades[group].time_ns[level] = level < 2 ? 1.0 - (double)level : NAN;
        trades[group].loss[1] = osc_loss_in_limits(&quality, all);
    }
    for (size_t i = 0; i < s->layers.len; i++)
        layer_at(s, i)->sensitivity = trades[group_of(s, i)].loss[1];
    return OSC_OK;
}

/* Leaves the plan at the most groups that were seen to fit. */
static osc_status bisect(search *s, const osc_layer_trade *trades, osc_error *err)
{
    osc_tell_stage(s->p->workspace, "float16: converting as many layers as the limit allows");
    osc_upgrades upgrades = osc_order_upgrades(&s->arena, trades, s->groups);
    OSC_TRY(osc_arena_status(&s->arena, err));
    int64_t levels[MOST_GROUPS];
    size_t fitting = 0, missing = upgrades.len;
    while (missing - fitting > 1) {
        size_t count = (fitting + missing) / 2;
        osc_apply_upgrades(&upgrades, count, levels, s->groups);
        osc_quality quality;
        OSC_TRY(measure(s, levels, &quality, err));
        *(osc_has_margin(&quality) ? &fitting : &missing) = count;
    }
    osc_apply_upgrades(&upgrades, osc_upgrades_within(&upgrades, fitting, OSC_SAFER_SHARE), levels,
                       s->groups);
    for (size_t i = 0; i < s->layers.len; i++)
        layer_at(s, i)->is_kept_if_safer = !levels[group_of(s, i)];
    osc_apply_upgrades(&upgrades, fitting, levels, s->groups);
    set_levels(s, levels);
    return OSC_OK;
}

static osc_status choose_layers(search *s, osc_error *err)
{
    osc_pipeline *p = s->p;
    osc_tell_stage(p->workspace, "float16: the quality with every layer converted");
    int64_t start_ns = osc_now_ns();
    OSC_TRY(open_draft(s, err));
    double request_ns;
    OSC_TRY(osc_time_of_request(s->subject, s->measuring, &request_ns, err));
    s->measuring.requests = osc_requests_within(p->gate.search, request_ns,
                                                osc_stage_budget_ns(p->workspace, TRIAL_NS, 0.025),
                                                LEAST_TRIAL_REQUESTS);
    p->result->quantization.search_requests = s->measuring.requests.len;
    osc_quality all;
    OSC_TRY(osc_subject_measure(s->subject, &s->measuring, &s->arena, &all, err));
    if (osc_has_margin(&all))
        return OSC_OK;
    p->result->quantization.miss_of_fastest = osc_miss_of_margin(&p->workspace->arena, &all);
    double trials = osc_stage_budget_ns(p->workspace, SEARCH_NS, 0.3) /
                    (double)OSC_MAX(osc_now_ns() - start_ns, 1);
    s->groups = OSC_MIN((size_t)fmin(fmax(trials, LEAST_GROUPS), MOST_GROUPS), s->layers.len);
    osc_layer_trade trades[MOST_GROUPS] = {0};
    OSC_TRY(measure_groups(s, &all, trades, err));
    return bisect(s, trades, err);
}

static bool converts_any_layer(const osc_half_plan *plan)
{
    for (size_t i = 0; i < plan->entries.len; i++)
        if (plan->entries.at[i].is_layer && !plan->entries.at[i].is_kept)
            return true;
    return false;
}

osc_status osc_plan_halving(osc_pipeline *p, osc_rewrite_set rewrites, osc_attempt_outcome *outcome,
                            osc_error *err)
{
    /* A single request is left to judge the result. */
    if (!p->gate.calibration.len)
        return OSC_OK;
    osc_arena *arena = &p->workspace->arena;
    p->half_plan = (osc_half_plan){.arena = arena, .keys.arena = arena};
    for (size_t i = 0; i < p->part_count; i++)
        p->parts[i].use.half_plan = &p->half_plan;
    search s = {.p = p,
                .plan = &p->half_plan,
                .rewrites = rewrites,
                .measuring = {.requests = p->gate.search,
                              .keeps_reference = true,
                              .is_estimate = true,
                              .steps_in_every = STEPS_IN_EVERY}};
    osc_status status = calibrate(&s, err);
    if (status == OSC_OK && s.layers.len)
        status = choose_layers(&s, err);
    if (status == OSC_OK && s.layers.len && !converts_any_layer(s.plan))
        *outcome = OSC_ATTEMPT_FINDS_NO_ROOM;
    close_draft(&s);
    osc_arena_free(&s.arena);
    if (status == OSC_OK || osc_is_fatal(status))
        return status;
    /* The check then finds the rewrite that is at fault, and the others get their turn. */
    OSC_PUSH(arena, p->result->notes,
             osc_arena_printf(arena,
                              "The search for the layers that need float32 was cut short: %s",
                              err->message));
    for (size_t i = 0; i < p->half_plan.entries.len; i++)
        p->half_plan.entries.at[i].is_kept = p->half_plan.entries.at[i].is_kept_if_safer = false;
    return OSC_OK;
}

bool osc_halving_falls_back(osc_pipeline *p)
{
    bool changes = false;
    for (size_t i = 0; i < p->half_plan.entries.len; i++) {
        osc_half_entry *entry = &p->half_plan.entries.at[i];
        changes |= entry->is_kept != entry->is_kept_if_safer;
        entry->is_kept = entry->is_kept_if_safer;
    }
    return changes && converts_any_layer(&p->half_plan);
}

void osc_describe_halving(osc_pipeline *p)
{
    osc_quantization *out = &p->result->quantization;
    for (size_t i = 0; i < p->half_plan.entries.len; i++) {
        const osc_half_entry *entry = &p->half_plan.entries.at[i];
        if (entry->is_layer)
            OSC_PUSH(&p->workspace->arena, out->layers,
                     (osc_quantized_layer){.name = entry->layer_name,
                                           .form = entry->is_converted ? "float16" : "float32",
                                           .weights = entry->weights,
                                           .is_quantized = entry->is_converted,
                                           .gets_faster = true,
                                           .leaves_range = !entry->is_converted && !entry->is_kept,
                                           .sensitivity =
                                               out->miss_of_fastest ? entry->sensitivity : NAN});
    }
}

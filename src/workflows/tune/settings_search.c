/* Screens settings one by one, and then takes out those that only rode along. */
#include "workflows/tune/tuning.h"

#include "os/clock.h"

/* However short the time. On a busy machine one process keeps a lucky setting. */
enum { PRUNING_ROUNDS = 3 };

static bool same_key(const char *a, const char *b)
{
    return strncmp(a, b, strcspn(a, "=") + 1) == 0;
}

osc_texts osc_settings_of(osc_arena *arena, const osc_setting_groups *groups)
{
    osc_texts settings = {0};
    for (size_t i = 0; i < groups->len; i++)
        for (size_t k = 0; k < groups->at[i].len; k++)
            OSC_PUSH(arena, settings, groups->at[i].at[k]);
    return settings;
}

/* The base with these settings. */
static osc_status add_to_base(osc_tuning *t, const osc_setting_groups *groups, osc_candidate **out,
                              osc_error *err)
{
    osc_candidate *base = *out = t->base.candidate;
    osc_texts settings = osc_settings_of(&t->workspace->arena, groups);
    if (!settings.len)
        return OSC_OK;
    osc_buf label = {.arena = &t->workspace->arena};
    if (base != t->start)
        osc_buf_printf(&label, "%s,", base->row.variant.label);
    for (size_t i = 0; i < settings.len; i++)
        osc_buf_join(&label, " ", settings.at[i]);
    OSC_TRY(osc_tuning_add(t, base, &settings, osc_buf_string(&label), out, err));
    return osc_tuning_prepare_settings(t, *out, err);
}

/* Keeps the earlier best if the settings do not work together. */
static osc_status keep(osc_tuning *t, osc_setting_groups settings, osc_error *err)
{
    osc_candidate *candidate;
    OSC_TRY(add_to_base(t, &settings, &candidate, err));
    if (candidate->row.variant.failure || osc_tuning_changes_outputs(candidate))
        return OSC_OK;
    t->kept = settings;
    t->best = candidate;
    return OSC_OK;
}

/* A later setting takes the place of an earlier one with its key. */
static osc_setting_groups joined(osc_arena *arena, const osc_setting_groups *earlier,
                                 const osc_setting_groups *later)
{
    osc_setting_groups all = {0};
    for (size_t i = 0; i < earlier->len; i++) {
        bool is_replaced = false;
        for (size_t k = 0; k < later->len; k++)
            is_replaced |= same_key(earlier->at[i].at[0], later->at[k].at[0]);
        if (!is_replaced)
            OSC_PUSH(arena, all, earlier->at[i]);
    }
    for (size_t k = 0; k < later->len; k++)
        OSC_PUSH(arena, all, later->at[k]);
    return all;
}

osc_status osc_screen_settings(osc_tuning *t, osc_setting_groups groups, double until,
                               osc_error *err)
{
    osc_arena *arena = &t->workspace->arena;
    osc_candidates list = {0};
    OSC_PUSH(arena, list, t->best);
    /* Each is loaded once to be checked, and at least once more to be timed. */
    int64_t loading_ends_ns = osc_now_ns() + osc_tuning_left_ns(t, until) / 3;
    for (size_t i = 0; i < groups.len; i++) {
        osc_candidate *candidate;
        if (i > 1 && osc_now_ns() > loading_ends_ns) {
            t->result->skipped++;
            continue;
        }
        osc_buf label = {.arena = arena};
        for (size_t k = 0; k < groups.at[i].len; k++)
            osc_buf_join(&label, " ", groups.at[i].at[k]);
        OSC_TRY(osc_tuning_add(t, t->best, &groups.at[i], osc_buf_string(&label), &candidate, err));
        OSC_TRY(osc_tuning_prepare_settings(t, candidate, err));
        OSC_PUSH(arena, list, candidate);
    }
    if (list.len < 2)
        return osc_arena_status(arena, err);
    OSC_TRY(
        osc_tuning_race(t, list, (osc_tuning_race_plan){.until = until, .screening = true}, err));
    if (list.at[0]->row.variant.failure)
        return OSC_OK;
    osc_setting_groups won = {0};
    for (size_t i = 1; i < list.len; i++) {
        const char *setting = list.at[i]->row.variant.label;
        bool wins = osc_tuning_beats(t, list.at[i], t->best, t->request.margin);
        for (size_t k = 1; k < list.len; k++)
            if (k != i && same_key(setting, list.at[k]->row.variant.label) &&
                osc_tuning_beats(t, list.at[k], t->best, t->request.margin))
                wins &= k < i ? osc_tuning_beats(t, list.at[i], list.at[k], 0)
                              : !osc_tuning_beats(t, list.at[k], list.at[i], 0);
        osc_tuning_record(t, t->best, list.at[i]);
        if (wins)
            OSC_PUSH(arena, won, groups.at[i - 1]);
    }
    return won.len ? keep(t, joined(arena, &t->kept, &won), err) : OSC_OK;
}

/* The last goes first. So of two cures for one fault, the first to be found stays. */
osc_status osc_prune_settings(osc_tuning *t, double until, osc_error *err)
{
    /* The last race judges a change that stands alone. */
    size_t least = t->base.candidate == t->start;
    for (size_t out = t->kept.len; out-- > 0 && t->kept.len > least;) {
        osc_setting_groups rest = {0};
        for (size_t i = 0; i < t->kept.len; i++)
            if (i != out)
                OSC_PUSH(&t->workspace->arena, rest, t->kept.at[i]);
        osc_candidate *pair[] = {t->best, NULL};
        OSC_TRY(add_to_base(t, &rest, &pair[1], err));
        double left = (double)osc_tuning_left_ns(t, until) / (double)t->budget_ns;
        osc_tuning_race_plan plan = {.until = until - left * (double)out / (double)(out + 1),
                                     .screening = true,
                                     .is_one_of_many = true,
                                     .least_rounds = PRUNING_ROUNDS};
        OSC_TRY(osc_tuning_race(t, (osc_candidates){.at = pair, .len = 2}, plan, err));
        if (pair[0]->row.variant.failure ||
            osc_tuning_beats(t, t->best, pair[1], t->request.margin))
            continue;
        t->kept = rest;
        t->best = pair[1];
    }
    return OSC_OK;
}

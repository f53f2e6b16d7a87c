/* Tells warm-up from steady runs, and applies --select. */
#include "trace/timeline/timeline.h"

#include "base/sort.h"
#include "base/summary.h"
#include "base/units.h"

/* After the first run, only a run this many times its phase's median is still warming up. */
#define SLOW_START_FACTOR 3.0
enum { MOST_SLOW_STARTS = 10, LEAST_PHASE_RUNS = 4 };

static void find_medians(osc_timeline *t, bool selected_only)
{
    osc_arena scratch = {0};
    osc_ints *samples = OSC_NEW(&scratch, osc_ints, t->phases.len);
    for (size_t r = 0; samples && r < t->runs.len; r++)
        if (t->runs.at[r].selected || !selected_only)
            OSC_PUSH(&scratch, samples[t->runs.at[r].phase], t->runs.at[r].dur_ns);
    for (size_t p = 0; samples && p < t->phases.len; p++)
        t->phases.at[p].median_ns = osc_median(samples[p].at, samples[p].len);
    osc_arena_finish(&scratch, &t->arena);
}

static void mark_warmup(osc_timeline *t)
{
    const osc_trace *trace = t->trace;
    int64_t first_end_ns = 0;
    size_t slow_starts = 0;
    for (size_t r = 0; r < t->runs.len; r++) {
        osc_run *run = &t->runs.at[r];
        const osc_event *event = &trace->events.at[run->event];
        uint32_t session = osc_trace_session(trace, run->event);
        if (!r || session != osc_trace_session(trace, run[-1].event)) {
            /* Run-level profiling writes a file for each run, and only the first may be cold. */
            run->warmup = (!r && !trace->sessions.at[session].starts_warm) ||
                          trace->sessions.at[session].starts_cold;
            first_end_ns = osc_event_end_ns(event);
            slow_starts = 0;
        } else if (run[-1].warmup) {
            const osc_phase *phase = &t->phases.at[run->phase];
            double median = phase->median_ns;
            run->warmup =
                event->ts_ns + OSC_US < first_end_ns ||
                (phase->runs >= LEAST_PHASE_RUNS &&
                 (double)run->dur_ns > SLOW_START_FACTOR * median &&
                 (double)run->dur_ns > median + 10 * OSC_US && ++slow_starts <= MOST_SLOW_STARTS);
        }
        t->warmup_runs += run->warmup;
    }
}

/* The steady runs are the best that there are: a model's warm ones before its cold ones, and failed
 * ones only if there are no others at all. */
static void select_steady(osc_timeline *t)
{
    /* The last is for the runs with no label. */
    size_t labels = t->trace->labels.keys.len;
    bool *has_warm = OSC_NEW(&t->arena, bool, labels + 1), all_failed = true;
    for (size_t r = 0; has_warm && r < t->runs.len; r++) {
        const osc_phase *phase = &t->phases.at[t->runs.at[r].phase];
        has_warm[OSC_MIN(phase->label, labels)] |= !phase->failed && !t->runs.at[r].warmup;
        all_failed &= phase->failed;
    }
    for (size_t r = 0; has_warm && r < t->runs.len; r++) {
        osc_run *run = &t->runs.at[r];
        const osc_phase *phase = &t->phases.at[run->phase];
        run->selected =
            phase->failed ? all_failed : !run->warmup || !has_warm[OSC_MIN(phase->label, labels)];
    }
}

static bool takes_longer(const void *context, uint32_t a, uint32_t b)
{
    const osc_phase *phases = context;
    return phases[a].selected_ns > phases[b].selected_ns;
}

osc_status osc_timeline_select(osc_timeline *t, const osc_selection *selection, osc_error *err)
{
    if (selection->kind == OSC_SELECT_RANGE && selection->first > t->runs.len)
        return OSC_FAIL(err, OSC_USAGE, "--select starts at run %zu, but the trace has %s",
                        selection->first, osc_show_many(t->runs.len, "run").text);
    find_medians(t, false);
    t->pass_runs = OSC_MAX(selection->pass_runs, 1);
    /* A long request is no slow start, and leaving out part of a pass would change the mix. */
    if (t->pass_runs > 1)
        while (t->warmup_runs < OSC_MIN(t->pass_runs, t->runs.len))
            t->runs.at[t->warmup_runs++].warmup = true;
    else if (!selection->generation)
        mark_warmup(t);
    if (selection->kind == OSC_SELECT_STEADY)
        select_steady(t);
    t->is_range = selection->kind == OSC_SELECT_RANGE;

    for (size_t r = 0; r < t->runs.len; r++) {
        osc_run *run = &t->runs.at[r];
        if (t->is_range)
            run->selected = run->number >= selection->first && run->number <= selection->last;
        run->selected |= selection->kind == OSC_SELECT_ALL;
        t->selected_runs += run->selected;
        t->phases.at[run->phase].selected_runs += run->selected;
        t->phases.at[run->phase].selected_ns += run->selected ? (double)run->dur_ns : 0;
    }
    find_medians(t, true);
    t->strays.selected = selection->kind == OSC_SELECT_ALL || !t->runs.len;
    for (uint32_t p = 0; p < t->phases.len; p++)
        if (t->phases.at[p].selected_runs)
            OSC_PUSH(&t->arena, t->ranked_phases,
                     selection->generation ? (uint32_t)t->phases.len - 1 - p : p);
    /* Only a sample of a generation's steps is profiled, so decode leads whatever their sum. */
    if (!selection->generation)
        osc_sort_ids(&t->arena, &t->ranked_phases, takes_longer, t->phases.at);
    return osc_arena_status(&t->arena, err);
}

bool osc_timeline_is_scattered(const osc_timeline *t, uint32_t label)
{
    enum { MANY = 3 };
    size_t phases = 0, runs = 0, runs_of_largest = 0;
    for (size_t i = 0; i < t->ranked_phases.len; i++) {
        const osc_phase *phase = &t->phases.at[t->ranked_phases.at[i]];
        if (!osc_phase_is_of(phase, label))
            continue;
        if (!phases++)
            runs_of_largest = phase->selected_runs;
        runs += phase->selected_runs;
    }
    return phases > MANY && runs_of_largest * MANY < runs;
}

OSC_PARSER(osc_parse_selection)
{
    osc_selection *selection = target;
    if (osc_among(text, "steady all")) {
        selection->kind = osc_same(text, "all") ? OSC_SELECT_ALL : OSC_SELECT_STEADY;
        return OSC_OK;
    }
    const char *dash = strchr(text, '-');
    int64_t first, last = OSC_MOST_COUNT;
    if (!osc_whole_number(dash ? osc_str_span(text, dash) : osc_str_of(text), 1, OSC_MOST_COUNT,
                          &first) ||
        (dash && dash[1] && !osc_whole_number(osc_str_of(dash + 1), first, OSC_MOST_COUNT, &last)))
        return OSC_EXPECTED("all, steady, or a range of runs counted from 1, such as 3-10");
    *selection = (osc_selection){
        .kind = OSC_SELECT_RANGE, .first = (size_t)first, .last = (size_t)(dash ? last : first)};
    return OSC_OK;
}

/* What a trace holds and lacks, and its latency when there is no better source. */
#include "report/views/views.h"

#include "base/provider.h"
#include "base/units.h"
#include "os/path.h"

static osc_texts providers_of(const osc_view *view)
{
    const osc_timeline *t = view->timeline;
    osc_intern seen = {.arena = view->scratch};
    osc_texts providers = {0};
    for (uint32_t p = 0; p < t->places.len; p++) {
        const char *name = osc_place_provider(t, p);
        if (*name && osc_intern_add(&seen, osc_str_of(name)) == providers.len)
            OSC_PUSH(view->scratch, providers, name);
    }
    return providers;
}

/* The loading or initialization of all sessions, or NaN if none has it. */
static double total_ns(const osc_trace *trace, osc_event_kind kind)
{
    double sum = NAN;
    for (size_t i = 0; i < trace->sessions.len; i++) {
        const osc_session *session = &trace->sessions.at[i];
        double ns = kind == OSC_EVENT_LOAD ? session->load_ns : session->init_ns;
        sum = isnan(ns) ? sum : fmax(sum, 0) + ns;
    }
    return sum;
}

static bool is_of_browser(const osc_trace *trace)
{
    for (size_t i = 0; i < trace->sessions.len; i++)
        if (!trace->sessions.at[i].part.in_browser)
            return false;
    return true;
}

static void note_replays(const osc_view *view, const osc_texts *providers)
{
    bool has_device = false;
    for (size_t i = 0; i < providers->len; i++)
        has_device |= osc_provider_is_asynchronous(providers->at[i]);
    size_t empty = 0;
    for (size_t r = 0; has_device && r < view->timeline->runs.len; r++)
        empty += !view->timeline->runs.at[r].node_count;
    if (empty && !osc_trace_is_of_nsight(view->timeline->trace))
        osc_report_note(view->report,
                        "No nodes were recorded in %s, which probably replayed a captured graph, "
                        "such as a CUDA graph. The nodes shown are those of the other runs.",
                        osc_show_many(empty, "run").text);
}

static void note_structure(const osc_view *view, const osc_texts *providers)
{
    const osc_timeline *t = view->timeline;
    osc_report *report = view->report;
    for (size_t i = 0; i < t->trace->sessions.len; i++)
        if (t->trace->sessions.at[i].capped)
            osc_report_note(
                report,
                "%s reached ONNX Runtime's cap of 1,000,000 events; all later ones were "
                "dropped.",
                t->trace->sessions.at[i].file);
    if (t->strays.node_count && t->runs.len)
        osc_report_note(report, "%s outside any finished run %s.",
                        osc_show_many(t->strays.node_count, "node event").text,
                        t->strays.selected ? "counted too" : "left out; --select all counts them");
    for (size_t p = 0; p < t->phases.len; p++)
        if (t->phases.at[p].failed)
            osc_report_note(report, "%s failed part of the way%s.",
                            osc_show_many(t->phases.at[p].runs, "run").text,
                            t->phases.at[p].selected_runs ? "" : ", and did not count");
    if (t->guessed_nodes)
        osc_report_note(report,
                        "%s ran on pool threads while several runs were in flight: totals over all "
                        "runs are right, but each run's part is a guess.",
                        osc_show_many(t->guessed_nodes, "node event").text);
    double run_ns = view->tally->run_ns.mean * (double)view->tally->runs;
    if (!t->strays.selected && osc_tally_whole_ns(view->tally) > 1.02 * run_ns)
        osc_report_note(report,
                        "Nodes ran in parallel, so their times add up to more than the runs.");
    if (t->runs.len && !t->places.len && !is_of_browser(t->trace) &&
        !osc_trace_is_of_nsight(t->trace))
        osc_report_note(report, "The runs hold no node events: the graph may be empty, or replayed "
                                "as a whole by a device.");
    else
        note_replays(view, providers);
    for (size_t i = 0; i < providers->len && !(view->tally->total.device_ns > 0); i++) {
        if (osc_provider_is_asynchronous(providers->at[i])) {
            osc_report_note(
                report,
                "There are no device events, so %s node times are the host's: launching "
                "work, and waiting for earlier nodes' work. So it is not judged which kernels are "
                "slow or bound by memory, nor what time a finding on those nodes has at stake.",
                osc_provider_label(view->scratch, providers->at[i]));
            break;
        }
    }
}

void osc_view_trace(const osc_view *view)
{
    const osc_timeline *t = view->timeline;
    const osc_trace *trace = t->trace;
    osc_texts providers = providers_of(view);
    size_t records = 0;
    for (size_t i = 0; i < trace->sessions.len; i++)
        records += trace->sessions.at[i].records;
    osc_table *record = osc_report_record(view->report, "trace");
    osc_record_add(record, "runs", osc_count(t->runs.len));
    osc_record_add(record, "selected_runs", osc_count(t->selected_runs));
    osc_record_add(record, "warmup_runs", osc_count(t->warmup_runs));
    osc_record_add(record, "providers", osc_list(&providers));
    osc_record_add(record, "complete", osc_flag(osc_trace_is_complete(trace)));
    osc_record_add(record, "outside_us", osc_time(view->tally->outside_ns));
    osc_record_add(record, "device_us",
                   osc_time(view->tally->total.device_ns > 0 ? view->tally->total.device_ns : NAN));
    osc_record_add(record, "events", osc_count(records));
    osc_record_add(record, "sessions", osc_count(trace->sessions.len));
    osc_record_add(
        record, "threads",
        osc_count(trace->sessions.len ? osc_session_threads(&trace->sessions.at[0]) : NAN));
    osc_record_add(record, "load_us", osc_time(total_ns(trace, OSC_EVENT_LOAD)));
    osc_record_add(record, "init_us", osc_time(total_ns(trace, OSC_EVENT_INIT)));
    osc_report_notes(view->report, &trace->notes);
    note_structure(view, &providers);
}

/* What the headline's figures are of. */
static const char *headline_name(const osc_view *view)
{
    const osc_trace *trace = view->timeline->trace;
    const char *label = osc_trace_label(trace, view->facts->scopes.at[0].label);
    size_t models = trace->labels.keys.len;
    if (label)
        return label;
    if (models > 1)
        return osc_arena_printf(view->scratch, "%zu models", models);
    return trace->sessions.len > 1
               ? osc_arena_printf(view->scratch, "%zu profiles", trace->sessions.len)
               : osc_basename(trace->sessions.at[0].file);
}

static void add_headline(const osc_view *view)
{
    const osc_timeline *t = view->timeline;
    if (osc_view_has_several_models(view)) {
        osc_view_application_headline(view, is_of_browser(t->trace) ? " in the browser"
                                                                    : ", profiler on");
        return;
    }
    const char *name = headline_name(view);
    const osc_steps *steps = &view->facts->scopes.at[0].steps;
    const osc_tally main = steps->tally;
    osc_view of_main = *view;
    of_main.tally = &main;
    const char *largest = osc_view_largest_part(
        &of_main, steps->phase ? OSC_OF_PHASE(steps->run->phase) : OSC_ALL_SELECTED);
    if (osc_trace_is_of_nsight(t->trace)) {
        double calls = 0, device_ns = view->tally->total.device_ns;
        for (size_t s = 0; s < t->trace->subjects.len; s++)
            calls += view->tally->kernels[s].calls;
        if (!t->runs.len) {
            osc_report_headline(view->report, "%s: %s of device time in %s; no runs are marked",
                                name, osc_show_time(device_ns).text,
                                osc_show_many((size_t)fmin(calls, 1e18), "call").text);
            return;
        }
        if (main.runs)
            largest =
                osc_arena_printf(view->scratch, "; %s of device time a run",
                                 osc_show_time(main.total.device_ns / (double)main.runs).text);
    }
    if (!t->runs.len) {
        osc_report_headline(view->report, "%s: no finished run%s", name, largest);
        return;
    }
    if (osc_timeline_is_scattered(t, OSC_NONE)) {
        const osc_summary *all = &view->tally->run_ns;
        osc_report_headline(view->report, "%s: %s to %s a run over %s, profiler on (median %s)%s",
                            name, osc_show_time(all->min).text, osc_show_time(all->max).text,
                            osc_show_many(t->ranked_phases.len, "shape").text,
                            osc_show_time(all->median).text,
                            osc_view_largest_part(view, OSC_ALL_SELECTED));
        return;
    }
    const osc_phase *phase = &t->phases.at[t->ranked_phases.len ? t->ranked_phases.at[0] : 0];
    const char *label = osc_trace_label(t->trace, phase->label), *own = phase->name;
    if (label && osc_starts(own, label) && (!own[strlen(label)] || own[strlen(label)] == ' '))
        own += strlen(label) + (own[strlen(label)] == ' ');
    const char *kind = *own && (t->ranked_phases.len > 1 || !osc_starts(own, "shape"))
                           ? osc_arena_printf(view->scratch, "%s ", own)
                           : "";
    bool cold = steps->cold;
    const char *how = ", profiler on";
    if (is_of_browser(t->trace)) {
        how = " in the browser";
        largest = t->trace->program_uses.len ? "" : "; no WebGPU work was seen";
    }
    if (main.runs == 1)
        osc_report_headline(view->report, "%s: one %s%srun of %s%s%s", name, cold ? "cold " : "",
                            kind, osc_show_time(main.run_ns.median).text, how, largest);
    else
        osc_report_headline(view->report, "%s: %s a %s%srun%s (median of %s)%s", name,
                            osc_show_time(main.run_ns.median).text, cold ? "cold " : "", kind, how,
                            osc_show_count((double)main.runs).text, largest);
}

static void add_lines(const osc_view *view, double first_ns)
{
    const osc_timeline *t = view->timeline;
    const osc_trace *trace = t->trace;
    const osc_summary *run_ns = &view->tally->run_ns;
    osc_texts providers = providers_of(view);
    osc_buf line = {.arena = view->scratch};
    for (size_t i = 0; i < providers.len; i++)
        osc_buf_join(&line, " + ", osc_provider_label(view->scratch, providers.at[i]));
    double threads = osc_session_threads(&trace->sessions.at[0]);
    for (size_t i = 1; i < trace->sessions.len && trace->labels.keys.len; i++)
        threads = osc_session_threads(&trace->sessions.at[i]) == threads ? threads : NAN;
    if (!isnan(threads))
        osc_buf_join(&line, ", ", osc_show_many((size_t)threads, "intra-op thread").text);
    double load_ns = total_ns(trace, OSC_EVENT_LOAD), init_ns = total_ns(trace, OSC_EVENT_INIT);
    load_ns = isnan(load_ns) ? init_ns : load_ns + fmax(init_ns, 0);
    if (!isnan(load_ns))
        osc_buf_printf(&line, "%sloaded in %s", line.len ? ", " : "", osc_show_time(load_ns).text);
    if (line.len)
        osc_report_line(view->report, "Session", "%s", osc_buf_string(&line));
    if (t->runs.len < 2)
        return;
    line.len = 0;
    bool alike = t->ranked_phases.len == 1 ||
                 (!osc_view_has_several_models(view) && osc_timeline_is_scattered(t, OSC_NONE));
    osc_buf_printf(&line, "%s of %s counted%s; the first took %s",
                   osc_show_count((double)t->selected_runs).text,
                   osc_show_count((double)t->runs.len).text,
                   t->overlapping_runs ? ", several at a time" : "", osc_show_time(first_ns).text);
    if (alike && !isnan(run_ns->p90))
        osc_buf_printf(&line, "; p90 %s", osc_show_time(run_ns->p90).text);
    if (alike && !isnan(run_ns->p99))
        osc_buf_printf(&line, ", p99 %s", osc_show_time(run_ns->p99).text);
    osc_report_line(view->report, "Runs", "%s", osc_buf_string(&line));
}

void osc_view_trace_latency(const osc_view *view)
{
    const osc_timeline *t = view->timeline;
    double first_ns = t->runs.len ? (double)osc_run_in_order(t, 0)->dur_ns : NAN;
    osc_table *record = osc_view_latency_record(view->report, true, first_ns, &view->tally->run_ns);
    osc_record_add(record, "mixed_phases", osc_flag(t->ranked_phases.len > 1));
    if (!t->trace->sessions.len) {
        if (!t->trace->log.file)
            osc_report_headline(view->report, "No run of ONNX Runtime was captured");
        return;
    }
    add_headline(view);
    add_lines(view, first_ns);
}

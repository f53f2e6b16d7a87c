/* Latency from runs with the profiler off, and what the profiler added. */
#include "report/views/views.h"

#include "base/units.h"
#include "os/path.h"
#include "report/views/steadiness.h"

/* Beyond this, the median's interval is worth a warning. */
#define NOISY_SPREAD 0.03

osc_table *osc_view_latency_record(osc_report *report, bool profiled, double first_ns,
                                   const osc_summary *run_ns)
{
    osc_table *record = osc_report_record(report, "latency");
    osc_record_add(record, "profiled", osc_flag(profiled));
    osc_record_add(record, "samples", osc_count(run_ns->count));
    osc_record_add(record, "first_us", osc_time(first_ns));
    osc_record_add(record, "median_us", osc_time(run_ns->median));
    osc_record_add(record, "median_low_us", osc_time(run_ns->median_low));
    osc_record_add(record, "median_high_us", osc_time(run_ns->median_high));
    osc_record_add(record, "p90_us", osc_time(run_ns->p90));
    osc_record_add(record, "p99_us", osc_time(run_ns->p99));
    osc_record_add(record, "min_us", osc_time(run_ns->min));
    osc_record_add(record, "mean_us", osc_time(run_ns->mean));
    osc_record_add(record, "max_us", osc_time(run_ns->max));
    return record;
}

void osc_view_audio(osc_report *report, const osc_workload *workload, const char *doing, double ns)
{
    double factor = osc_real_time_factor(workload, ns);
    if (isnan(factor))
        return;
    osc_report_line(report, "Audio", "real-time factor %s: %s %s %s of sound at %s Hz",
                    osc_show_factor(factor).text, doing,
                    workload->audio_is_output ? "makes" : "takes in",
                    osc_show_time(workload->audio_s * OSC_SECOND).text,
                    osc_show_count((double)workload->sample_rate).text);
}

static void add_workload(osc_table *record, const osc_workload *workload, double runs_per_s,
                         double run_ns)
{
    bool has_audio = workload->audio_s > 0;
    osc_record_add(record, "items", osc_number(workload->items));
    osc_record_add(record, "items_per_s", osc_number(workload->items * runs_per_s));
    osc_record_add(record, "audio_s", osc_number(has_audio ? workload->audio_s : NAN));
    osc_record_add(record, "sample_rate",
                   osc_count(has_audio ? (double)workload->sample_rate : NAN));
    osc_record_add(record, "real_time_factor", osc_number(osc_real_time_factor(workload, run_ns)));
}

/* What a headline starts with where a run has several items. */
static const char *items_lead(osc_arena *arena, const osc_workload *workload, double runs_per_s)
{
    return workload->is_batched
               ? osc_arena_printf(arena, "%s items a second in batches of %s, at ",
                                  osc_show_number(workload->items * runs_per_s).text,
                                  osc_show_count(workload->items).text)
               : "";
}

void osc_view_measured(const osc_view *view, const char *model_path, const osc_latency *latency,
                       const osc_workload *workload)
{
    osc_report *report = view->report;
    const osc_summary *run_ns = &latency->run_ns;
    double per_second = (double)run_ns->count * OSC_SECOND / (double)latency->wall_ns;
    double cores = (double)latency->cpu_ns / (double)latency->wall_ns;
    double peak_bytes = latency->peak_bytes < 0 ? NAN : (double)latency->peak_bytes;
    osc_table *record = osc_view_latency_record(report, false, (double)latency->first_ns, run_ns);
    osc_record_add(record, "load_us", osc_time(latency->load_ns));
    osc_record_add(record, "warmup_runs", osc_count(latency->warmup_runs));
    osc_record_add(record, "concurrency", osc_count(latency->concurrency));
    osc_record_add(record, "runs_per_s", osc_number(per_second));
    osc_record_add(record, "cpu_cores", osc_number(cores));
    osc_record_add(record, "peak_memory_bytes", osc_bytes(peak_bytes));
    add_workload(record, workload, per_second, run_ns->median);

    double spread = osc_latency_spread(run_ns);
    osc_report_headline(
        report, "%s: %s%s a %s%s (%s%s)%s", osc_basename(model_path),
        items_lead(view->scratch, workload, per_second), osc_show_time(run_ns->median).text,
        latency->pass_runs > 1 ? "request" : "run",
        latency->concurrency > 1 ? osc_arena_printf(view->scratch, " with %lld at a time",
                                                    (long long)latency->concurrency)
                                 : "",
        latency->pass_runs > 1
            ? osc_arena_printf(
                  view->scratch, "mean of %lld requests, timed %s", (long long)latency->pass_runs,
                  osc_show_many(run_ns->count / (size_t)latency->pass_runs, "time").text)
            : osc_arena_printf(view->scratch, "median of %s",
                               osc_show_count((double)run_ns->count).text),
        isnan(spread)
            ? ""
            : osc_arena_printf(view->scratch, ", +-%s", osc_show_share(fmax(spread, 0.001)).text),
        osc_view_largest_op(view));
    osc_buf line = {.arena = view->scratch};
    osc_buf_printf(&line, "load %s, first run %s, fastest %s",
                   osc_show_time((double)latency->load_ns).text,
                   osc_show_time((double)latency->first_ns).text, osc_show_time(run_ns->min).text);
    if (!isnan(run_ns->p90))
        osc_buf_printf(&line, ", p90 %s", osc_show_time(run_ns->p90).text);
    if (!isnan(run_ns->p99))
        osc_buf_printf(&line, ", p99 %s", osc_show_time(run_ns->p99).text);
    osc_report_line(report, "Latency", "%s", osc_buf_string(&line));
    osc_report_line(report, "Rate", "%s runs a second, CPU use %.0f%% of one core, peak memory %s",
                    osc_show_number(per_second).text, cores * 100, osc_show_bytes(peak_bytes).text);
    osc_view_audio(report, workload, latency->pass_runs > 1 ? "a request" : "a run",
                   run_ns->median);
    osc_view_profiler_cost(report, view->tally, run_ns->median);

    if (spread > NOISY_SPREAD)
        osc_report_note(
            report,
            "The median is uncertain: its 95%% interval is %s to %s. A quieter machine or "
            "a longer --time narrows it.",
            osc_show_time(run_ns->median_low).text, osc_show_time(run_ns->median_high).text);
    osc_view_steadiness(report, view->facts->live);
    if (latency->hit_sample_limit)
        osc_report_note(report, "Measuring stopped at the limit of %s.",
                        osc_show_many(run_ns->count, "run").text);
}

/* Each note says what was seen, and then the likely cause. */
#include "report/views/steadiness.h"

#include "base/units.h"
#include "experiment/comparison.h"

/* Two processes on a quiet machine differ by a few percent. */
#define LEAST_DRIFT 0.1
/* A run on the CPU keeps one thread busy from start to end, so it uses a whole core or more. */
#define WHOLE_CORE 0.85
/* A shorter measurement spans too few of the scheduler's turns to tell. */
#define LEAST_JUDGED_NS (100 * OSC_MS)
enum { LEAST_RUNS_IN_THIRD = 5 };

/* The part of the difference between the two passes that the profiler cannot have caused. */
static double drift_ns(const osc_tally *tally, double unprofiled_ns)
{
    double added_ns = tally->run_ns.median - unprofiled_ns;
    double rest_ns = added_ns < 0       ? added_ns
                     : tally->corrected ? fmax(added_ns - osc_tally_most_profiler_ns(tally), 0)
                                        : 0;
    return fabs(rest_ns) > LEAST_DRIFT * unprofiled_ns ? rest_ns : 0;
}

static const char *cost_text(osc_arena *arena, const osc_tally *tally, double unprofiled_ns)
{
    double ratio = tally->run_ns.median / unprofiled_ns, drift = drift_ns(tally, unprofiled_ns);
    if (drift < 0)
        return "which is less: the machine's speed is drifting";
    if (ratio <= 1.02)
        return "a cost lost in the noise";
    const char *more = ratio >= 2 ? osc_arena_printf(arena, "%.1f times as long", ratio)
                                  : osc_arena_printf(arena, "%.0f%% more", 100 * (ratio - 1));
    return drift > 0 ? osc_arena_printf(arena,
                                        "%s, but it costs %s at most: the machine's speed is "
                                        "drifting",
                                        more, osc_show_time(osc_tally_most_profiler_ns(tally)).text)
                     : more;
}

void osc_view_profiler_cost(osc_report *report, const osc_tally *tally, double unprofiled_ns)
{
    double profiled_ns = tally->run_ns.median, added_ns = profiled_ns - unprofiled_ns;
    osc_table *record = osc_report_record(report, "profiler");
    osc_record_add(record, "median_us", osc_time(profiled_ns));
    osc_record_add(record, "overhead_us", osc_time(added_ns));
    osc_record_add(record, "overhead", osc_share(added_ns / unprofiled_ns));
    osc_record_add(record, "floor_us", osc_time(tally->corrected ? tally->floor_ns : NAN));
    osc_record_add(record, "drift_us",
                   osc_time(tally->runs ? drift_ns(tally, unprofiled_ns) : NAN));
    if (tally->runs)
        osc_report_line(
            report, "Profiler", "%s a run with it on, %s; %s", osc_show_time(profiled_ns).text,
            cost_text(&report->arena, tally, unprofiled_ns),
            tally->corrected ? "estimates allow for it" : "times below are as recorded");
}

/* Of the first (0) or the last (2) third of the timed runs. The count is 0 if there are too few. */
static osc_summary third_of(osc_arena *arena, const osc_latency *latency, int64_t third)
{
    osc_ints times = {0};
    int64_t count = (int64_t)latency->run_ns.count;
    for (size_t i = 0; count && i < latency->drawn.len; i++) {
        int64_t index = latency->drawn.at[i].number - 1 - latency->warmup_runs;
        if (index >= 0 && index * 3 / count == third)
            OSC_PUSH(arena, times, latency->drawn.at[i].ns);
    }
    return osc_summarise(times.at, times.len < LEAST_RUNS_IN_THIRD ? 0 : times.len);
}

static void note_changed_speed(osc_report *report, const osc_latency *latency)
{
    /* The requests of a mix differ in size. */
    if (latency->pass_runs > 1)
        return;
    osc_summary early = third_of(&report->arena, latency, 0),
                late = third_of(&report->arena, latency, 2);
    if (late.median_low > early.median_high * (1 + LEAST_DRIFT) ||
        early.median_low > late.median_high * (1 + LEAST_DRIFT))
        osc_report_note(report,
                        "The speed changed during the measurement: a run took %s in its first "
                        "third, and %s in its last. The machine's load or clock may be drifting, "
                        "which `ortscope compare` cancels by taking turns.",
                        osc_show_time(early.median).text, osc_show_time(late.median).text);
}

static const char *cause_of_waiting(osc_arena *arena, const osc_live *live)
{
    if (live->machine.quota_cpus < 1)
        return osc_arena_printf(arena, "A cgroup quota allows only %s of a core; raise it",
                                osc_show_share(live->machine.quota_cpus).text);
    if (live->latency->other_cores >= OSC_BUSY_CORES / 2)
        return osc_arena_printf(arena,
                                "They shared their core with other processes, which used %.1f "
                                "cores; measure again when those are idle",
                                live->latency->other_cores);
    return "The core is probably shared with another process, container or virtual machine, unless "
           "the model waits for a disk or a lock; measure again on a core of its own";
}

void osc_view_steadiness(osc_report *report, const osc_live *live)
{
    const osc_latency *latency = live->latency;
    double cores = (double)latency->cpu_ns / (double)latency->wall_ns;
    if (!live->on_device && latency->wall_ns >= LEAST_JUDGED_NS && cores < WHOLE_CORE)
        osc_report_note(report,
                        "The runs had a core for only %.0f%% of their time, so on a core of their "
                        "own the rate could be %.1f times as high. %s.",
                        100 * cores, 1 / fmax(cores, 0.001),
                        cause_of_waiting(&report->arena, live));
    else if (latency->other_cores >= OSC_BUSY_CORES)
        osc_report_note(report,
                        "Other processes kept %.1f cores busy during the measurement, which can "
                        "slow both the runs and what the machine seems able to do.",
                        latency->other_cores);
    note_changed_speed(report, latency);
}

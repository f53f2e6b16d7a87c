/* What is blamed on the machine, on scripted timings. */
#include "unit.h"

#include "base/units.h"
#include "report/views/steadiness.h"

/* A run takes 10 ms unprofiled, and the trace shows 5 us of the profiler's at each node. */
static bool blames_drift(double nodes, double profiled_ms)
{
    osc_report report = {0};
    osc_tally tally = {.runs = 10,
                       .total.calls = 10 * nodes,
                       .run_ns.median = profiled_ms * OSC_MS,
                       .corrected = true,
                       .floor_ns = 1500,
                       .gap_ns = 3500};
    osc_view_profiler_cost(&report, &tally, 10 * OSC_MS);
    bool blames = strstr(report.lines.at[0].text, "drifting") != NULL;
    osc_report_close(&report);
    return blames;
}

void test_drift_is_not_the_profilers_cost(void **state)
{
    assert_true(blames_drift(30, 14));
    assert_true(blames_drift(30, 8));
    assert_false(blames_drift(30, 10.5));
    assert_false(blames_drift(1000, 16));
    assert_true(blames_drift(1000, 40));
}

/* Of 90 runs, the first half take 10 ms. NULL words ask whether there is no note. */
static bool has_note(osc_live live, osc_latency latency, int64_t late_ms, const char *words)
{
    enum { RUNS = 90 };
    osc_report report = {0};
    latency.wall_ns = 1000 * OSC_MS;
    latency.run_ns.count = RUNS;
    for (int64_t i = 0; i < RUNS; i++)
        OSC_PUSH(&report.arena, latency.drawn,
                 (osc_timed_run){i + 1, (i < RUNS / 2 ? 10 : late_ms) * OSC_MS});
    live.latency = &latency;
    osc_view_steadiness(&report, &live);
    bool has =
        words ? report.notes.len == 1 && strstr(report.notes.at[0], words) : !report.notes.len;
    osc_report_close(&report);
    return has;
}

void test_a_shared_core_and_a_change_of_speed_are_named(void **state)
{
    osc_live cpu = {.machine.quota_cpus = NAN}, limited = {.machine.quota_cpus = 0.5},
             device = {.on_device = true};
    osc_latency whole = {.cpu_ns = 990 * OSC_MS}, half = {.cpu_ns = 470 * OSC_MS},
                crowded = {.cpu_ns = 470 * OSC_MS, .other_cores = 0.53};
    assert_true(has_note(cpu, whole, 10, NULL));
    assert_true(has_note(cpu, whole, 14, "10.0 ms in its first third, and 14.0 ms in its last"));
    assert_true(has_note(cpu, half, 10, "only 47%"));
    assert_true(has_note(cpu, crowded, 10, "shared their core"));
    assert_true(has_note(limited, half, 10, "quota"));
    assert_true(has_note(device, half, 10, NULL));
}

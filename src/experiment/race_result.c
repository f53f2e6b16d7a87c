/* Verdicts, and the stopping rule. */
#include "experiment/race_result.h"

/* Asking after every process gives luck many chances. Stopping early only at a much stricter
 * level leaves the usual interval nearly true (Haybittle 1971; Peto et al. 1976). */
#define STOPPING_CONFIDENCE 0.998
enum { LEAST_TO_STOP = 5 };

osc_verdict osc_judge(osc_interval ratio, double margin)
{
    if (ratio.low > 1 && ratio.value > 1 + margin)
        return OSC_SLOWER;
    if (ratio.high < 1 && ratio.value < 1 - margin)
        return OSC_FASTER;
    return ratio.low >= 1 - margin && ratio.high <= 1 + margin ? OSC_SAME : OSC_UNSURE;
}

const char *osc_verdict_name(osc_verdict verdict)
{
    return (const char *[]){"unsure", "baseline", "same", "slower", "faster", "failed"}[verdict];
}

osc_race_result osc_result_per_item(osc_race_result run, double items, double baseline_items,
                                    double margin)
{
    osc_race_result item = {.time_ns = osc_interval_times(run.time_ns, 1 / items),
                            .ratio = osc_interval_times(run.ratio, baseline_items / items),
                            .verdict = run.verdict};
    if (items != baseline_items && run.verdict != OSC_FAILED)
        item.verdict = osc_judge(item.ratio, margin);
    return item;
}

const char *osc_goal_name(osc_goal goal)
{
    return (const char *[]){"latency", "throughput", "load", "memory"}[goal];
}

bool osc_is_settled(osc_numbers log_ratios, double margin, double threshold)
{
    if (log_ratios.len < LEAST_TO_STOP)
        return false;
    osc_interval ratio = osc_interval_exp(osc_trimmed_mean(log_ratios, STOPPING_CONFIDENCE));
    return (isnan(margin) || osc_judge(ratio, margin) != OSC_UNSURE) &&
           (ratio.low > threshold || ratio.high < threshold);
}

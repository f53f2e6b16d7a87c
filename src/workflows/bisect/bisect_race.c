/* Prepares and races candidates, for every stage. */
#include "workflows/bisect/stages.h"

/* The most for each variant but the baseline, unless --time or --runs is given. A clear race ends
 * much sooner; 20 s gave minilm only four processes on a busy machine, too few to see a loss of
 * 10%. */
#define VERDICT_NS (60 * OSC_SECOND)
#define STEP_NS (20 * OSC_SECOND)
#define SCREEN_NS (2 * OSC_SECOND)

osc_status osc_bisect_prepare(osc_bisect_result *b, const osc_run_request *run, const char *label,
                              const osc_candidate *baseline, osc_candidate **out, osc_error *err)
{
    OSC_TRY(osc_candidates_add(b->workspace, &b->candidates, run, label, out, err));
    osc_status status = osc_candidate_prepare(b->workspace, *out, baseline, &b->notes, err);
    const char *own = (*out)->row.inputs, *theirs = baseline ? baseline->row.inputs : NULL;
    if (status == OSC_OK && own && theirs && !osc_same(own, theirs))
        status = OSC_FAIL(err, OSC_RUNTIME,
                          "%s refuses the inputs that %s takes; give real ones with --inputs",
                          label, baseline->row.variant.label);
    return osc_candidate_record_failure(*out, status, err);
}

osc_status osc_bisect_race(osc_bisect_result *b, osc_candidate **list, size_t count,
                           double threshold, bool screening, osc_error *err)
{
    osc_race_rules rules = {.schedule = b->request->run.schedule,
                            .margin = b->request->margin,
                            .threshold = threshold,
                            .threshold_only = threshold > 0,
                            .screening = screening};
    int64_t each_ns = screening ? SCREEN_NS : threshold > 0 ? STEP_NS : VERDICT_NS;
    if (!rules.schedule.time_ns && !rules.schedule.runs)
        rules.schedule.time_ns = each_ns * (int64_t)(screening ? count : count - 1);
    double other_cores;
    OSC_TRY(osc_candidates_race(b->workspace, (osc_candidates){.at = list, .len = count}, &rules,
                                &other_cores, err));
    b->other_cores = fmax(b->other_cores, other_cores);
    return OSC_OK;
}

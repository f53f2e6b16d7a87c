/* Traces and saved reports as candidates. They could not take turns, which limits what they show.
 */
#ifndef OSC_WORKFLOWS_COMPARE_EARLIER_H
#define OSC_WORKFLOWS_COMPARE_EARLIER_H

#include "workflows/compare/compare.h"

/* Whether `path` is a model or a model's folder, and so is to be run. */
osc_status osc_is_model(const char *path, bool *out, osc_error *err);

static inline bool osc_is_earlier(const osc_candidate *candidate)
{
    return candidate->row.source != OSC_FROM_MODEL;
}

/* Reads the candidate's file. Of several phases it takes the baseline's, which may be itself. */
osc_status osc_earlier_read(osc_workspace *workspace, const osc_compare_request *request,
                            osc_candidate *candidate, const osc_candidate *baseline,
                            osc_texts *notes, osc_error *err);

/* Sets the results of a candidate, where it or the baseline is an earlier result. */
osc_status osc_earlier_compare(osc_workspace *workspace, double margin, osc_candidate *candidate,
                               const osc_candidate *baseline, osc_texts *notes, osc_error *err);

/* Notes each difference in how the two were measured that the user did not ask for. */
void osc_earlier_check(osc_workspace *workspace, const osc_candidate *candidate,
                       const osc_candidate *baseline, osc_texts *notes);

#endif

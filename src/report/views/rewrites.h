/* The report of `optimize`. */
#ifndef OSC_REPORT_VIEWS_REWRITES_H
#define OSC_REPORT_VIEWS_REWRITES_H

#include "model/inputs/sample.h"
#include "report/views/comparison.h"

/* One rewrite, against the model as those before it left it. */
typedef struct {
    const char *name, *reason;
    size_t matches, declined;
    bool kept;
    osc_agreement agreement;
    osc_standing standings[OSC_METRICS];
} osc_attempt;

typedef struct {
    const char *in, *out, *version;
    osc_texts conditions;    /* the user's flags for how it runs, each as " --flag value" */
    const char *ops_library; /* NULL if the output needs none */
    OSC_ARRAY(osc_attempt) attempts;
    const osc_samples *samples;
    int64_t context; /* of a decoder's timing, or 0 */
    bool is_timed;
    osc_compared rows[2]; /* the original and the output */
    double margin, other_cores;
} osc_optimized;

void osc_view_optimized(osc_report *report, const osc_screen *screen, const osc_optimized *result);

#endif

/* Where the time of a captured program went: to each of its models, or outside ONNX Runtime. */
#ifndef OSC_TRACE_TIMELINE_APPLICATION_H
#define OSC_TRACE_TIMELINE_APPLICATION_H

#include "trace/timeline/timeline.h"

/* The sessions with one label. */
typedef struct {
    uint32_t label;
    const char *path; /* NULL if it is unknown, or if its sessions differ in it */
    size_t runs, sessions;
    double time_ns;           /* a moment with several runs is divided equally among them */
    double sum_ns, warmup_ns; /* of its runs, each in full */
    double median_ns;         /* of its selected runs */
    double unprofiled_ns;     /* the median before the window, of its first session that has one */
} osc_model_time;

/* It covers every run, warm-up too, unless a range of them was selected. */
typedef struct {
    osc_model_time *models; /* for each label */
    osc_ids ranked;         /* the labels that have runs, most time first */
    /* Each moment from the start of the first run to the end of the last is in one of these. */
    double doing_ns[OSC_DOINGS];
    double overlap_ns; /* in which several runs were in flight */
} osc_application;

/* `arena` remembers a failure. */
osc_application osc_find_application(osc_arena *arena, const osc_timeline *timeline);

/* What shares are shares of: the time that the program would also have taken unrecorded. */
static inline double osc_application_ns(const osc_application *application)
{
    const double *ns = application->doing_ns;
    return ns[OSC_DOING_RUN] + ns[OSC_DOING_UNPROFILED] + ns[OSC_DOING_LOAD] +
           ns[OSC_DOING_OUTSIDE];
}

#endif

/* The WebGPU programs of a browser capture, summed over the runs of each session. */
#ifndef OSC_TRACE_TIMELINE_PROGRAMS_H
#define OSC_TRACE_TIMELINE_PROGRAMS_H

#include "trace/timeline/timeline.h"

/* A healthy decoder compiles in its prefill and in its first two steps. */
enum { OSC_SETTLING_RUNS = 3 };

typedef struct {
    const char *name;
    uint32_t session;
    size_t runs; /* of its session */
    double dispatches, pipelines;
    size_t late_runs; /* those after settling that made a pipeline for it */
    size_t last_run;  /* the last that did, from 1 */
} osc_shader_program;

typedef struct {
    OSC_ARRAY(osc_shader_program) all;      /* most pipelines first, then most dispatches */
    double *run_dispatches, *run_pipelines; /* of each run */
} osc_programs;

/* `arena` remembers a failure, after which the arrays may be NULL. */
osc_programs osc_sum_programs(osc_arena *arena, const osc_timeline *timeline);

#endif

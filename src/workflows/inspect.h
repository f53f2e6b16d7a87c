/* What a live model can tell beyond its times: the graph that ORT made of it, and the results of
 * small experiments on this machine. */
#ifndef OSC_WORKFLOWS_INSPECT_H
#define OSC_WORKFLOWS_INSPECT_H

#include "runtime/client.h"
#include "workflows/study.h"

typedef struct {
    osc_workspace *workspace;
    osc_runtime runtime;
    const osc_setup *setup;
    const osc_feeds *feeds; /* NULL if single runs are not what is measured, and so no trial is */
    const osc_options *options;
} osc_specimen;

/* Has a worker save the optimized graph, and adds that and its log to the study. Where ORT cannot
 * save it, the study goes on without, and `notes` says so. */
osc_status osc_inspect_graph(const osc_specimen *model, osc_study *study, osc_texts *notes,
                             osc_error *err);

/* Measures the machine, and tries the cure of each fault that is suspected. `live` must have its
 * latency and threads. */
osc_status osc_inspect_machine(const osc_specimen *model, const osc_study *study, osc_live *live,
                               osc_error *err);

/* The `model`, `runtime` and `machine` records, and their line. */
void osc_describe_runtime(osc_report *report, const osc_client *client, const char *model_path,
                          const osc_live *live);

#endif

/* What a live model can tell beyond its times: the graph that ORT made of it, and the results of
 * small experiments on this machine. */
#ifndef OSC_EXPERIMENT_INSPECT_H
#define OSC_EXPERIMENT_INSPECT_H

#include "experiment/analysis.h"
#include "experiment/request.h"
#include "runtime/client.h"

typedef struct {
    osc_workspace *workspace;
    osc_runtime runtime;
    const osc_setup *setup;
    const osc_feeds *feeds; /* NULL if single runs are not what is measured, and so no trial is */
    const osc_request_mix *mix; /* optional */
    const osc_run_request *run;
} osc_live_model;

/* The runtime in which a model ran. */
typedef struct {
    osc_runtime runtime;
    const char *version;
    osc_binding binding;
    bool replays_graph, shares_caches;
} osc_used_runtime;

static inline osc_used_runtime osc_used_runtime_of(const osc_client *client)
{
    return (osc_used_runtime){.runtime = client->runtime,
                              .version = client->version,
                              .binding = client->opened.binding,
                              .replays_graph = client->opened.replays_graph,
                              .shares_caches = client->opened.shares_caches};
}

/* Has a worker save the optimized graph, and adds that and its log to the analysis. Where ORT
 * cannot save it, the analysis goes on without, and `notes` says so. */
osc_status osc_inspect_graph(const osc_live_model *model, osc_analysis *analysis, osc_texts *notes,
                             osc_error *err);

/* Measures the machine, and tries the cure of each fault that is suspected. `live` must have its
 * latency and threads. */
osc_status osc_inspect_machine(const osc_live_model *model, const osc_analysis *analysis,
                               osc_live *live, osc_error *err);

#endif

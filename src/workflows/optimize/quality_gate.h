/* Holds every draft to the limits of --quality, on requests that nothing else may see. */
#ifndef OSC_WORKFLOWS_OPTIMIZE_QUALITY_GATE_H
#define OSC_WORKFLOWS_OPTIMIZE_QUALITY_GATE_H

#include "experiment/quality/meter.h"

/* All zeros is no gate. No two requests of its lists are equal, and each list is spread evenly over
 * the data, as is any start of it. */
typedef struct {
    osc_workspace *workspace;
    osc_meter *meter;
    osc_ids calibration, search; /* for the quantizer; the same if there are only two requests */
    osc_ids held_out;
} osc_quality_gate;

/* Close the gate whether or not this succeeds. */
osc_status osc_quality_gate_open(osc_quality_gate *gate, osc_workspace *workspace,
                                 const osc_run_request *original, const osc_quality_limits *limits,
                                 osc_error *err);
void osc_quality_gate_close(osc_quality_gate *gate);

/* On the held-out requests, or for an exact model on a few of them. */
osc_status osc_quality_gate_measure(osc_quality_gate *gate, osc_runtime runtime,
                                    const osc_setup *setup, bool is_exact, osc_quality *out,
                                    osc_error *err);

/* Whether other requests are very likely to meet the limits too; and if not, why, as a clause. */
bool osc_has_margin(const osc_quality *quality);
const char *osc_miss_of_margin(osc_arena *arena, const osc_quality *quality);

/* 1 is about a whole limit. What a limit amounts to is an estimate, which is taken from `scale` so
 * that it is the same throughout a search. */
double osc_loss_in_limits(const osc_quality *quality, const osc_quality *scale);

/* The time for one stage of the work: `usual_ns`, or a share of what a deadline leaves if that is
 * less. */
double osc_stage_budget_ns(const osc_workspace *workspace, int64_t usual_ns, double share);

/* How long the subject takes to be measured on one of these requests, the original included unless
 * its outputs are kept. */
osc_status osc_time_of_request(osc_subject *subject, osc_measuring measuring, double *ns,
                               osc_error *err);

/* As many of the first requests as fit into a budget, but at least `least`. */
osc_ids osc_requests_within(osc_ids requests, double request_ns, double budget_ns, size_t least);

#endif

/* Looks up the rules behind the findings. */
#ifndef OSC_WORKFLOWS_EXPLAIN_EXPLAIN_H
#define OSC_WORKFLOWS_EXPLAIN_EXPLAIN_H

#include "diagnose/rules/rules.h"
#include "runtime/workspace.h"

typedef enum { OSC_LIST_RULES, OSC_EXPLAIN_ALL_RULES, OSC_EXPLAIN_ONE_RULE } osc_explain_scope;

typedef struct {
    osc_explain_scope scope;
    const char *rule_id; /* for OSC_EXPLAIN_ONE_RULE */
} osc_explain_request;

typedef struct {
    osc_explain_scope scope;
    osc_ids rules; /* indices into `osc_rules`, in the order of their ids */
} osc_explain_result;

/* The result lives in the workspace. */
osc_status osc_explain(osc_workspace *workspace, const osc_explain_request *request,
                       osc_explain_result *result, osc_error *err);

#endif

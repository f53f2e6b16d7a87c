/* A log in which a model did not load, or a run failed. */
#include "diagnose/rules/context.h"

#include "base/printable.h"

enum { MOST_QUOTED_BYTES = 400 };

/* A provider's library that did not load is the matter of provider-not-used. */
static bool is_about_missing_provider(const osc_diagnosis *c, const osc_log_entry *error)
{
    return c->log->missing_providers.len && strstr(error->detail, "onnxruntime_providers_");
}

static const char *say_error(osc_diagnosis *c, const osc_log_entry *error)
{
    size_t len = osc_length_at_most(error->detail, MOST_QUOTED_BYTES);
    const char *words =
        osc_say(c, "%.*s%s", (int)len, error->detail, error->detail[len] ? "..." : "");
    return osc_printable(c->arena, words, false);
}

static bool speaks_of_load(const osc_log_entry *error)
{
    return osc_mentions(error->detail, "initialization load create INVALID_GRAPH INVALID_PROTOBUF "
                                       "NO_SUCHFILE NOT_IMPLEMENTED");
}

/* A call that fails gives a status, such as "INVALID_ARGUMENT : ...". ONNX Runtime also logs errors
 * after which it goes on, as when it cannot pin a thread. */
static bool is_failure(const osc_log_entry *error)
{
    size_t status_len = strspn(error->detail, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_");
    return *error->op || speaks_of_load(error) ||
           (status_len && osc_starts(error->detail + status_len, " : "));
}

static void raise_error(osc_diagnosis *c, size_t index)
{
    const osc_log_entry *error = &c->log->errors.at[index];
    bool in_run = *error->op, has_recovered = index < c->log->errors_before_load;
    bool in_load = !in_run && (c->log->unfinished_loads || speaks_of_load(error));
    bool has_failed = in_load || is_failure(error);
    osc_finding_draft draft = {
        .least = !has_failed                ? OSC_INFO
                 : has_recovered && !in_run ? OSC_MEDIUM
                                            : OSC_HIGH,
        .message = osc_say(c, "%s%s: %s",
                           in_run    ? "A run failed"
                           : in_load ? "The model failed to load"
                                     : "ONNX Runtime reported an error",
                           has_recovered && has_failed ? ", before a later session loaded" : "",
                           say_error(c, error)),
        .remedy = osc_manual_remedy("fix-error"),
        .fix = osc_say(c,
                       "Mend that first. To see whether it also happens outside your "
                       "program:\nortscope profile %s%s",
                       osc_say_operand(c), in_run ? " --inputs INPUTS.npz" : ""),
    };
    osc_name_once(c, &draft.ops, error->op);
    osc_name_once(c, &draft.nodes, error->node);
    osc_raise(c, &draft);
}

/* Later errors mostly repeat the first, but a failure that no load has followed matters most. */
static size_t gravest_error(const osc_diagnosis *c)
{
    const osc_log *log = c->log;
    size_t first = log->errors.len;
    for (size_t i = 0; i < log->errors.len; i++) {
        size_t index = (log->errors_before_load + i) % log->errors.len;
        if (is_about_missing_provider(c, &log->errors.at[index]))
            continue;
        if (is_failure(&log->errors.at[index]))
            return index;
        first = first < log->errors.len ? first : index;
    }
    return first;
}

static void check(osc_diagnosis *c)
{
    const osc_log *log = c->log;
    size_t index = gravest_error(c);
    if (index < log->errors.len) {
        raise_error(c, index);
        return;
    }
    if (!log->unfinished_loads || c->timeline->runs.len)
        return;
    osc_finding_draft draft = {
        .least = OSC_MEDIUM,
        .message = "A session began to load, and the log never says that it was ready: the load "
                   "failed, or the log is cut short.",
        .remedy = osc_manual_remedy("fix-error"),
        .fix = osc_say(c, "Load the model by itself to see any error:\nortscope profile %s",
                       osc_say_operand(c)),
    };
    osc_raise(c, &draft);
}

const osc_rule osc_rule_logged_failure = {
    .id = "logged-failure",
    .summary = "The log shows that a model did not load, or that a run failed.",
    .evidence = "A log holds an error from ONNX Runtime, or a session that began to load and never "
                "finished.",
    .stake =
        "None is measured. The severity is high. It is medium if a later session did load, or if "
        "the log gives no error. An error that stopped neither a load nor a run is only info.",
    .advice = "Fix the error first. `ortscope profile` shows whether it also happens outside your "
              "program.",
    .check = check,
};

/* A compiling provider got the graph in pieces. */
#include "diagnose/rules/context.h"

#include "base/provider.h"
#include "diagnose/groups.h"

static void check(osc_diagnosis *c)
{
    osc_finding_draft draft = {0};
    size_t count = 0;
    const char *provider = "The provider";
    osc_texts pending = {0};
    OSC_EACH_STEP (c->steps, step) {
        if (!osc_is_partition(c->timeline, step->place)) {
            if (count && osc_step_is_cpu_work(step))
                OSC_PUSH(c->arena, pending, step->op);
            continue;
        }
        count++;
        provider = osc_provider_label(c->arena, step->provider);
        OSC_PUSH(c->arena, draft.nodes, step->name);
        for (; pending.len; pending.len--)
            osc_name_once(c, &draft.ops, pending.at[pending.len - 1]);
    }
    if (!c->steps->count)
        count = osc_logged_partitions(c->log);
    if (count < 2)
        return;
    for (size_t i = 0; !c->steps->count && i < c->log->placements.len; i++)
        if (osc_same_provider(c->log->placements.at[i].detail, "CPU"))
            osc_name_once(c, &draft.ops, c->log->placements.at[i].op);
        else
            provider = osc_provider_label(c->arena, c->log->placements.at[i].detail);
    draft.least = draft.ops.len ? OSC_MEDIUM : OSC_INFO;
    draft.message = osc_say(
        c,
        "%s runs the graph as %zu partitions%s. Each is launched and waited for by itself, and "
        "nothing is fused across them.",
        provider, count,
        draft.ops.len ? osc_say(c, ", cut apart by %s on the CPU", osc_say_list(c, &draft.ops))
                      : "");
    draft.remedy = osc_manual_remedy("replace-operators");
    draft.fix = "Replace the operators between them with ones that the provider supports, and fix "
                "the free dimensions:\n"
                "options.add_free_dimension_override_by_name(\"batch_size\", 1)";
    osc_raise(c, &draft);
}

const osc_rule osc_rule_graph_partitions = {
    .id = "graph-partitions",
    .summary = "A provider that compiles the graph (TensorRT, CoreML, OpenVINO, DirectML) had to "
               "cut it into several parts.",
    .evidence = "One run has two or more compiled partitions, or a log lists that many.",
    .stake = "Not measured. The severity is medium if CPU work lies between the partitions, since "
             "every run then makes a round trip to the host.",
    .advice = "Remove the unsupported operators that cut the graph, and give its free dimensions "
              "fixed sizes. With many small partitions, the CPU alone may be faster.",
    .each_model = true,
    .check = check,
};

/* ortscope explain: what a finding means. `explain all` is also docs/rules.md. */
#include "workflows/commands.h"

#include "base/sort.h"

static bool comes_first(const void *context, uint32_t a, uint32_t b)
{
    (void)context;
    return strcmp(osc_rules[a]->id, osc_rules[b]->id) < 0;
}

static void describe(osc_report *report, const osc_rule *rule, bool with_heading)
{
    if (with_heading) {
        osc_report_line(report, NULL, "%s", rule->id);
        osc_report_line(report, "What", "%s", rule->summary);
    } else {
        osc_report_headline(report, "%s: %s", rule->id, rule->summary);
    }
    osc_report_line(report, "Evidence", "%s", rule->evidence);
    osc_report_line(report, "At stake", "%s", rule->stake);
    osc_report_line(report, "Fix", "%s", rule->advice);
}

osc_status osc_command_explain(const osc_options *options, osc_workspace *workspace,
                               osc_report *report, osc_error *err)
{
    const char *wanted = options->operands.len ? options->operands.at[0] : NULL;
    bool all = wanted && osc_same(wanted, "all");
    osc_ids order = {0};
    for (uint32_t i = 0; i < osc_rule_count; i++)
        if (!wanted || all || osc_same(wanted, osc_rules[i]->id))
            OSC_PUSH(&workspace->arena, order, i);
    osc_sort_ids(&workspace->arena, &order, comes_first, NULL);
    OSC_TRY(osc_arena_status(&workspace->arena, err));
    if (!order.len)
        return OSC_FAIL(err, OSC_USAGE, "there is no rule \"%s\"; `ortscope explain` lists them",
                        wanted);

    osc_report_headline(report,
                        all ? "Rules" : "The rules; `ortscope explain RULE` has more on one");
    osc_table *data = osc_report_data(report, "rules", "rule,summary,evidence,at_stake,fix", true);
    osc_table *screen = wanted ? NULL : osc_report_screen(report, "Rule,Finds");
    for (size_t i = 0; i < order.len; i++) {
        const osc_rule *rule = osc_rules[order.at[i]];
        OSC_CELLS(data, osc_text(rule->id), osc_text(rule->summary), osc_text(rule->evidence),
                  osc_text(rule->stake), osc_text(rule->advice));
        OSC_CELLS(screen, osc_text(rule->id), osc_text(rule->summary));
        if (wanted)
            describe(report, rule, all);
    }
    return OSC_OK;
}

/* The report of `explain`. That of `explain all` is also docs/rules.md. */
#include "report/views/commands.h"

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

void osc_view_explain(osc_report *report, const osc_explain_result *result)
{
    bool in_full = result->scope != OSC_LIST_RULES, all = result->scope == OSC_EXPLAIN_ALL_RULES;
    report->has_only_our_words = true;
    osc_report_headline(report,
                        all ? "Rules" : "The rules; `ortscope explain RULE` has more on one");
    if (all)
        osc_report_line(
            report, "How to read this",
            "Each rule looks for one cause of slowness. Evidence says when the rule reports a "
            "finding, whose severity is info, medium or high. At stake is the time that a fix "
            "can gain at most. In a live run, ortscope runs the model itself. A trace is a profile "
            "that exists already, and a capture is one that ortscope recorded in your program.");
    osc_table *data = osc_report_data(report, "rules", "rule,summary,evidence,at_stake,fix", true);
    osc_table *screen = in_full ? NULL : osc_report_screen(report, "Rule,Finds");
    for (size_t i = 0; i < result->rules.len; i++) {
        const osc_rule *rule = osc_rules[result->rules.at[i]];
        OSC_CELLS(data, osc_text(rule->id), osc_text(rule->summary), osc_text(rule->evidence),
                  osc_text(rule->stake), osc_text(rule->advice));
        OSC_CELLS(screen, osc_text(rule->id), osc_text(rule->summary));
        if (in_full)
            describe(report, rule, all);
    }
}

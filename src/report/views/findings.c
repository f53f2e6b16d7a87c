/* The findings: all of them as data, and the gravest on the screen. */
#include "report/views/views.h"

#include "base/units.h"

enum { USUAL_CALLOUTS = 2, CALLOUTS_OF_MODELS = 3 };
#define LARGE_SHARE 0.2
#define LARGE_SHARE_OF_GENERATION 0.1

static const char *const severities[] = {"", "info", "medium", "high"};
static const char *const remedy_kinds[] = {[OSC_REMEDY_MANUAL] = "manual",
                                           [OSC_REMEDY_SETTING] = "setting",
                                           [OSC_REMEDY_REWRITE] = "rewrite"};

static void add_callout(const osc_view *view, const osc_finding *finding)
{
    osc_buf title = {.arena = view->scratch};
    osc_buf_printf(&title, "[%s] %s", severities[finding->severity], finding->rule->id);
    if (finding->phase)
        osc_buf_printf(&title, " in %s", finding->phase);
    if (finding->session && view->timeline->trace->labels.keys.len > 1 &&
        !(finding->phase && osc_starts(finding->phase, finding->session)))
        osc_buf_printf(&title, " %s %s", finding->phase ? "of" : "in", finding->session);
    if (!isnan(finding->at_stake_ns))
        osc_buf_printf(&title, ": %s at stake, %s of a run",
                       osc_show_time(finding->at_stake_ns).text,
                       osc_show_share(finding->share).text);
    if (!isnan(finding->generation_share))
        osc_buf_printf(&title, ", %s of the generation",
                       osc_show_share(finding->generation_share).text);
    if (!isnan(finding->program_share))
        osc_buf_printf(&title, ", %s of the total", osc_show_share(finding->program_share).text);
    osc_report_callout(view->report, (osc_callout){.title = osc_buf_string(&title),
                                                   .message = finding->message,
                                                   .fix = finding->fix,
                                                   .is_finding = true});
}

/* It takes no room from the faults, and does not repeat a command that one of them gives. */
static void add_offer(const osc_view *view, const osc_finding *finding)
{
    const char *command = strrchr(finding->fix, '\n');
    for (size_t i = 0; command && i < view->report->callouts.len; i++)
        if (osc_ends(view->report->callouts.at[i].fix, command))
            return;
    add_callout(view, finding);
}

/* The default screen spells out alarms; an info finding only if it is large, and either there is
 * no alarm or it is a cause of a generation's time. */
static bool deserves_callout(const osc_view *view, const osc_finding *finding, osc_severity worst)
{
    return view->screen->by || finding->severity > OSC_INFO ||
           (worst == OSC_INFO && finding->share >= LARGE_SHARE) ||
           finding->generation_share >= LARGE_SHARE_OF_GENERATION;
}

/* The same fault in another phase of its model would only repeat the words. */
static bool repeats(const osc_findings *findings, const osc_ids *shown, const osc_finding *finding)
{
    for (size_t i = 0; finding->phase && i < shown->len; i++) {
        const osc_finding *other = &findings->at[shown->at[i]];
        if (other->rule == finding->rule && other->session == finding->session)
            return true;
    }
    return false;
}

/* Names a finding that has no callout, unless its rule has been named for its model. */
static void add_mention(const osc_view *view, osc_intern *named, osc_buf *rest,
                        const osc_finding *finding)
{
    const char *name = finding->rule->id;
    if (finding->session && osc_view_has_several_models(view))
        name = osc_arena_printf(view->scratch, "%s in %s", name, finding->session);
    size_t known = named->keys.len;
    if (osc_intern_add(named, osc_str_of(name)) == known)
        osc_buf_printf(rest, "%s%s (%s)", rest->len ? ", " : "", name,
                       severities[finding->severity]);
}

/* The gravest first. The phases of a generation differ so much in length that a share of one of
 * them says little, so there the measured findings keep their order. */
static osc_ids order_on_screen(osc_arena *arena, const osc_findings *findings)
{
    osc_ids order = {0};
    for (uint32_t i = 0; i < findings->len; i++)
        if (!isnan(findings->at[i].generation_share))
            OSC_PUSH(arena, order, i);
    for (osc_severity severity = OSC_HIGH; severity >= OSC_INFO; severity--)
        for (uint32_t i = 0; i < findings->len; i++)
            if (findings->at[i].severity == severity && isnan(findings->at[i].generation_share))
                OSC_PUSH(arena, order, i);
    return order;
}

void osc_view_findings(const osc_view *view, const osc_findings *findings)
{
    osc_report *report = view->report;
    osc_table *data =
        osc_report_data(report, "findings",
                        "rule,severity,message,ops,nodes,at_stake_us,share,phase,fix,session,"
                        "remedy.kind,remedy.name,remedy.applies",
                        osc_screen_in_csv(view->screen, OSC_BY_FINDING));
    for (size_t i = 0; i < findings->len; i++) {
        const osc_finding *f = &findings->at[i];
        OSC_CELLS(data, osc_text(f->rule->id), osc_text(severities[f->severity]),
                  osc_text(f->message), osc_list(&f->ops), osc_list(&f->nodes),
                  osc_time(f->at_stake_ns), osc_share(f->share), osc_text(f->phase),
                  osc_text(f->fix), osc_text(f->session));
        OSC_CELLS(data, osc_text(remedy_kinds[f->remedy.kind]), osc_text(f->remedy.name),
                  f->remedy.applies == OSC_NOT_JUDGED ? osc_blank()
                                                      : osc_flag(f->remedy.applies == OSC_APPLIES));
    }

    size_t room =
        osc_screen_rows(view->screen, OSC_BY_FINDING,
                        osc_view_has_several_models(view) ? CALLOUTS_OF_MODELS : USUAL_CALLOUTS);
    if (!room)
        return;
    osc_severity worst = osc_worst_severity(findings);
    osc_buf rest = {.arena = view->scratch};
    osc_intern named = {.arena = view->scratch};
    osc_ids order = order_on_screen(view->scratch, findings), shown = {0};
    for (size_t i = 0; i < order.len; i++) {
        const osc_finding *f = &findings->at[order.at[i]];
        if (!view->screen->by && (f->rule->is_offer || repeats(findings, &shown, f)))
            continue;
        if (report->callouts.len < room && deserves_callout(view, f, worst)) {
            add_callout(view, f);
            OSC_PUSH(view->scratch, shown, order.at[i]);
        } else {
            add_mention(view, &named, &rest, f);
        }
    }
    if (report->callouts.len && rest.len)
        osc_report_line(report, "Findings", "also %s; see --by finding", osc_buf_string(&rest));
    else if (rest.len)
        osc_report_line(report, "Findings", "no alarm; %s: see --by finding",
                        osc_buf_string(&rest));
    else if (osc_trace_has_qnn(view->timeline->trace))
        osc_report_line(report, "Findings",
                        "not judged, since the rules do not cover QNN's profile");
    else if (!findings->len && !osc_trace_is_of_nsight(view->timeline->trace))
        osc_report_line(report, "Findings", "none");
    for (size_t i = 0; !view->screen->by && i < findings->len; i++)
        if (findings->at[i].rule->is_offer)
            add_offer(view, &findings->at[i]);
}

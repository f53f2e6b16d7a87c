/* The report of `runtimes`: one row for each build. */
#include "report/views/commands.h"

#include "base/provider.h"
#include "base/units.h"

static osc_texts labels_of(osc_arena *arena, const osc_texts *providers)
{
    osc_texts labels = {0};
    for (size_t i = 0; i < providers->len; i++)
        OSC_PUSH(arena, labels, osc_provider_label(arena, providers->at[i]));
    return labels;
}

static void add_builds(osc_report *report, const osc_runtimes_result *result)
{
    osc_table *data = osc_report_data(
        report, "runtimes", "version,origin,path,preferred,providers,failed_providers,error", true);
    osc_table *screen =
        osc_report_screen(report, "Release,From,Providers that load,Listed but failing,Library");
    bool one_loaded = false;
    for (size_t i = 0; i < result->builds.len; i++) {
        const osc_checked_runtime *build = &result->builds.at[i];
        osc_texts working = labels_of(&report->arena, &build->working_providers);
        osc_texts failing = labels_of(&report->arena, &build->failing_providers);
        OSC_CELLS(data, osc_text(build->version), osc_text(build->runtime.origin),
                  osc_text(build->runtime.path), osc_flag(!build->error && !one_loaded),
                  osc_list(&build->working_providers), osc_list(&build->failing_providers),
                  osc_text(build->error));
        OSC_CELLS(screen, osc_text(build->version), osc_text(build->runtime.origin),
                  build->error ? osc_text("does not load") : osc_list(&working), osc_list(&failing),
                  osc_text(build->runtime.path));
        one_loaded |= !build->error;
        for (size_t k = 0; k < build->reasons.len; k++)
            if (!k || !osc_same(build->reasons.at[k], build->reasons.at[k - 1]))
                osc_report_note(report, "%s.", build->reasons.at[k]);
    }
}

void osc_view_runtimes(osc_report *report, const osc_runtimes_result *result)
{
    add_builds(report, result);
    osc_shown builds = osc_show_many(result->builds.len, "ONNX Runtime build");
    if (result->were_named)
        osc_report_headline(report, "%s, %zu ready to use with --ort", builds.text, result->usable);
    else if (result->usable)
        osc_report_headline(report, "%s found; the first that loads is the default", builds.text);
    else
        osc_report_headline(report, "No usable ONNX Runtime found; `ortscope runtimes install` "
                                    "fetches " OSC_PINNED_RELEASE);
}

/* Reads and analyses a trace. */
#include "experiment/analysis.h"

#include "io/file.h"
#include "io/protection.h"
#include "model/onnx/model.h"
#include "model/onnx/subnormal.h"
#include "trace/import/profile.h"
#include "trace/import/spool.h"

osc_status osc_analysis_open_model(osc_analysis *analysis, const char *path, bool to_run,
                                   osc_error *err)
{
    OSC_TRY(osc_model_open(path, &analysis->source, err));
    if (!analysis->source)
        return OSC_OK;
    OSC_TRY(osc_protection_check_outputs(err));
    osc_status status = osc_model_check_external_data(analysis->source, err);
    if (status == OSC_OK)
        analysis->facts.subnormal_shares =
            osc_model_subnormal_shares(&analysis->arena, analysis->source);
    return to_run ? status : OSC_OK;
}

bool osc_analysis_has_subnormals(const osc_analysis *analysis)
{
    for (size_t i = 0; analysis->facts.subnormal_shares && i < analysis->source->weights.len; i++)
        if (analysis->facts.subnormal_shares[i] >= OSC_NOTABLE_SUBNORMALS)
            return true;
    return false;
}

/* What a recording left behind when it was killed. */
static osc_status read_spool(osc_analysis *analysis, const char *spool,
                             const osc_import_options *how, osc_error *err)
{
    const char *folder;
    OSC_TRY(osc_folder_make_temporary(&analysis->arena, NULL, &folder, err));
    const char *path = osc_path_join(&analysis->arena, folder, "trace.json");
    osc_status status = osc_spool_merge(spool, &(osc_merge_options){.task = how->task}, path, err);
    if (status == OSC_OK)
        status = osc_import_profile(analysis->trace, path, how, err);
    osc_folder_remove(folder);
    return status;
}

osc_status osc_analysis_read(osc_analysis *analysis, const osc_workspace *workspace,
                             const char *path, osc_error *err)
{
    if (!analysis->trace && !(analysis->trace = osc_trace_create()))
        return OSC_FAIL_MEMORY(err);

    analysis->facts.task = workspace->task;
    bool is_spool = osc_is_spool(path);
    osc_import_options how = {.max_events = workspace->max_events,
                              .task = workspace->task,
                              .name = is_spool ? path : NULL};
    return is_spool ? read_spool(analysis, path, &how, err)
                    : osc_import_profile(analysis->trace, path, &how, err);
}

osc_status osc_analysis_read_all(osc_analysis *analysis, const osc_workspace *workspace,
                                 const osc_texts *paths, osc_error *err)
{
    for (size_t i = 0; i < paths->len; i++) {
        osc_task_progress(workspace->task, "reading %s", paths->at[i]);
        OSC_TRY(osc_analysis_read(analysis, workspace, paths->at[i], err));
    }
    return OSC_OK;
}

osc_status osc_analysis_gather(osc_analysis *analysis, const osc_selection *selection,
                               const osc_live *live, osc_error *err)
{
    OSC_TRY(osc_timeline_build(analysis->trace, selection, &analysis->timeline, err));
    osc_facts *facts = &analysis->facts;
    facts->timeline = analysis->timeline;
    facts->source = analysis->source;
    facts->optimized = analysis->optimized;
    facts->live = live;
    return osc_facts_gather(&analysis->arena, facts, err);
}

osc_status osc_analysis_diagnose(osc_analysis *analysis, const osc_selection *selection,
                                 const osc_live *live, osc_error *err)
{
    OSC_TRY(osc_analysis_gather(analysis, selection, live, err));
    return osc_analysis_check_rules(analysis, err);
}

osc_status osc_analysis_check_rules(osc_analysis *analysis, osc_error *err)
{
    analysis->findings = osc_diagnose(&analysis->arena, &analysis->facts);
    OSC_TRY(osc_task_check(analysis->facts.task, err));
    return osc_arena_status(&analysis->arena, err);
}

void osc_analysis_forget(osc_analysis *analysis)
{
    osc_timeline_close(analysis->timeline);
    osc_trace_close(analysis->trace);
    osc_model_close(analysis->optimized);
    *analysis = (osc_analysis){analysis->arena, analysis->source,
                               .facts.subnormal_shares = analysis->facts.subnormal_shares};
}

void osc_analysis_close(osc_analysis *analysis)
{
    osc_analysis_forget(analysis);
    osc_model_close(analysis->source);
    osc_arena_free(&analysis->arena);
    *analysis = (osc_analysis){0};
}

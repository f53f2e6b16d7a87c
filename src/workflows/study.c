/* Reads, analyses and shows a trace. */
#include "workflows/study.h"

#include "io/file.h"
#include "model/onnx/model.h"
#include "model/onnx/subnormal.h"
#include "trace/import/profile.h"
#include "trace/import/spool.h"

static osc_status protect_external_data(osc_study *study, const osc_options *options,
                                        osc_error *err)
{
    const osc_model *model = study->source;
    const char *outputs[] = {options->output, options->save_trace}, *last = "";
    for (size_t i = 0; i < model->weights.len; i++) {
        const char *file = model->weights.at[i].file;
        if (!file || osc_same(file, last))
            continue;
        const char *path = osc_arena_printf(&study->arena, "%s/%s",
                                            osc_folder_of(&study->arena, model->path), last = file);
        for (size_t o = 0; o < OSC_COUNT_OF(outputs); o++)
            if (outputs[o] && osc_is_same_file(path, outputs[o]))
                return OSC_FAIL(err, OSC_USAGE,
                                "%s holds the model's weights, and would be overwritten",
                                outputs[o]);
    }
    return OSC_OK;
}

osc_status osc_study_open_model(osc_study *study, const char *path, bool to_run,
                                const osc_options *options, osc_error *err)
{
    OSC_TRY(osc_model_open(path, &study->source, err));
    if (!study->source)
        return OSC_OK;
    OSC_TRY(protect_external_data(study, options, err));
    osc_status status = osc_model_check_external_data(study->source, err);
    if (status == OSC_OK)
        study->facts.subnormal_shares = osc_model_subnormal_shares(&study->arena, study->source);
    return to_run ? status : OSC_OK;
}

bool osc_study_has_subnormals(const osc_study *study)
{
    for (size_t i = 0; study->facts.subnormal_shares && i < study->source->weights.len; i++)
        if (study->facts.subnormal_shares[i] >= OSC_NOTABLE_SUBNORMALS)
            return true;
    return false;
}

/* What a recording left behind when it was killed. */
static osc_status read_spool(osc_study *study, const char *spool, const osc_import_options *how,
                             osc_error *err)
{
    const char *folder;
    OSC_TRY(osc_folder_make_temporary(&study->arena, NULL, &folder, err));
    const char *path = osc_arena_printf(&study->arena, "%s/trace.json", folder);
    osc_status status = osc_spool_merge(spool, &(osc_merge_options){.task = how->task}, path, err);
    if (status == OSC_OK)
        status = osc_import_profile(study->trace, path, how, err);
    osc_folder_remove(folder);
    return status;
}

osc_status osc_study_read(osc_study *study, const char *path, const osc_options *options,
                          const osc_task *task, osc_error *err)
{
    if (!study->trace && !(study->trace = osc_trace_create()))
        return OSC_FAIL_MEMORY(err);

    bool is_spool = osc_is_spool(path);
    osc_import_options how = {options->max_events, task, is_spool ? path : NULL};
    return is_spool ? read_spool(study, path, &how, err)
                    : osc_import_profile(study->trace, path, &how, err);
}

osc_status osc_study_gather(osc_study *study, const osc_selection *selection, const osc_live *live,
                            osc_error *err)
{
    OSC_TRY(osc_timeline_build(study->trace, selection, &study->timeline, err));
    osc_facts *facts = &study->facts;
    facts->timeline = study->timeline;
    facts->source = study->source;
    facts->optimized = study->optimized;
    facts->live = live;
    return osc_facts_gather(&study->arena, facts, err);
}

osc_status osc_study_analyse(osc_study *study, const osc_selection *selection, const osc_live *live,
                             osc_error *err)
{
    OSC_TRY(osc_study_gather(study, selection, live, err));
    study->findings = osc_diagnose(&study->arena, &study->facts);
    return osc_arena_status(&study->arena, err);
}

osc_view osc_study_view(osc_study *study, const osc_options *options, osc_report *report)
{
    return (osc_view){report,
                      &options->screen,
                      &study->facts,
                      study->timeline,
                      &study->facts.tally,
                      &study->arena,
                      NULL};
}

osc_status osc_study_add_views(const osc_study *study, const osc_view *view, osc_error *err)
{
    osc_view_trace(view);
    osc_view_log(view);
    osc_view_work(view);
    osc_view_graph(view);
    osc_view_memory(view);
    osc_view_findings(view, &study->findings);
    osc_view_search(view);
    osc_view_runs(view);
    osc_view_breakdowns(view);
    osc_view_kernels(view);
    osc_view_programs(view);
    osc_view_attention(view);
    osc_view_charts(view);
    return osc_arena_status(view->scratch, err);
}

void osc_study_forget(osc_study *study)
{
    osc_timeline_close(study->timeline);
    osc_trace_close(study->trace);
    osc_model_close(study->optimized);
    *study = (osc_study){study->arena, study->source,
                         .facts.subnormal_shares = study->facts.subnormal_shares};
}

void osc_study_close(osc_study *study)
{
    osc_study_forget(study);
    osc_model_close(study->source);
    osc_arena_free(&study->arena);
    *study = (osc_study){0};
}

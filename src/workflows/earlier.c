/* Reads earlier results, and says what weakens a comparison with them. */
#include "workflows/earlier.h"

#include "experiment/saved.h"
#include "io/file.h"
#include "trace/import/spool.h"

#define NOTE(...) \
    OSC_PUSH(&workspace->arena, *notes, osc_arena_printf(&workspace->arena, __VA_ARGS__))

osc_status osc_is_model(const char *path, bool *out, osc_error *err)
{
    *out = osc_is_folder(path) ? !osc_is_spool(path)
                               : osc_ends(path, ".onnx") || osc_ends(path, ".ort") ||
                                     osc_same(osc_basename(path), "genai_config.json");
    if (osc_is_folder(path) || osc_is_special(path) || osc_same(path, "-"))
        return OSC_OK;
    osc_str bytes;
    OSC_TRY(osc_file_map(path, *out ? 0 : INT32_MAX, &bytes, err));
    /* Every writer of ONNX starts with ir_version, which is field 1. */
    *out |= bytes.at && bytes.len > 2 && bytes.at[0] == 0x08;
    osc_file_unmap(bytes);
    return OSC_OK;
}

static osc_status read_trace(osc_workspace *workspace, osc_variant *v, const osc_variant *baseline,
                             osc_texts *notes, osc_error *err)
{
    osc_study *study = &v->study;
    const char *label = v->result.entrant.label;
    if (v->options.model)
        OSC_TRY(osc_study_open_model(study, v->options.model, false, &v->options, err));
    OSC_TRY(osc_study_read(study, v->result.path, &v->options, workspace->task, err));
    OSC_TRY(osc_study_gather(study, &v->options.selection, NULL, err));
    const char *phase = baseline->ledger.phase;
    bool is_named = phase && !osc_starts(phase, "shape ");
    const osc_scope *scope = osc_scope_named(&study->facts, is_named ? phase : NULL);
    v->ledger = osc_ledger_of_scope(&v->arena, &study->facts, scope);
    if (!(v->ledger.times_ns[OSC_WHOLE].value > 0))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: holds no whole run and no device time to compare; `ortscope report` "
                        "shows what it has",
                        v->result.path);
    for (size_t i = 0; i < study->trace->notes.len; i++)
        OSC_PUSH(&workspace->arena, *notes, study->trace->notes.at[i]);
    const osc_timeline *timeline = study->timeline;
    if (v->ledger.runs > 0 && scope->steps.run->phase < timeline->phases.len &&
        timeline->phases.at[scope->steps.run->phase].failed) {
        NOTE("What %s timed failed part of the way, so it says nothing of the speed.", label);
        v->ledger.times_ns[OSC_WHOLE].low = v->ledger.times_ns[OSC_WHOLE].high = NAN;
    }
    if (timeline->ranked_phases.len > 1 && v->ledger.phase)
        NOTE("%s has runs of several kinds, of which \"%s\" is compared; --select chooses others.",
             label, v->ledger.phase);
    return OSC_OK;
}

osc_status osc_earlier_read(osc_workspace *workspace, osc_variant *v, const osc_variant *baseline,
                            osc_texts *notes, osc_error *err)
{
    osc_compared *result = &v->result;
    bool is_report = false;
    osc_task_progress(workspace->task, "reading %s", result->path);
    if (osc_is_file(result->path) && !osc_is_special(result->path))
        OSC_TRY(osc_import_saved(&v->arena, result->path, &v->ledger, &is_report, err));
    if (!is_report)
        OSC_TRY(read_trace(workspace, v, baseline, notes, err));
    osc_ledger *ledger = &v->ledger;
    if (ledger->new_tokens)
        ledger->conditions[OSC_INPUTS] = osc_generation_text(
            &v->arena, ledger->batch, ledger->prompt_tokens, ledger->new_tokens);
    result->kind = is_report ? "report" : "trace";
    result->version = ledger->version;
    result->batch = ledger->batch;
    result->entrant.processes = 1;
    result->entrant.samples = (size_t)fmax(ledger->runs, 0);
    for (int m = 0; m < OSC_METRICS; m++)
        result->entrant.standings[m] = (osc_standing){ledger->times_ns[m], {1, 1, 1}, OSC_BASELINE};
    if (ledger->cold)
        NOTE("%s holds only a cold first run, which pays for allocation and tuning and says little "
             "of the steady speed; profile ten runs or more.",
             result->entrant.label);
    else if (ledger->runs == 1)
        NOTE("%s holds one run, which gives no interval; profile ten or more.",
             result->entrant.label);
    else if (ledger->runs == 0)
        NOTE("%s marks no runs, so its time is its total on the device; that compares only if both "
             "did the same amount of work.",
             result->entrant.label);
    if (ledger->mixed)
        NOTE("%s mixes runs of several kinds in one median; compare its trace, or save it with "
             "--select.",
             result->entrant.label);
    return osc_arena_status(&v->arena, err);
}

static osc_side side_of(const osc_variant *v, int metric)
{
    return (osc_side){osc_is_earlier(v) ? &v->ledger : NULL,
                      v->result.entrant.standings[metric].time_ns, v->result.entrant.processes};
}

static bool is_total(const osc_variant *v)
{
    return osc_is_earlier(v) && v->ledger.runs == 0 && v->ledger.kernels.len;
}

static double launches(const osc_ledger *ledger)
{
    double calls = 0;
    for (size_t i = 0; i < ledger->kernels.len; i++)
        calls += ledger->kernels.at[i].calls;
    return calls;
}

osc_status osc_earlier_stand(osc_workspace *workspace, osc_variant *v, const osc_variant *baseline,
                             osc_texts *notes, osc_error *err)
{
    const char *label = v->result.entrant.label;
    if (!v->result.batch != !baseline->result.batch)
        return OSC_FAIL(
            err, OSC_USAGE,
            "of %s and %s, one is a generation and the other is not; compare like with like",
            baseline->result.entrant.label, label);
    const char *first = baseline->result.entrant.label;
    if (is_total(v) != is_total(baseline))
        return OSC_FAIL(err, OSC_USAGE,
                        "%s marks no runs, so its total cannot be set against one run of %s; "
                        "record and export both in the same way",
                        is_total(v) ? label : first, is_total(v) ? first : label);
    if (is_total(v) && launches(&v->ledger) != launches(&baseline->ledger))
        NOTE("%s and %s launch different numbers of kernels and copies, %.0f against %.0f: either "
             "the kernels changed, or the amount of work did.",
             first, label, launches(&baseline->ledger), launches(&v->ledger));
    double margin = v->options.margin, net = NAN;
    for (int m = OSC_METRICS; m-- > 0;)
        v->result.entrant.standings[m] =
            osc_stand_apart(side_of(baseline, m), side_of(v, m), margin, &net);
    double ratio = v->result.entrant.standings[OSC_WHOLE].ratio.value;
    bool has_interval = !isnan(v->result.entrant.standings[OSC_WHOLE].ratio.low);
    const char *profiled = osc_is_earlier(v) && v->ledger.profiled ? label : first;
    if (has_interval && isnan(net))
        NOTE(
            "The profiler's own cost is too large a part of %s to be taken out, so the interval is "
            "wide. Comparing the models themselves avoids this.",
            profiled);
    else if (has_interval && fabs(net / ratio - 1) > margin / 2 &&
             (fabs(ratio - 1) > margin || fabs(net - 1) > margin))
        NOTE("The profiler's own cost is in the times of %s: without it the ratio is about %.2f, "
             "and the interval covers both. Comparing the models themselves avoids this.",
             profiled, net);
    v->result.agreement = OSC_NO_AGREEMENT;
    return OSC_OK;
}

void osc_earlier_check(osc_workspace *workspace, const osc_variant *v, const osc_variant *baseline,
                       osc_texts *notes)
{
    static const char *const names[] = {"CPUs", "numbers of threads", "input shapes"};
    osc_machine machine = osc_machine_detect("");
    const osc_variant *both[] = {baseline, v};
    bool is_live = !osc_is_earlier(v) && !osc_is_earlier(baseline), told = false;
    for (int c = is_live ? OSC_INPUTS : 0; c < OSC_CONDITIONS; c++) {
        const char *texts[2];
        for (int i = 0; i < 2; i++)
            texts[i] = c == OSC_CPU && !osc_is_earlier(both[i]) && *machine.cpu_name
                           ? machine.cpu_name
                           : both[i]->ledger.conditions[c];
        if (!texts[0] || !texts[1] || osc_same(texts[0], texts[1]) ||
            (is_live && v->options.dims.at != baseline->options.dims.at))
            continue;
        NOTE("%s and %s have different %s: %.200s against %.200s.", baseline->result.entrant.label,
             v->result.entrant.label, names[c], texts[0], texts[1]);
        told |= c == OSC_INPUTS;
    }
    if (!is_live && !told && v->result.changes.shapes)
        NOTE("%s and %s have different input shapes, so they did different work: %s.",
             v->result.entrant.label, baseline->result.entrant.label, v->result.changes.shapes);
}

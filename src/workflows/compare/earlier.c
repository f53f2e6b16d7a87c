/* Reads earlier results, and says what weakens a comparison with them. */
#include "workflows/compare/earlier.h"

#include "base/units.h"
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

static osc_status read_trace(osc_workspace *workspace, const osc_compare_request *request,
                             osc_candidate *candidate, const osc_candidate *baseline,
                             osc_texts *notes, osc_error *err)
{
    osc_analysis *analysis = &candidate->analysis;
    const char *label = candidate->row.variant.label;
    if (request->traced_model)
        OSC_TRY(osc_analysis_open_model(analysis, request->traced_model, false, err));
    OSC_TRY(osc_analysis_read(analysis, workspace, candidate->row.path, err));
    OSC_TRY(osc_analysis_gather(analysis, &request->selection, NULL, err));
    const char *phase = baseline->measurement.phase;
    bool is_named = phase && !osc_starts(phase, "shape ");
    const osc_scope *scope = osc_scope_named(&analysis->facts, is_named ? phase : NULL);
    candidate->measurement = osc_measurement_of_scope(&candidate->arena, &analysis->facts, scope);
    if (!(candidate->measurement.times_ns[OSC_WHOLE].value > 0))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: holds no whole run and no device time to compare; `ortscope report` "
                        "shows what it has",
                        candidate->row.path);
    for (size_t i = 0; i < analysis->trace->notes.len; i++)
        OSC_PUSH(&workspace->arena, *notes, analysis->trace->notes.at[i]);
    const osc_timeline *timeline = analysis->timeline;
    if (candidate->measurement.runs > 0 && scope->steps.run->phase < timeline->phases.len &&
        timeline->phases.at[scope->steps.run->phase].failed) {
        NOTE("What %s timed failed part of the way, so it says nothing of the speed.", label);
        candidate->measurement.times_ns[OSC_WHOLE].low =
            candidate->measurement.times_ns[OSC_WHOLE].high = NAN;
    }
    if (timeline->ranked_phases.len > 1 && candidate->measurement.phase)
        NOTE("%s has runs of several kinds, of which \"%s\" is compared; --select chooses others.",
             label, candidate->measurement.phase);
    return OSC_OK;
}

static void take_costs(const osc_measurement *saved, osc_comparison_row *row)
{
    row->workload = (osc_workload){.items = saved->items, .audio_s = saved->audio_s};
    row->variant.serving.items = saved->items;
    row->variant.costs = (osc_costs){.load_ns.value = {saved->load_ns, NAN, NAN},
                                     .peak_bytes.value = {saved->peak_bytes, NAN, NAN},
                                     .items_per_s = saved->items * saved->concurrency * OSC_SECOND /
                                                    saved->times_ns[OSC_WHOLE].value};
}

osc_status osc_earlier_read(osc_workspace *workspace, const osc_compare_request *request,
                            osc_candidate *candidate, const osc_candidate *baseline,
                            osc_texts *notes, osc_error *err)
{
    osc_comparison_row *result = &candidate->row;
    bool is_report = false;
    osc_task_progress(workspace->task, "reading %s", result->path);
    if (osc_is_file(result->path) && !osc_is_special(result->path))
        OSC_TRY(osc_import_saved(&candidate->arena, result->path, &candidate->measurement,
                                 &is_report, err));
    if (!is_report)
        OSC_TRY(read_trace(workspace, request, candidate, baseline, notes, err));
    osc_measurement *measurement = &candidate->measurement;
    if (measurement->new_tokens)
        measurement->conditions[OSC_INPUTS] =
            osc_generation_text(&candidate->arena, measurement->batch, measurement->prompt_tokens,
                                measurement->new_tokens);
    result->source = is_report ? OSC_FROM_REPORT : OSC_FROM_TRACE;
    result->version = measurement->version;
    result->batch = measurement->batch;
    result->variant.processes = 1;
    result->variant.samples = (size_t)fmax(measurement->runs, 0);
    for (int m = 0; m < OSC_METRICS; m++)
        result->variant.results[m] = (osc_race_result){
            .time_ns = measurement->times_ns[m], .ratio = {1, 1, 1}, .verdict = OSC_BASELINE};
    take_costs(measurement, result);
    if (measurement->cold)
        NOTE("%s holds only a cold first run, which pays for allocation and tuning and says little "
             "of the steady speed; profile ten runs or more.",
             result->variant.label);
    else if (measurement->runs == 1)
        NOTE("%s holds one run, which gives no interval; profile ten or more.",
             result->variant.label);
    else if (measurement->runs == 0)
        NOTE("%s marks no runs, so its time is its total on the device; that compares only if both "
             "did the same amount of work.",
             result->variant.label);
    if (measurement->mixed)
        NOTE("%s mixes runs of several kinds in one median; compare its trace, or save it with "
             "--select.",
             result->variant.label);
    return osc_arena_status(&candidate->arena, err);
}

static osc_measured_side side_of(const osc_candidate *candidate, int metric)
{
    return (osc_measured_side){.measurement =
                                   osc_is_earlier(candidate) ? &candidate->measurement : NULL,
                               .time_ns = candidate->row.variant.results[metric].time_ns,
                               .processes = candidate->row.variant.processes};
}

static bool is_total(const osc_candidate *candidate)
{
    return osc_is_earlier(candidate) && candidate->measurement.runs == 0 &&
           candidate->measurement.kernels.len;
}

static double launches(const osc_measurement *measurement)
{
    double calls = 0;
    for (size_t i = 0; i < measurement->kernels.len; i++)
        calls += measurement->kernels.at[i].calls;
    return calls;
}

osc_status osc_earlier_compare(osc_workspace *workspace, double margin, osc_candidate *candidate,
                               const osc_candidate *baseline, osc_texts *notes, osc_error *err)
{
    const char *label = candidate->row.variant.label;
    if (!candidate->row.batch != !baseline->row.batch)
        return OSC_FAIL(
            err, OSC_USAGE,
            "of %s and %s, one is a generation and the other is not; compare like with like",
            baseline->row.variant.label, label);
    const char *first = baseline->row.variant.label;
    if (is_total(candidate) != is_total(baseline))
        return OSC_FAIL(err, OSC_USAGE,
                        "%s marks no runs, so its total cannot be set against one run of %s; "
                        "record and export both in the same way",
                        is_total(candidate) ? label : first, is_total(candidate) ? first : label);
    if (is_total(candidate) &&
        launches(&candidate->measurement) != launches(&baseline->measurement))
        NOTE("%s and %s launch different numbers of kernels and copies, %.0f against %.0f: either "
             "the kernels changed, or the amount of work did.",
             first, label, launches(&baseline->measurement), launches(&candidate->measurement));
    double net = NAN, shift = 1;
    if (osc_is_earlier(baseline) && osc_is_earlier(candidate))
        shift =
            osc_shared_shift(&candidate->arena, &baseline->measurement, &candidate->measurement);
    for (int m = OSC_METRICS; m-- > 0;)
        candidate->row.variant.results[m] = osc_compare_measurements(
            side_of(baseline, m), side_of(candidate, m), margin, shift, &net);
    double ratio = candidate->row.variant.results[OSC_WHOLE].ratio.value;
    bool has_interval = !isnan(candidate->row.variant.results[OSC_WHOLE].ratio.low);
    const char *profiled =
        osc_is_earlier(candidate) && candidate->measurement.profiled ? label : first;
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
    if (has_interval && fabs(shift - 1) > margin)
        NOTE(
            "Most operators take %s%.2f times as long in %s on the same work, as they would if the "
            "machine's speed had changed. Without that shift the ratio is about %.2f, and the "
            "interval covers both. Comparing the models themselves avoids this.",
            shift >= OSC_MOST_SHIFT       ? "at least "
            : shift <= 1 / OSC_MOST_SHIFT ? "at most "
                                          : "",
            shift, label, ratio / shift);
    candidate->row.agreement = OSC_NO_AGREEMENT;
    return OSC_OK;
}

void osc_earlier_check(osc_workspace *workspace, const osc_candidate *candidate,
                       const osc_candidate *baseline, osc_texts *notes)
{
    static const char *const names[] = {"CPUs", "numbers of threads", "input shapes"};
    osc_machine machine = osc_machine_detect("");
    const osc_candidate *both[] = {baseline, candidate};
    bool is_live = !osc_is_earlier(candidate) && !osc_is_earlier(baseline), told = false;
    for (int c = is_live ? OSC_INPUTS : 0; c < OSC_CONDITIONS; c++) {
        const char *texts[2];
        for (int i = 0; i < 2; i++)
            texts[i] = c == OSC_CPU && !osc_is_earlier(both[i]) && *machine.cpu_name
                           ? machine.cpu_name
                           : both[i]->measurement.conditions[c];
        if (!texts[0] || !texts[1] || osc_same(texts[0], texts[1]) ||
            (is_live && candidate->run.inputs.dims.at != baseline->run.inputs.dims.at))
            continue;
        NOTE("%s and %s have different %s: %.200s against %.200s.", baseline->row.variant.label,
             candidate->row.variant.label, names[c], texts[0], texts[1]);
        told |= c == OSC_INPUTS;
    }
    if (!is_live && !told && candidate->row.changes.shapes)
        NOTE("%s and %s have different input shapes, so they did different work: %s.",
             candidate->row.variant.label, baseline->row.variant.label,
             candidate->row.changes.shapes);
}

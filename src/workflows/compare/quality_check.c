/* One meter serves all variants, which are loaded one at a time. */
#include "workflows/compare/quality_check.h"

#include "base/units.h"
#include "workflows/compare/earlier.h"

/* The requests of a sample. A language model gives many positions for each. */
enum { SAMPLED_REQUESTS = 32, SAMPLED_TEXTS = 8 };

osc_status osc_quality_check_start(osc_workspace *workspace, const osc_quality_limits *limits,
                                   osc_candidates all, osc_meter **meter, osc_error *err)
{
    *meter = NULL;
    if (!osc_quality_has_limits(limits))
        return OSC_OK;
    for (size_t i = 0; i < all.len; i++)
        if (osc_is_earlier(all.at[i]))
            return OSC_FAIL(err, OSC_USAGE,
                            "%s: holds no outputs, so --quality cannot judge it; name the model "
                            "itself",
                            all.at[i]->row.path);
    osc_task_progress(workspace->task, "loading %s", all.at[0]->row.variant.label);
    return osc_meter_open(workspace, &all.at[0]->run, limits, meter, err);
}

static osc_status measure(osc_workspace *workspace, osc_meter *meter, osc_candidate *candidate,
                          const osc_measuring *measuring, osc_variant_qualities *out,
                          osc_error *err)
{
    osc_arena *arena = &workspace->arena;
    osc_variant_quality result = {.label = candidate->row.variant.label};
    osc_subject *subject;
    OSC_TRY(osc_subject_open(meter, candidate->row.variant.runtime, &candidate->run.setup, &subject,
                             err));
    osc_status status = osc_subject_measure(subject, measuring, arena, &result.quality, err);
    osc_subject_close(subject);
    OSC_TRY(status);
    result.miss = osc_quality_miss(arena, &result.quality);
    for (size_t i = 0; i < result.quality.figures.len; i++)
        candidate->row.meets_quality |= !result.miss && !isnan(result.quality.figures.at[i].limit);
    return OSC_PUSH(arena, *out, result) ? OSC_OK : OSC_FAIL_MEMORY(err);
}

/* A sample is spread evenly over the requests. */
static osc_status measure_each(osc_workspace *workspace, osc_meter *meter, osc_candidates list,
                               size_t most, osc_variant_qualities *out, osc_error *err)
{
    osc_arena scratch = {0};
    osc_measuring measuring = {.keeps_reference = list.len > 1, .continues = true};
    size_t count = osc_meter_request_count(meter), taken = OSC_MIN(count, most);
    for (size_t i = 0; i < taken; i++)
        OSC_PUSH(&scratch, measuring.requests, (uint32_t)((uint64_t)i * count / taken));
    osc_status status = osc_arena_status(&scratch, err);
    for (size_t i = 0; status == OSC_OK && i < list.len; i++)
        status = measure(workspace, meter, list.at[i], &measuring, out, err);
    osc_arena_free(&scratch);
    return status;
}

static osc_status measure_sample(osc_workspace *workspace, const osc_candidate *baseline,
                                 osc_candidates list, osc_variant_qualities *out, osc_texts *notes,
                                 osc_error *err)
{
    osc_arena *arena = &workspace->arena;
    osc_meter *meter;
    OSC_TRY(osc_meter_open(workspace, &baseline->run, &(osc_quality_limits){0}, &meter, err));
    size_t count = osc_meter_request_count(meter);
    size_t most = osc_meter_is_of_language_model(meter) ? SAMPLED_TEXTS : SAMPLED_REQUESTS;
    osc_status status = measure_each(workspace, meter, list, most, out, err);
    osc_meter_close(meter);
    if (status == OSC_OK && count > most)
        OSC_PUSH(arena, *notes,
                 osc_arena_printf(arena,
                                  "Quality is of %zu of the %s; a limit, such as --quality snr=30, "
                                  "is checked on all.",
                                  most, osc_show_many(count, "request").text));
    return status;
}

osc_status osc_quality_check_finish(osc_workspace *workspace, osc_meter *meter, osc_candidates all,
                                    osc_variant_qualities *out, osc_texts *notes, osc_error *err)
{
    osc_arena *arena = &workspace->arena;
    const osc_candidate *baseline = all.at[0];
    osc_candidates list = {0};
    for (size_t i = 1; i < all.len; i++) {
        const osc_comparison_row *row = &all.at[i]->row;
        bool differs = row->agreement.verdict == OSC_OUTPUTS_DIFFER && !osc_is_earlier(all.at[i]);
        if (!row->variant.failure && (meter || differs))
            OSC_PUSH(arena, list, all.at[i]);
    }
    if (meter)
        return measure_each(workspace, meter, list, SIZE_MAX, out, err);
    if (!list.len || !baseline->run.inputs.data || osc_is_earlier(baseline))
        return OSC_OK;
    osc_status status = measure_sample(workspace, baseline, list, out, notes, err);
    if (status == OSC_OK || osc_is_fatal(status))
        return status;
    OSC_PUSH(arena, *notes, osc_arena_printf(arena, "Quality was not measured: %s", err->message));
    return OSC_OK;
}

/* The steps from the original to the output, and what became of each layer. */
#include "report/views/optimize_quality.h"

#include "base/units.h"
#include "report/views/comparison.h"
#include "report/views/quality.h"

/* With fewer requests, a mean says little about others. */
enum { ENOUGH_REQUESTS = 30 };

/* Of the figures that a metric's limit binds, the one that is nearest to it. */
static const osc_quality_figure *binding_figure(const osc_quality *quality,
                                                osc_quality_metric metric)
{
    const osc_quality_figure *binding = NULL;
    for (size_t i = 0; i < quality->figures.len; i++) {
        const osc_quality_figure *f = &quality->figures.at[i];
        if (f->metric == metric && !isnan(f->limit) &&
            (!binding || fabs(f->value - f->limit) < fabs(binding->value - binding->limit)))
            binding = f;
    }
    return binding;
}

static const char *figures_text(osc_arena *arena, const osc_quality *quality)
{
    osc_buf text = {.arena = arena};
    for (osc_quality_metric metric = 0; metric < OSC_QUALITY_METRICS; metric++) {
        const osc_quality_figure *figure = binding_figure(quality, metric);
        if (figure)
            osc_buf_printf(&text, "%s%s %s", text.len ? " and " : "",
                           osc_quality_metric_name(metric),
                           osc_quality_value_text(arena, metric, figure->value));
    }
    return osc_buf_string(&text);
}

const char *osc_quality_clause(osc_arena *arena, const osc_optimize_result *r)
{
    if (r->steps.len < 2)
        return "";
    return osc_arena_printf(arena, ", at %s",
                            figures_text(arena, &r->steps.at[r->steps.len - 1].quality));
}

static osc_interval speedup_of(const osc_optimize_step *step, osc_metric metric)
{
    return osc_interval_inverse(step->results[metric].ratio);
}

static osc_cell speedup_cell(osc_arena *arena, const osc_optimize_step *step, osc_metric metric)
{
    osc_interval speedup = speedup_of(step, metric);
    return isnan(speedup.value) ? osc_blank() : osc_text(osc_ratio_text(arena, speedup));
}

static void add_steps(osc_report *report, const osc_optimize_result *r, osc_metric metric)
{
    osc_arena *arena = &report->arena;
    osc_table *data = osc_report_data(
        report, "steps",
        "name,speedup,speedup_low,speedup_high,prefill_speedup,bytes,cosine,top1,snr,kl", false);
    osc_table *screen =
        r->steps.len < 2
            ? NULL
            : osc_report_screen(report, r->prompt_tokens
                                            ? "Step,Decode speed-up,Prefill speed-up,Size,Quality"
                                            : "Step,Speed-up,Size,Quality");
    for (size_t i = 0; i < r->steps.len; i++) {
        const osc_optimize_step *step = &r->steps.at[i];
        osc_interval speedup =
            i ? speedup_of(step, metric) : (osc_interval){.value = 1, .low = 1, .high = 1};
        OSC_CELLS(data, osc_text(step->label), osc_number(speedup.value), osc_number(speedup.low),
                  osc_number(speedup.high),
                  osc_number(!i && r->prompt_tokens ? 1 : speedup_of(step, OSC_FIRST_TOKEN).value),
                  osc_bytes(step->bytes));
        for (osc_quality_metric m = 0; m < OSC_QUALITY_METRICS; m++) {
            const osc_quality_figure *figure = binding_figure(&step->quality, m);
            OSC_CELLS(data, osc_number(figure ? figure->value : NAN));
        }
        OSC_CELLS(screen, osc_text(step->label), speedup_cell(arena, step, metric));
        if (r->prompt_tokens)
            OSC_CELLS(screen, speedup_cell(arena, step, OSC_FIRST_TOKEN));
        OSC_CELLS(screen, osc_bytes(step->bytes),
                  i ? osc_text(figures_text(arena, &step->quality)) : osc_blank());
    }
}

static const char *fate_of(osc_arena *arena, const osc_quantized_layer *layer)
{
    return layer->is_quantized
               ? osc_arena_printf(arena, "in %s", layer->form)
               : osc_arena_printf(arena, "left in %s, %s", layer->form,
                                  layer->leaves_range
                                      ? "since its values leave the range of float16"
                                  : layer->gets_faster ? "for the limit's sake"
                                                       : "since no form gains");
}

static void add_layers_line(osc_report *report, const osc_quantization *q)
{
    osc_arena *arena = &report->arena;
    osc_intern fates = {.arena = arena};
    size_t *counts = OSC_NEW(arena, size_t, q->layers.len);
    for (size_t i = 0; counts && i < q->layers.len; i++) {
        uint32_t id = osc_intern_add(&fates, osc_str_of(fate_of(arena, &q->layers.at[i])));
        if (id != OSC_NONE)
            counts[id]++;
    }
    osc_buf text = {.arena = arena};
    for (uint32_t id = 0; counts && id < fates.keys.len; id++)
        osc_buf_printf(&text, "%s%zu %s", id ? "; " : "", counts[id], osc_intern_text(&fates, id));
    osc_report_line(report, "Layers", "%s", osc_buf_string(&text));
}

static bool has_fewer_bits(const osc_optimize_result *r)
{
    return osc_attempt_is_kept(&r->attempts[OSC_QUANTIZE]) ||
           osc_attempt_is_kept(&r->attempts[OSC_FP32_TO_FP16]);
}

static void add_layers(osc_report *report, const osc_optimize_result *r)
{
    const osc_quantization *q = &r->quantization;
    bool is_kept = has_fewer_bits(r), is_tuned = osc_attempt_is_kept(&r->attempts[OSC_QUANTIZE]);
    osc_table *data =
        osc_report_data(report, "layers", "name,weights,form,smoothed,sensitivity", false);
    for (size_t i = 0; is_kept && i < q->layers.len; i++) {
        const osc_quantized_layer *layer = &q->layers.at[i];
        OSC_CELLS(data, osc_text(layer->name), osc_count(layer->weights), osc_text(layer->form),
                  osc_flag(layer->is_smoothed), osc_number(layer->sensitivity));
    }
    osc_record_add(osc_report_record(report, "result"), "tuned_for",
                   is_tuned ? osc_text_or_unknown(q->cpu_name) : osc_blank());
    if (is_kept && q->layers.len)
        add_layers_line(report, q);
    if (is_tuned) {
        osc_report_line(
            report, "Tuned",
            "for this CPU%s%s; on another kind, other layers and forms may be faster, so "
            "optimize there",
            *q->cpu_name ? ", " : "", q->cpu_name);
    }
    if (q->search_requests)
        osc_report_line(report, "Search",
                        "calibrated on %s and searched on %zu; the quality is judged on others",
                        osc_show_many(q->calibration_requests, "request").text, q->search_requests);
    if (q->miss_of_fastest)
        osc_report_line(report, "Limit", "with every layer in its fastest form, %s",
                        q->miss_of_fastest);
    if (q->miss_of_first_choice)
        osc_report_line(report, "Limit",
                        "the search's first choice missed it on the held-out requests (%s), so its "
                        "safer second one was tried",
                        q->miss_of_first_choice);
}

/* Why a limit that was met may not hold on other requests, or NULL. */
static const char *doubt_about(osc_arena *arena, const osc_quality *quality)
{
    size_t count = quality->figures.len ? quality->figures.at[0].requests : 0;
    if (count < ENOUGH_REQUESTS)
        return osc_arena_printf(arena, "The quality rests on only %s",
                                osc_show_many(count, "held-out request").text);
    for (size_t i = 0; i < quality->figures.len; i++) {
        const osc_quality_figure *f = &quality->figures.at[i];
        if (!isnan(f->limit) && !osc_quality_allows(f, f->worse_bound))
            return osc_arena_printf(
                arena, "The limit is met narrowly: from %s, the true %s could be as poor as %s",
                osc_show_many(f->requests, "held-out request").text,
                osc_quality_metric_name(f->metric),
                osc_quality_value_text(arena, f->metric, f->worse_bound));
    }
    return NULL;
}

void osc_view_optimize_quality(osc_report *report, const osc_optimize_result *r, osc_metric metric)
{
    if (!r->steps.len)
        return;
    add_steps(report, r, metric);
    add_layers(report, r);
    const osc_quality *quality = &r->steps.at[r->steps.len - 1].quality;
    if (r->steps.len < 2)
        return;
    osc_view_quality(report, r->rows[1].variant.label, quality);
    const char *doubt = has_fewer_bits(r) ? doubt_about(&report->arena, quality) : NULL;
    if (doubt)
        osc_report_note(report,
                        "%s. Before you ship the output, check it on more with `ortscope compare "
                        "--data --quality`.",
                        doubt);
}

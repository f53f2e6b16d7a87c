/* The rounded weights wait in a mapped file, so memory holds those of only one layer. */
#include "workflows/optimize/quantizing.h"

#include "base/units.h"
#include "io/file.h"
#include "io/writer.h"
#include "model/onnx/model.h"
#include "os/clock.h"
#include "rewrite/quantize/rounding.h"

#include <stdlib.h>

/* Rows of one request are much alike, so a layer needs enough of both. */
enum { ENOUGH_ROWS = 3072, ENOUGH_REQUESTS = 32 };
#define CALIBRATION_NS (30 * OSC_SECOND)

typedef struct {
    osc_pipeline *p;
    osc_arena arena;
    osc_pipeline_draft observed;
    osc_model *models[OSC_PARTS]; /* which hold the layers' weights */
    osc_input_statistics *seen;   /* for each layer */
} calibration;

static osc_status add_outputs(calibration *c, const osc_feeds *outputs, osc_error *err)
{
    for (size_t i = 0; i < outputs->len; i++) {
        const osc_feed *output = &outputs->at[i];
        if (!osc_starts(output->name, OSC_OBSERVED_PREFIX))
            continue;
        size_t layer = strtoul(output->name + strlen(OSC_OBSERVED_PREFIX), NULL, 10);
        if (layer < c->p->plan.layers.len && !osc_statistics_add(&c->seen[layer], output->data))
            return OSC_FAIL_MEMORY(err);
        OSC_TRY(osc_task_check(c->p->workspace->task, err));
    }
    return OSC_OK;
}

static osc_status observe_request(calibration *c, osc_subject *subject, size_t request,
                                  osc_error *err)
{
    osc_arena scratch = {0};
    osc_saved_outputs outputs;
    osc_status status = osc_subject_outputs(subject, request, true, &scratch, &outputs, err);
    if (status == OSC_OK) {
        status = add_outputs(c, &outputs.tensors, err);
        osc_saved_outputs_close(&outputs);
    }
    osc_arena_free(&scratch);
    return status;
}

static bool has_enough_rows(const calibration *c)
{
    for (size_t i = 0; i < c->p->plan.layers.len; i++)
        if (c->seen[i].rows && c->seen[i].rows < ENOUGH_ROWS)
            return false;
    return true;
}

static osc_status observe(calibration *c, osc_error *err)
{
    osc_pipeline *p = c->p;
    osc_setup setup = osc_pipeline_draft_files(p, &c->observed);
    osc_subject *subject;
    OSC_TRY(osc_subject_open(p->gate.meter, p->timed.runtime, &setup, &subject, err));
    int64_t end_ns = osc_now_ns() + (int64_t)osc_stage_budget_ns(p->workspace, CALIBRATION_NS, 0.1);
    size_t *done = &p->result->quantization.calibration_requests;
    osc_status status;
    do {
        osc_task_progress(p->workspace->task, "calibrating on request %zu", *done + 1);
        status = observe_request(c, subject, p->gate.calibration.at[(*done)++], err);
    } while (status == OSC_OK && *done < p->gate.calibration.len && osc_now_ns() < end_ns &&
             (*done < ENOUGH_REQUESTS || !has_enough_rows(c)));
    osc_subject_close(subject);
    return status;
}

/* The parts of rounded weights, in the order in which the file holds them. Each but the last has a
 * multiple of 4 bytes, and the last is padded to one. */
enum { PANELS, SCALES, INPUT_SCALES, INPUT_ZEROS, STORED_PARTS };

static void measure_parts(const osc_layer *layer, const osc_level *level, size_t *bytes)
{
    size_t panels = osc_panel_count(&layer->weights), inputs = osc_input_size(&layer->weights);
    bytes[PANELS] = panels * osc_rounded_panel_bytes(layer, level);
    bytes[SCALES] = panels * level->weights.blocks * sizeof(osc_panel_row);
    bytes[INPUT_SCALES] = inputs * sizeof(float);
    bytes[INPUT_ZEROS] = inputs;
}

static size_t padding_after(size_t bytes)
{
    return -bytes % sizeof(float);
}

static bool shares_weights(const osc_layer *layer, size_t level)
{
    return level > 1 && osc_forms_share_weights(layer, &layer->levels[level - 1].form,
                                                &layer->levels[level].form);
}

static osc_status write_level(const osc_layer *layer, osc_level *level,
                              const osc_quantized_form *fitted_to, const osc_input_statistics *seen,
                              osc_writer *file, osc_error *err)
{
    osc_arena scratch = {0};
    bool is_rounded = osc_round_weights(&scratch, layer, fitted_to, seen, &level->weights);
    const osc_rounded_weights *w = &level->weights;
    const void *parts[STORED_PARTS] = {w->panels, w->scales, w->input_scales, w->input_zeros};
    size_t bytes[STORED_PARTS];
    measure_parts(layer, level, bytes);
    for (int part = 0; is_rounded && part < STORED_PARTS; part++) {
        osc_writer_add(file, (osc_str){parts[part], bytes[part]});
        osc_writer_add(file, (osc_str){"\0\0\0", padding_after(bytes[part])});
    }
    osc_arena_free(&scratch);
    return is_rounded ? OSC_OK : OSC_FAIL_MEMORY(err);
}

/* Weights that several levels share are fitted to the crudest of them. */
static osc_status write_layers(calibration *c, osc_writer *file, osc_error *err)
{
    osc_quantization_plan *plan = &c->p->plan;
    for (size_t i = 0; i < plan->layers.len; i++) {
        osc_layer *layer = &plan->layers.at[i];
        osc_task_progress(c->p->workspace->task, "rounding layer %zu of %zu", i + 1,
                          plan->layers.len);
        /* Static quantization needs the ranges of the inputs. */
        if (layer->weights.channels && !c->seen[i].rows)
            layer->level_count = 1;
        for (size_t level = 1, last; level < layer->level_count; level = last + 1) {
            for (last = level; last + 1 < layer->level_count && shares_weights(layer, last + 1);)
                last++;
            OSC_TRY(osc_task_check(c->p->workspace->task, err));
            OSC_TRY(write_level(layer, &layer->levels[level], &layer->levels[last].form,
                                &c->seen[i], file, err));
        }
    }
    return OSC_OK;
}

static void point_into_file(osc_layer *layer, const char **at)
{
    for (size_t level = 1; level < layer->level_count; level++) {
        osc_rounded_weights *w = &layer->levels[level].weights;
        if (shares_weights(layer, level)) {
            *w = layer->levels[level - 1].weights;
            continue;
        }
        const void *parts[STORED_PARTS];
        size_t bytes[STORED_PARTS];
        measure_parts(layer, &layer->levels[level], bytes);
        for (int part = 0; part < STORED_PARTS; part++) {
            parts[part] = *at;
            *at += bytes[part] + padding_after(bytes[part]);
        }
        w->panels = parts[PANELS];
        w->scales = parts[SCALES];
        w->input_scales = parts[INPUT_SCALES];
        w->input_zeros = parts[INPUT_ZEROS];
    }
}

static osc_status round_layers(calibration *c, osc_error *err)
{
    osc_pipeline *p = c->p;
    osc_tell_stage(p->workspace, "quantize: rounding the weights");
    const char *path;
    osc_writer file;
    OSC_TRY(osc_workspace_path(p->workspace, ".weights", &path, err));
    OSC_TRY(osc_writer_open(&file, path, err));
    OSC_TRY(osc_writer_finish(&file, write_layers(c, &file, err), err));
    OSC_TRY(osc_file_map(path, SIZE_MAX, &p->rounded_weights, err));
    const char *at = p->rounded_weights.at;
    for (size_t i = 0; i < p->plan.layers.len; i++)
        point_into_file(&p->plan.layers.at[i], &at);
    return OSC_OK;
}

static osc_status calibrate(calibration *c, osc_error *err)
{
    osc_pipeline *p = c->p;
    osc_tell_stage(p->workspace, "quantize: calibrating");
    p->plan.stage = OSC_QUANTIZE_OBSERVING;
    for (size_t i = 0; i < p->part_count; i++) {
        osc_draft *own = &c->observed.parts[i];
        *own = (osc_draft){.chosen = c->observed.chosen, .allowed = c->observed.allowed};
        OSC_TRY(osc_draft_make_open(&p->parts[i], own, &c->models[i], err));
    }
    size_t layers = p->plan.layers.len;
    if (!layers)
        return OSC_OK;
    if (!(c->seen = OSC_NEW(&c->arena, osc_input_statistics, layers)))
        return OSC_FAIL_MEMORY(err);
    for (size_t i = 0; i < layers; i++)
        if (!osc_statistics_open(&c->arena, &p->plan.layers.at[i], &c->seen[i]))
            return OSC_FAIL_MEMORY(err);
    OSC_TRY(observe(c, err));
    return round_layers(c, err);
}

osc_status osc_calibrate(osc_pipeline *p, osc_rewrite_set chosen, osc_rewrite_set allowed,
                         osc_error *err)
{
    calibration c = {.p = p, .observed = {.chosen = chosen, .allowed = allowed}};
    osc_status status = calibrate(&c, err);
    osc_pipeline_draft_discard(p, &c.observed);
    for (size_t i = 0; i < p->part_count; i++)
        osc_model_close(c.models[i]);
    osc_arena_free(&c.arena);
    return status;
}

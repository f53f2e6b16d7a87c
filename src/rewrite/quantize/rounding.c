/* One panel at a time, and in it block after block: choose the scales, then round each row. */
#include "rewrite/quantize/rounding.h"

#include "rewrite/quantize/feedback.h"
#include "rewrite/quantize/input_scales.h"
#include "rewrite/quantize/row_sums.h"

#include <math.h>

/* The kernels multiply this many neighbouring rows at once. */
enum { ROW_GROUP = 4 };

/* With 4 bits, the largest weight of a block becomes -8 times one of these. Cutting it off a little
 * often leaves less error in the rest. */
static const float STRETCHES[] = {1, 0.94F, 0.88F, 0.82F, 1.06F, 1.12F};

typedef struct {
    const osc_layer *layer;
    const osc_level *level;
    osc_feedback feedback;
    float lowest, highest; /* of the integers */
    float *importance;     /* of each row: the mean square of its input */

    /* Of the panel at hand. */
    size_t panel;
    osc_panel_row *weights; /* divided by the input scales */
    osc_panel_row *targets; /* the same, with the feedback */
    osc_panel_row *errors;
} rounder;

/* A convolution's channels are padded for each tap. */
static size_t stored_row(const osc_layer_weights *w, size_t row)
{
    return w->channels
               ? row / w->channels * osc_round_up(w->channels, ROW_GROUP) + row % w->channels
               : row;
}

size_t osc_rounded_panel_bytes(const osc_layer *layer, const osc_level *level)
{
    const osc_layer_weights *w = &layer->weights;
    size_t rows =
        w->channels ? stored_row(w, w->depth) : level->weights.blocks * level->weights.block_size;
    return rows * OSC_PANEL_COLUMNS / (level->form.weight_bits == 4 ? 2 : 1);
}

typedef struct {
    size_t byte; /* within its panel, for the first column; each further one is ROW_GROUP later */
    unsigned shift, mask;
} row_place;

static row_place place_of(const osc_quantized_form *form, size_t row)
{
    size_t group = row / ROW_GROUP;
    bool is_packed = form->weight_bits == 4;
    return (row_place){.byte = (is_packed ? group / 2 : group) * OSC_PANEL_COLUMNS * ROW_GROUP +
                               row % ROW_GROUP,
                       .shift = is_packed && group % 2 ? 4 : 0,
                       .mask = is_packed ? 0xf : 0xff};
}

unsigned osc_rounded_weight_at(const osc_layer *layer, const osc_level *level, size_t row,
                               size_t column)
{
    row_place place = place_of(&level->form, row);
    size_t byte = column / OSC_PANEL_COLUMNS * osc_rounded_panel_bytes(layer, level) + place.byte +
                  column % OSC_PANEL_COLUMNS * ROW_GROUP;
    return (unsigned)level->weights.panels[byte] >> place.shift & place.mask;
}

/* The sum drops the fraction. Unlike rintf, that is one vector instruction on any processor. */
static float nearest_integer(const rounder *r, float value)
{
    const float dropping_fractions = 0x1.8p23F;
    value = value > r->lowest ? value : r->lowest;
    value = value < r->highest ? value : r->highest;
    return value + dropping_fractions - dropping_fractions;
}

static float inverse_of(float scale)
{
    return fabsf(scale) > 1e-30F ? 1 / scale : 0;
}

/* Takes each column's `trial` scale where that leaves less error than the best so far. */
static void try_scales(const rounder *r, size_t first, size_t end, const osc_panel_row trial,
                       osc_panel_row scales, osc_panel_row least_errors)
{
    osc_panel_row inverses, errors = {0};
    for (size_t j = 0; j < OSC_PANEL_COLUMNS; j++)
        inverses[j] = inverse_of(trial[j]);
    for (size_t k = first; k < end; k++) {
        for (size_t j = 0; j < OSC_PANEL_COLUMNS; j++) {
            float target = r->targets[k][j];
            float error = target - trial[j] * nearest_integer(r, target * inverses[j]);
            errors[j] += r->importance[k] * error * error;
        }
    }
    for (size_t j = 0; j < OSC_PANEL_COLUMNS; j++) {
        scales[j] = errors[j] < least_errors[j] ? trial[j] : scales[j];
        least_errors[j] = OSC_MIN(least_errors[j], errors[j]);
    }
}

static void choose_scales(const rounder *r, size_t first, size_t end, osc_panel_row scales)
{
    osc_panel_row extremes = {0}, least_errors, trial;
    for (size_t k = first; k < end; k++)
        for (size_t j = 0; j < OSC_PANEL_COLUMNS; j++)
            extremes[j] =
                fabsf(r->targets[k][j]) > fabsf(extremes[j]) ? r->targets[k][j] : extremes[j];
    bool has_4_bits = r->level->form.weight_bits == 4;
    for (size_t j = 0; j < OSC_PANEL_COLUMNS; j++) {
        scales[j] = has_4_bits ? extremes[j] / r->lowest : fabsf(extremes[j]) / r->highest;
        least_errors[j] = INFINITY;
    }
    if (r->layer->weights.blocks.bits == r->level->form.weight_bits) {
        try_scales(r, first, end, scales, scales, least_errors);
        osc_read_stored_scales(&r->layer->weights, r->panel, first, trial);
        for (size_t j = 0; j < OSC_PANEL_COLUMNS; j++)
            trial[j] /= r->level->weights.input_scales[first];
        try_scales(r, first, end, trial, scales, least_errors);
    }
    for (size_t i = 0; has_4_bits && i < OSC_COUNT_OF(STRETCHES); i++) {
        for (size_t j = 0; j < OSC_PANEL_COLUMNS; j++)
            trial[j] = extremes[j] / r->lowest * STRETCHES[i];
        try_scales(r, first, end, trial, scales, least_errors);
    }
    bool are_float16 = r->layer->is_for_our_kernels && !r->layer->weights.channels;
    for (size_t j = 0; are_float16 && j < OSC_PANEL_COLUMNS; j++) {
        uint16_t half;
        osc_element_set(OSC_FLOAT16, &half, 0, fmax(fmin((double)scales[j], 65504), -65504));
        scales[j] = (float)osc_element_get(OSC_FLOAT16, &half, 0);
    }
}

static void store_row(const rounder *r, size_t k, const osc_panel_row integers, uint8_t *panel)
{
    row_place place = place_of(&r->level->form, stored_row(&r->layer->weights, k));
    int zero = (int)osc_zero_point(&r->level->form);
    for (size_t j = 0; j < OSC_PANEL_COLUMNS; j++) {
        uint8_t *byte = panel + place.byte + j * ROW_GROUP;
        *byte = (uint8_t)((*byte & ~(place.mask << place.shift)) |
                          (unsigned)((int)integers[j] + zero) << place.shift);
    }
}

static void round_block(const rounder *r, size_t first, size_t end, float *scales, uint8_t *panel)
{
    for (size_t k = first; k < end; k++) {
        memcpy(r->targets[k], r->weights[k], sizeof r->targets[k]);
        osc_feedback_apply(&r->feedback, k, r->errors, 0, first, r->targets[k]);
    }
    choose_scales(r, first, end, scales);
    osc_panel_row inverses, integers;
    for (size_t j = 0; j < OSC_PANEL_COLUMNS; j++)
        inverses[j] = inverse_of(scales[j]);
    for (size_t k = first; k < end; k++) {
        osc_feedback_apply(&r->feedback, k, r->errors, first, k, r->targets[k]);
        for (size_t j = 0; j < OSC_PANEL_COLUMNS; j++) {
            integers[j] = nearest_integer(r, r->targets[k][j] * inverses[j]);
            r->errors[k][j] = r->weights[k][j] - scales[j] * integers[j];
        }
        store_row(r, k, integers, panel);
    }
}

static void round_panel(const rounder *r, float *scales, uint8_t *panel)
{
    const osc_layer_weights *w = &r->layer->weights;
    const osc_rounded_weights *rounded = &r->level->weights;
    osc_read_panel(w, r->panel, r->weights);
    for (size_t k = 0; k < w->depth; k++) {
        float input_scale = rounded->input_scales[k % osc_input_size(w)];
        for (size_t j = 0; j < OSC_PANEL_COLUMNS; j++)
            r->weights[k][j] /= input_scale;
    }
    for (size_t block = 0; block < rounded->blocks; block++) {
        size_t first = block * rounded->block_size;
        round_block(r, first, OSC_MIN(first + rounded->block_size, w->depth),
                    scales + block * OSC_PANEL_COLUMNS, panel);
    }
}

static void weigh_rows(const rounder *r, const osc_input_statistics *seen)
{
    double mean = 0;
    const float *input_scales = r->level->weights.input_scales;
    for (size_t k = 0; k < seen->size; k++)
        mean += seen->square_sums[k] * pow((double)input_scales[k], 2) / (double)seen->size;
    for (size_t k = 0; k < seen->size; k++) {
        double power = seen->square_sums[k] * pow((double)input_scales[k], 2);
        for (size_t row = k; row < r->layer->weights.depth; row += seen->size)
            r->importance[row] = mean > 0 ? (float)(power / mean + 0.01) : 1;
    }
}

bool osc_round_weights(osc_arena *arena, const osc_layer *layer, const osc_quantized_form *form,
                       const osc_input_statistics *seen, osc_rounded_weights *out)
{
    size_t depth = layer->weights.depth, panel_count = osc_panel_count(&layer->weights);
    size_t block_size =
        form->block_size ? form->block_size : osc_round_up(depth, OSC_PANEL_COLUMNS);
    osc_level level = {
        .form = *form,
        .weights = {.block_size = block_size, .blocks = (depth - 1) / block_size + 1}};
    float highest = (float)((1U << (form->weight_bits - 1)) - 1);
    rounder r = {.layer = layer,
                 .level = &level,
                 .lowest = -highest - 1,
                 .highest = highest,
                 .importance = OSC_NEW(arena, float, depth),
                 .weights = OSC_NEW(arena, osc_panel_row, depth),
                 .targets = OSC_NEW(arena, osc_panel_row, depth),
                 .errors = OSC_NEW(arena, osc_panel_row, depth)};
    size_t panel_bytes = osc_rounded_panel_bytes(layer, &level);
    size_t panel_scales = level.weights.blocks * OSC_PANEL_COLUMNS;
    uint8_t *panels = osc_arena_alloc(arena, panel_count, panel_bytes);
    float *scales = OSC_NEW(arena, float, panel_count *panel_scales);
    if (!panels || !scales || !r.importance || !r.weights || !r.targets || !r.errors ||
        !osc_choose_input_scales(arena, layer, form, seen, r.weights, &level.weights) ||
        !osc_feedback_make(arena, seen, level.weights.input_scales, &r.feedback))
        return false;
    weigh_rows(&r, seen);
    memset(panels, form->weight_bits == 4 ? 0x88 : 0x80, panel_count * panel_bytes);
    for (; r.panel < panel_count; r.panel++)
        round_panel(&r, scales + r.panel * panel_scales, panels + r.panel * panel_bytes);
    *out = level.weights;
    out->panels = panels;
    out->scales = scales;
    return true;
}

bool osc_forms_share_weights(const osc_layer *layer, const osc_quantized_form *a,
                             const osc_quantized_form *b)
{
    /* A convolution's weights hold the steps of its inputs. */
    return a->weight_bits == b->weight_bits && a->block_size == b->block_size &&
           !layer->weights.channels;
}

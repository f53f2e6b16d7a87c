/* Rows are taken in batches, which stay in the cache while their products are summed. */
#include "rewrite/quantize/statistics.h"

#include "rewrite/quantize/row_sums.h"

#include <math.h>

/* Groups keep the time and the memory linear in the size of the model. A long request gives only
 * some of its rows to the products, since neighbours are much alike. */
enum { LARGEST_GROUP = 640, BATCH_ROWS = 64, MOST_PRODUCT_ROWS_AT_ONCE = 512 };

static size_t group_count(const osc_input_statistics *s)
{
    return s->group_size ? (s->size - 1) / s->group_size + 1 : 0;
}

bool osc_statistics_open(osc_arena *arena, const osc_layer *layer, osc_input_statistics *out)
{
    size_t size = osc_input_size(&layer->weights);
    *out = (osc_input_statistics){.size = size,
                                  .square_sums = OSC_NEW(arena, double, size),
                                  .lowest = OSC_NEW(arena, float, size),
                                  .highest = OSC_NEW(arena, float, size),
                                  .samples = OSC_NEW(arena, float, size *OSC_SAMPLE_ROWS)};
    /* Weights that are quantized already have had their rounding chosen. */
    if (!layer->weights.blocks.bits) {
        size_t groups = (size - 1) / LARGEST_GROUP + 1;
        out->group_size = osc_round_up((size - 1) / groups + 1, OSC_PANEL_COLUMNS);
        out->products = OSC_NEW(arena, float, group_count(out) * out->group_size * out->group_size);
    }
    return !arena->failed;
}

static bool is_finite(const float *row, size_t size)
{
    bool all_are = true;
    for (size_t k = 0; k < size; k++)
        all_are &= fabsf(row[k]) < 1e15F; /* so that sums of products stay finite too */
    return all_are;
}

/* The samples are a reservoir (Vitter 1985). */
static void add_row(osc_input_statistics *s, const float *row)
{
    for (size_t k = 0; k < s->size; k++) {
        s->square_sums[k] += (double)(row[k] * row[k]);
        s->lowest[k] = OSC_MIN(s->lowest[k], row[k]);
        s->highest[k] = OSC_MAX(s->highest[k], row[k]);
    }
    size_t place = s->rows < OSC_SAMPLE_ROWS ? s->rows : osc_mix(s->rows) % (s->rows + 1);
    if (place < OSC_SAMPLE_ROWS)
        memcpy(s->samples + place * s->size, row, s->size * sizeof *row);
    s->rows++;
}

static void add_products(osc_input_statistics *s, const float *batch, size_t stride, size_t rows)
{
    size_t n = s->group_size;
    for (size_t group = 0; group < group_count(s); group++) {
        const float *inputs = batch + group * n;
        for (size_t j = 0; j < n; j += OSC_PANEL_COLUMNS)
            for (size_t i = j; i < n; i++)
                osc_add_rows(s->products + (group * n + i) * n + j, inputs + i, stride, inputs + j,
                             stride, rows);
    }
    s->product_rows += rows;
}

bool osc_statistics_add(osc_input_statistics *s, osc_str elements)
{
    size_t row_bytes = s->size * sizeof(float), rows = elements.len / row_bytes, held = 0;
    /* The extra floats keep the rows from falling into the same sets of the cache. */
    size_t stride = OSC_MAX(s->size, group_count(s) * s->group_size) + 16;
    size_t step = rows / MOST_PRODUCT_ROWS_AT_ONCE + 1;
    osc_arena scratch = {0};
    float *batch = OSC_NEW(&scratch, float, stride *BATCH_ROWS);
    for (size_t r = 0; batch && r < rows; r++) {
        float *row = memcpy(batch + held * stride, elements.at + r * row_bytes, row_bytes);
        if (!is_finite(row, s->size))
            continue;
        add_row(s, row);
        held += r % step == 0;
        if (held == BATCH_ROWS) {
            add_products(s, batch, stride, held);
            held = 0;
        }
    }
    if (held)
        add_products(s, batch, stride, held);
    osc_arena_free(&scratch);
    return batch != NULL;
}

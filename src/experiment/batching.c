/* Repeats items along the batch axis that model/inputs/batch.h finds. */
#include "experiment/batching.h"

#include "base/sort.h"
#include "model/inputs/batch.h"

#include <math.h>

/* Fewer would not show how much the padded batches differ. */
enum { LEAST_BATCHES = 3 };

static double items_in(osc_arena *arena, const osc_fed_model *fed, const osc_feeds *feeds)
{
    return (double)osc_batch_find(arena, fed->model, fed->ports, feeds).items;
}

/* A recipe would fill a larger batch with other items. */
static osc_feed with_elements(osc_arena *arena, osc_feed feed)
{
    if (feed.fill != OSC_FILL_UNIFORM || feed.shape.type == OSC_STRING)
        return feed;
    size_t bytes = (size_t)osc_shape_bytes(&feed.shape);
    char *elements = osc_arena_alloc(arena, bytes, 1);
    if (!elements)
        return feed;
    osc_feed_fill(&feed, elements);
    feed.fill = OSC_FILL_DATA;
    feed.data = (osc_str){elements, bytes};
    feed.source = "generated values";
    return feed;
}

static osc_status rebatch_feeds(osc_arena *arena, const osc_fed_model *fed, const osc_feeds *feeds,
                                int64_t items, osc_feeds *out, osc_error *err)
{
    osc_feeds filled = {0};
    for (size_t i = 0; i < feeds->len; i++)
        OSC_PUSH(arena, filled, with_elements(arena, feeds->at[i]));
    osc_input_batch batch = osc_batch_find(arena, fed->model, fed->ports, &filled);
    OSC_TRY(osc_arena_status(arena, err));
    return osc_batch_resize(arena, &batch, &filled, items, out, err);
}

static bool is_smaller(const void *context, uint32_t a, uint32_t b)
{
    const double *sizes = context;
    return sizes[a] < sizes[b];
}

static osc_ids by_size_of_item(osc_arena *arena, const osc_fed_model *fed)
{
    const osc_request_mix *mix = fed->inputs->mix;
    double *sizes = OSC_NEW(arena, double, mix->requests.len);
    osc_ids order = {0};
    for (uint32_t i = 0; sizes && i < mix->requests.len; i++) {
        const osc_feeds *feeds = &mix->requests.at[i];
        for (size_t k = 0; k < feeds->len; k++)
            sizes[i] += (double)osc_shape_elements(&feeds->at[k].shape);
        sizes[i] /= fmax(items_in(arena, fed, feeds), 1);
        OSC_PUSH(arena, order, i);
    }
    osc_sort_ids(arena, &order, is_smaller, sizes);
    return order;
}

/* The longest of n requests has its q-quantile at the q^(1/n)-quantile of single requests. */
static osc_status rebatch_mix(osc_arena *arena, const osc_fed_model *fed, int64_t items,
                              osc_request_mix *out, osc_error *err)
{
    const osc_request_mix *mix = fed->inputs->mix;
    osc_ids order = by_size_of_item(arena, fed);
    OSC_TRY(osc_arena_status(arena, err));
    double joined = fmax((double)items / fmax(fed->items, 1), 1);
    size_t batches =
        OSC_MIN(OSC_MAX((size_t)((double)order.len / joined), LEAST_BATCHES), order.len);
    *out = (osc_request_mix){.path = mix->path,
                             .total = mix->total,
                             .typical = mix->typical,
                             .typical_label = mix->typical_label,
                             .typical_ns = NAN};
    for (size_t i = 0; i < batches; i++) {
        double quantile = pow(((double)i + 0.5) / (double)batches, 1 / joined);
        uint32_t longest = order.at[OSC_MIN((size_t)(quantile * (double)order.len), order.len - 1)];
        osc_feeds feeds;
        OSC_TRY(rebatch_feeds(arena, fed, &mix->requests.at[longest], items, &feeds, err));
        OSC_PUSH(arena, out->requests, feeds);
        OSC_PUSH(arena, out->indices, mix->indices.at[longest]);
        OSC_PUSH(arena, out->labels, mix->labels.at[longest]);
    }
    return osc_arena_status(arena, err);
}

osc_status osc_rebatch(osc_arena *arena, const osc_fed_model *fed, int64_t items,
                       osc_input_plan *out, osc_error *err)
{
    *out = (osc_input_plan){0};
    OSC_TRY(rebatch_feeds(arena, fed, &fed->inputs->feeds, items, &out->feeds, err));
    if (!fed->inputs->mix || !fed->inputs->mix->requests.len)
        return OSC_OK;
    osc_request_mix *mix = OSC_NEW(arena, osc_request_mix, 1);
    out->mix = mix;
    return mix ? rebatch_mix(arena, fed, items, mix, err) : OSC_FAIL_MEMORY(err);
}

/* `axis` is the batch's. Gives whether any byte has changed. */
static bool reverse_later_items(osc_arena *arena, osc_feed *feed, uint32_t axis)
{
    size_t size = osc_dtype_bits(feed->shape.type) / 8, inner = 1;
    size_t items = (size_t)feed->shape.dims[axis];
    char *data = osc_arena_copy(arena, feed->data.at, feed->data.len);
    if (!data || !size || feed->shape.type == OSC_STRING)
        return false;
    for (uint32_t later = axis + 1; later < feed->shape.rank; later++)
        inner *= (size_t)feed->shape.dims[later];
    for (size_t i = 0; i < feed->data.len / size; i++) {
        size_t item = i / inner, mirrored = item * inner + (inner - 1 - i % inner);
        if (item % items >= items / 2)
            memcpy(data + i * size, feed->data.at + mirrored * size, size);
    }
    bool has_changed = memcmp(data, feed->data.at, feed->data.len) != 0;
    feed->data.at = data;
    return has_changed;
}

osc_status osc_vary_later_items(osc_arena *arena, const osc_fed_model *fed, osc_feeds *feeds,
                                osc_error *err)
{
    const osc_port *data = osc_main_input(fed->ports);
    osc_input_batch batch = osc_batch_find(arena, fed->model, fed->ports, feeds);
    OSC_TRY(osc_arena_status(arena, err));
    for (size_t i = 0; data && i < feeds->len; i++) {
        osc_feed *feed = &feeds->at[i];
        if (osc_same(feed->name, data->name) && feed->fill == OSC_FILL_DATA && feed->data.len &&
            batch.axes[i] != OSC_NONE && reverse_later_items(arena, feed, batch.axes[i]))
            return OSC_OK;
    }
    return OSC_FAIL(err, OSC_BAD_INPUT, "no other items can be made from these inputs");
}

bool osc_resize_outputs(osc_arena *arena, const osc_feeds *outputs, const osc_feeds *like,
                        osc_feeds *out)
{
    bool has_resized = false;
    *out = (osc_feeds){0};
    for (size_t i = 0; i < outputs->len; i++) {
        osc_feed output = outputs->at[i];
        const osc_feed *partner = osc_feed_named(like, output.name);
        size_t differing = 0;
        for (uint32_t axis = 0; partner && axis < output.shape.rank; axis++)
            differing += output.shape.dims[axis] != osc_shape_dim(&partner->shape, axis);
        if (differing == 1)
            has_resized |= osc_feed_resize(arena, &output, &partner->shape);
        OSC_PUSH(arena, *out, output);
    }
    return has_resized;
}

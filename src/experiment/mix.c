/* A stratified sample. A seeded pool of requests is sorted by size and cut into equal parts, and
 * each part sends the request that best keeps the mean size of the whole. */
#include "experiment/mix.h"

#include "base/random.h"
#include "base/sort.h"
#include "base/units.h"
#include "experiment/data_set.h"
#include "runtime/stopwatch.h"

#include <math.h>

enum { MOST_POOLED = 4096, MOST_TIMED = 32, LEAST_IF_SIZES_VARY = 4, WARM_RUNS = 3 };
#define MOST_POOLED_ELEMENTS 64e6
#define MOST_TIMED_BYTES 128e6

/* Variants take turns by whole passes, and longer turns would leave them the machine's drift. */
#define PASS_NS (250 * OSC_MS)

typedef struct {
    osc_workspace *workspace;
    const osc_input_request *request;
    bool wants_prompt; /* which is not cut as the input of one run would be */
    osc_data_set *set;
    osc_request_mix *mix;
    osc_arena scratch;
    osc_ids indices; /* of the pool's requests, in the set */
    double *sizes;   /* of those */
    osc_ids by_size; /* their places in the pool, smallest first */
    double mean_size;
} picker;

static bool is_smaller(const void *sizes, uint32_t a, uint32_t b)
{
    return ((const double *)sizes)[a] < ((const double *)sizes)[b];
}

/* One request from each of many equal stretches, so that a sorted file is covered too. */
static osc_status fill_pool(picker *p, osc_error *err)
{
    double first_size;
    double limit = p->wants_prompt ? INFINITY : osc_data_set_size_limit(p->set, p->request);
    OSC_TRY(osc_data_set_size(p->set, 0, &first_size, err));
    double affordable = fmin(MOST_POOLED_ELEMENTS / fmax(first_size, 1), MOST_POOLED);
    size_t total = p->mix->total, count = OSC_MIN(total, (size_t)fmax(affordable, MOST_TIMED));
    if (!(p->sizes = OSC_NEW(&p->scratch, double, count)))
        return OSC_FAIL_MEMORY(err);
    uint64_t state = p->request->seed;
    for (uint32_t i = 0; i < count; i++) {
        size_t start = i * total / count, end = (i + 1) * total / count;
        size_t index = start + (size_t)(osc_random_unit(&state) * (double)(end - start));
        OSC_TRY(osc_task_check(p->workspace->task, err));
        OSC_TRY(osc_data_set_size(p->set, index, &p->sizes[i], err));
        p->sizes[i] = fmin(p->sizes[i], limit);
        p->mean_size += p->sizes[i] / (double)count;
        OSC_PUSH(&p->scratch, p->indices, (uint32_t)index);
        OSC_PUSH(&p->scratch, p->by_size, i);
    }
    osc_sort_ids(&p->scratch, &p->by_size, is_smaller, p->sizes);
    return osc_arena_status(&p->scratch, err);
}

static double size_at_rank(const picker *p, size_t rank)
{
    return p->sizes[p->by_size.at[rank]];
}

static uint32_t index_at_rank(const picker *p, size_t rank)
{
    return p->indices.at[p->by_size.at[rank]];
}

/* Opens the set, and finds its typical request. */
static osc_status begin(picker *p, osc_error *err)
{
    const osc_input_request *request = p->request;
    const osc_request_mix *earlier = request->same_requests_as;
    osc_arena *arena = &p->workspace->arena;
    if (!(p->mix = OSC_NEW(arena, osc_request_mix, 1)))
        return OSC_FAIL_MEMORY(err);
    OSC_TRY(osc_data_set_open(p->workspace, request->data,
                              request->tokenizer_of ? request->tokenizer_of : request->model_path,
                              &p->set, err));
    *p->mix = (osc_request_mix){.path = request->data, .total = osc_data_set_count(p->set)};
    if (earlier && earlier->total != p->mix->total)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: gives %s for %s, and %zu for the baseline; remove the lines that "
                        "only one tokenizer can read",
                        request->data, osc_show_many(p->mix->total, "request").text,
                        request->model_path, earlier->total);
    if (!earlier)
        OSC_TRY(fill_pool(p, err));
    p->mix->typical = earlier ? earlier->typical : index_at_rank(p, p->by_size.len / 2);
    p->mix->typical_label = osc_data_set_label(arena, p->set, p->mix->typical);
    return osc_arena_status(arena, err);
}

static osc_status finish(picker *p, osc_status status, osc_request_mix **out, osc_error *err)
{
    *out = p->mix;
    osc_data_set_close(p->set);
    osc_arena_free(&p->scratch);
    return status == OSC_OK ? osc_arena_status(&p->workspace->arena, err) : status;
}

/* A power of two or the whole pool, so that a machine's drift seldom changes the choice. */
static size_t affordable_count(const picker *p, const osc_feeds *typical)
{
    size_t pooled = p->by_size.len, count = MOST_TIMED;
    double bytes = 0, scale = p->mean_size / fmax(size_at_rank(p, pooled / 2), 1);
    for (size_t i = 0; i < typical->len; i++)
        bytes += fmax(osc_shape_bytes(&typical->at[i].shape), (double)typical->at[i].data.len);
    size_t least = size_at_rank(p, 0) < size_at_rank(p, pooled - 1) ? LEAST_IF_SIZES_VARY : 1;
    for (; count > 1; count /= 2) {
        double typicals = (double)OSC_MIN(count, pooled) * scale;
        if (typicals * bytes <= MOST_TIMED_BYTES &&
            (count <= least || typicals * p->mix->typical_ns <= PASS_NS))
            break;
    }
    return OSC_MIN(count, pooled);
}

static void choose_requests(picker *p, size_t count)
{
    size_t pooled = p->by_size.len;
    osc_ids *chosen = &p->mix->indices;
    /* The largest go first: their sizes lie far apart, and the rest make up for what they miss. */
    double owed = 0;
    for (size_t part = count; part-- > 0;) {
        size_t start = part * pooled / count, end = (part + 1) * pooled / count, best = start;
        for (size_t rank = start; rank < end; rank++)
            owed += size_at_rank(p, rank) * (double)count / (double)pooled;
        for (size_t rank = start; rank < end; rank++)
            if (fabs(size_at_rank(p, rank) - owed) < fabs(size_at_rank(p, best) - owed))
                best = rank;
        owed -= size_at_rank(p, best);
        OSC_PUSH(&p->workspace->arena, *chosen, index_at_rank(p, best));
    }
    uint64_t state = p->request->seed;
    for (size_t i = chosen->len; i-- > 1;) {
        size_t other = (size_t)(osc_random_unit(&state) * (double)(i + 1));
        uint32_t index = chosen->at[i];
        chosen->at[i] = chosen->at[other];
        chosen->at[other] = index;
    }
}

static void add_dims(osc_arena *arena, osc_request_mix *mix, const osc_dims *dims)
{
    for (const osc_dim *dim = dims->at; dim && dim < dims->at + dims->len; dim++) {
        size_t i = 0;
        while (i < mix->dims.len && !osc_same(mix->dims.at[i].name, dim->name))
            i++;
        if (i == mix->dims.len &&
            !OSC_PUSH(arena, mix->dims, (osc_dim_range){dim->name, dim->size, dim->size, 0}))
            return;
        osc_dim_range *range = &mix->dims.at[i];
        range->least = OSC_MIN(range->least, dim->size);
        range->most = OSC_MAX(range->most, dim->size);
        range->mean += (double)dim->size / (double)mix->indices.len;
    }
}

static osc_status run_request(picker *p, osc_client *client, uint32_t index, osc_input_plan *plan,
                              osc_timings *timings, osc_error *err)
{
    osc_arena *arena = &p->workspace->arena;
    OSC_TRY(osc_data_set_plan(p->set, index, p->request, arena, plan, err));
    osc_status status = osc_client_feed(client, &plan->feeds, err);
    if (status == OSC_OK)
        status = osc_stopwatch_once(client, timings, err);
    if (status != OSC_REFUSED)
        return status;
    return OSC_FAIL(err, OSC_BAD_INPUT,
                    "%s: %s fails on this request in ONNX Runtime %s; correct it or remove it\n"
                    "  Inputs: %s\n  ONNX Runtime says: %s",
                    osc_data_set_label(arena, p->set, index), p->request->model_path,
                    client->version, osc_feeds_text(arena, &plan->feeds), err->message);
}

static osc_status run_mix(picker *p, osc_client *client, osc_input_plan *plan, osc_timings *first,
                          osc_error *err)
{
    osc_arena *arena = &p->workspace->arena;
    OSC_TRY(begin(p, err));
    osc_request_mix *mix = p->mix;
    osc_timings warm = {0};
    OSC_TRY(run_request(p, client, mix->typical, plan, first, err));
    OSC_TRY(osc_stopwatch_repeat(client, WARM_RUNS, PASS_NS, 1, &warm, err));
    mix->typical_ns = osc_summarise(warm.run_ns.at, warm.run_ns.len).min;
    if (p->request->same_requests_as)
        mix->indices = p->request->same_requests_as->indices;
    else
        choose_requests(p, affordable_count(p, &plan->feeds));
    for (size_t i = 0; i < mix->indices.len; i++) {
        osc_input_plan own;
        OSC_TRY(run_request(p, client, mix->indices.at[i], &own, &warm, err));
        OSC_PUSH(arena, mix->requests, own.feeds);
        OSC_PUSH(arena, mix->labels, osc_data_set_label(arena, p->set, mix->indices.at[i]));
        add_dims(arena, mix, &own.dims);
        first->peak_bytes = warm.peak_bytes;
    }
    osc_data_set_add_notes(arena, p->set, p->request, &mix->notes);
    return osc_client_feed(client, &plan->feeds, err);
}

osc_status osc_mix_first_run(osc_client *client, const osc_input_request *request,
                             osc_input_plan *plan, osc_timings *first, osc_error *err)
{
    picker p = {.workspace = client->workspace, .request = request};
    return finish(&p, run_mix(&p, client, plan, first, err), &plan->mix, err);
}

osc_status osc_typical_prompt(osc_workspace *workspace, const osc_input_request *request,
                              const char *input_name, osc_ints *ids, osc_request_mix **mix,
                              osc_error *err)
{
    picker p = {.workspace = workspace, .request = request, .wants_prompt = true};
    osc_status status = begin(&p, err);
    if (status == OSC_OK)
        status =
            osc_data_set_tokens(p.set, p.mix->typical, input_name, &workspace->arena, ids, err);
    return finish(&p, status, mix, err);
}

osc_status osc_give_typical_request(osc_workspace *workspace, osc_input_request *request,
                                    osc_request_mix **mix, osc_error *err)
{
    picker p = {.workspace = workspace, .request = request};
    osc_feeds all = {0}, real = {0};
    osc_status status = begin(&p, err);
    if (status == OSC_OK)
        status = osc_data_set_feeds(p.set, p.mix->typical, request, &workspace->arena, &all, err);
    for (size_t i = 0; status == OSC_OK && i < all.len; i++)
        if (all.at[i].source)
            OSC_PUSH(&workspace->arena, real, all.at[i]);
    request->given = real;
    return finish(&p, status, mix, err);
}

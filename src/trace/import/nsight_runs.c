/* Finds the NVTX ranges that mark runs. Device work belongs to the range in which the host
 * launched it, however much later it ran. */
#include "trace/import/nsight.h"

#include "base/sort.h"
#include "base/units.h"

typedef struct {
    osc_nsight_range range;
    size_t launches;
    int64_t done_ns; /* when its device work had ended too */
    uint32_t event;  /* if it is a run */
} span;

typedef OSC_ARRAY(span) spans;

static bool is_of_ort(const char *name)
{
    return osc_starts(name, "Batch-") && osc_ends(name, " Forward");
}

static bool opens_before(const void *context, uint32_t a, uint32_t b)
{
    const osc_nsight_range *ranges = context, *x = &ranges[a], *y = &ranges[b];
    if (x->thread != y->thread)
        return x->thread < y->thread;
    return x->start_ns != y->start_ns ? x->start_ns < y->start_ns : x->end_ns > y->end_ns;
}

static uint32_t span_around(const spans *all, const osc_nsight_work *work)
{
    size_t low = 0, high = all->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const osc_nsight_range *range = &all->at[middle].range;
        if (range->thread != work->thread ? range->thread < work->thread
                                          : range->start_ns <= work->launch_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low && all->at[low - 1].range.thread == work->thread &&
                   work->launch_ns < all->at[low - 1].range.end_ns
               ? (uint32_t)low - 1
               : OSC_NONE;
}

/* The outermost ranges, by thread and start, each with the work that it launched. */
static spans find_spans(osc_nsight_rows *rows, bool of_ort)
{
    osc_ids order = {0};
    for (uint32_t i = 0; i < rows->ranges.len; i++)
        if (!of_ort || is_of_ort(rows->names.at[rows->ranges.at[i].name]))
            OSC_PUSH(&rows->arena, order, i);
    osc_sort_ids(&rows->arena, &order, opens_before, rows->ranges.at);
    spans all = {0};
    for (size_t i = 0; i < order.len; i++) {
        osc_nsight_range range = rows->ranges.at[order.at[i]];
        if (!all.len || all.at[all.len - 1].range.thread != range.thread ||
            all.at[all.len - 1].range.end_ns <= range.start_ns)
            OSC_PUSH(&rows->arena, all, (span){range, 0, range.end_ns, OSC_NONE});
    }
    for (size_t i = 0; i < rows->work.len; i++) {
        osc_nsight_work *work = &rows->work.at[i];
        if ((work->range = span_around(&all, work)) >= all.len)
            continue;
        all.at[work->range].launches++;
        all.at[work->range].done_ns = OSC_MAX(all.at[work->range].done_ns, work->end_ns);
    }
    return all;
}

/* The name that launched most, if it repeats and launched nearly all the work from its first range
 * to its last. Ranges around single operators or library calls repeat too, but among others. */
static uint32_t repeated_name(osc_nsight_rows *rows, const spans *all)
{
    size_t *launches = OSC_NEW(&rows->arena, size_t, rows->names.len), count = 0, during = 0;
    if (!launches || !all->len)
        return OSC_NONE;
    uint32_t best = all->at[0].range.name;
    for (size_t i = 0; i < all->len; i++)
        if ((launches[all->at[i].range.name] += all->at[i].launches) > launches[best])
            best = all->at[i].range.name;
    int64_t from_ns = INT64_MAX, until_ns = INT64_MIN;
    for (size_t i = 0; i < all->len; i++) {
        if (all->at[i].range.name != best || !all->at[i].launches)
            continue;
        count++;
        from_ns = OSC_MIN(from_ns, all->at[i].range.start_ns);
        until_ns = OSC_MAX(until_ns, all->at[i].range.end_ns);
    }
    for (size_t i = 0; i < rows->work.len; i++) {
        const osc_nsight_work *work = &rows->work.at[i];
        int64_t ns = work->thread < 0 ? work->start_ns : work->launch_ns;
        during += ns >= from_ns && ns < until_ns;
    }
    return count >= 2 && launches[best] * 10 >= during * 9 ? best : OSC_NONE;
}

static bool launches_any(const spans *all)
{
    for (size_t i = 0; i < all->len; i++)
        if (all->at[i].launches)
            return true;
    return false;
}

/* Adds the spans of `name` that launched work, or all that did for OSC_NONE. */
static osc_status add_runs(osc_nsight *n, const spans *all, uint32_t name, osc_error *err)
{
    const span *last = NULL;
    size_t least = SIZE_MAX, most = 0;
    for (size_t i = 0; i < all->len; i++) {
        span *each = &all->at[i];
        if (!each->launches || (name != OSC_NONE && each->range.name != name))
            continue;
        /* A host that runs ahead of the device must not count the wait for earlier runs again. */
        int64_t start_ns = each->range.start_ns;
        if (last && last->range.thread == each->range.thread && last->done_ns < each->done_ns)
            start_ns = OSC_MAX(start_ns, last->done_ns);
        if (!osc_nsight_is_possible(start_ns, each->done_ns - start_ns, 1))
            continue;
        if (last) {
            least = OSC_MIN(least, each->launches);
            most = OSC_MAX(most, each->launches);
        }
        each->event = (uint32_t)n->events->trace->events.len;
        OSC_TRY(osc_nsight_add(n,
                               &(osc_nsight_event){.kind = OSC_EVENT_RUN,
                                                   .ts_ns = start_ns,
                                                   .dur_ns = each->done_ns - start_ns,
                                                   .calls = 1,
                                                   .lane = each->range.thread},
                               err));
        last = each;
    }
    if (least < most)
        osc_nsight_note(n,
                        ": after the first, its runs launch from %zu to %zu kernels and copies, so "
                        "they differ in their work; --select A-B picks some.",
                        least, most);
    return OSC_OK;
}

osc_status osc_nsight_add_rows(osc_nsight *n, osc_nsight_rows *rows, osc_error *err)
{
    osc_trace *trace = n->events->trace;
    spans all = find_spans(rows, true);
    bool of_ort = launches_any(&all);
    if (!of_ort)
        all = find_spans(rows, false);
    uint32_t name = of_ort ? OSC_NONE : repeated_name(rows, &all);
    bool has_runs = of_ort || name != OSC_NONE;
    OSC_TRY(osc_arena_status(&rows->arena, err));
    if (has_runs)
        OSC_TRY(add_runs(n, &all, name, err));
    size_t strays = 0;
    for (size_t i = 0; i < rows->work.len; i++) {
        const osc_nsight_work *work = &rows->work.at[i];
        const char *kernel = rows->names.at[work->name];
        osc_kernel_launch launch = {(uint32_t)trace->events.len,
                                    work->range < all.len ? all.at[work->range].event : OSC_NONE};
        OSC_TRY(osc_nsight_add(
            n,
            &(osc_nsight_event){OSC_EVENT_DEVICE, osc_str_of(*kernel ? kernel : "(unnamed)"),
                                work->start_ns, work->end_ns - work->start_ns, 1, work->stream},
            err));
        if (has_runs)
            OSC_PUSH(&trace->arena, trace->launches, launch);
        strays += launch.run == OSC_NONE;
    }
    if (has_runs)
        osc_nsight_note(n, ": its runs are the NVTX ranges \"%.200s\"%s.",
                        of_ort ? "Batch-N Forward" : rows->names.at[name],
                        strays ? osc_arena_printf(&rows->arena,
                                                  "; only --select all counts the %s outside them",
                                                  osc_show_many(strays, "device event").text)
                               : "");
    return OSC_OK;
}

/* Labels places, and sums and ranks the groups. */
#include "diagnose/groups.h"

#include "base/provider.h"
#include "base/sort.h"
#include "diagnose/work.h"

bool osc_is_partition(const osc_timeline *t, uint32_t place)
{
    return osc_names_partition(osc_place_name(t, place), osc_place_op(t, place),
                               osc_place_provider(t, place));
}

/* The length of the leading components that every module has, which say nothing. */
static size_t shared_prefix(const char *const *modules, size_t count)
{
    const char *first = NULL;
    size_t len = 0;
    for (size_t i = 0; i < count; i++) {
        if (!strchr(modules[i], '.'))
            continue;
        if (!first)
            len = strlen(first = modules[i]);
        size_t same = 0;
        while (same < len && first[same] == modules[i][same])
            same++;
        len = same;
    }
    /* Keep the name in front of a star, and all after it. */
    const char *star = first ? strstr(first, ".*") : NULL;
    if (star)
        len = OSC_MIN(len, (size_t)(star - first));
    while (len && first[len - 1] != '.')
        len--;
    return len;
}

static void label_modules(osc_arena *arena, const osc_timeline *t, const osc_join *join,
                          const char **labels)
{
    for (uint32_t p = 0; p < t->places.len; p++) {
        const osc_node *source = osc_join_primary(join, p);
        labels[p] = osc_is_partition(t, p)
                        ? ""
                        : osc_module_of(arena, source ? source->name : osc_place_name(t, p));
    }
    size_t prefix = shared_prefix(labels, t->places.len);
    for (uint32_t p = 0; p < t->places.len; p++)
        labels[p] = !*labels[p] ? OSC_NO_MODULE : labels[p] + (strchr(labels[p], '.') ? prefix : 0);
}

static const char *label(osc_arena *arena, const osc_timeline *t, osc_group_by by, uint32_t place)
{
    const char *text = by == OSC_GROUP_NODE       ? osc_place_name(t, place)
                       : by == OSC_GROUP_PROVIDER ? osc_place_provider(t, place)
                                                  : osc_place_op(t, place);
    if (by == OSC_GROUP_OP_KIND && osc_is_partition(t, place))
        return osc_arena_printf(arena, "%s partition",
                                osc_provider_label(arena, osc_place_provider(t, place)));
    if ((by == OSC_GROUP_OP || by == OSC_GROUP_OP_KIND) && text[osc_op_stem_length(text)])
        return osc_str_copy(arena, (osc_str){text, osc_op_stem_length(text)});
    return *text || by == OSC_GROUP_NODE ? text : "unknown";
}

bool osc_group_places(osc_arena *arena, const osc_timeline *t, const osc_join *join,
                      osc_group_by by, osc_groups *out)
{
    *out = (osc_groups){.of_place = OSC_NEW(arena, uint32_t, t->places.len)};
    const char **labels = OSC_NEW(arena, const char *, t->places.len);
    if (!labels || !out->of_place)
        return false;
    if (by == OSC_GROUP_MODULE)
        label_modules(arena, t, join, labels);
    osc_intern ids = {.arena = arena};
    for (uint32_t p = 0; p < t->places.len; p++) {
        const char *text = by == OSC_GROUP_MODULE ? labels[p] : label(arena, t, by, p);
        out->of_place[p] = by == OSC_GROUP_NODE ? p : osc_intern_add(&ids, osc_str_of(text));
        if (out->of_place[p] == out->labels.len) {
            OSC_PUSH(arena, out->labels, text);
            OSC_PUSH(arena, out->examples, p);
        }
    }
    return !arena->failed;
}

osc_cost *osc_group_costs(osc_arena *arena, const osc_timeline *t, const osc_groups *groups,
                          const osc_tally *tally)
{
    osc_cost *costs = OSC_NEW(arena, osc_cost, groups->labels.len);
    for (size_t p = 0; costs && p < t->places.len; p++)
        osc_cost_add(&costs[groups->of_place[p]], &tally->places[p]);
    return costs;
}

typedef struct {
    const osc_texts *labels;
    const osc_cost *costs;
    bool by_device, by_estimate;
} ranking;

static double weight(const ranking *r, uint32_t id)
{
    const osc_cost *cost = &r->costs[id];
    double host_ns = r->by_estimate ? cost->estimate_ns : cost->self_ns;
    return r->by_device ? OSC_MAX(host_ns, cost->device_ns) : host_ns;
}

static bool costs_more(const void *context, uint32_t a, uint32_t b)
{
    const ranking *r = context;
    return weight(r, a) != weight(r, b) ? weight(r, a) > weight(r, b)
                                        : strcmp(r->labels->at[a], r->labels->at[b]) < 0;
}

osc_ids osc_rank_costs(osc_arena *arena, const osc_texts *labels, const osc_cost *costs,
                       bool by_device, bool by_estimate)
{
    osc_ids order = {0};
    for (uint32_t i = 0; i < labels->len; i++)
        if (costs[i].calls > 0)
            OSC_PUSH(arena, order, i);
    osc_sort_ids(arena, &order, costs_more, &(ranking){labels, costs, by_device, by_estimate});
    return order;
}

/* Sums each group of paired nodes, and says which kind of change explains most. */
#include "experiment/changes.h"

#include "base/intern.h"
#include "base/provider.h"
#include "base/sort.h"
#include "base/units.h"
#include "experiment/pairing.h"

enum { BEFORE, AFTER, MOST_NAMED_OPS = 4 };

typedef struct {
    const osc_node_time *main;
    osc_buf ops;
    uint64_t op_sum; /* of their hashes */
    size_t count;
    double ns, calls;
} half;

typedef struct {
    half halves[2];
} group;

typedef struct {
    osc_intern ids;
    osc_change_list list;
} sums;

const char *osc_change_kind_name(osc_change_kind kind)
{
    return (const char *[]){"kernel", "graph", "placement", "shapes", "spread"}[kind];
}

static void add_to(sums *s, const char *name, int side, const osc_node_time *entry)
{
    uint32_t id = osc_intern_add(&s->ids, osc_str_of(name));
    if (id == s->list.len)
        OSC_PUSH(s->ids.arena, s->list, (osc_change){.name = name, .op = name});
    if (id >= s->list.len)
        return;
    osc_change *change = &s->list.at[id];
    *(side ? &change->after_ns : &change->before_ns) += entry->ns;
    *(side ? &change->after_calls : &change->before_calls) += entry->calls;
    bool is_listed = side == AFTER;
    for (size_t i = 0; i < change->before_ops.len; i++)
        is_listed |= osc_same(change->before_ops.at[i], entry->op);
    if (!is_listed)
        OSC_PUSH(s->ids.arena, change->before_ops, entry->op);
}

static bool is_larger(const void *context, uint32_t a, uint32_t b)
{
    const osc_change *at = context;
    return fabs(osc_change_ns(&at[a])) > fabs(osc_change_ns(&at[b]));
}

static osc_change_list ranked(osc_arena *arena, osc_change_list list)
{
    osc_ids order = {0};
    osc_change_list result = {0};
    if (!list.len)
        return result;
    for (uint32_t i = 0; i < list.len; i++)
        OSC_PUSH(arena, order, i);
    osc_sort_ids(arena, &order, is_larger, list.at);
    for (size_t i = 0; i < order.len; i++)
        OSC_PUSH(arena, result, list.at[order.at[i]]);
    return result;
}

static void add_member(osc_arena *arena, half *h, const osc_node_time *entry)
{
    h->ops.arena = arena;
    if (h->count++ <= MOST_NAMED_OPS)
        osc_buf_join(&h->ops, " + ", h->count > MOST_NAMED_OPS ? "..." : entry->op);
    h->main = !h->main || entry->ns > h->main->ns ? entry : h->main;
    h->op_sum += osc_hash(osc_str_of(entry->op));
    h->ns += entry->ns;
    h->calls += entry->calls;
}

static bool differ(const char *a, const char *b)
{
    return *a && *b && !osc_same(a, b);
}

static osc_change_kind kind_of(const half *a, const half *b)
{
    const osc_node_time *any = b->main ? b->main : a->main;
    if (!a->main || !b->main)
        return any && osc_starts(any->op, "Memcpy") ? OSC_CHANGE_PLACEMENT : OSC_CHANGE_GRAPH;
    if (*a->main->provider && *b->main->provider &&
        !osc_same_provider(a->main->provider, b->main->provider))
        return OSC_CHANGE_PLACEMENT;
    if (a->op_sum != b->op_sum)
        return OSC_CHANGE_GRAPH;
    return osc_same(a->main->op, b->main->op) && a->count == 1 &&
                   differ(a->main->sizes, b->main->sizes)
               ? OSC_CHANGE_SHAPES
               : OSC_CHANGE_KERNEL;
}

/* Whether the variant does the work of this node of the baseline under another operator. Such a
 * node counts in that operator's row, or there would seem to be one large gain and one large loss.
 */
static bool is_replaced(const osc_node_time *entry, const half *a, const half *b)
{
    if (a->op_sum == b->op_sum)
        return false;
    bool same_work = entry->to_softmax ? osc_same(b->main->family, "attention")
                                       : *entry->family && osc_same(entry->family, b->main->family);
    return entry == a->main || same_work;
}

static void compare_nodes(osc_arena *arena, const osc_node_times *const sides[2], osc_changes *out)
{
    size_t first = sides[BEFORE]->len, count = first + sides[AFTER]->len, pairs = 0, resized = 0;
    uint32_t *leaders = osc_pair_nodes(arena, sides[BEFORE], sides[AFTER]);
    group *groups = OSC_NEW(arena, group, count);
    sums ops = {.ids.arena = arena};
    for (size_t i = 0; leaders && groups && i < count; i++)
        add_member(arena, &groups[leaders[i]].halves[i >= first],
                   &sides[i >= first]->at[i >= first ? i - first : i]);
    for (size_t i = 0; leaders && groups && i < count; i++) {
        const osc_node_time *entry = &sides[i >= first]->at[i >= first ? i - first : i];
        half *a = &groups[leaders[i]].halves[BEFORE], *b = &groups[leaders[i]].halves[AFTER];
        bool replaced = i < first && b->main && is_replaced(entry, a, b);
        add_to(&ops, replaced ? b->main->op : entry->op, i >= first, entry);
        if (leaders[i] != i)
            continue;
        const osc_node_time *any = b->main ? b->main : a->main ? a->main : entry;
        osc_change change = {.name = any->name,
                             .op = any->op,
                             .before = a->main ? osc_buf_string(&a->ops) : NULL,
                             .after = b->main ? osc_buf_string(&b->ops) : NULL,
                             .before_ns = a->ns,
                             .after_ns = b->ns,
                             .before_calls = a->calls,
                             .after_calls = b->calls,
                             .kind = kind_of(a, b),
                             .main = b->main};
        OSC_PUSH(arena, out->nodes, change);
        pairs += a->main && b->main;
        if (change.kind == OSC_CHANGE_SHAPES && a->main && b->main && !resized++)
            out->shapes = osc_arena_printf(arena, "%s gives %s against %s", any->name,
                                           b->main->sizes, a->main->sizes);
    }
    /* A release may pad or pack a few tensors in its own way. */
    out->shapes = resized * 10 > pairs ? out->shapes : NULL;
    out->nodes = ranked(arena, out->nodes);
    out->ops = ranked(arena, ops.list);
}

static const osc_change *first_towards(const osc_change_list *list, double sign, int kind)
{
    for (size_t i = 0; i < list->len; i++)
        if (sign * osc_change_ns(&list->at[i]) > 0 && (kind < 0 || (int)list->at[i].kind == kind))
            return &list->at[i];
    return NULL;
}

/* Whether it moved at least twice as much, for its size, as all the others together. */
static bool stands_out(const osc_change_list *list, const osc_change *one, double sign)
{
    double before_ns = -one->before_ns, delta_ns = -osc_change_ns(one);
    for (size_t i = 0; i < list->len; i++) {
        before_ns += list->at[i].before_ns;
        delta_ns += osc_change_ns(&list->at[i]);
    }
    return before_ns < 0.05 * one->before_ns ||
           sign * osc_change_ns(one) * before_ns >= 2 * sign * delta_ns * one->before_ns;
}

/* An operator's noise grows with its time. So of those that moved at least half as much as `most`,
 * the suspect is the one that moved most for its size. */
static const osc_change *likeliest(const osc_change_list *list, const osc_change *most, double sign)
{
    const osc_change *best = most;
    for (const osc_change *op = list->at; op < list->at + list->len; op++)
        if (2 * sign * osc_change_ns(op) >= sign * osc_change_ns(most) &&
            sign * op->after_ns * best->before_ns > sign * best->after_ns * op->before_ns)
            best = op;
    return best;
}

static const char *from_to(osc_arena *arena, const osc_change *change)
{
    return osc_arena_printf(arena, "%s in place of %s", osc_show_time(change->after_ns).text,
                            osc_show_time(change->before_ns).text);
}

static const char *of_graph(osc_arena *arena, const osc_change *c)
{
    return !c->before  ? osc_arena_printf(arena, "%s is new", c->after)
           : !c->after ? osc_arena_printf(arena, "%s is gone", c->before)
                       : osc_arena_printf(arena, "%s runs in place of %s", c->after, c->before);
}

static const char *of_device(osc_arena *arena, const osc_changes *c, double sign)
{
    const osc_change *kernel = first_towards(&c->kernels, sign, -1);
    if (!kernel)
        return "";
    return osc_arena_printf(
        arena, " On the device, %.80s%s %s.", kernel->name, strlen(kernel->name) > 80 ? "..." : "",
        kernel->before_calls == 0  ? "is new"
        : kernel->after_calls == 0 ? "is gone"
                                   : osc_arena_printf(arena, "takes %s", from_to(arena, kernel)));
}

static const char *explain(osc_arena *arena, osc_changes *c, double sign)
{
    double by_kind[OSC_CHANGE_SPREAD] = {0};
    for (size_t i = 0; i < c->nodes.len; i++)
        by_kind[c->nodes.at[i].kind] += sign * osc_change_ns(&c->nodes.at[i]);
    for (int kind = 0; kind < OSC_CHANGE_SPREAD; kind++)
        c->kind = by_kind[kind] > by_kind[c->kind] ? (osc_change_kind)kind : c->kind;
    const osc_change *op = first_towards(&c->ops, sign, -1);
    const osc_change *node = first_towards(&c->nodes, sign, (int)c->kind);
    if (!op || !node)
        return NULL;
    if (c->only_launches && c->kind != OSC_CHANGE_GRAPH && c->kind != OSC_CHANGE_PLACEMENT) {
        c->kind = c->kind == OSC_CHANGE_KERNEL ? OSC_CHANGE_SPREAD : c->kind;
        return osc_arena_printf(arena,
                                "%sWithout device events, no kernel can be named as the cause.",
                                c->kind == OSC_CHANGE_SHAPES ? "The shapes changed. " : "");
    }
    const osc_change *suspect = likeliest(&c->ops, op, sign);
    if (c->kind == OSC_CHANGE_KERNEL && stands_out(&c->ops, suspect, sign))
        op = suspect;
    c->op = op->op;
    if (c->kind == OSC_CHANGE_KERNEL && !stands_out(&c->ops, op, sign))
        c->kind = OSC_CHANGE_SPREAD;
    if (c->kind == OSC_CHANGE_KERNEL)
        return osc_arena_printf(arena, "One kernel changed: %s takes %s.", op->op,
                                from_to(arena, op));
    if (c->kind == OSC_CHANGE_GRAPH)
        return osc_arena_printf(arena, "The graph changed: at %s, for one, %s.", node->name,
                                of_graph(arena, node));
    if (c->kind == OSC_CHANGE_PLACEMENT)
        return osc_arena_printf(
            arena, "The placement changed: at %s, for one, %s.", node->name,
            node->before && node->main
                ? osc_arena_printf(arena, "%s runs on %s", node->op,
                                   osc_provider_label(arena, node->main->provider))
                : of_graph(arena, node));
    return osc_arena_printf(arena, "%s: %s takes %s.",
                            c->kind == OSC_CHANGE_SHAPES
                                ? "The shapes changed"
                                : "The graph is the same, and no one kernel stands out",
                            op->op, from_to(arena, op));
}

osc_changes osc_find_changes(osc_arena *arena, const osc_measurement *before,
                             const osc_measurement *after, bool slower)
{
    osc_changes out = {.only_launches = before->only_launches || after->only_launches};
    double sign = slower ? 1 : -1;
    sums kernels = {.ids.arena = arena};
    for (int side = 0; side < 2 && before->kernels.len && after->kernels.len; side++)
        for (size_t i = 0; i < (side ? after : before)->kernels.len; i++)
            add_to(&kernels, (side ? after : before)->kernels.at[i].name, side,
                   &(side ? after : before)->kernels.at[i]);
    out.kernels = ranked(arena, kernels.list);
    if (before->nodes.len && after->nodes.len)
        compare_nodes(arena, (const osc_node_times *[]){&before->nodes, &after->nodes}, &out);
    const char *of_nodes = explain(arena, &out, sign);
    const char *device = of_device(arena, &out, sign);
    if (of_nodes || *device)
        out.sentence = of_nodes ? osc_arena_printf(arena, "%s%s", of_nodes, device) : device + 1;
    return out;
}

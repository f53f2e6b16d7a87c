/* Nodes that share a name or a source are one group. The rest pair up in order, by their work. */
#include "experiment/pairing.h"

#include "base/intern.h"

typedef struct {
    osc_arena scratch;
    const osc_node_times *a, *b;
    uint32_t count, *leaders;
    osc_intern keys;
    osc_ids owners; /* for each key */
} pairing;

static const osc_node_time *entry(const pairing *p, uint32_t i)
{
    return i < p->a->len ? &p->a->at[i] : &p->b->at[i - p->a->len];
}

static uint32_t leader(const pairing *p, uint32_t i)
{
    while (p->leaders[i] != i)
        i = p->leaders[i] = p->leaders[p->leaders[i]];
    return i;
}

static void claim(pairing *p, uint32_t i, const char *key)
{
    uint32_t id = osc_intern_add(&p->keys, osc_str_of(key));
    if (id == p->owners.len)
        OSC_PUSH(&p->scratch, p->owners, i);
    if (id >= p->owners.len)
        return;
    uint32_t x = leader(p, i), y = leader(p, p->owners.at[id]);
    p->leaders[OSC_MAX(x, y)] = OSC_MIN(x, y);
}

static void pair_the_rest(pairing *p, bool by_family, bool by_sizes)
{
    bool *paired = OSC_NEW(&p->scratch, bool, p->count);
    uint32_t *seen = OSC_NEW(&p->scratch, uint32_t, 2 * (size_t)p->count);
    osc_intern kinds = {.arena = &p->scratch};
    for (uint32_t i = (uint32_t)p->a->len; paired && i < p->count; i++)
        paired[leader(p, i)] |= leader(p, i) < p->a->len;
    for (uint32_t i = 0; paired && seen && i < p->count; i++) {
        const osc_node_time *e = entry(p, i);
        const char *what = by_family ? e->family : e->op;
        if (paired[leader(p, i)] || !*what)
            continue;
        const char *kind = osc_arena_printf(&p->scratch, "\n%d%d%s%s", by_family, by_sizes, what,
                                            by_sizes ? e->sizes : "");
        uint32_t id = osc_intern_add(&kinds, osc_str_of(kind));
        if (id != OSC_NONE)
            claim(p, i,
                  osc_arena_printf(&p->scratch, "%s#%u", kind, seen[2 * id + (i < p->a->len)]++));
    }
}

uint32_t *osc_pair_nodes(osc_arena *arena, const osc_node_times *a, const osc_node_times *b)
{
    pairing p = {.a = a, .b = b, .count = (uint32_t)(a->len + b->len)};
    p.keys.arena = &p.scratch;
    if (!(p.leaders = OSC_NEW(arena, uint32_t, p.count)))
        return NULL;
    for (uint32_t i = 0; i < p.count; i++) {
        const osc_node_time *e = entry(&p, p.leaders[i] = i);
        for (size_t s = 0; s < e->sources.len; s++)
            claim(&p, i, e->sources.at[s]);
        if (*e->name)
            claim(&p, i, e->name);
    }
    pair_the_rest(&p, false, true);
    pair_the_rest(&p, true, true);
    pair_the_rest(&p, false, false);
    pair_the_rest(&p, true, false);
    for (uint32_t i = 0; i < p.count; i++)
        p.leaders[i] = leader(&p, i);
    osc_arena_finish(&p.scratch, arena);
    return p.leaders;
}

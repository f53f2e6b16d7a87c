/* Nodes that share a name or a source are one group. The rest pair up in order, by their work. */
#include "experiment/pairing.h"

#include "base/intern.h"

#include <math.h>

enum { MOST_MERGED = 4 };

typedef struct {
    osc_arena scratch;
    const osc_node_times *a, *b;
    uint32_t count, *leaders;
    osc_intern keys;
    osc_ids owners; /* for each key */
    int passes;     /* so that no two share a key */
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

static void unite(pairing *p, uint32_t i, uint32_t j)
{
    uint32_t x = leader(p, i), y = leader(p, j);
    p->leaders[OSC_MAX(x, y)] = OSC_MIN(x, y);
}

static void claim(pairing *p, uint32_t i, const char *key)
{
    uint32_t id = osc_intern_add(&p->keys, osc_str_of(key));
    if (id == p->owners.len)
        OSC_PUSH(&p->scratch, p->owners, i);
    if (id < p->owners.len)
        unite(p, i, p->owners.at[id]);
}

static bool is_any(const osc_node_time *e)
{
    (void)e;
    return true;
}

static bool is_product(const osc_node_time *e)
{
    return e->weight_flops > 0;
}

/* The entries of a kind whose groups hold that kind on one side only, in order. */
static osc_ids unpaired(pairing *p, bool (*is_of_kind)(const osc_node_time *))
{
    enum { IN_A = 1, IN_B = 2 };
    osc_ids ids = {0};
    uint8_t *sides = OSC_NEW(&p->scratch, uint8_t, p->count);
    for (uint32_t i = 0; sides && i < p->count; i++)
        if (is_of_kind(entry(p, i)))
            sides[leader(p, i)] |= i < p->a->len ? IN_A : IN_B;
    for (uint32_t i = 0; sides && i < p->count; i++)
        if (is_of_kind(entry(p, i)) && sides[leader(p, i)] != (IN_A | IN_B))
            OSC_PUSH(&p->scratch, ids, i);
    return ids;
}

/* `families` may be NULL, to go by operators. */
static void pair_in_order(pairing *p, const char *families, bool by_sizes)
{
    osc_ids rest = unpaired(p, is_any);
    uint32_t *seen = OSC_NEW(&p->scratch, uint32_t, 2 * (size_t)p->count);
    osc_intern kinds = {.arena = &p->scratch};
    for (size_t r = 0; seen && r < rest.len; r++) {
        uint32_t i = rest.at[r];
        const osc_node_time *e = entry(p, i);
        const char *what = families ? e->family : e->op;
        if (!*what || (families && !osc_among(what, families)))
            continue;
        const char *kind =
            osc_arena_printf(&p->scratch, "\n%d:%s%s", p->passes, what, by_sizes ? e->sizes : "");
        uint32_t id = osc_intern_add(&kinds, osc_str_of(kind));
        if (id != OSC_NONE)
            claim(p, i,
                  osc_arena_printf(&p->scratch, "%s#%u", kind, seen[2 * id + (i < p->a->len)]++));
    }
    p->passes++;
}

/* Where a Softmax has paired with a fused node, the rest of its block goes with it. */
static void gather_attention(pairing *p)
{
    bool *is_fused = OSC_NEW(&p->scratch, bool, p->count);
    for (uint32_t i = 0; is_fused && i < p->count; i++)
        is_fused[leader(p, i)] |=
            osc_same(entry(p, i)->family, "attention") && !osc_same(entry(p, i)->op, "Softmax");
    osc_ids rest = unpaired(p, is_any);
    for (size_t r = 0; is_fused && r < rest.len; r++) {
        uint32_t i = rest.at[r], softmax = (uint32_t)((int64_t)i + entry(p, i)->to_softmax);
        if (is_fused[leader(p, softmax)]) {
            unite(p, i, softmax);
            is_fused[leader(p, i)] = true;
        }
    }
}

/* How many products from `first` on do together the work of `whole`; 0 if no few do. */
static size_t count_parts(const pairing *p, uint32_t whole, const osc_ids *products, size_t first)
{
    double left = entry(p, whole)->weight_flops, tolerance = left * 1e-6;
    for (size_t n = 0; n < MOST_MERGED && first + n < products->len; n++)
        if (fabs(left -= entry(p, products->at[first + n])->weight_flops) <= tolerance)
            return n + 1;
    return 0;
}

/* A product keeps its FLOPs in whatever form its weight is stored, and so do products that are
 * merged into one, as those of the queries, keys and values often are. */
static void pair_products(pairing *p)
{
    osc_ids rest = unpaired(p, is_product), sides[2] = {{0}};
    for (size_t r = 0; r < rest.len; r++)
        OSC_PUSH(&p->scratch, sides[rest.at[r] >= p->a->len], rest.at[r]);
    for (size_t at[2] = {0, 0}; at[0] < sides[0].len && at[1] < sides[1].len;) {
        int larger =
            entry(p, sides[1].at[at[1]])->weight_flops > entry(p, sides[0].at[at[0]])->weight_flops;
        uint32_t whole = sides[larger].at[at[larger]];
        size_t parts = count_parts(p, whole, &sides[!larger], at[!larger]);
        for (size_t n = 0; n < parts; n++)
            unite(p, whole, sides[!larger].at[at[!larger] + n]);
        at[larger] += parts > 0;
        at[!larger] += OSC_MAX(parts, 1);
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
    pair_in_order(&p, NULL, true);
    pair_in_order(&p, "attention", false);
    gather_attention(&p);
    pair_products(&p);
    pair_in_order(&p, "matmul conv", true);
    pair_in_order(&p, NULL, false);
    pair_in_order(&p, "matmul conv", false);
    for (uint32_t i = 0; i < p.count; i++)
        p.leaders[i] = leader(&p, i);
    osc_arena_finish(&p.scratch, arena);
    return p.leaders;
}

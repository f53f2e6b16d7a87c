/* The table of first values. */
#include "rewrite/normalize/normalizer.h"

void osc_key_begin(osc_normalizer *n, osc_key_kind kind)
{
    n->key.len = 0;
    osc_buf_add(&n->key, (uint32_t[]){n->c.graph, kind}, 2 * sizeof(uint32_t));
}

uint32_t osc_key_find(const osc_normalizer *n)
{
    uint32_t id = osc_intern_find(&n->keys, (osc_str){n->key.at, n->key.len});
    return id < n->firsts.len && !n->c.arena->failed ? n->firsts.at[id] : OSC_NONE;
}

uint32_t osc_key_first(osc_normalizer *n, uint32_t value)
{
    uint32_t id = osc_intern_add(&n->keys, (osc_str){n->key.at, n->key.len});
    if (id == n->firsts.len)
        OSC_PUSH(n->c.arena, n->firsts, value);
    return id < n->firsts.len && !n->c.arena->failed ? n->firsts.at[id] : value;
}

/* An open-addressing table over keys that live in an arena. */
#include "base/intern.h"

static uint64_t load64(const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

uint64_t osc_hash(osc_str bytes)
{
    uint64_t hash = bytes.len;
    if (bytes.len < 8) {
        for (size_t i = 0; i < bytes.len; i++)
            hash = hash << 8 | (unsigned char)bytes.at[i];
        return osc_mix(hash);
    }
    for (size_t i = 0; i + 8 < bytes.len; i += 8) {
        hash = (hash ^ load64(bytes.at + i)) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 29;
    }
    return osc_mix(hash ^ load64(bytes.at + bytes.len - 8));
}

/* The slot that holds `key`, or the free one where it belongs. */
static uint64_t *slot_of(const osc_intern *table, osc_str key, uint32_t tag)
{
    size_t mask = table->slots.len - 1;
    for (size_t i = tag & mask;; i = (i + 1) & mask) {
        uint64_t *slot = &table->slots.at[i];
        if (!*slot ||
            (*slot >> 32 == tag && osc_str_equal(table->keys.at[(uint32_t)*slot - 1], key)))
            return slot;
    }
}

static bool double_slots(osc_intern *table)
{
    size_t count = table->slots.len ? table->slots.len * 2 : 64;
    if (!OSC_RESERVE(table->arena, table->slots, count - table->slots.len))
        return false;
    table->slots.len = count;
    memset(table->slots.at, 0, count * sizeof *table->slots.at);
    for (size_t id = 0; id < table->keys.len; id++) {
        uint32_t tag = (uint32_t)osc_hash(table->keys.at[id]);
        *slot_of(table, table->keys.at[id], tag) = (uint64_t)tag << 32 | (id + 1);
    }
    return true;
}

uint32_t osc_intern_find(const osc_intern *table, osc_str key)
{
    if (!table->slots.len)
        return OSC_NONE;
    return (uint32_t)*slot_of(table, key, (uint32_t)osc_hash(key)) - 1;
}

uint32_t osc_intern_add(osc_intern *table, osc_str key)
{
    if (table->keys.len * 2 >= table->slots.len && !double_slots(table))
        return OSC_NONE;
    uint32_t tag = (uint32_t)osc_hash(key);
    uint64_t *slot = slot_of(table, key, tag);
    if (!*slot) {
        const char *copy = osc_arena_copy(table->arena, key.at, key.len);
        if (!copy || !OSC_PUSH(table->arena, table->keys, (osc_str){copy, key.len}))
            return OSC_NONE;
        *slot = (uint64_t)tag << 32 | table->keys.len;
    }
    return (uint32_t)*slot - 1;
}

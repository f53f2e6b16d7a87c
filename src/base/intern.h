/* Gives each distinct run of bytes, text or a packed key, a dense id counted from 0. */
#ifndef OSC_BASE_INTERN_H
#define OSC_BASE_INTERN_H

#include "base/text.h"

/* All zeros but `arena` is an empty table. */
typedef struct {
    osc_arena *arena;
    OSC_ARRAY(osc_str) keys;
    OSC_ARRAY(uint64_t) slots; /* half of the hash, then id + 1; 0 is free */
} osc_intern;

/* The id of `key`, which is copied if it is new. OSC_NONE when memory runs out. */
uint32_t osc_intern_add(osc_intern *table, osc_str key);

/* The id of `key`, or OSC_NONE. */
uint32_t osc_intern_find(const osc_intern *table, osc_str key);

/* The key of `id`, NUL-terminated and stable. OSC_NONE gives empty text. */
static inline const char *osc_intern_text(const osc_intern *table, uint32_t id)
{
    return id < table->keys.len ? table->keys.at[id].at : "";
}

/* An object as a key. It must have no padding. */
#define OSC_KEY(object) ((osc_str){(const char *)&(object), sizeof(object)})

/* Spreads every bit of `value` over the result (the SplitMix64 finaliser). */
static inline uint64_t osc_mix(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
    value = (value ^ value >> 27) * 0x94d049bb133111ebU;
    return value ^ value >> 31;
}

uint64_t osc_hash(osc_str bytes);

#endif

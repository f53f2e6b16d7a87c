/* Small allocations share chunks; large ones and arrays get a block each, so realloc can move them.
 */
#include "base/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 64 * 1024, ALIGN = alignof(max_align_t) };

/* AddressSanitizer sees an overflow only at the end of a block. */
#ifdef OSC_SANITIZE_ADDRESS
enum { LARGEST_SHARED = 0 };
#else
enum { LARGEST_SHARED = CHUNK_BYTES / 4 };
#endif

struct osc_block {
    alignas(max_align_t) struct osc_block *prev;
    struct osc_block *next;
};

static void *fail(osc_arena *arena)
{
    arena->failed = true;
    return NULL;
}

static bool checked_bytes(size_t count, size_t item_bytes, size_t *bytes)
{
    return !__builtin_mul_overflow(count, item_bytes, bytes) && *bytes < SIZE_MAX / 4;
}

static void *new_block(osc_arena *arena, size_t bytes)
{
    struct osc_block *block = calloc(1, sizeof *block + bytes);
    if (!block)
        return fail(arena);
    block->next = arena->blocks;
    if (block->next)
        block->next->prev = block;
    arena->blocks = block;
    return block + 1;
}

static void *resize_block(osc_arena *arena, void *data, size_t bytes)
{
    struct osc_block *block = realloc((struct osc_block *)data - 1, sizeof *block + bytes);
    if (!block)
        return fail(arena);
    *(block->prev ? &block->prev->next : &arena->blocks) = block;
    if (block->next)
        block->next->prev = block;
    return block + 1;
}

void osc_arena_free(osc_arena *arena)
{
    for (struct osc_block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    *arena = (osc_arena){0};
}

void osc_arena_finish(osc_arena *scratch, osc_arena *owner)
{
    owner->failed |= scratch->failed;
    osc_arena_free(scratch);
}

void *osc_arena_alloc(osc_arena *arena, size_t count, size_t item_bytes)
{
    size_t bytes;
    if (!checked_bytes(count, item_bytes, &bytes))
        return fail(arena);
    if (OSC_MAX(bytes, 1) > LARGEST_SHARED)
        return new_block(arena, bytes);
    bytes = (OSC_MAX(bytes, 1) + ALIGN - 1) / ALIGN * ALIGN;
    if (bytes > arena->free_bytes) {
        char *chunk = new_block(arena, CHUNK_BYTES);
        if (!chunk)
            return NULL;
        arena->free_at = chunk;
        arena->free_bytes = CHUNK_BYTES;
    }
    void *result = arena->free_at;
    arena->free_at += bytes;
    arena->free_bytes -= bytes;
    return result;
}

uint32_t *osc_arena_links(osc_arena *arena, size_t count)
{
    uint32_t *links = OSC_NEW(arena, uint32_t, count);
    if (links)
        memset(links, 0xff, count * sizeof *links);
    return links;
}

void *osc_arena_copy(osc_arena *arena, const void *bytes, size_t size)
{
    void *copy = osc_arena_alloc(arena, size + 1, 1);
    if (copy && size)
        memcpy(copy, bytes, size);
    return copy;
}

const char *osc_arena_vprintf(osc_arena *arena, const char *format, va_list args)
{
    va_list again;
    va_copy(again, args);
    int len = vsnprintf(NULL, 0, format, again);
    va_end(again);
    char *text = len < 0 ? fail(arena) : osc_arena_alloc(arena, (size_t)len + 1, 1);
    if (!text)
        return "";
    vsnprintf(text, (size_t)len + 1, format, args);
    return text;
}

const char *osc_arena_printf(osc_arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *text = osc_arena_vprintf(arena, format, args);
    va_end(args);
    return text;
}

bool osc_arena_grow(osc_arena *arena, void *at_address, size_t *cap, size_t needed,
                    size_t item_bytes)
{
    size_t new_cap = OSC_MAX(OSC_MAX(needed, *cap + *cap / 2), 8);
    size_t bytes;
    if (!checked_bytes(new_cap, item_bytes, &bytes)) {
        fail(arena);
        return false;
    }
    void *data;
    memcpy(&data, at_address, sizeof data);
    data = data ? resize_block(arena, data, bytes) : new_block(arena, bytes);
    if (!data)
        return false;
    memcpy(at_address, &data, sizeof data);
    *cap = new_cap;
    return true;
}

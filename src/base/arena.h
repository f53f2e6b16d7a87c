/* An arena, and arrays that grow inside one. A single call frees all of it. */
#ifndef OSC_BASE_ARENA_H
#define OSC_BASE_ARENA_H

#include "base/error.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The index that links to nothing. */
#define OSC_NONE UINT32_MAX

#define OSC_COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define OSC_MIN(a, b) ((a) < (b) ? (a) : (b))
#define OSC_MAX(a, b) ((a) > (b) ? (a) : (b))

/* All zeros is an empty arena. It remembers a failed allocation, so code that only adds to
 * something may go on, and ask `osc_arena_status` once at its end. */
typedef struct {
    struct osc_block *blocks;
    char *free_at;
    size_t free_bytes;
    bool failed;
} osc_arena;

void osc_arena_free(osc_arena *arena);

/* Frees a scratch arena, and passes a failure in it on to `owner`. */
void osc_arena_finish(osc_arena *scratch, osc_arena *owner);

static inline osc_status osc_arena_status(const osc_arena *arena, osc_error *err)
{
    return arena->failed ? OSC_FAIL_MEMORY(err) : OSC_OK;
}

/* Zeroed room for `count` items, or NULL. A count of 0 succeeds. */
void *osc_arena_alloc(osc_arena *arena, size_t count, size_t item_bytes);
#define OSC_NEW(arena, type, count) ((type *)osc_arena_alloc((arena), (count), sizeof(type)))

/* `count` indices, all OSC_NONE, or NULL. */
uint32_t *osc_arena_links(osc_arena *arena, size_t count);

/* A copy followed by a NUL, or NULL. */
void *osc_arena_copy(osc_arena *arena, const void *bytes, size_t size);

/* Formatted text. Never NULL: on failure it is empty. */
const char *osc_arena_printf(osc_arena *arena, const char *format, ...) OSC_PRINTF(2);
const char *osc_arena_vprintf(osc_arena *arena, const char *format, va_list args)
    __attribute__((format(OSC_PRINTF_DIALECT, 2, 0)));

/* A growable array. All zeros is empty; `at` moves when it grows. */
#define OSC_ARRAY(type)  \
    struct {             \
        type *at;        \
        size_t len, cap; \
    }

typedef OSC_ARRAY(uint32_t) osc_ids;
typedef OSC_ARRAY(int64_t) osc_ints;
typedef OSC_ARRAY(const char *) osc_texts;

bool osc_arena_grow(osc_arena *arena, void *at_address, size_t *cap, size_t needed,
                    size_t item_bytes);

/* Both give false, and leave the array as it was, when memory runs out. */
#define OSC_RESERVE(arena, array, more)     \
    ((array).cap - (array).len >= (more) || \
     osc_arena_grow((arena), &(array).at, &(array).cap, (array).len + (more), sizeof *(array).at))
#define OSC_PUSH(arena, array, ...)            \
    osc_pushed(OSC_RESERVE(arena, array, 1) && \
               ((array).at[(array).len] = (__VA_ARGS__), ++(array).len))

/* Lets OSC_PUSH stand as a statement without a warning about its unused value. */
static inline bool osc_pushed(bool result)
{
    return result;
}

#endif

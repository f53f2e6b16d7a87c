/* One value of a table, with its unit. */
#ifndef OSC_IO_TABLE_CELL_H
#define OSC_IO_TABLE_CELL_H

#include "base/text.h"

#include <math.h>

typedef enum {
    OSC_CELL_BLANK, /* does not apply */
    OSC_CELL_TEXT,  /* NULL is unknown */
    OSC_CELL_LIST,
    OSC_CELL_FLAG,
    OSC_CELL_COUNT, /* for this and the following, NaN is unknown */
    OSC_CELL_NUMBER,
    OSC_CELL_TIME, /* nanoseconds */
    OSC_CELL_BYTES,
    OSC_CELL_SHARE,
    OSC_CELL_SIZES,
} osc_cell_kind;

typedef struct {
    osc_cell_kind kind;
    union {
        double number;
        const char *text;
        const osc_texts *list;
        const osc_ints *sizes;
    };
} osc_cell;

#define osc_blank() ((osc_cell){.kind = OSC_CELL_BLANK})
#define osc_text(value) ((osc_cell){OSC_CELL_TEXT, .text = (value)})
#define osc_list(value) ((osc_cell){OSC_CELL_LIST, .list = (value)})
#define osc_sizes(value) ((osc_cell){OSC_CELL_SIZES, .sizes = (value)})
#define osc_flag(value) ((osc_cell){OSC_CELL_FLAG, .number = (value) ? 1 : 0})
#define osc_count(value) ((osc_cell){OSC_CELL_COUNT, .number = (double)(value)})
#define osc_number(value) ((osc_cell){OSC_CELL_NUMBER, .number = (double)(value)})
#define osc_time(ns) ((osc_cell){OSC_CELL_TIME, .number = (double)(ns)})
#define osc_bytes(value) ((osc_cell){OSC_CELL_BYTES, .number = (double)(value)})
#define osc_share(value) ((osc_cell){OSC_CELL_SHARE, .number = (double)(value)})

/* Empty text as unknown. */
static inline osc_cell osc_text_or_unknown(const char *text)
{
    return osc_text(text && *text ? text : NULL);
}

/* A cell as people read it, not yet escaped. */
const char *osc_cell_for_people(osc_arena *arena, const osc_cell *cell);

/* A number, flag or list of sizes as programs read it: times in microseconds. False if unknown. */
bool osc_cell_for_programs(osc_buf *out, const osc_cell *cell);

#endif

/* The result of a command: all that a renderer sees.
 *
 * Records and data tables are for programs, and hold everything. The headline, lines and screen
 * tables are for people, and hold what fits. Notes are for both.
 *
 * Adding never fails: the arena remembers, and adding to NULL does nothing. Texts are copied. */
#ifndef OSC_REPORT_REPORT_H
#define OSC_REPORT_REPORT_H

#include "base/text.h"

#include <math.h>

enum { OSC_SCHEMA = 1 };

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

typedef enum {
    OSC_TABLE_RECORD, /* one row: a JSON object */
    OSC_TABLE_DATA,   /* a JSON list */
    OSC_TABLE_SCREEN,
    OSC_TABLE_CHART, /* only for a format that draws */
} osc_table_kind;

typedef struct {
    osc_arena *arena;
    osc_table_kind kind;
    const char *key; /* in JSON */
    bool in_csv;
    osc_texts columns; /* JSON keys, or headings */
    OSC_ARRAY(osc_cell) cells;
} osc_table;

/* With no label, the text is a heading over the lines that follow. */
typedef struct {
    const char *label, *text;
} osc_line;

/* A finding on the screen. The lines of `fix` after its first are code. */
typedef struct {
    const char *title, *message, *fix;
} osc_callout;

typedef enum { OSC_NO_FINDING, OSC_INFO, OSC_MEDIUM, OSC_HIGH } osc_severity;

typedef struct {
    osc_arena arena;
    const char *command;
    const char *headline;
    OSC_ARRAY(osc_callout) callouts;
    osc_severity worst; /* of all findings, shown or not */
    int exit_status;    /* of a program that was recorded, or of a gate */
    bool notes_only;    /* stdout has been used for something else */
    OSC_ARRAY(osc_line) lines;
    OSC_ARRAY(osc_table *) tables;
    osc_texts notes;
} osc_report;

void osc_report_close(osc_report *report);

void osc_report_headline(osc_report *report, const char *format, ...) OSC_PRINTF(2);
void osc_report_line(osc_report *report, const char *label, const char *format, ...) OSC_PRINTF(3);
void osc_report_note(osc_report *report, const char *format, ...) OSC_PRINTF(2);
void osc_report_callout(osc_report *report, osc_callout callout);
void osc_report_notes(osc_report *report, const osc_texts *notes);

/* The record with this key, created if need be. */
osc_table *osc_report_record(osc_report *report, const char *key);
void osc_record_add(osc_table *record, const char *key, osc_cell value);

/* `columns` is a list such as "op,calls,self_us". */
osc_table *osc_report_data(osc_report *report, const char *key, const char *columns, bool in_csv);
osc_table *osc_report_screen(osc_report *report, const char *columns);
osc_table *osc_report_chart(osc_report *report, const char *key, const char *columns);
void osc_table_column(osc_table *table, const char *name);

/* Cells fill the rows from left to right. */
void osc_table_add(osc_table *table, const osc_cell *cells, size_t count);
#define OSC_CELLS(table, ...)                         \
    osc_table_add((table), (osc_cell[]){__VA_ARGS__}, \
                  sizeof((osc_cell[]){__VA_ARGS__}) / sizeof(osc_cell))

/* Fills the rest of the row with blanks. */
void osc_table_end_row(osc_table *table);

static inline size_t osc_table_rows(const osc_table *table)
{
    return table->columns.len ? table->cells.len / table->columns.len : 0;
}

static inline const osc_cell *osc_table_cell(const osc_table *table, size_t row, size_t column)
{
    return &table->cells.at[row * table->columns.len + column];
}

#endif

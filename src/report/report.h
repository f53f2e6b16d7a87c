/* What a command has to show: all that a renderer sees.
 *
 * Records and data tables are for programs, and hold everything. The headline, lines and screen
 * tables are for people, and hold what fits. Notes are for both.
 *
 * Adding never fails: the arena remembers, and adding to NULL does nothing. Texts are copied. */
#ifndef OSC_REPORT_REPORT_H
#define OSC_REPORT_REPORT_H

#include "io/table/row.h"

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
    bool leads;        /* a screen table that comes straight after the headline */
    osc_texts columns; /* JSON keys, or headings */
    OSC_ARRAY(osc_cell) cells;
    size_t rows_left_out; /* of a chart, which holds only what a page has room for */
} osc_table;

/* With no label, the text is a heading over the lines that follow. */
typedef struct {
    const char *label, *text;
} osc_line;

/* A finding or other advice on the screen. The lines of `fix` after its first are code. */
typedef struct {
    const char *title, *message, *fix;
    bool is_finding; /* and so in the `findings` data too */
} osc_callout;

typedef struct {
    osc_arena arena;
    const char *command;
    const char *headline;
    OSC_ARRAY(osc_callout) callouts;
    OSC_ARRAY(osc_line) lines;
    OSC_ARRAY(osc_table *) tables;
    osc_texts notes;
    bool has_only_our_words; /* and no name from a file, so backticks in it enclose code */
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

/* Adds a table of another report: to the end of the data or chart with its key, or as a screen. */
void osc_report_take_table(osc_report *report, const osc_table *table);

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

static inline osc_row osc_table_row(const osc_table *table, size_t row)
{
    return (osc_row){.columns = &table->columns,
                     .cells = table->columns.len ? osc_table_cell(table, row, 0) : NULL};
}

/* Whether it is shown to people: straight after the headline, or else after the lines. */
static inline bool osc_table_is_shown(const osc_table *table, bool leading)
{
    return table->kind == OSC_TABLE_SCREEN && table->leads == leading && osc_table_rows(table);
}

/* Whether a column holds numbers, which align to the right. */
bool osc_column_is_numeric(const osc_table *table, size_t column);

#endif

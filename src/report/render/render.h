/* Output formats. Each renders any report, and keeps names from files as text. */
#ifndef OSC_REPORT_RENDER_RENDER_H
#define OSC_REPORT_RENDER_RENDER_H

#include "report/report.h"

/* For output that goes to no terminal. */
enum { OSC_USUAL_WIDTH = 100 };

typedef struct {
    size_t width; /* of the terminal, in columns */
    bool colour;
} osc_style;

typedef struct {
    const char *name;
    const char *extensions; /* such as ".md .markdown" */
    void (*render)(const osc_report *report, const osc_style *style, osc_buf *out);
} osc_format;

extern const osc_format osc_format_text, osc_format_json, osc_format_csv, osc_format_markdown,
    osc_format_html;

/* NULL if there is none. */
const osc_format *osc_format_named(const char *name);
const osc_format *osc_format_of_path(const char *path);

/* `text` with control characters, direction overrides and broken UTF-8 spelled out, so that it
 * cannot steer a terminal. Line breaks are kept only if asked for. */
const char *osc_printable(osc_arena *arena, const char *text, bool keep_lines);

/* A cell as people read it, not yet escaped. */
const char *osc_cell_for_people(osc_arena *arena, const osc_cell *cell);

/* A number, flag or list of sizes as programs read it: times in microseconds. False if unknown. */
bool osc_cell_for_programs(osc_buf *out, const osc_cell *cell);

/* One row of a table, with no line break after it. */
void osc_json_add_row(osc_buf *out, const osc_table *table, size_t row);
void osc_csv_add_row(osc_buf *out, const osc_table *table, size_t row);

/* Whether a column holds numbers, which align to the right. */
bool osc_column_is_numeric(const osc_table *table, size_t column);

#endif

/* Writes a row of cells as JSON or CSV, for reports and for exported events. */
#ifndef OSC_IO_TABLE_ROW_H
#define OSC_IO_TABLE_ROW_H

#include "io/table/cell.h"

typedef struct {
    const osc_texts *columns;
    const osc_cell *cells; /* one for each column */
} osc_row;

/* Neither adds a line break. In JSON, neighbouring columns such as "remedy.kind" and "remedy.name"
 * become the members of one object. */
void osc_json_add_row(osc_buf *out, osc_row row);
void osc_csv_add_row(osc_buf *out, osc_row row);

void osc_json_add_strings(osc_buf *out, const osc_texts *list);

#endif

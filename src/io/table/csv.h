/* Reads the rows of a CSV file, as a tool wrote it or as a spreadsheet saved it again. */
#ifndef OSC_IO_TABLE_CSV_H
#define OSC_IO_TABLE_CSV_H

#include "base/text.h"

/* Those to try on a line of headings. */
#define OSC_CSV_SEPARATORS ",;\t|"

/* Set `text.arena`, and leave the rest zero. The cells last until the next line is split. */
typedef struct {
    OSC_ARRAY(osc_str) cells;
    osc_buf text;
} osc_csv_row;

/* False if a quote stays open, or memory runs out. */
bool osc_csv_split(osc_csv_row *row, osc_str line, char separator);

/* Without the spaces around it. */
osc_str osc_csv_trimmed(osc_str text);

typedef struct {
    char word[24], unit[24];
} osc_csv_heading;

/* "Total Time (ns)" gives "totaltime" and "ns". */
osc_csv_heading osc_csv_read_heading(osc_str text);

/* A cell's number times ten to the power of `scale`. The file's `separator` tells its locale. */
bool osc_csv_number(osc_str cell, char separator, int scale, int64_t *out);

#endif

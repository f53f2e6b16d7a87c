/* The CSV follows RFC 4180. */
#include "io/table/row.h"

#include "base/printable.h"
#include "io/json/write.h"

void osc_json_add_strings(osc_buf *out, const osc_texts *list)
{
    osc_buf_text(out, "[");
    for (size_t i = 0; i < list->len; i++) {
        osc_buf_text(out, i ? ", " : "");
        osc_json_write_string(out, list->at[i]);
    }
    osc_buf_text(out, "]");
}

void osc_json_add_row(osc_buf *out, osc_row row)
{
    osc_buf_text(out, "{");
    for (size_t column = 0; column < row.columns->len; column++) {
        const osc_cell *cell = &row.cells[column];
        osc_buf_text(out, column ? ", " : "");
        osc_json_write_string(out, row.columns->at[column]);
        osc_buf_text(out, ": ");
        if (cell->kind == OSC_CELL_TEXT && cell->text)
            osc_json_write_string(out, cell->text);
        else if (cell->kind == OSC_CELL_LIST)
            osc_json_add_strings(out, cell->list);
        else if (!osc_cell_for_programs(out, cell))
            osc_buf_text(out, "null");
    }
    osc_buf_text(out, "}");
}

static void add_csv_text(osc_buf *out, const char *raw)
{
    osc_arena scratch = {0};
    const char *text = osc_printable(&scratch, raw, true);
    bool quoted = strpbrk(text, "\",;\n") != NULL;
    /* A spreadsheet would run a cell that starts with one of these as a formula. */
    const char *first = text + strspn(text, " \n");
    osc_buf_text(out, quoted ? "\"" : "");
    osc_buf_text(out, *first && strchr("=+-@", *first) ? "'" : "");
    for (const char *at = text; *at; at++)
        osc_buf_repeat(out, *at, *at == '"' ? 2 : 1);
    osc_buf_text(out, quoted ? "\"" : "");
    osc_arena_finish(&scratch, out->arena);
}

void osc_csv_add_row(osc_buf *out, osc_row row)
{
    for (size_t column = 0; column < row.columns->len; column++) {
        const osc_cell *cell = &row.cells[column];
        osc_buf_text(out, column ? "," : "");
        if (cell->kind == OSC_CELL_TEXT)
            add_csv_text(out, cell->text ? cell->text : "");
        else if (cell->kind == OSC_CELL_LIST || cell->kind == OSC_CELL_SIZES)
            add_csv_text(out, osc_cell_for_people(out->arena, cell));
        else
            osc_cell_for_programs(out, cell);
    }
}

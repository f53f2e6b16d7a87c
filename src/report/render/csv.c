/* CSV (RFC 4180): the data tables that were asked for, with an empty line between two of them. */
#include "report/render/render.h"

static void add_text(osc_buf *out, const char *raw)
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

void osc_csv_add_row(osc_buf *out, const osc_table *table, size_t row)
{
    for (size_t column = 0; column < table->columns.len; column++) {
        const osc_cell *cell = osc_table_cell(table, row, column);
        osc_buf_text(out, column ? "," : "");
        if (cell->kind == OSC_CELL_TEXT)
            add_text(out, cell->text ? cell->text : "");
        else if (cell->kind == OSC_CELL_LIST || cell->kind == OSC_CELL_SIZES)
            add_text(out, osc_cell_for_people(out->arena, cell));
        else
            osc_cell_for_programs(out, cell);
    }
}

static void add_table(osc_buf *out, const osc_table *table)
{
    for (size_t column = 0; column < table->columns.len; column++)
        osc_buf_printf(out, "%s%s", column ? "," : "", table->columns.at[column]);
    osc_buf_text(out, "\n");
    for (size_t row = 0; row < osc_table_rows(table); row++) {
        osc_csv_add_row(out, table, row);
        osc_buf_text(out, "\n");
    }
}

static void render(const osc_report *report, const osc_style *style, osc_buf *out)
{
    (void)style;
    for (size_t i = 0, written = 0; i < report->tables.len; i++) {
        if (!report->tables.at[i]->in_csv)
            continue;
        osc_buf_text(out, written++ ? "\n" : "");
        add_table(out, report->tables.at[i]);
    }
}

const osc_format osc_format_csv = {"csv", ".csv .CSV", render};

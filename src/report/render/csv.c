/* CSV (RFC 4180): the data tables that were asked for, with an empty line between two of them. */
#include "report/render/render.h"

static void add_table(osc_buf *out, const osc_table *table)
{
    for (size_t column = 0; column < table->columns.len; column++)
        osc_buf_printf(out, "%s%s", column ? "," : "", table->columns.at[column]);
    osc_buf_text(out, "\n");
    for (size_t row = 0; row < osc_table_rows(table); row++) {
        osc_csv_add_row(out, osc_table_row(table, row));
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

const osc_format osc_format_csv = {.name = "csv", .extensions = ".csv .CSV", .render = render};

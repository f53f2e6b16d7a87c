/* JSON: one object, with one row of a list on each line. */
#include "report/render/render.h"

#include "io/json/write.h"

static void add_strings(osc_buf *out, const osc_texts *list)
{
    osc_buf_text(out, "[");
    for (size_t i = 0; i < list->len; i++) {
        osc_buf_text(out, i ? ", " : "");
        osc_json_write_string(out, list->at[i]);
    }
    osc_buf_text(out, "]");
}

void osc_json_add_row(osc_buf *out, const osc_table *table, size_t row)
{
    osc_buf_text(out, "{");
    for (size_t column = 0; column < table->columns.len; column++) {
        const osc_cell *cell = osc_table_cell(table, row, column);
        osc_buf_text(out, column ? ", " : "");
        osc_json_write_string(out, table->columns.at[column]);
        osc_buf_text(out, ": ");
        if (cell->kind == OSC_CELL_TEXT && cell->text)
            osc_json_write_string(out, cell->text);
        else if (cell->kind == OSC_CELL_LIST)
            add_strings(out, cell->list);
        else if (!osc_cell_for_programs(out, cell))
            osc_buf_text(out, "null");
    }
    osc_buf_text(out, "}");
}

static void render(const osc_report *report, const osc_style *style, osc_buf *out)
{
    (void)style;
    osc_buf_printf(out, "{\n  \"schema\": %d,\n  \"command\": ", OSC_SCHEMA);
    osc_json_write_string(out, report->command);
    for (size_t i = 0; i < report->tables.len; i++) {
        const osc_table *table = report->tables.at[i];
        if (table->kind > OSC_TABLE_DATA)
            continue;
        osc_buf_printf(out, ",\n  \"%s\": ", table->key);
        if (table->kind == OSC_TABLE_RECORD) {
            osc_json_add_row(out, table, 0);
            continue;
        }
        osc_buf_text(out, "[");
        for (size_t row = 0; row < osc_table_rows(table); row++) {
            osc_buf_text(out, row ? ",\n    " : "\n    ");
            osc_json_add_row(out, table, row);
        }
        osc_buf_text(out, osc_table_rows(table) ? "\n  ]" : "]");
    }
    osc_buf_text(out, ",\n  \"notes\": ");
    add_strings(out, &report->notes);
    osc_buf_text(out, "\n}\n");
}

const osc_format osc_format_json = {"json", ".json .JSON", render};

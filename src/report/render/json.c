/* JSON: one object, with one row of a list on each line. */
#include "report/render/render.h"

#include "experiment/saved.h"
#include "io/json/write.h"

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
            osc_json_add_row(out, osc_table_row(table, 0));
            continue;
        }
        osc_buf_text(out, "[");
        for (size_t row = 0; row < osc_table_rows(table); row++) {
            osc_buf_text(out, row ? ",\n    " : "\n    ");
            osc_json_add_row(out, osc_table_row(table, row));
        }
        osc_buf_text(out, osc_table_rows(table) ? "\n  ]" : "]");
    }
    osc_buf_text(out, ",\n  \"notes\": ");
    osc_json_add_strings(out, &report->notes);
    osc_buf_text(out, "\n}\n");
}

const osc_format osc_format_json = {.name = "json", .extensions = ".json .JSON", .render = render};

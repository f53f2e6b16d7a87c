/* HTML: one file that loads nothing. The report goes in as JSON, from which the scripts of
 * web/report build the page. */
#include "report/render/render.h"

#include "io/json/write.h"

extern const unsigned char osc_report_style[], osc_report_script[];

/* These keep the page under 3 MB whatever the trace. A table's rows are in order of importance. */
enum { ALL_TABLES_BYTES = 2300000, CHART_BYTES = 900000, LARGE_TABLE_BYTES = 400000 };
enum { TABLE_BYTES = 120000, TEXT_BYTES = 2000, CODE_BYTES = 20000, LIST_BYTES = 20000 };
enum { SHORT_LIST_BYTES = 300, MOST_NOTES = 100, MOST_SHRINKINGS = 8 };

/* No "<" is left to end the script, and nothing that reorders the text around it. */
static void add_text(osc_buf *out, const char *text, bool keep_lines)
{
    if (!text) {
        osc_buf_text(out, "null");
        return;
    }
    osc_arena scratch = {0};
    osc_buf quoted = {.arena = &scratch};
    size_t len = osc_length_at_most(text, keep_lines ? CODE_BYTES : TEXT_BYTES);
    while (len && (text[len] & 0xc0) == 0x80)
        len--;
    const char *shown =
        osc_arena_printf(&scratch, "%.*s%s", (int)len, text, text[len] ? "..." : "");
    osc_json_write_string(&quoted, osc_printable(&scratch, shown, keep_lines));
    for (const char *at = osc_buf_string(&quoted); *at;) {
        size_t plain = strcspn(at, "<");
        osc_buf_add(out, at, plain);
        osc_buf_text(out, at[plain] ? "\\u003c" : "");
        at += plain + (at[plain] == '<');
    }
    osc_arena_finish(&scratch, out->arena);
}

/* A list that is cut ends with the number of items that it lacks. */
static void add_list(osc_buf *out, const osc_texts *list, size_t most_items, size_t most_bytes)
{
    size_t start = out->len, i = 0;
    osc_buf_text(out, "[");
    for (; i < OSC_MIN(list->len, most_items) && out->len - start < most_bytes; i++) {
        osc_buf_text(out, i ? "," : "");
        add_text(out, list->at[i], false);
    }
    if (i < list->len)
        osc_buf_printf(out, ",%zu", list->len - i);
    osc_buf_text(out, "]");
}

static void add_row(osc_buf *out, const osc_table *table, size_t row)
{
    bool is_brief = table->key && osc_same(table->key, "nodes");
    for (size_t column = 0; column < table->columns.len; column++) {
        const osc_cell *cell = osc_table_cell(table, row, column);
        osc_buf_text(out, column ? "," : row ? ",\n[" : "[");
        if (table->kind == OSC_TABLE_SCREEN)
            add_text(out, osc_cell_for_people(out->arena, cell), false);
        else if (cell->kind == OSC_CELL_TEXT)
            add_text(out, cell->text,
                     osc_among(table->columns.at[column], "fix python c genai_config error"));
        else if (cell->kind == OSC_CELL_LIST)
            add_list(out, cell->list, SIZE_MAX, is_brief ? SHORT_LIST_BYTES : LIST_BYTES);
        else if (!osc_cell_for_programs(out, cell))
            osc_buf_text(out, "null");
    }
    osc_buf_text(out, "]");
}

static size_t usual_room(const osc_table *table)
{
    if (table->kind == OSC_TABLE_CHART)
        return CHART_BYTES;
    return table->key && osc_among(table->key, "nodes findings token_times runs")
               ? LARGE_TABLE_BYTES
               : TABLE_BYTES;
}

static void add_table(osc_buf *out, const osc_table *table, size_t room)
{
    static const char *const tables[] = {"record", "data", "screen", "chart"};
    static const char *const cells[] = {"text",   "text", "list",  "flag",  "count",
                                        "number", "time", "bytes", "share", "list"};
    size_t rows = osc_table_rows(table);
    osc_buf_printf(out, "\n{\"key\":\"%s\",\"kind\":\"%s\",\"total\":%zu,\"columns\":",
                   table->kind != OSC_TABLE_SCREEN ? table->key
                   : table->leads                  ? "leading"
                                                   : "",
                   tables[table->kind], rows + table->rows_left_out);
    add_list(out, &table->columns, SIZE_MAX, SIZE_MAX);
    osc_buf_text(out, ",\"kinds\":[");
    for (size_t column = 0; column < table->columns.len; column++) {
        osc_cell_kind kind = OSC_CELL_BLANK;
        for (size_t row = 0; row < rows && kind == OSC_CELL_BLANK; row++)
            kind = osc_table_cell(table, row, column)->kind;
        osc_buf_printf(out, "%s\"%s\"", column ? "," : "", cells[kind]);
    }
    osc_buf_text(out, "],\"rows\":[");
    size_t end = out->len + room;
    for (size_t row = 0; row < rows && out->len < end; row++)
        add_row(out, table, row);
    osc_buf_text(out, "]}");
}

/* While they are too large together, each gets a quarter less room. */
static void add_tables(osc_buf *out, const osc_report *report)
{
    size_t start = out->len;
    for (int shrinkings = 0; shrinkings <= MOST_SHRINKINGS; shrinkings++) {
        out->len = start;
        for (size_t i = 0; i < report->tables.len; i++) {
            const osc_table *table = report->tables.at[i];
            osc_buf_text(out, i ? "," : "");
            add_table(out, table, (size_t)((double)usual_room(table) * pow(0.75, shrinkings)));
        }
        if (out->len - start <= ALL_TABLES_BYTES)
            return;
    }
}

static void add_data(osc_buf *out, const osc_report *report)
{
    osc_buf_printf(
        out, "{\"version\":\"" OSC_VERSION "\",\"command\":\"%s\",\"headline\":", report->command);
    add_text(out, report->headline, false);
    osc_buf_text(out, ",\"notes\":");
    add_list(out, &report->notes, MOST_NOTES, SIZE_MAX);
    osc_buf_text(out, ",\"lines\":[");
    for (size_t i = 0; i < report->lines.len; i++) {
        osc_buf_text(out, i ? ",[" : "[");
        add_text(out, report->lines.at[i].label, false);
        osc_buf_text(out, ",");
        add_text(out, report->lines.at[i].text, false);
        osc_buf_text(out, "]");
    }
    osc_buf_text(out, "],\"callouts\":[");
    for (size_t i = 0, added = 0; i < report->callouts.len; i++) {
        if (report->callouts.at[i].is_finding)
            continue;
        osc_buf_text(out, added++ ? ",{\"title\":" : "{\"title\":");
        add_text(out, report->callouts.at[i].title, false);
        osc_buf_text(out, ",\"message\":");
        add_text(out, report->callouts.at[i].message, false);
        osc_buf_text(out, ",\"fix\":");
        add_text(out, report->callouts.at[i].fix, true);
        osc_buf_text(out, "}");
    }
    osc_buf_text(out, "],\"tables\":[");
    add_tables(out, report);
    osc_buf_text(out, "]}");
}

static void add_escaped(osc_buf *out, const char *text)
{
    for (const char *at = text; *at; at++) {
        if (strchr("<>&\"'", *at))
            osc_buf_printf(out, "&#%d;", *at);
        else
            osc_buf_add(out, at, 1);
    }
}

static void render(const osc_report *report, const osc_style *style, osc_buf *out)
{
    (void)style;
    osc_buf_text(out, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                      "img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
                      "<link rel=\"icon\" href=\"data:,\">\n<title>");
    add_escaped(out, osc_printable(out->arena, report->headline, false));
    osc_buf_printf(out, "</title>\n<style>\n%s</style>\n</head>\n<body>\n<noscript><pre>\n",
                   osc_report_style);
    osc_buf plain = {.arena = out->arena};
    osc_format_text.render(report, &(osc_style){.width = OSC_USUAL_WIDTH, .colour = false}, &plain);
    add_escaped(out, osc_arena_printf(out->arena, "%.*s", TABLE_BYTES, osc_buf_string(&plain)));
    osc_buf_text(out, "</pre></noscript>\n<script type=\"application/json\" id=\"report\">");
    add_data(out, report);
    osc_buf_printf(out, "</script>\n<script>\n%s</script>\n</body>\n</html>\n", osc_report_script);
}

const osc_format osc_format_html = {
    .name = "html", .extensions = ".html .htm .HTML", .render = render};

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

static void add_json_member(osc_buf *out, const char *key, const osc_cell *cell)
{
    osc_json_write_string(out, key);
    osc_buf_text(out, ": ");
    if (cell->kind == OSC_CELL_TEXT && cell->text)
        osc_json_write_string(out, cell->text);
    else if (cell->kind == OSC_CELL_LIST)
        osc_json_add_strings(out, cell->list);
    else if (!osc_cell_for_programs(out, cell))
        osc_buf_text(out, "null");
}

/* Adds the columns from `first` on that share its prefix as one object. Gives how many they are. */
static size_t add_json_object(osc_buf *out, osc_row row, size_t first)
{
    const char *const *names = row.columns->at;
    size_t prefix = strcspn(names[first], ".") + 1, column = first;
    osc_buf_printf(out, "\"%.*s\": {", (int)prefix - 1, names[first]);
    for (; column < row.columns->len && strncmp(names[column], names[first], prefix) == 0;
         column++) {
        osc_buf_text(out, column > first ? ", " : "");
        add_json_member(out, names[column] + prefix, &row.cells[column]);
    }
    osc_buf_text(out, "}");
    return column - first;
}

void osc_json_add_row(osc_buf *out, osc_row row)
{
    osc_buf_text(out, "{");
    for (size_t column = 0; column < row.columns->len;) {
        osc_buf_text(out, column ? ", " : "");
        if (strchr(row.columns->at[column], '.')) {
            column += add_json_object(out, row, column);
        } else {
            add_json_member(out, row.columns->at[column], &row.cells[column]);
            column++;
        }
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

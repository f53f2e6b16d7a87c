/* Builds a report. */
#include "report/report.h"

void osc_report_close(osc_report *report)
{
    osc_arena_free(&report->arena);
}

static const char *keep(osc_arena *arena, const char *text)
{
    return text ? osc_str_copy(arena, osc_str_of(text)) : NULL;
}

void osc_report_headline(osc_report *report, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    report->headline = osc_arena_vprintf(&report->arena, format, args);
    va_end(args);
}

void osc_report_line(osc_report *report, const char *label, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    osc_line line = {.label = keep(&report->arena, label),
                     .text = osc_arena_vprintf(&report->arena, format, args)};
    va_end(args);
    OSC_PUSH(&report->arena, report->lines, line);
}

void osc_report_note(osc_report *report, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *note = osc_arena_vprintf(&report->arena, format, args);
    va_end(args);
    OSC_PUSH(&report->arena, report->notes, note);
}

void osc_report_callout(osc_report *report, osc_callout callout)
{
    osc_arena *arena = &report->arena;
    OSC_PUSH(arena, report->callouts,
             (osc_callout){.title = keep(arena, callout.title),
                           .message = keep(arena, callout.message),
                           .fix = keep(arena, callout.fix),
                           .is_finding = callout.is_finding});
}

void osc_report_notes(osc_report *report, const osc_texts *notes)
{
    for (size_t i = 0; i < notes->len; i++)
        osc_report_note(report, "%s", notes->at[i]);
}

static osc_table *add_table(osc_report *report, osc_table_kind kind, const char *key,
                            const char *columns)
{
    osc_arena *arena = &report->arena;
    osc_table *table = OSC_NEW(arena, osc_table, 1);
    if (!table || !OSC_PUSH(arena, report->tables, table))
        return NULL;
    *table = (osc_table){.arena = arena, .kind = kind, .key = keep(arena, key)};
    for (const char *at = columns; *at; at += *at == ',') {
        osc_str name = {at, strcspn(at, ",")};
        OSC_PUSH(arena, table->columns, osc_str_copy(arena, name));
        at += name.len;
    }
    return table;
}

osc_table *osc_report_record(osc_report *report, const char *key)
{
    for (size_t i = 0; i < report->tables.len; i++)
        if (report->tables.at[i]->kind == OSC_TABLE_RECORD &&
            osc_same(report->tables.at[i]->key, key))
            return report->tables.at[i];
    return add_table(report, OSC_TABLE_RECORD, key, "");
}

void osc_record_add(osc_table *record, const char *key, osc_cell value)
{
    osc_table_column(record, key);
    osc_table_add(record, &value, 1);
}

osc_table *osc_report_data(osc_report *report, const char *key, const char *columns, bool in_csv)
{
    osc_table *table = add_table(report, OSC_TABLE_DATA, key, columns);
    if (table)
        table->in_csv = in_csv;
    return table;
}

osc_table *osc_report_screen(osc_report *report, const char *columns)
{
    return add_table(report, OSC_TABLE_SCREEN, NULL, columns);
}

osc_table *osc_report_chart(osc_report *report, const char *key, const char *columns)
{
    return add_table(report, OSC_TABLE_CHART, key, columns);
}

void osc_table_column(osc_table *table, const char *name)
{
    if (table)
        OSC_PUSH(table->arena, table->columns, keep(table->arena, name));
}

static osc_cell own(osc_arena *arena, osc_cell cell)
{
    if (cell.kind == OSC_CELL_TEXT)
        return osc_text(keep(arena, cell.text));
    if (cell.kind == OSC_CELL_LIST) {
        osc_texts *list = OSC_NEW(arena, osc_texts, 1);
        for (size_t i = 0; list && i < cell.list->len; i++)
            OSC_PUSH(arena, *list, keep(arena, cell.list->at[i]));
        return list ? osc_list(list) : osc_blank();
    }
    if (cell.kind == OSC_CELL_SIZES) {
        osc_ints *sizes = OSC_NEW(arena, osc_ints, 1);
        for (size_t i = 0; sizes && i < cell.sizes->len; i++)
            OSC_PUSH(arena, *sizes, cell.sizes->at[i]);
        return sizes ? osc_sizes(sizes) : osc_blank();
    }
    return cell;
}

void osc_table_add(osc_table *table, const osc_cell *cells, size_t count)
{
    for (size_t i = 0; table && i < count; i++)
        OSC_PUSH(table->arena, table->cells, own(table->arena, cells[i]));
}

void osc_table_end_row(osc_table *table)
{
    while (table && !table->arena->failed && table->cells.len % table->columns.len)
        OSC_CELLS(table, osc_blank());
}

bool osc_column_is_numeric(const osc_table *table, size_t column)
{
    for (size_t row = 0; row < osc_table_rows(table); row++) {
        osc_cell_kind kind = osc_table_cell(table, row, column)->kind;
        if (kind != OSC_CELL_BLANK)
            return kind >= OSC_CELL_COUNT && kind != OSC_CELL_SIZES;
    }
    return false;
}

void osc_report_take_table(osc_report *report, const osc_table *table)
{
    osc_table *own = NULL;
    for (size_t i = 0; table->kind != OSC_TABLE_SCREEN && i < report->tables.len; i++)
        if (report->tables.at[i]->kind == table->kind &&
            osc_same(report->tables.at[i]->key, table->key))
            own = report->tables.at[i];
    if (table->kind == OSC_TABLE_SCREEN) {
        own = osc_report_screen(report, "");
        for (size_t i = 0; i < table->columns.len; i++)
            osc_table_column(own, table->columns.at[i]);
    }
    osc_table_add(own, table->cells.at, table->cells.len);
    if (own)
        own->rows_left_out += table->rows_left_out;
}

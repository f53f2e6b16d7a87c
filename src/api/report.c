/* The public report: made as `ortscope report` makes it, then read by cell or rendered. */
#include "api/reading.h"
#include "base/units.h"
#include "report/render/render.h"
#include "report/views/commands.h"

#include <stdlib.h>

struct ortscope_report {
    osc_report content;
    osc_table notes; /* as a table, so that they are read like any other section */
};

/* A caller built with a newer header may pass a longer struct, if it leaves the rest zero. */
static osc_status check_size(const ortscope_report_options *options, osc_error *err)
{
    if (options->size < sizeof *options)
        return OSC_FAIL(err, OSC_USAGE,
                        "the options' `size` is %zu; set it to sizeof(ortscope_report_options)",
                        options->size);
    for (size_t i = sizeof *options; i < options->size; i++)
        if (((const char *)options)[i])
            return OSC_FAIL(err, OSC_USAGE,
                            "an option is set that libortscope " OSC_VERSION
                            " does not know; leave it zero, or use a newer library");
    return OSC_OK;
}

/* NULL leaves `target` as it is. */
static osc_status parse(osc_value_parser *parser, osc_arena *arena, const char *name,
                        const char *text, void *target, osc_error *err)
{
    osc_status status = text ? parser(arena, text, target, err) : OSC_OK;
    if (status == OSC_USAGE)
        return OSC_FAIL(err, status, "%s \"%s\": expected %s", name, text, err->message);
    return status;
}

static osc_status fill(const ortscope_trace *trace, const ortscope_report_options *options,
                       ortscope_report *report, osc_error *err)
{
    osc_report *content = &report->content;
    osc_report_request request = {.trace = trace->events};
    osc_screen screen = {0};
    if (options) {
        OSC_TRY(check_size(options, err));
        request.model = options->model;
        screen.top = options->top;
        OSC_TRY(parse(osc_parse_selection, &content->arena, "select", options->select,
                      &request.selection, err));
        OSC_TRY(parse(osc_parse_by, &content->arena, "by", options->by, &screen.by, err));
        OSC_TRY(osc_screen_check_for_trace(&screen, err));
    }
    content->command = "report";
    osc_workspace workspace = {0};
    osc_report_result result;
    osc_status status = osc_report_traces(&workspace, &request, &result, err);
    if (status == OSC_OK)
        status = osc_view_report(content, &screen, &result, err);
    osc_report_result_close(&result);
    osc_workspace_close(&workspace);
    OSC_TRY(status);

    report->notes = (osc_table){.arena = &content->arena, .kind = OSC_TABLE_DATA, .key = "notes"};
    osc_table_column(&report->notes, "note");
    for (size_t i = 0; i < content->notes.len; i++)
        OSC_CELLS(&report->notes, osc_text(content->notes.at[i]));
    return osc_arena_status(&content->arena, err);
}

static osc_status create(const ortscope_trace *trace, const ortscope_report_options *options,
                         ortscope_report **out, osc_error *err)
{
    if (out)
        *out = NULL;
    if (!trace || !out)
        return OSC_FAIL(err, OSC_USAGE, "ortscope_report_create: `trace` or `out` is NULL");
    ortscope_report *report = calloc(1, sizeof *report);
    if (!report)
        return OSC_FAIL_MEMORY(err);
    osc_status status = fill(trace, options, report, err);
    if (status == OSC_OK)
        *out = report;
    else
        ortscope_report_close(report);
    return status;
}

ortscope_status ortscope_report_create(const ortscope_trace *trace,
                                       const ortscope_report_options *options,
                                       ortscope_report **out, ortscope_error *err)
{
    osc_error why;
    void *locale = osc_locale_enter();
    osc_status status = create(trace, options, out, &why);
    osc_locale_leave(locale);
    return osc_api_result(status, &why, err);
}

/* What is unknown is an empty table. */
static const osc_table *find_table(const ortscope_report *report, const char *key)
{
    static const osc_table empty;
    if (!report || !key)
        return &empty;
    for (size_t i = 0; i < report->content.tables.len; i++) {
        const osc_table *table = report->content.tables.at[i];
        if (table->kind <= OSC_TABLE_DATA && osc_same(table->key, key))
            return table;
    }
    return osc_same(report->notes.key, key) ? &report->notes : &empty;
}

static osc_cell find_cell(const osc_table *table, size_t row, const char *column)
{
    for (size_t i = 0; column && row < osc_table_rows(table) && i < table->columns.len; i++)
        if (osc_same(table->columns.at[i], column))
            return *osc_table_cell(table, row, i);
    return osc_blank();
}

size_t ortscope_report_rows(const ortscope_report *report, const char *table)
{
    return osc_table_rows(find_table(report, table));
}

const char *ortscope_report_column(const ortscope_report *report, const char *table, size_t index)
{
    const osc_texts *columns = &find_table(report, table)->columns;
    return index < columns->len ? columns->at[index] : NULL;
}

double ortscope_report_number(const ortscope_report *report, const char *table, size_t row,
                              const char *column)
{
    osc_cell cell = find_cell(find_table(report, table), row, column);
    if (cell.kind < OSC_CELL_FLAG || cell.kind == OSC_CELL_SIZES || !isfinite(cell.number))
        return NAN;
    return cell.kind == OSC_CELL_TIME ? cell.number / OSC_US : cell.number;
}

const char *ortscope_report_text(const ortscope_report *report, const char *table, size_t row,
                                 const char *column, size_t item)
{
    osc_cell cell = find_cell(find_table(report, table), row, column);
    if (cell.kind == OSC_CELL_LIST)
        return item < cell.list->len ? cell.list->at[item] : NULL;
    return cell.kind == OSC_CELL_TEXT && item == 0 ? cell.text : NULL;
}

static osc_status render(const ortscope_report *report, const char *name, osc_arena *arena,
                         char **out, osc_error *err)
{
    if (out)
        *out = NULL;
    if (!report || !name || !out)
        return OSC_FAIL(err, OSC_USAGE,
                        "ortscope_report_render: `report`, `format` or `out` is NULL");
    const osc_format *format;
    OSC_TRY(parse(osc_parse_format, arena, "format", name, (void *)&format, err));
    osc_buf text = {.arena = arena};
    format->render(&report->content, &(osc_style){.width = OSC_USUAL_WIDTH}, &text);
    const char *whole = osc_buf_string(&text);
    OSC_TRY(osc_arena_status(arena, err));
    *out = osc_text_duplicate(whole);
    return *out ? OSC_OK : OSC_FAIL_MEMORY(err);
}

ortscope_status ortscope_report_render(const ortscope_report *report, const char *format,
                                       char **out, ortscope_error *err)
{
    osc_error why;
    osc_arena arena = {0};
    void *locale = osc_locale_enter();
    osc_status status = render(report, format, &arena, out, &why);
    osc_locale_leave(locale);
    osc_arena_free(&arena);
    return osc_api_result(status, &why, err);
}

void ortscope_text_free(char *text)
{
    free(text);
}

void ortscope_report_close(ortscope_report *report)
{
    if (report)
        osc_report_close(&report->content);
    free(report);
}

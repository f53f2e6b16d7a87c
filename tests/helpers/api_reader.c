/* Drives the reading half of the public API, in the locale of its environment.
 *
 * usage: api_reader TRACE [KEY=VALUE...] [TABLE...]
 *   model=, select=, by=, top=, size=   the report's options
 *   save=PATH                           removes TRACE, then saves it as PATH
 *   format=NAME                         prints the rendered report
 *   point=C                             fails unless the locale's decimal point is C
 *   TABLE                               prints each cell: table, row, column, number, texts */
#include <locale.h>
#include <math.h>
#include <ortscope.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BROKEN_PROMISE = 99 };

static const char *setting(char **argv, const char *key)
{
    for (argv += 2; *argv; argv++)
        if (strncmp(*argv, key, strlen(key)) == 0)
            return *argv + strlen(key);
    return NULL;
}

static void promise(int holds, int line)
{
    if (holds)
        return;
    fprintf(stderr, "the promise on line %d is broken\n", line);
    exit(BROKEN_PROMISE);
}
#define PROMISE(condition) promise((condition), __LINE__)

static void print_table(const ortscope_report *report, const char *table)
{
    size_t rows = ortscope_report_rows(report, table);
    const char *column, *text;
    for (size_t c = 0; (column = ortscope_report_column(report, table, c)); c++) {
        for (size_t row = 0; row < rows; row++) {
            printf("%s\x1f%zu\x1f%s\x1f%.17g", table, row, column,
                   ortscope_report_number(report, table, row, column));
            for (size_t i = 0; (text = ortscope_report_text(report, table, row, column, i)); i++)
                printf("\x1f%s", text);
            putchar('\x1e');
        }
        PROMISE(isnan(ortscope_report_number(report, table, rows, column)));
        PROMISE(!ortscope_report_text(report, table, SIZE_MAX, column, 0));
    }
    PROMISE(isnan(ortscope_report_number(report, table, 0, "no such column")));
    PROMISE(!ortscope_report_text(report, table, 0, NULL, 0));
}

static void check_misuse(void)
{
    char unset;
    ortscope_trace *trace = (void *)&unset;
    ortscope_report *report = (void *)&unset;
    char *text = &unset;
    PROMISE(ortscope_trace_open(NULL, &trace, NULL) == ORTSCOPE_USAGE && !trace);
    PROMISE(ortscope_trace_save(NULL, "unwritten", NULL) == ORTSCOPE_USAGE);
    PROMISE(ortscope_report_create(NULL, NULL, &report, NULL) == ORTSCOPE_USAGE && !report);
    PROMISE(ortscope_report_render(NULL, "text", &text, NULL) == ORTSCOPE_USAGE && !text);
    PROMISE(!ortscope_report_rows(NULL, "ops") && !ortscope_report_column(NULL, "ops", 0));
    ortscope_trace_close(NULL);
    ortscope_report_close(NULL);
}

static ortscope_status analyse(char **argv, ortscope_report **out, ortscope_error *err)
{
    const char *top = setting(argv, "top="), *size = setting(argv, "size=");
    const char *copy = setting(argv, "save=");
    /* As a later header might have it, with one option left zero and one set. */
    struct {
        ortscope_report_options known;
        size_t unset, set;
    } options = {{.size = size ? strtoul(size, NULL, 10) : sizeof options.known,
                  .model = setting(argv, "model="),
                  .select = setting(argv, "select="),
                  .by = setting(argv, "by="),
                  .top = top ? strtoul(top, NULL, 10) : 0},
                 .set = 1};
    ortscope_trace *trace;
    ortscope_status status = ortscope_trace_open(argv[1], &trace, err);
    if (status == ORTSCOPE_OK && copy) {
        remove(argv[1]);
        status = ortscope_trace_save(trace, copy, err);
    }
    /* A first report must leave the trace fit for the next. */
    if (status == ORTSCOPE_OK) {
        status = ortscope_report_create(trace, NULL, out, err);
        ortscope_report_close(*out);
    }
    if (status == ORTSCOPE_OK)
        status = ortscope_report_create(trace, &options.known, out, err);
    ortscope_trace_close(trace);
    return status;
}

int main(int argc, char **argv)
{
    PROMISE(argc > 1);
    setlocale(LC_ALL, "");
    check_misuse();
    const char *format = setting(argv, "format="), *point = setting(argv, "point=");
    ortscope_report *report = NULL;
    ortscope_error err;
    char *text = NULL;
    ortscope_status status = analyse(argv, &report, &err);
    if (status == ORTSCOPE_OK && format)
        status = ortscope_report_render(report, format, &text, &err);
    PROMISE(!point || strcmp(localeconv()->decimal_point, point) == 0);
    if (status != ORTSCOPE_OK)
        fprintf(stderr, "%s\n", err.message);
    if (text)
        fputs(text, stdout);
    for (int i = 2; i < argc; i++)
        if (!strchr(argv[i], '='))
            print_table(report, argv[i]);
    ortscope_text_free(text);
    ortscope_report_close(report);
    return (int)status;
}

/* SQLite's interface is stable, so the few calls used are declared here and no header is needed. */
#include "io/database.h"

#include "base/intern.h"
#include "io/protection.h"
#include "os/file.h"
#include "os/library.h"

#include <stdlib.h>

enum { OPEN_READ_ONLY = 0x1, OPEN_URI = 0x40, ROW = 100, DONE = 101, INTEGER = 1, TEXT = 3 };
/* A row takes at least 5 bytes and a scan about 10 steps a row, so a sound file stays far below. */
enum { STEPS_A_TICK = 1000, BYTES_A_TICK = 100, SPARE_TICKS = 1000 };

typedef struct {
    int (*open_v2)(const char *, void **, int, const char *);
    int (*close)(void *);
    int (*prepare_v2)(void *, const char *, int, void **, const char **);
    int (*step)(void *);
    int (*finalize)(void *);
    int (*column_type)(void *, int);
    long long (*column_int64)(void *, int);
    const unsigned char *(*column_text)(void *, int);
    const char *(*errmsg)(void *);
    void (*progress_handler)(void *, int, int (*)(void *), void *);
} calls;

struct osc_database {
    osc_arena arena;
    const char *path;
    const osc_task *task;
    void *handle, *statement;
    calls sqlite;
    int64_t ticks_left;
    osc_intern tables;
    osc_texts columns;
};

static bool load(osc_database *db)
{
    static const char *const names[] = {
        "open_v2",     "close",        "prepare_v2",  "step",   "finalize",
        "column_type", "column_int64", "column_text", "errmsg", "progress_handler"};
    void *found[OSC_COUNT_OF(names)];
    _Static_assert(sizeof found == sizeof db->sqlite, "one name for each call");
    osc_library *library = osc_library_open(OSC_SQLITE_LIBRARY);
    for (size_t i = 0; i < OSC_COUNT_OF(names); i++)
        if (!library ||
            !osc_library_find(library, osc_arena_printf(&db->arena, "sqlite3_%s", names[i]),
                              (void *)&found[i]))
            return false;
    memcpy(&db->sqlite, (const void *)found, sizeof found);
    return true;
}

static int tick(void *context)
{
    osc_database *db = context;
    return --db->ticks_left < 0 || osc_task_is_cancelled(db->task);
}

static osc_status fail(osc_database *db, osc_error *err)
{
    OSC_TRY(osc_task_check(db->task, err));
    return OSC_FAIL(err, OSC_BAD_INPUT,
                    "%s: is a damaged or cut-off database (%s); export or copy it again", db->path,
                    db->ticks_left < 0 ? "a table never ends" : db->sqlite.errmsg(db->handle));
}

static osc_status query(osc_database *db, const char *sql, osc_database_row *each, void *context,
                        osc_error *err)
{
    OSC_TRY(osc_arena_status(&db->arena, err));
    if (db->sqlite.prepare_v2(db->handle, sql, -1, &db->statement, NULL) != 0)
        return fail(db, err);
    int result;
    while ((result = db->sqlite.step(db->statement)) == ROW)
        each(context, db);
    osc_status status = result == DONE ? osc_arena_status(&db->arena, err) : fail(db, err);
    db->sqlite.finalize(db->statement);
    return status;
}

static void list_table(void *context, osc_database *db)
{
    osc_str name = osc_database_text(db, 0);
    if (name.len)
        osc_intern_add(context, name);
}

static osc_status attach(osc_database *db, osc_error *err)
{
    if (!load(db))
        return OSC_FAIL(err, OSC_RUNTIME,
                        "%s: is an SQLite database, and " OSC_SQLITE_LIBRARY
                        " cannot be loaded; install "
                        "it (" OSC_SQLITE_SOURCE "), or pass the CSV of `nsys stats`",
                        db->path);
    db->ticks_left = SPARE_TICKS + osc_file_info_of(db->path).bytes / BYTES_A_TICK;
    osc_buf uri = {.arena = &db->arena};
    const char *real = osc_real_path(&db->arena, db->path), *path = real ? real : db->path;
    /* SQLite wants a slash before a drive, too. */
    osc_buf_text(&uri, *path == '/' ? "file://" : "file:///");
    for (const char *c = path; *c; c++)
        osc_buf_printf(&uri, strchr("%?#", *c) ? "%%%02x" : "%c", *c);
    osc_buf_text(&uri, "?immutable=1");
    if (db->sqlite.open_v2(osc_buf_string(&uri), &db->handle, OPEN_READ_ONLY | OPEN_URI, NULL) != 0)
        return fail(db, err);
    db->sqlite.progress_handler(db->handle, STEPS_A_TICK, tick, db);
    return query(db, "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE TABLE%'", list_table,
                 &db->tables, err);
}

osc_status osc_database_open(const char *path, const osc_task *task, osc_database **out,
                             osc_error *err)
{
    osc_database *db = *out = calloc(1, sizeof *db);
    if (!db)
        return OSC_FAIL_MEMORY(err);
    *db = (osc_database){.path = path, .task = task, .tables.arena = &db->arena};
    osc_protect_input(path);
    osc_status status = attach(db, err);
    if (status != OSC_OK) {
        osc_database_close(db);
        *out = NULL;
    }
    return status;
}

void osc_database_close(osc_database *db)
{
    if (!db)
        return;
    if (db->handle)
        db->sqlite.close(db->handle);
    osc_arena_free(&db->arena);
    free(db);
}

bool osc_database_has(const osc_database *db, const char *table)
{
    return osc_intern_find(&db->tables, osc_str_of(table)) != OSC_NONE;
}

static void list_column(void *context, osc_database *db)
{
    osc_str name = osc_database_text(db, 1);
    if (name.len)
        OSC_PUSH(&db->arena, *(osc_texts *)context, osc_str_copy(&db->arena, name));
}

osc_status osc_database_scan(osc_database *db, const char *table, const char *const *columns,
                             osc_database_row *each, void *context, osc_error *err)
{
    if (!osc_database_has(db, table))
        return OSC_OK;
    /* This omits generated columns, so no expression from the file is ever evaluated. */
    db->columns.len = 0;
    OSC_TRY(query(db, osc_arena_printf(&db->arena, "PRAGMA table_info(%s)", table), list_column,
                  &db->columns, err));
    osc_buf list = {.arena = &db->arena};
    for (; *columns; columns++) {
        bool stored = false;
        for (size_t i = 0; i < db->columns.len; i++)
            stored |= osc_same_ignoring_case(db->columns.at[i], *columns);
        osc_buf_join(&list, ",", stored ? osc_arena_printf(&db->arena, "[%s]", *columns) : "NULL");
    }
    return query(db,
                 osc_arena_printf(&db->arena, "SELECT %s FROM %s", osc_buf_string(&list), table),
                 each, context, err);
}

int64_t osc_database_integer(osc_database *db, int column, int64_t otherwise)
{
    return db->sqlite.column_type(db->statement, column) == INTEGER
               ? db->sqlite.column_int64(db->statement, column)
               : otherwise;
}

osc_str osc_database_text(osc_database *db, int column)
{
    const unsigned char *text = db->sqlite.column_type(db->statement, column) == TEXT
                                    ? db->sqlite.column_text(db->statement, column)
                                    : NULL;
    return text ? osc_str_of((const char *)text) : (osc_str){0};
}

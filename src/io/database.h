/* Scans the tables of an SQLite file, through the system's library, which is loaded on demand. */
#ifndef OSC_IO_DATABASE_H
#define OSC_IO_DATABASE_H

#include "base/task.h"
#include "base/text.h"

typedef struct osc_database osc_database;

/* Opens the plain file at `path` as immutable, so nothing is written to it or beside it. The work
 * of all scans together is bounded by its size. `path` and `task` must outlive the result. */
osc_status osc_database_open(const char *path, const osc_task *task, osc_database **out,
                             osc_error *err);
void osc_database_close(osc_database *db);

/* Whether it stores a table of this name. Views and virtual tables do not count. */
bool osc_database_has(const osc_database *db, const char *table);

/* Calls `each` for every row of `table`, if it has one. `columns` ends with NULL; those that the
 * table lacks read as null. */
typedef void osc_database_row(void *context, osc_database *db);
osc_status osc_database_scan(osc_database *db, const char *table, const char *const *columns,
                             osc_database_row *each, void *context, osc_error *err);

/* Of the current row. A value of another type gives `otherwise`, or a text with a NULL `at`. */
int64_t osc_database_integer(osc_database *db, int column, int64_t otherwise);
osc_str osc_database_text(osc_database *db, int column);

#endif

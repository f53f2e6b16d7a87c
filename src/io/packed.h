/* Writes files of events, which are compressed if their name ends in .gz: DuckDB and Spark go by
 * the name. */
#ifndef OSC_IO_PACKED_H
#define OSC_IO_PACKED_H

#include "io/writer.h"

/* As `osc_writer_open`. */
osc_status osc_packed_open(osc_writer *writer, const char *path, osc_error *err);

/* Replaces `to` with the files of `from`, one after another, or leaves it as it was. */
osc_status osc_packed_copy(const char *const *from, size_t count, const char *to, osc_error *err);

#endif

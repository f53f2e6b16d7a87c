/* Reads what Nsight Systems exports: device work, with no nodes. docs/nsight.md lists the forms. */
#ifndef OSC_TRACE_IMPORT_NSIGHT_H
#define OSC_TRACE_IMPORT_NSIGHT_H

#include "base/task.h"
#include "io/table/csv.h"
#include "trace/import/events.h"

#define OSC_NSIGHT_STATS_COMMAND "nsys stats --report cuda_gpu_trace --format csv FILE.nsys-rep"
#define OSC_NSIGHT_MEMSET "Memset"

/* One export on its way into a trace. */
typedef struct {
    osc_event_reader *events;
    const osc_task *task;
    size_t most_events, room; /* of the trace, and what is left of that */
    size_t unusable;
} osc_nsight;

/* `calls` is above 1 for a row of a summary, whose duration is their sum. */
typedef struct {
    osc_event_kind kind;
    osc_str name;
    int64_t ts_ns, dur_ns, calls, lane;
} osc_nsight_event;

/* Whether the times and the count are ones that a trace can hold. */
bool osc_nsight_is_possible(int64_t ts_ns, int64_t dur_ns, int64_t calls);

osc_status osc_nsight_add(osc_nsight *n, const osc_nsight_event *event, osc_error *err);

/* ORT's name for a copy of CUPTI's `kind`. */
const char *osc_nsight_copy_name(int64_t kind);

/* ORT's name for "[CUDA memcpy HtoD]" and its kin, or NULL for a kernel. */
const char *osc_nsight_memory_name(osc_str name);

/* Adds a sentence that starts with the file's name. */
void osc_nsight_note(osc_nsight *n, const char *format, ...) OSC_PRINTF(2);

/* Fails if there was no device work, and otherwise notes what was lost. */
osc_status osc_nsight_finish(osc_nsight *n, bool cut, osc_error *err);

/* The tables of `nsys stats`. Set `n`, leave the rest zero, and free `arena` at the end. */
enum { OSC_NSIGHT_FIELDS = 5 };
typedef struct {
    size_t columns, at[OSC_NSIGHT_FIELDS]; /* the column of each field, from 1; 0 if absent */
    int scales[OSC_NSIGHT_FIELDS];         /* the power of ten that gives nanoseconds */
    bool is_usable, is_memory;
    char separator;
} osc_nsight_layout;

typedef struct {
    osc_nsight *n;
    osc_arena arena;
    osc_nsight_layout layout;
    OSC_ARRAY(osc_str) keys;
    osc_csv_row row;
    uint64_t signature;      /* of the keys of the last JSON row */
    size_t table, owners[2]; /* from 1: this table, and those that gave kernels and copies */
    bool in_array, repeats, done;
} osc_nsight_stats;

/* Whether the start of a file holds a table of device work. Texts are padded for the scanner. */
bool osc_nsight_is_stats(osc_str head);

/* Reads the whole rows from `*at` to `end`, and moves `*at` past them. */
osc_status osc_nsight_read_stats(osc_nsight_stats *stats, const char **at, const char *end,
                                 bool is_final, osc_error *err);

/* Reads the database at `path`, which must be a plain file. */
osc_status osc_nsight_read_database(osc_nsight *n, const char *path, osc_error *err);

/* What a database says of its device work and its NVTX ranges. */
typedef struct {
    int64_t start_ns, end_ns, stream;
    int64_t launch_ns, thread; /* of the host's call; `thread` is -1 if that is unknown */
    uint32_t name, range;
} osc_nsight_work;

typedef struct {
    int64_t start_ns, end_ns, thread;
    uint32_t name;
} osc_nsight_range;

typedef struct {
    osc_arena arena;
    osc_texts names;
    OSC_ARRAY(osc_nsight_work) work;
    OSC_ARRAY(osc_nsight_range) ranges;
} osc_nsight_rows;

/* Adds the work, and the ranges that mark runs. */
osc_status osc_nsight_add_rows(osc_nsight *n, osc_nsight_rows *rows, osc_error *err);

#endif

/* Reads the tables of `nsys export --type sqlite`. The file also holds the process's environment,
 * so only these six are opened, and only the strings that they refer to are kept. */
#include "trace/import/nsight.h"

#include "io/database.h"

#define ABSENT INT64_MIN

typedef struct {
    int64_t ns, thread;
} launch;

typedef struct {
    osc_nsight *n;
    osc_nsight_rows rows;
    osc_intern name_keys; /* 'i' and an id in StringIds, or 't' and a text; as `rows.names` */
    osc_buf key;
    osc_intern call_keys; /* a correlation id with its process */
    OSC_ARRAY(launch) launches;
    osc_ids call_of_work;
    enum { KERNELS, COPIES, MEMSETS } table;
} reader;

static osc_str name_key(reader *r, char kind, osc_str bytes)
{
    r->key.len = 0;
    osc_buf_add(&r->key, &kind, 1);
    osc_buf_add(&r->key, bytes.at, bytes.len);
    return (osc_str){r->key.at, r->key.len};
}

static uint32_t name_of(reader *r, int64_t id, osc_str text)
{
    bool is_text = id == ABSENT;
    uint32_t name = osc_intern_add(&r->name_keys, is_text ? name_key(r, 't', text)
                                                          : name_key(r, 'i', OSC_KEY(id)));
    if (name == r->rows.names.len)
        OSC_PUSH(&r->rows.arena, r->rows.names, is_text ? osc_str_copy(&r->rows.arena, text) : "");
    return name;
}

static bool read_span(osc_database *db, int64_t *start_ns, int64_t *end_ns)
{
    int64_t dur_ns;
    *start_ns = osc_database_integer(db, 0, ABSENT);
    *end_ns = osc_database_integer(db, 1, ABSENT);
    return !__builtin_sub_overflow(*end_ns, *start_ns, &dur_ns) &&
           osc_nsight_is_possible(*start_ns, dur_ns, 1);
}

/* A global id has the thread in its low 24 bits, and the process in the next 24. */
static int64_t process_of(int64_t global_id)
{
    return global_id < 0 ? -1 : global_id >> 24 & 0xffffff;
}

static uint32_t name_of_work(reader *r, osc_database *db)
{
    if (r->table == MEMSETS)
        return name_of(r, ABSENT, OSC_STR(OSC_NSIGHT_MEMSET));
    int64_t id = osc_database_integer(db, 5, ABSENT);
    if (r->table == COPIES)
        return name_of(r, ABSENT, osc_str_of(osc_nsight_copy_name(id)));
    return name_of(r, id == ABSENT ? osc_database_integer(db, 6, ABSENT) : id, OSC_STR(""));
}

static void read_work(void *context, osc_database *db)
{
    reader *r = context;
    osc_nsight_work work = {.stream = osc_database_integer(db, 2, 0), .thread = -1};
    if (!read_span(db, &work.start_ns, &work.end_ns)) {
        r->n->unusable++;
        return;
    }
    if (r->rows.work.len > r->n->room)
        return;
    work.name = name_of_work(r, db);
    int64_t key[] = {osc_database_integer(db, 3, ABSENT),
                     process_of(osc_database_integer(db, 4, -1))};
    uint32_t call = osc_intern_add(&r->call_keys, OSC_KEY(key));
    if (call == r->launches.len)
        OSC_PUSH(&r->rows.arena, r->launches, (launch){0, -1});
    OSC_PUSH(&r->rows.arena, r->call_of_work, call);
    OSC_PUSH(&r->rows.arena, r->rows.work, work);
}

/* Each process counts its correlation ids by itself, but device rows need not name theirs. */
static void read_call(void *context, osc_database *db)
{
    reader *r = context;
    launch call = {osc_database_integer(db, 0, ABSENT), osc_database_integer(db, 1, -1)};
    int64_t id = osc_database_integer(db, 2, ABSENT), processes[] = {process_of(call.thread), -1};
    for (size_t i = 0; id > 0 && call.ns != ABSENT && i < OSC_COUNT_OF(processes); i++) {
        int64_t key[] = {id, processes[i]};
        uint32_t known = osc_intern_find(&r->call_keys, OSC_KEY(key));
        if (known < r->launches.len)
            r->launches.at[known] = call;
    }
}

static void read_range(void *context, osc_database *db)
{
    reader *r = context;
    osc_nsight_range range = {.thread = osc_database_integer(db, 2, -1)};
    osc_str text = osc_database_text(db, 4);
    if (!read_span(db, &range.start_ns, &range.end_ns) || range.thread < 0)
        return;
    range.name = text.len ? name_of(r, ABSENT, text)
                          : name_of(r, osc_database_integer(db, 3, ABSENT), OSC_STR(""));
    OSC_PUSH(&r->rows.arena, r->rows.ranges, range);
}

static void read_string(void *context, osc_database *db)
{
    reader *r = context;
    int64_t id = osc_database_integer(db, 0, ABSENT);
    uint32_t name = osc_intern_find(&r->name_keys, name_key(r, 'i', OSC_KEY(id)));
    if (name >= r->rows.names.len || *r->rows.names.at[name])
        return;
    osc_str text = osc_database_text(db, 1);
    if (text.len)
        r->rows.names.at[name] = osc_str_copy(&r->rows.arena, text);
}

static osc_status read_tables(reader *r, osc_database *db, osc_error *err)
{
#define SCAN(table, each, ...) \
    osc_database_scan(db, table, (const char *const[]){__VA_ARGS__, NULL}, each, r, err)
#define WORK "start", "end", "streamId", "correlationId", "globalPid"
    OSC_TRY(SCAN("CUPTI_ACTIVITY_KIND_KERNEL", read_work, WORK, "demangledName", "shortName"));
    r->table = COPIES;
    OSC_TRY(SCAN("CUPTI_ACTIVITY_KIND_MEMCPY", read_work, WORK, "copyKind"));
    r->table = MEMSETS;
    OSC_TRY(SCAN("CUPTI_ACTIVITY_KIND_MEMSET", read_work, WORK));
    OSC_TRY(SCAN("NVTX_EVENTS", read_range, "start", "end", "globalTid", "textId", "text"));
    if (r->rows.ranges.len)
        OSC_TRY(
            SCAN("CUPTI_ACTIVITY_KIND_RUNTIME", read_call, "start", "globalTid", "correlationId"));
    OSC_TRY(SCAN("StringIds", read_string, "id", "value"));
#undef WORK
#undef SCAN
    OSC_TRY(osc_arena_status(&r->rows.arena, err));
    for (size_t i = 0; i < r->rows.work.len; i++) {
        r->rows.work.at[i].launch_ns = r->launches.at[r->call_of_work.at[i]].ns;
        r->rows.work.at[i].thread = r->launches.at[r->call_of_work.at[i]].thread;
    }
    OSC_TRY(osc_nsight_add_rows(r->n, &r->rows, err));
    if (osc_database_has(db, "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"))
        osc_nsight_note(r->n, ": the kernels inside CUDA graphs are missing; record with "
                              "--cuda-graph-trace node.");
    return osc_nsight_finish(r->n, false, err);
}

osc_status osc_nsight_read_database(osc_nsight *n, const char *path, osc_error *err)
{
    osc_database *db;
    OSC_TRY(osc_database_open(path, n->task, &db, err));
    reader r = {.n = n};
    r.name_keys.arena = r.call_keys.arena = r.key.arena = &r.rows.arena;
    osc_status status = read_tables(&r, db, err);
    osc_arena_free(&r.rows.arena);
    osc_database_close(db);
    return status;
}

/* The journal says which runs there are. They go out in parts: those of one session that share a
 * session profile, or that each have a file. */
#include "trace/import/spool.h"

#include "base/intern.h"
#include "base/sort.h"
#include "base/units.h"
#include "io/file.h"
#include "io/json/write.h"
#include "io/protection.h"
#include "trace/import/labels.h"
#include "trace/import/splice.h"
#include "trace/trace.h"

#include <stdlib.h>

#define MARK(name) ",\n{\"cat\":\"ortscope\",\"ph\":\"M\",\"name\":\"" name "\","

typedef OSC_ARRAY(osc_spool_entry) entries;

typedef struct {
    osc_arena arena;
    const osc_merge_options *options;
    osc_writer out;
    entries runs, others; /* the others are loads and pauses */
    entries firsts;       /* of each part */
    osc_intern notes, prefixes, part_keys;
    OSC_ARRAY(osc_texts) files; /* for each prefix */
    OSC_ARRAY(entries) parts;
    int64_t zero_ns, end_ns; /* of the runs, by the profiler's clock */
    size_t damaged_entries;
} merger;

bool osc_is_spool(const char *folder)
{
    osc_arena arena = {0};
    bool found = osc_is_file(osc_path_join(&arena, folder, OSC_SPOOL_JOURNAL));
    osc_arena_free(&arena);
    return found;
}

static bool is_wanted(const merger *m, const osc_spool_entry *entry)
{
    const osc_ints *numbers = m->options->numbers;
    return !numbers || (numbers->len && bsearch(&(int64_t){(int64_t)entry->is.number}, numbers->at,
                                                numbers->len, sizeof(int64_t), osc_compare_int64));
}

/* A flag is checked as a byte, since C may not read a bool that is neither 0 nor 1. */
static bool is_flag(const bool *flag)
{
    return *(const unsigned char *)flag <= 1;
}

static bool is_within(int64_t value, int64_t least, int64_t most)
{
    return value >= least && value <= most;
}

/* Within these limits, of 146 years and of 13 days, times can be added and subtracted. */
static bool is_sound(const osc_spool_entry *entry)
{
    const int64_t latest_ns = INT64_C(1) << 62, longest_ns = INT64_C(1) << 50;
    return is_flag(&entry->is.waited_for_options) && is_flag(&entry->is.cold) &&
           is_flag(&entry->is.has_failed) && is_within(entry->is.start_ns, 0, latest_ns) &&
           is_within(entry->is.origin_ns, 0, latest_ns) &&
           is_within(entry->is.wall_ns, -longest_ns, longest_ns) &&
           entry->is.other_pools_ns <= longest_ns;
}

static void add_entry(merger *m, const osc_spool_entry *entry)
{
    osc_protect_input(entry->model);
    if (entry->is.where == OSC_SPOOLED_NOTE && entry->label)
        osc_intern_add(&m->notes, osc_str_of(entry->label));
    else if (entry->is.where == OSC_SPOOLED_LOAD || entry->is.where == OSC_SPOOLED_PAUSE)
        OSC_PUSH(&m->arena, m->others, *entry);
    else if (is_wanted(m, entry))
        OSC_PUSH(&m->arena, m->runs, *entry);
}

static osc_status read_journal(merger *m, const char *folder, osc_error *err)
{
    osc_str bytes;
    OSC_TRY(
        osc_file_map(osc_path_join(&m->arena, folder, OSC_SPOOL_JOURNAL), SIZE_MAX, &bytes, err));
    for (osc_codec codec = {.in = bytes, .arena = &m->arena}; codec.in.len;) {
        osc_spool_entry entry = {0};
        osc_code_spool_entry(&codec, &entry);
        if (codec.failed)
            break;
        if (is_sound(&entry))
            add_entry(m, &entry);
        else
            m->damaged_entries++;
    }
    osc_file_unmap(bytes);
    return OSC_OK;
}

static void list_files(merger *m, const char *folder)
{
    osc_texts paths = {0};
    osc_find_files(&m->arena, folder, "[rs]*_*.json", &paths);
    for (size_t i = 0; i < paths.len; i++) {
        const char *name = osc_basename(paths.at[i]);
        uint32_t id = osc_intern_add(&m->prefixes, (osc_str){name, strcspn(name, "_")});
        if (id == m->files.len)
            OSC_PUSH(&m->arena, m->files, (osc_texts){0});
        if (id < m->files.len)
            OSC_PUSH(&m->arena, m->files.at[id], paths.at[i]);
    }
}

static osc_texts files_of(merger *m, const osc_spool_entry *run)
{
    const char *prefix = osc_arena_printf(
        &m->arena, run->is.profile ? OSC_SPOOL_SESSION_PREFIX : OSC_SPOOL_RUN_PREFIX, "",
        (unsigned long long)(run->is.profile ? run->is.profile : run->is.number));
    uint32_t id = osc_intern_find(&m->prefixes, osc_str_of(osc_basename(prefix)));
    return id < m->files.len ? m->files.at[id] : (osc_texts){0};
}

static bool starts_before(const void *context, uint32_t a, uint32_t b)
{
    const osc_spool_entry *runs = context;
    return runs[a].is.start_ns < runs[b].is.start_ns;
}

static void group_runs(merger *m)
{
    osc_ids order = {0};
    for (uint32_t i = 0; i < m->runs.len; i++)
        OSC_PUSH(&m->arena, order, i);
    osc_sort_ids(&m->arena, &order, starts_before, m->runs.at);
    m->zero_ns = INT64_MAX;
    for (size_t i = 0; i < order.len; i++) {
        const osc_spool_entry *run = &m->runs.at[order.at[i]];
        uint64_t key[] = {(uint64_t)run->is.process, run->is.session, run->is.profile};
        uint32_t id = osc_intern_add(&m->part_keys, OSC_KEY(key));
        if (id == m->parts.len && OSC_PUSH(&m->arena, m->firsts, *run))
            OSC_PUSH(&m->arena, m->parts, (entries){0});
        if (id < m->parts.len)
            OSC_PUSH(&m->arena, m->parts.at[id], *run);
        m->zero_ns = OSC_MIN(m->zero_ns, run->is.profile ? run->is.origin_ns : run->is.start_ns);
        m->end_ns = OSC_MAX(m->end_ns, run->is.start_ns + run->is.wall_ns);
    }
}

static void add_text(osc_buf *mark, const char *key, const char *text)
{
    osc_buf_printf(mark, "\"%s\":", key);
    if (text)
        osc_json_write_string(mark, text);
    osc_buf_text(mark, text ? "," : "null,");
}

static void write_note(merger *m, const char *text, bool incomplete)
{
    osc_buf mark = {.arena = &m->arena};
    osc_buf_text(&mark, MARK("note") "\"args\":{");
    add_text(&mark, "text", text);
    osc_buf_printf(&mark, "\"incomplete\":%s}}", incomplete ? "true" : "false");
    osc_writer_add(&m->out, (osc_str){mark.at, mark.len});
}

#define LOSS(m, ...) write_note((m), osc_arena_printf(&(m)->arena, __VA_ARGS__), true)

static void write_activity(merger *m, osc_doing doing, int64_t from_ns, int64_t until_ns)
{
    if (until_ns <= m->zero_ns || from_ns >= m->end_ns)
        return;
    int64_t from_us = (OSC_MAX(from_ns, m->zero_ns) - m->zero_ns) / OSC_US;
    char mark[192];
    snprintf(mark, sizeof mark,
             MARK("activity") "\"args\":{\"kind\":\"%s\",\"start_us\":%lld,\"dur_us\":%lld}}",
             osc_doing_name(doing), (long long)from_us,
             (long long)((until_ns - m->zero_ns) / OSC_US - from_us));
    osc_writer_add(&m->out, osc_str_of(mark));
}

/* The whole call, which is longer than the run that ORT profiled. */
static void write_call(merger *m, const osc_spool_entry *run, bool has_profile)
{
    write_activity(m, has_profile ? OSC_DOING_RECORDING : OSC_DOING_UNPROFILED, run->is.start_ns,
                   run->is.start_ns + run->is.wall_ns);
}

static bool has_lower_number(const void *context, uint32_t a, uint32_t b)
{
    const osc_spool_entry *runs = context;
    return runs[a].is.number < runs[b].is.number;
}

/* `record` numbers every run, so a number that is missing shows that its window was closed. */
static void write_closed_times(merger *m)
{
    osc_ids order = {0};
    for (uint32_t i = 0; i < m->runs.len; i++)
        OSC_PUSH(&m->arena, order, i);
    osc_sort_ids(&m->arena, &order, has_lower_number, m->runs.at);
    for (size_t i = 1; i < order.len; i++) {
        const osc_spool_entry *before = &m->runs.at[order.at[i - 1]],
                              *after = &m->runs.at[order.at[i]];
        if (after->is.number > before->is.number + 1 && after->is.start_ns > before->is.start_ns)
            write_activity(m, OSC_DOING_UNWATCHED, before->is.start_ns, after->is.start_ns);
    }
}

static void write_heading(merger *m, const entries *part, size_t number, const char *label)
{
    const osc_spool_entry *first = &part->at[0], *last = &part->at[part->len - 1];
    int64_t wall_ns = 0, other_pools_ns = 0;
    for (size_t i = 0; i < part->len; i++) {
        wall_ns += part->at[i].is.wall_ns;
        other_pools_ns += OSC_MAX(part->at[i].is.other_pools_ns, 0);
    }
    /* Inside a process's own windows, runs are numbered by session. */
    bool by_session = m->options->numbers != NULL;
    osc_buf mark = {.arena = &m->arena};
    osc_buf_printf(&mark, MARK("process_name") "\"pid\":%zu,\"args\":{", number);
    add_text(&mark, "name", label);
    add_text(&mark, "model", first->model);
    add_text(&mark, "runtime", first->runtime);
    if (first->is.unprofiled_runs)
        osc_buf_printf(&mark, "\"unprofiled_us\":%lld.%03lld,\"unprofiled_runs\":%lld,",
                       (long long)(first->is.unprofiled_ns / OSC_US),
                       (long long)(first->is.unprofiled_ns % OSC_US),
                       (long long)first->is.unprofiled_runs);
    if (!by_session || first->is.ordinal)
        osc_buf_printf(&mark, "\"first_run\":%llu,\"last_run\":%llu,",
                       (unsigned long long)(by_session ? first->is.ordinal : first->is.number),
                       (unsigned long long)(by_session ? last->is.ordinal : last->is.number));
    osc_buf_printf(&mark,
                   "\"process\":%d,\"cold\":%s,\"cores\":%lld,\"wall_us\":%lld,"
                   "\"rival_cpu_us\":%lld}}",
                   first->is.process, first->is.cold ? "true" : "false", (long long)first->is.cores,
                   (long long)(wall_ns / OSC_US), (long long)(other_pools_ns / OSC_US));
    osc_writer_add(&m->out, (osc_str){mark.at, mark.len});
}

/* ORT creates a run's file, and writes nothing into it if the run only replays a captured graph. */
static bool was_replayed(const osc_spool_entry *run, const osc_texts *files)
{
    enum { ROOM_FOR_A_PROFILE = 1 << 20 };
    return !run->is.has_failed && files->len && osc_file_size(files->at[files->len - 1]) == 0 &&
           osc_free_disk_bytes(files->at[0]) > ROOM_FOR_A_PROFILE;
}

static osc_status write_single_runs(merger *m, const entries *part, size_t number,
                                    const char *label, osc_error *err)
{
    size_t missing = 0, replays = 0, waits = 0;
    for (const osc_spool_entry *run = part->at; run < part->at + part->len; run++) {
        OSC_TRY(osc_task_check(m->options->task, err));
        osc_texts files = files_of(m, run);
        osc_splice how = {number, run->is.start_ns - m->zero_ns, NULL, 0};
        osc_spliced got = {0};
        for (size_t i = 0; i < files.len; i++, how.shift_ns += got.end_ns + OSC_US)
            OSC_TRY(osc_splice_profile(&m->out, files.at[i], &how, &got, err));
        if (was_replayed(run, &files))
            replays++;
        else
            missing += got.cut || (!got.runs && run->is.where == OSC_SPOOLED_BY_RUN);
        waits += run->is.waited_for_options;
        write_call(m, run, got.runs > 0);
    }
    if (replays)
        LOSS(m,
             "%s of %s replayed a captured graph, such as a CUDA graph, for which ONNX Runtime "
             "records nothing. To see their nodes, record the program with the graph turned off "
             "(enable_cuda_graph=0).",
             osc_show_many(replays, "run").text, label);
    if (missing)
        LOSS(m,
             "%s of %s left no whole profile: a run may be refused before it starts, or the "
             "temporary folder may have been full.",
             osc_show_many(missing, "run").text, label);
    if (waits)
        write_note(m,
                   osc_arena_printf(&m->arena,
                                    "%s of %s waited for another that had the same RunOptions; "
                                    "give each thread its own, to see them run side by side.",
                                    osc_show_many(waits, "run").text, label),
                   false);
    return OSC_OK;
}

static osc_status write_recorded_runs(merger *m, const entries *part, size_t number,
                                      const char *label, osc_error *err)
{
    const osc_spool_entry *first = &part->at[0];
    osc_span *spans = OSC_NEW(&m->arena, osc_span, part->len);
    if (!spans)
        return OSC_FAIL_MEMORY(err);
    for (size_t i = 0; i < part->len; i++) {
        int64_t from_ns = part->at[i].is.start_ns - first->is.origin_ns;
        spans[i] = (osc_span){from_ns, from_ns + part->at[i].is.wall_ns, part->at[i].is.thread};
    }
    osc_texts files = files_of(m, first);
    osc_splice how = {number, first->is.origin_ns - m->zero_ns, spans, part->len};
    osc_spliced got = {0};
    if (files.len)
        OSC_TRY(osc_splice_profile(&m->out, files.at[0], &how, &got, err));
    for (size_t i = 0; i < part->len; i++)
        write_call(m, &part->at[i], i < got.runs);
    if (got.runs < part->len)
        LOSS(m, "%s of %s are missing: %s.", osc_show_many(part->len - got.runs, "run").text, label,
             got.capped ? "its profile reached ONNX Runtime's cap of 1,000,000 events"
             : first->is.where == OSC_SPOOLED_OWN
                 ? "the application has that session's profiler on, and had not ended it"
                 : "before 1.25 ONNX Runtime keeps events in memory, and the process ended before "
                   "they could be written");
    return OSC_OK;
}

static osc_status write_parts(merger *m, osc_error *err)
{
    osc_writer_add(&m->out, OSC_STR("[\n{\"cat\":\"ortscope\",\"ph\":\"M\",\"name\":\"capture\","
                                    "\"args\":{\"version\":1}}"));
    for (size_t i = 0; i < m->notes.keys.len; i++)
        write_note(m, m->notes.keys.at[i].at, false);
    if (m->damaged_entries)
        LOSS(m, "The capture's journal is damaged, so it lacks up to %s; record the program again.",
             osc_show_many(m->damaged_entries, "run").text);
    if (m->options->admitted > m->runs.len)
        LOSS(m, "%s started in the window and never finished.",
             osc_show_many(m->options->admitted - m->runs.len, "run").text);
    const char **labels = osc_label_sessions(&m->arena, m->firsts.at, m->firsts.len);
    for (size_t p = 0; labels && p < m->parts.len; p++) {
        const entries *part = &m->parts.at[p];
        const char *label = labels[p];
        if (part->at[0].is.where == OSC_SPOOLED_NOWHERE) {
            LOSS(m,
                 "%s of %s could not be profiled: before 1.25 ONNX Runtime needs a second copy of "
                 "the session for that, and none could be made. Its files must stay as they were "
                 "loaded, and it must not draw random numbers.",
                 osc_show_many(part->len, "run").text, label);
            for (size_t i = 0; i < part->len; i++)
                write_call(m, &part->at[i], false);
            continue;
        }
        write_heading(m, part, p + 1, label);
        OSC_TRY((part->at[0].is.profile ? write_recorded_runs : write_single_runs)(m, part, p + 1,
                                                                                   label, err));
    }
    for (size_t i = 0; i < m->others.len; i++) {
        const osc_spool_entry *other = &m->others.at[i];
        write_activity(m,
                       other->is.where == OSC_SPOOLED_LOAD ? OSC_DOING_LOAD : OSC_DOING_RECORDING,
                       other->is.start_ns, other->is.start_ns + other->is.wall_ns);
    }
    if (!m->options->numbers)
        write_closed_times(m);
    osc_writer_add(&m->out, OSC_STR("\n]\n"));
    return osc_arena_status(&m->arena, err);
}

static osc_status merge(merger *m, const char *folder, const char *path, osc_error *err)
{
    m->notes = m->prefixes = m->part_keys = (osc_intern){.arena = &m->arena};
    for (size_t i = 0; i < m->options->notes.len; i++)
        osc_intern_add(&m->notes, osc_str_of(m->options->notes.at[i]));
    OSC_TRY(read_journal(m, folder, err));
    list_files(m, folder);
    group_runs(m);
    OSC_TRY(osc_arena_status(&m->arena, err));
    OSC_TRY(osc_writer_open(&m->out, path, err));
    return osc_writer_finish(&m->out, write_parts(m, err), err);
}

osc_status osc_spool_merge(const char *folder, const osc_merge_options *options, const char *path,
                           osc_error *err)
{
    merger m = {.options = options};
    osc_status status = merge(&m, folder, path, err);
    osc_arena_free(&m.arena);
    return status;
}

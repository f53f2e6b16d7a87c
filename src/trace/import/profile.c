/* Frames the records of a profile: an array, an array in a wrapper, JSON Lines, or several of
 * those in a row. Only a window of the file is in memory. */
#include "trace/import/profile.h"

#include "base/units.h"
#include "io/file.h"
#include "io/json/scan.h"
#include "io/sniff.h"
#include "io/source.h"
#include "trace/import/events.h"
#include "trace/import/log.h"
#include "trace/import/marks.h"
#include "trace/import/nsight.h"
#include "trace/import/qnn.h"

#include <stdlib.h>

/* The window stays in the second-level cache until a record needs more. */
enum { WINDOW_BYTES = 256 * 1024, MAX_RECORD_BYTES = 16 * 1024 * 1024 };

typedef struct {
    osc_source *source;
    const char *path;
    const osc_import_options *options;
    char *window;
    size_t capacity;
    uint64_t window_offset; /* of its first byte in the text */
    const char *at;
    osc_record_text text;
    osc_event_reader events;
    osc_log_reader log;
    size_t earlier_records;
    int wrapper_depth; /* the depth inside the open wrapper, or 0 */
    bool saw_array, leaving_wrapper, lost, cut;
    const char *mistake; /* what the file seems to be, should it hold no events */
    size_t damaged;
    uint64_t first_damage_offset;
} framer;

static uint64_t offset(const framer *f)
{
    return f->window_offset + (uint64_t)(f->at - f->window);
}

static size_t most_events(const framer *f)
{
    return f->options->max_events ? f->options->max_events : OSC_MAX_EVENTS;
}

static osc_status past_limit(const framer *f, const char *what, osc_error *err)
{
    /* Damaged compressed data turns into nonsense a little before its decoder notices. */
    enum { MOST_LOOKS_AHEAD = 256 };
    size_t got = 1;
    for (int look = 0;
         got && look < MOST_LOOKS_AHEAD && !f->text.is_final && osc_source_is_decoded(f->source);
         look++)
        OSC_TRY(osc_source_read(f->source, f->window, f->capacity, &got, err));
    return OSC_FAIL(err, OSC_BAD_INPUT,
                    "%s: at byte %llu %s, which no ONNX Runtime profile does; check that this is "
                    "the file that the profiler wrote",
                    f->events.file, (unsigned long long)offset(f), what);
}

/* Keeps what is unread and fills the rest of the window, which doubles if that is half of it. */
static osc_status refill(framer *f, osc_error *err)
{
    size_t len = (size_t)(f->text.end - f->at);
    if (len > MAX_RECORD_BYTES)
        return past_limit(f, "one record exceeds the limit of 16 MiB", err);
    f->window_offset = offset(f);
    memmove(f->window, f->at, len);
    if (len >= f->capacity / 2 && f->capacity <= MAX_RECORD_BYTES) {
        size_t capacity = OSC_MIN(f->capacity * 2, (size_t)MAX_RECORD_BYTES + 1);
        char *larger = realloc(f->window, capacity + OSC_JSON_PADDING);
        if (!larger)
            return OSC_FAIL_MEMORY(err);
        f->window = larger;
        f->capacity = capacity;
    }
    while (len < f->capacity && !f->text.is_final) {
        size_t got;
        OSC_TRY(osc_source_read(f->source, f->window + len, f->capacity - len, &got, err));
        len += got;
        f->text.is_final = got == 0;
    }
    memset(f->window + len, 0, OSC_JSON_PADDING);
    f->at = f->window;
    f->text.end = f->window + len;
    return OSC_OK;
}

/* After damage, brackets mean nothing until the next event is found. */
static void lose_track(framer *f)
{
    if (!f->lost && !f->damaged++)
        f->first_damage_offset = offset(f);
    f->lost = true;
    f->leaving_wrapper = false;
    const char *next = memchr(f->at + 1, '{', (size_t)(f->text.end - f->at - 1));
    f->at = next ? next : f->text.end;
}

static osc_status take_record(framer *f, const osc_record *record, const char *start,
                              osc_error *err)
{
    size_t foreign = f->events.foreign;
    if (osc_is_mark(record)) {
        f->lost = false;
        OSC_TRY(osc_marks_add(&f->events, osc_str_span(start, f->at), err));
    } else if (osc_events_add(&f->events, record)) {
        f->lost = false;
    } else if (f->lost) {
        f->events.foreign = foreign;
    }
    size_t limit = most_events(f);
    if (f->earlier_records + f->events.recognised + f->events.foreign + f->events.marks > limit)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: holds more than the limit of %s events; profile fewer runs",
                        f->events.file, osc_show_count((double)limit).text);
    return osc_arena_status(&f->events.trace->arena, err);
}

static osc_status read_object(framer *f, osc_error *err)
{
    osc_record record;
    const char *start = f->at;
    bool leaving = f->leaving_wrapper;
    if (leaving)
        f->text.depth = f->wrapper_depth - 1;
    switch (leaving ? osc_record_finish_wrapper(&f->at, &f->text)
                    : osc_record_read(&f->at, &f->text, &record)) {
    case OSC_RECORD_DONE:
        if (!leaving)
            return take_record(f, &record, start, err);
        f->leaving_wrapper = false;
        f->wrapper_depth = 0;
        break;
    case OSC_RECORD_WRAPPER:
        f->leaving_wrapper = f->lost = false;
        f->wrapper_depth = ++f->text.depth;
        break;
    case OSC_RECORD_NEEDS_MORE:
        if (!f->text.is_final)
            return refill(f, err);
        /* A bracket that never closes is damage if whole lines of records follow it. */
        if (osc_str_find(osc_str_span(f->at, f->text.end), OSC_STR("},\n{\""))) {
            lose_track(f);
            break;
        }
        f->cut = true;
        f->at = f->text.end;
        break;
    case OSC_RECORD_DAMAGED:
        lose_track(f);
        break;
    case OSC_RECORD_TOO_DEEP:
        return past_limit(f, "JSON nests deeper than the limit of 256", err);
    }
    return OSC_OK;
}

static osc_status read_text(framer *f, osc_error *err)
{
    for (;;) {
        f->at = osc_json_skip_space(f->at);
        if (f->at == f->text.end) {
            if (f->text.is_final)
                return OSC_OK;
            OSC_TRY(refill(f, err));
        } else if (*f->at == '{' || f->leaving_wrapper) {
            OSC_TRY(read_object(f, err));
        } else if (*f->at == ',' && !f->lost) {
            f->at++;
        } else if (*f->at == '[' && !f->lost) {
            if (++f->text.depth > OSC_JSON_MAX_DEPTH)
                return past_limit(f, "JSON nests deeper than the limit of 256", err);
            osc_events_end_session(&f->events);
            f->saw_array = true;
            f->at++;
        } else if (*f->at == ']' && !f->lost && f->text.depth > 0) {
            f->leaving_wrapper = --f->text.depth == f->wrapper_depth && f->wrapper_depth;
            f->at++;
        } else {
            lose_track(f);
        }
    }
}

/* DevTools saves each line after its time and its origin. */
static const char *event_in_line(osc_str line)
{
    static const char start[] = "{\"cat\" : \"";
    return osc_str_starts(line, OSC_STR("{\"cat\"")) ? line.at : osc_str_find(line, OSC_STR(start));
}

/* NULL if the window ends first. */
static const char *end_of_line(const framer *f)
{
    const char *end = f->at;
    while (end < f->text.end && *end != '\n' && *end != '\r')
        end++;
    return end < f->text.end ? end : NULL;
}

/* A log is read by lines. A browser's console has the profile among them, one event on each. */
static osc_status read_lines(framer *f, osc_error *err)
{
    while (f->at < f->text.end || !f->text.is_final) {
        const char *end = end_of_line(f);
        osc_str line = osc_str_span(f->at, end ? end : f->text.end);
        const char *event = event_in_line(line);
        if (!end && !f->text.is_final) {
            OSC_TRY(refill(f, err));
        } else if (event) {
            f->at = event;
            OSC_TRY(read_object(f, err));
        } else {
            osc_log_add_line(&f->log, line);
            f->at = end ? end + 1 : f->text.end;
        }
    }
    if (f->log.lines_of_ort && !f->events.trace->log.file)
        f->events.trace->log.file =
            osc_str_copy(&f->events.trace->arena, osc_str_of(f->events.file));
    return OSC_OK;
}

static bool starts_as_json(const framer *f)
{
    const char *at = osc_json_skip_space(f->at);
    while (*at == '[')
        at = osc_json_skip_space(at + 1);
    return *at == '{' || *at == ']' || *at == ',' || at == f->text.end;
}

static osc_status check_start(const framer *f, osc_error *err)
{
    const char *file = f->events.file;
    const char *first = osc_json_skip_space(f->at);
    if (first == f->text.end && f->text.is_final)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: is empty. ONNX Runtime fills a profile only when profiling ends; call "
                        "end_profiling(), or let the program exit normally",
                        file);
    const char *mistake = osc_sniff_mistake(osc_str_span(f->at, f->text.end));
    if (mistake)
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: %s", file, mistake);
    if (*first == '\b')
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: looks like an ONNX model, not a profile; measure it with `ortscope "
                        "profile`",
                        file);
    return OSC_OK;
}

static const char *likely_mistake(const framer *f)
{
    char head[4096] = {0};
    memcpy(head, f->at, OSC_MIN(sizeof head - 1, (size_t)(f->text.end - f->at)));
    bool is_report = osc_sniff_is_report(head) && osc_mentions(head, "\"schema\" _us\"");
    if (!starts_as_json(f) && (is_report || (strstr(head, "\"ph\"") && strstr(head, "\"dur\""))))
        return "has other text before its JSON; remove all that stands before the first bracket";
    if (is_report)
        return "is a report that ortscope saved, and holds no events; pass the file to `ortscope "
               "compare`, or pass here the trace that `ortscope profile --save-trace FILE` keeps";
    if (strstr(f->at, "Total Time (") || strstr(f->at, "Duration (") || strstr(f->at, "CorrId") ||
        strstr(f->at, "Total (MB)") || strstr(f->at, ".sqlite]"))
        return "looks like `nsys stats` output, but has no CSV or JSON table of GPU times; run "
               "`" OSC_NSIGHT_STATS_COMMAND "`";
    return NULL;
}

static osc_status conclude(framer *f, osc_error *err)
{
    osc_trace *trace = f->events.trace;
    const char *file = f->events.file;
    bool found = f->events.recognised || f->events.marks;
    if (!found && f->log.lines_of_ort)
        return OSC_OK;
    if (!found && f->mistake)
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: %s", file, f->mistake);
    if (!found && (!f->saw_array || f->events.foreign || f->damaged))
        return OSC_FAIL(
            err, OSC_BAD_INPUT,
            "%s: holds no ONNX Runtime events or log lines; pass the file that a session with "
            "enable_profiling writes, or make one with `ortscope profile --save-trace`",
            file);
    bool cut = f->cut || f->text.depth > 0 || osc_source_was_cut(f->source);
    bool lost = cut || f->damaged || f->events.unusable;
    if (f->events.marks) {
        trace->incomplete |= lost;
    } else {
        osc_session *session = osc_events_session(&f->events);
        if (!session)
            return OSC_FAIL_MEMORY(err);
        session->cut = lost;
    }
#define NOTE(...) \
    OSC_PUSH(&trace->arena, trace->notes, osc_arena_printf(&trace->arena, __VA_ARGS__))
    if (cut)
        NOTE("%s is cut off after %s; the %s before the cut are used.", file,
             osc_show_bytes((double)offset(f)).text,
             osc_show_many(f->events.recognised, "whole event").text);
    if (f->damaged)
        NOTE("%s is damaged in %s, first at byte %llu; what stood there is left out.", file,
             osc_show_many(f->damaged, "place").text, (unsigned long long)f->first_damage_offset);
    if (f->events.unusable)
        NOTE("%s: left out %s with a missing or impossible time.", file,
             osc_show_many(f->events.unusable, "event").text);
    if (f->events.foreign)
        NOTE("%s: left out %s of a kind that ONNX Runtime's profiler does not write.", file,
             osc_show_many(f->events.foreign, "record").text);
#undef NOTE
    return OSC_OK;
}

static osc_nsight start_nsight(framer *f)
{
    size_t limit = most_events(f);
    return (osc_nsight){&f->events, f->options->task, limit,
                        limit - OSC_MIN(limit, f->earlier_records), 0};
}

static osc_status read_database(framer *f, osc_error *err)
{
    if (osc_source_is_decoded(f->source) || osc_same(f->path, "-") || osc_is_special(f->path))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: is an SQLite database, which cannot be read compressed or from a "
                        "pipe; pass it as a plain file",
                        f->events.file);
    osc_nsight nsight = start_nsight(f);
    return osc_nsight_read_database(&nsight, f->path, err);
}

static osc_status read_stats(framer *f, osc_error *err)
{
    osc_nsight nsight = start_nsight(f);
    osc_nsight_stats stats = {.n = &nsight};
    osc_status status;
    do
        status = osc_nsight_read_stats(&stats, &f->at, f->text.end, f->text.is_final, err);
    while (status == OSC_OK && !f->text.is_final && (status = refill(f, err)) == OSC_OK);
    osc_arena_free(&stats.arena);
    OSC_TRY(status);
    if (stats.repeats)
        osc_nsight_note(&nsight, " has several tables of the same work; the first is counted.");
    return osc_nsight_finish(&nsight, stats.in_array || osc_source_was_cut(f->source), err);
}

static osc_status read_qnn_lines(framer *f, osc_qnn_reader *qnn, osc_error *err)
{
    while (f->at < f->text.end || !f->text.is_final) {
        const char *end = end_of_line(f);
        if (!end && !f->text.is_final) {
            OSC_TRY(refill(f, err));
            continue;
        }
        OSC_TRY(
            osc_qnn_read_line(qnn, osc_str_span(f->at, end ? end : f->text.end), end != NULL, err));
        f->at = end ? end + 1 : f->text.end;
    }
    return osc_qnn_finish(qnn, osc_source_was_cut(f->source), err);
}

static osc_status read_qnn(framer *f, osc_error *err)
{
    osc_qnn_reader *qnn = osc_qnn_open(&f->events, most_events(f), f->earlier_records);
    osc_status status = qnn ? read_qnn_lines(f, qnn, err) : OSC_FAIL_MEMORY(err);
    osc_qnn_close(qnn);
    return status;
}

static osc_status read_source(framer *f, osc_error *err)
{
    f->capacity = WINDOW_BYTES;
    f->at = f->text.end = f->window = malloc(f->capacity + OSC_JSON_PADDING);
    if (!f->window)
        return OSC_FAIL_MEMORY(err);
    OSC_TRY(refill(f, err));
    OSC_TRY(check_start(f, err));
    osc_str head = osc_str_span(f->at, f->text.end);
    if (osc_str_starts(head, OSC_STR("SQLite format 3")))
        return read_database(f, err);
    if (!starts_as_json(f) && osc_qnn_is_profile(head))
        return read_qnn(f, err);
    if (osc_nsight_is_stats(head))
        return read_stats(f, err);
    f->mistake = likely_mistake(f);
    OSC_TRY(starts_as_json(f) ? read_text(f, err) : read_lines(f, err));
    return conclude(f, err);
}

osc_status osc_import_profile(osc_trace *trace, const char *path, const osc_import_options *options,
                              osc_error *err)
{
    framer f = {.path = path, .options = options, .events.trace = trace, .log.trace = trace};
    for (size_t i = 0; i < trace->sessions.len; i++)
        f.earlier_records += trace->sessions.at[i].records;
    OSC_TRY(osc_source_open(path, options->task, &f.source, err));
    f.events.file = options->name ? options->name : osc_source_name(f.source);
    osc_status status = read_source(&f, err);
    osc_events_finish(&f.events);
    osc_arena_finish(&f.log.arena, &trace->arena);
    free(f.window);
    osc_source_close(f.source);
    return status == OSC_OK ? osc_arena_status(&trace->arena, err) : status;
}

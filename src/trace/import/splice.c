/* Only `pid` and `ts` change, so the rest stays as ORT wrote it, unescaped names included. */
#include "trace/import/splice.h"

#include "base/intern.h"
#include "base/units.h"
#include "io/file.h"
#include "io/json/scan.h"
#include "trace/import/record.h"
#include "trace/trace.h"

typedef struct {
    const osc_splice *how;
    osc_spliced *result;
    osc_intern callers; /* the threads that made runs */
    int64_t longest_ns;
    size_t records, all_runs;
    bool own_device_clock;
} survey;

typedef struct {
    osc_str text;
    osc_record record;
    int64_t ts_ns, dur_ns, thread;
    bool is_run;
} event;

static bool next_event(const char **at, const osc_record_text *text, event *out)
{
    const char *start = *at = *at + strspn(*at, "[, \r\n");
    if (*start != '{' || osc_record_read(at, text, &out->record) != OSC_RECORD_DONE)
        return false;
    const osc_str *fields = out->record.fields;
    out->text = osc_str_span(start, *at);
    out->is_run = osc_str_equal(fields[OSC_FIELD_NAME], OSC_STR("model_run"));
    return fields[OSC_FIELD_PID].at && fields[OSC_FIELD_PID].at < fields[OSC_FIELD_TS].at &&
           osc_json_number(fields[OSC_FIELD_TS], 3, &out->ts_ns) &&
           osc_json_number(fields[OSC_FIELD_DUR], 3, &out->dur_ns) &&
           osc_json_number(fields[OSC_FIELD_TID], 0, &out->thread);
}

/* ORT cuts times down to whole microseconds, so only an event's middle is surely in its call. */
static bool is_in_span(const survey *s, const event *e, bool by_thread)
{
    const osc_span *spans = s->how->spans;
    int64_t middle_ns = e->ts_ns + e->dur_ns / 2 + OSC_US / 2;
    size_t low = 0, high = s->how->span_count;
    while (low < high) {
        size_t probe = low + (high - low) / 2;
        if (spans[probe].from_ns <= middle_ns)
            low = probe + 1;
        else
            high = probe;
    }
    while (low-- > 0 && spans[low].from_ns + s->longest_ns >= middle_ns)
        if (middle_ns <= spans[low].until_ns &&
            (!by_thread || !spans[low].thread || spans[low].thread == e->thread))
            return true;
    return false;
}

static void look_over(survey *s, const char *at, const osc_record_text *text)
{
    for (size_t i = 0; i < s->how->span_count; i++)
        s->longest_ns =
            OSC_MAX(s->longest_ns, s->how->spans[i].until_ns - s->how->spans[i].from_ns);
    for (event e; next_event(&at, text, &e); s->records++) {
        s->result->end_ns = OSC_MAX(s->result->end_ns, e.ts_ns + e.dur_ns);
        /* Up to ORT 1.27 WebGPU's clock starts at its first dispatch, and a reader knows by that.
         */
        s->own_device_clock |= e.record.fields[OSC_FIELD_SHADER_KEY].at && !e.ts_ns;
        if (!e.is_run)
            continue;
        osc_intern_add(&s->callers, OSC_KEY(e.thread));
        s->all_runs++;
        s->result->runs += !s->how->spans || is_in_span(s, &e, true);
    }
    s->result->cut = *at != ']';
    s->result->capped = s->records >= OSC_ORT_EVENT_CAP;
}

static void write_event(osc_writer *out, const event *e, size_t part, int64_t ts_ns)
{
    osc_str pid = e->record.fields[OSC_FIELD_PID], ts = e->record.fields[OSC_FIELD_TS];
    char number[32];
    osc_writer_add(out, OSC_STR(",\n"));
    osc_writer_add(out, osc_str_span(e->text.at, pid.at));
    snprintf(number, sizeof number, "%zu", part);
    osc_writer_add(out, osc_str_of(number));
    osc_writer_add(out, osc_str_span(pid.at + pid.len, ts.at));
    snprintf(number, sizeof number, "%lld", (long long)(ts_ns / OSC_US));
    osc_writer_add(out, osc_str_of(number));
    osc_writer_add(out, osc_str_span(ts.at + ts.len, e->text.at + e->text.len));
}

static void copy_events(const survey *s, const char *at, const osc_record_text *text,
                        osc_writer *out)
{
    bool whole = s->result->runs == s->all_runs;
    for (event e; next_event(&at, text, &e);) {
        bool unplaced = s->how->spans && s->own_device_clock && e.thread == -1;
        if (whole ||
            (!unplaced &&
             is_in_span(s, &e, osc_intern_find(&s->callers, OSC_KEY(e.thread)) != OSC_NONE)))
            write_event(out, &e, s->how->part, e.ts_ns + (unplaced ? 0 : s->how->shift_ns));
    }
}

osc_status osc_splice_profile(osc_writer *out, const char *path, const osc_splice *how,
                              osc_spliced *result, osc_error *err)
{
    *result = (osc_spliced){0};
    osc_str bytes;
    OSC_TRY(osc_file_map(path, SIZE_MAX, &bytes, err));
    osc_arena arena = {0};
    char *padded = OSC_NEW(&arena, char, bytes.len + OSC_JSON_PADDING);
    if (padded) {
        memcpy(padded, bytes.at, bytes.len);
        osc_record_text text = {padded + bytes.len, true, 1};
        survey s = {how, result, .callers.arena = &arena};
        look_over(&s, padded, &text);
        if (result->runs)
            copy_events(&s, padded, &text, out);
    }
    osc_file_unmap(bytes);
    osc_status status = osc_arena_status(&arena, err);
    osc_arena_free(&arena);
    return status;
}

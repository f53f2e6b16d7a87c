/* Classifies records, and interns their names and shapes. */
#include "trace/import/events.h"

#include "io/json/scan.h"

#include <math.h>

/* Beyond these a time is damage, and sums could overflow: 73 years, and 13 days. */
#define MAX_TS_NS (INT64_C(1) << 61)
#define MAX_DUR_NS (INT64_C(1) << 50)

static inline int64_t integer(osc_str text, int64_t otherwise)
{
    int64_t value;
    return osc_json_number(text, 0, &value) ? value : otherwise;
}

static bool has_backslash(osc_str text)
{
    return text.len && memchr(text.at, '\\', text.len);
}

static osc_str unescaped(osc_event_reader *reader, osc_str text)
{
    if (!has_backslash(text))
        return text;
    reader->scratch.len = 0;
    osc_json_unescape(&reader->scratch, text);
    return (osc_str){reader->scratch.at, reader->scratch.len};
}

/* Text that ORT laid out stays as written until the whole file has shown how to read it. */
static uint32_t name_id(osc_event_reader *reader, const osc_record *record, osc_str text)
{
    if (!text.len)
        return OSC_NONE;
    return osc_intern_add(&reader->trace->names, record->from_ort ? text : unescaped(reader, text));
}

static osc_shapes parse_shapes(osc_arena *arena, const char *text)
{
    osc_shapes shapes = {0};
    size_t most_shapes = 0, most_dims = 0;
    for (const char *at = text; *at; at++) {
        most_shapes += *at == '{';
        most_dims += *at == ',' || *at == '[';
    }
    shapes.at = OSC_NEW(arena, osc_shape, most_shapes);
    int64_t *dims = OSC_NEW(arena, int64_t, most_dims);
    for (const char *at = text; shapes.at && dims && (at = strstr(at, "{\""));) {
        osc_str type = {at + 2, strcspn(at + 2, "\"{")};
        at = type.at + type.len;
        if (!osc_starts(at, "\":["))
            continue;
        osc_shape *shape = &shapes.at[shapes.len++];
        *shape = (osc_shape){osc_dtype_of_name(type), 0, dims};
        for (at += 2; (*at == '[' || *at == ',') && at[1] != ']';) {
            osc_str digits = {at + 1, strcspn(at + 1, ",]{")};
            dims[shape->rank++] = integer(digits, -1);
            at = digits.at + digits.len;
        }
        dims += shape->rank;
    }
    return shapes;
}

static uint32_t shapes_id(osc_event_reader *reader, osc_str text, uint32_t likely)
{
    osc_trace *trace = reader->trace;
    if (!text.len)
        return OSC_NONE;
    if (likely != OSC_NONE && osc_str_equal(trace->shape_keys.keys.at[likely], text))
        return likely;
    uint32_t id = osc_intern_find(&trace->shape_keys, text);
    if (id != OSC_NONE)
        return id;

    /* Drop the spaces of a re-indented file, and the escapes of a list stored as a string. */
    osc_buf *compact = &reader->scratch;
    compact->len = 0;
    if (!OSC_RESERVE(compact->arena, *compact, text.len))
        return OSC_NONE;
    for (size_t i = 0; i < text.len; i++)
        if ((unsigned char)text.at[i] > ' ' && text.at[i] != '\\')
            compact->at[compact->len++] = text.at[i];
    id = osc_intern_add(&trace->shape_keys, (osc_str){compact->at, compact->len});
    if (id != trace->shapes.len)
        return id;
    osc_shapes parsed = parse_shapes(&trace->arena, osc_intern_text(&trace->shape_keys, id));
    return OSC_PUSH(&trace->arena, trace->shapes, parsed) ? id : OSC_NONE;
}

static bool strip_suffix(osc_str *text, osc_str suffix)
{
    bool found = osc_str_ends(*text, suffix);
    text->len -= found ? suffix.len : 0;
    return found;
}

static osc_str split_last(osc_str *text, char separator)
{
    const char *at = osc_str_find_last(*text, separator);
    osc_str last = at ? osc_str_span(at + 1, text->at + text->len) : *text;
    text->len = at ? (size_t)(at - text->at) : 0;
    return last;
}

static void describe_device(osc_event_reader *reader, const osc_record *record,
                            osc_event_subject *out)
{
    osc_str name = record->fields[OSC_FIELD_NAME];
    osc_str op = record->fields[OSC_FIELD_OP], owner = record->fields[OSC_FIELD_PARENT];
    if (osc_str_equal(record->fields[OSC_FIELD_CAT], OSC_STR("Api"))) {
        /* WebGPU's names are <node>&<operator>&<program>. */
        owner = name;
        name = split_last(&owner, '&');
        op = split_last(&owner, '&');
    } else if (!strip_suffix(&owner, OSC_STR("_kernel_time"))) {
        owner.len = 0;
    }
    out->name = name_id(reader, record, name);
    out->op = name_id(reader, record, op);
    out->owner = name_id(reader, record, owner);
}

static bool is_name(const osc_trace *trace, uint32_t id, osc_str text)
{
    return id == OSC_NONE ? !text.len : osc_str_equal(trace->names.keys.at[id], text);
}

static uint32_t predicted_node(const osc_event_reader *reader, const osc_record *record,
                               osc_str name, uint32_t index)
{
    const osc_trace *trace = reader->trace;
    if (reader->last_subject >= reader->habits.len)
        return OSC_NONE;
    uint32_t id = reader->habits.at[reader->last_subject].successor;
    if (id == OSC_NONE)
        return OSC_NONE;
    const osc_event_subject *subject = &trace->subjects.at[id];
    return subject->kind == OSC_EVENT_NODE && subject->index == index &&
                   subject->label == reader->label && is_name(trace, subject->name, name) &&
                   is_name(trace, subject->op, record->fields[OSC_FIELD_OP]) &&
                   is_name(trace, subject->provider, record->fields[OSC_FIELD_PROVIDER])
               ? id
               : OSC_NONE;
}

static void weigh_escapes(osc_event_reader *reader, uint32_t subject, osc_str text)
{
    if (!text.len)
        return;
    reader->saw_raw |= !osc_json_is_escaped(text);
    if (!has_backslash(text))
        return;
    OSC_PUSH(&reader->arena, reader->backslashed, subject);
    /* "\t" and "\n" also occur in Windows paths; these three are a writer's work. */
    for (size_t i = 0; i + 1 < text.len; i++)
        reader->saw_escapes |= text.at[i] == '\\' && strchr("\"\\u", text.at[i + 1]);
}

static uint32_t subject_id(osc_event_reader *reader, const osc_record *record, osc_event_kind kind,
                           osc_str name)
{
    osc_trace *trace = reader->trace;
    osc_event_subject subject = {kind,     OSC_NONE, OSC_NONE,     OSC_NONE,
                                 OSC_NONE, OSC_NONE, reader->label};
    if (kind == OSC_EVENT_NODE) {
        subject.index = (uint32_t)integer(record->fields[OSC_FIELD_INDEX], OSC_NONE);
        uint32_t predicted = predicted_node(reader, record, name, subject.index);
        if (predicted != OSC_NONE)
            return predicted;
        subject.name = name_id(reader, record, name);
        subject.op = name_id(reader, record, record->fields[OSC_FIELD_OP]);
        subject.provider = name_id(reader, record, record->fields[OSC_FIELD_PROVIDER]);
    } else if (kind == OSC_EVENT_DEVICE) {
        describe_device(reader, record, &subject);
    }
    size_t known = trace->subjects.len;
    uint32_t id = osc_trace_subject_id(trace, &subject);
    if (id == known && record->from_ort) {
        weigh_escapes(reader, id, name);
        weigh_escapes(reader, id, record->fields[OSC_FIELD_PARENT]);
    }
    while (id != OSC_NONE && reader->habits.len <= id)
        if (!OSC_PUSH(&reader->arena, reader->habits, (osc_habit){OSC_NONE, OSC_NONE}))
            return OSC_NONE;
    if (reader->last_subject < reader->habits.len)
        reader->habits.at[reader->last_subject].successor = id;
    return id;
}

static bool used_pool(osc_str stats)
{
    const char *at = osc_str_find(stats, OSC_STR("block_size"));
    return at && osc_is_digit(at[10 + strspn(at + 10, "\": [\t\r\n")]);
}

static uint32_t site_id(osc_event_reader *reader, const osc_record *record, uint32_t subject)
{
    osc_trace *trace = reader->trace;
    const osc_str *fields = record->fields;
    osc_habit *habit = &reader->habits.at[subject];
    osc_site last = {.inputs = OSC_NONE, .outputs = OSC_NONE};
    if (habit->site != OSC_NONE)
        last = trace->sites.at[habit->site];
    osc_site site = {.subject = subject,
                     .inputs = shapes_id(reader, fields[OSC_FIELD_INPUTS], last.inputs),
                     .outputs = shapes_id(reader, fields[OSC_FIELD_OUTPUTS], last.outputs),
                     .shader_key = name_id(reader, record, fields[OSC_FIELD_SHADER_KEY])};
    if (habit->site == OSC_NONE || site.inputs != last.inputs || site.outputs != last.outputs ||
        site.shader_key != last.shader_key) {
        site.activation_bytes = integer(fields[OSC_FIELD_ACTIVATION], -1);
        site.parameter_bytes = integer(fields[OSC_FIELD_PARAMETER], -1);
        site.used_pool = used_pool(fields[OSC_FIELD_THREADS]);
        habit->site = osc_trace_site_id(trace, &site);
    }
    return habit->site;
}

/* Viewers that rewrite a trace sometimes name its threads. */
static int64_t thread_number(osc_str text)
{
    int64_t value;
    return osc_json_number(text, 0, &value) ? value : (int64_t)(osc_hash(text) >> 1);
}

static uint32_t lane_id(osc_event_reader *reader, const osc_record *record)
{
    osc_trace *trace = reader->trace;
    osc_lane lane = {(int64_t)trace->sessions.len - 1, thread_number(record->fields[OSC_FIELD_PID]),
                     thread_number(record->fields[OSC_FIELD_TID])};
    if (reader->last_lane >= trace->lanes.len ||
        memcmp(&trace->lanes.at[reader->last_lane], &lane, sizeof lane) != 0)
        reader->last_lane = osc_trace_lane_id(trace, &lane);
    return reader->last_lane;
}

static void mark_memory(osc_trace *trace, const osc_record *record)
{
    osc_memory_mark mark = {
        (uint32_t)trace->events.len - 1, integer(record->fields[OSC_FIELD_PEAK], -1),
        integer(record->fields[OSC_FIELD_HELD], -1), integer(record->fields[OSC_FIELD_GROWN], 0)};
    if (mark.grown_bytes > 0)
        OSC_PUSH(&trace->arena, trace->growths, mark);
    uint32_t provider = osc_trace_subject(trace, mark.event)->provider;
    for (size_t i = 0; i < trace->peaks.len; i++) {
        osc_memory_mark *peak = &trace->peaks.at[i];
        if (osc_trace_subject(trace, peak->event)->provider != provider)
            continue;
        if (mark.peak_bytes > peak->peak_bytes ||
            (mark.peak_bytes == peak->peak_bytes &&
             trace->events.at[mark.event].ts_ns < trace->events.at[peak->event].ts_ns))
            *peak = mark;
        return;
    }
    enum { MOST_ARENAS = 16 };
    if (trace->peaks.len < MOST_ARENAS)
        OSC_PUSH(&trace->arena, trace->peaks, mark);
}

/* The pool's statistics list each thread with the core that it last ran on, or -1. */
static void sample_threads(osc_session *session, osc_str stats)
{
    int threads = 0, busy = 0;
    for (const char *at = stats.at, *end = at + stats.len;
         (at = osc_str_find(osc_str_span(at, end), OSC_STR("\"core\""))); threads++) {
        at += strspn(at, "\"core: \t\r\n");
        int64_t core = integer((osc_str){at, strspn(at, "0123456789")}, -1);
        if (core >= 0)
            session->cores[core / 64 % 4] |= UINT64_C(1) << core % 64;
        busy += core >= 0;
        at = OSC_MIN(at, end);
    }
    session->threads = OSC_MAX(threads, 1);
    session->busy_threads = OSC_MAX(session->busy_threads, busy);
}

typedef enum { KEEP, DROP, CAP, FOREIGN } verdict;

static verdict classify(const osc_record *record, osc_event_kind *kind, osc_str *name)
{
    osc_str cat = record->fields[OSC_FIELD_CAT], phase = record->fields[OSC_FIELD_PHASE];
    bool is_node = osc_str_equal(cat, OSC_STR("Node"));
    if (phase.len && phase.at[0] != 'X')
        return FOREIGN;
    *kind = OSC_EVENT_DEVICE;
    if (!is_node &&
        (osc_str_equal(cat, OSC_STR("Kernel")) ||
         (osc_str_equal(cat, OSC_STR("Api")) && (record->fields[OSC_FIELD_SHADER_KEY].at ||
                                                 integer(record->fields[OSC_FIELD_TID], 0) == -1))))
        return KEEP;
    *kind = OSC_EVENT_NODE;
    if (strip_suffix(name, OSC_STR("_kernel_time")))
        return KEEP;
    if (osc_str_ends(*name, OSC_STR("_fence_before")) ||
        osc_str_ends(*name, OSC_STR("_fence_after")))
        return DROP;
    if (osc_str_equal(*name, OSC_STR("profile_truncated")))
        return CAP;
    if (osc_str_equal(*name, OSC_STR("model_run")))
        *kind = OSC_EVENT_RUN;
    else if (osc_str_ends(*name, OSC_STR("Executor::Execute")))
        *kind = OSC_EVENT_EXECUTOR;
    else if (osc_str_equal(*name, OSC_STR("session_initialization")))
        *kind = OSC_EVENT_INIT;
    else if (osc_str_starts(*name, OSC_STR("model_loading")))
        *kind = OSC_EVENT_LOAD;
    return *kind == OSC_EVENT_NODE ? FOREIGN : KEEP;
}

static void add_event(osc_event_reader *reader, const osc_record *record, osc_event_kind kind,
                      osc_str name)
{
    osc_trace *trace = reader->trace;
    osc_event event;
    if (!osc_json_number(record->fields[OSC_FIELD_TS], 3, &event.ts_ns) ||
        !osc_json_number(record->fields[OSC_FIELD_DUR], 3, &event.dur_ns) || event.dur_ns < 0 ||
        event.dur_ns > MAX_DUR_NS || event.ts_ns > MAX_TS_NS || event.ts_ns < -MAX_TS_NS) {
        reader->unusable++;
        return;
    }
    if (kind == OSC_EVENT_LOAD || kind == OSC_EVENT_INIT) {
        osc_session *session = &trace->sessions.at[trace->sessions.len - 1];
        *(kind == OSC_EVENT_LOAD ? &session->load_ns : &session->init_ns) = (double)event.dur_ns;
    }
    reader->last_subject = subject_id(reader, record, kind, name);
    if (reader->last_subject == OSC_NONE)
        return;
    event.site = site_id(reader, record, reader->last_subject);
    event.lane = lane_id(reader, record);
    if (trace->arena.failed || !OSC_PUSH(&trace->arena, trace->events, event))
        return;
    if (record->fields[OSC_FIELD_PEAK].at) {
        mark_memory(trace, record);
        reader->saw_escapes = true; /* true of 1.31, and of all but 1.29 and 1.30 before it */
    }
}

osc_session *osc_events_session(osc_event_reader *reader)
{
    osc_trace *trace = reader->trace;
    if (!reader->in_session) {
        reader->scratch.arena = &reader->arena;
        osc_session session = {.file = osc_str_copy(&trace->arena, osc_str_of(reader->file)),
                               .label = OSC_NONE,
                               .part = OSC_NO_PART,
                               .load_ns = NAN,
                               .init_ns = NAN};
        if (!OSC_PUSH(&trace->arena, trace->sessions, session))
            return NULL;
        reader->in_session = true;
        reader->label = OSC_NONE;
    }
    return &trace->sessions.at[trace->sessions.len - 1];
}

bool osc_events_add(osc_event_reader *reader, const osc_record *record)
{
    osc_event_kind kind;
    osc_str name = record->fields[OSC_FIELD_NAME];
    verdict what = classify(record, &kind, &name);
    if (what == FOREIGN) {
        reader->foreign++;
        return false;
    }
    osc_session *session = osc_events_session(reader);
    if (!session)
        return true;
    reader->recognised++;
    /* The releases that write fences never escape names. */
    reader->saw_raw |= record->repaired || what == DROP;
    /* Only 1.31 marks the cap. A longer file was put together by other means. */
    session->capped = ++session->records == OSC_ORT_EVENT_CAP || what == CAP ||
                      (session->capped && session->records <= OSC_ORT_EVENT_CAP);
    if (what == KEEP) {
        session->starts_cold |= kind == OSC_EVENT_INIT && !session->starts_warm;
        enum { ALL_SAMPLED = 256, THEN_EVERY = 509 };
        if (record->fields[OSC_FIELD_THREADS].at &&
            (session->records < ALL_SAMPLED || session->records % THEN_EVERY == 0))
            sample_threads(session, record->fields[OSC_FIELD_THREADS]);
        add_event(reader, record, kind, name);
    }
    reader->trace->arena.failed |= reader->arena.failed;
    return true;
}

void osc_events_end_session(osc_event_reader *reader)
{
    reader->in_session = false;
}

static void unescape_name(osc_event_reader *reader, uint32_t *name)
{
    osc_intern *names = &reader->trace->names;
    if (*name != OSC_NONE)
        *name = osc_intern_add(names, unescaped(reader, names->keys.at[*name]));
}

void osc_events_finish(osc_event_reader *reader)
{
    bool escaped = reader->saw_escapes && !reader->saw_raw;
    for (size_t i = 0; escaped && i < reader->backslashed.len; i++) {
        uint32_t id = reader->backslashed.at[i];
        if (i && id == reader->backslashed.at[i - 1])
            continue;
        unescape_name(reader, &reader->trace->subjects.at[id].name);
        unescape_name(reader, &reader->trace->subjects.at[id].owner);
    }
    osc_arena_finish(&reader->arena, &reader->trace->arena);
}

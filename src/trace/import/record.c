/* Reads a record as JSON, and falls back on ORT's fixed layout where a name has broken the JSON:
 * up to 1.30, ORT writes quotes and backslashes in node names as they are. */
#include "trace/import/record.h"

#include "io/json/scan.h"

typedef struct {
    const char *at;
    const osc_record_text *text;
    osc_record *record;
    int args_seen;
    const char *repair_end; /* when repairing: where the next record starts */
} parser;

#define IS(literal) (memcmp(key.at, (literal), sizeof(literal) - 1) == 0)
#define AHEAD(at, literal) (memcmp((at), (literal), sizeof(literal) - 1) == 0)

static inline osc_field event_field(osc_str key)
{
    switch (key.len) {
    case 2:
        return IS("ts") ? OSC_FIELD_TS : IS("ph") ? OSC_FIELD_PHASE : OSC_FIELD_OTHER;
    case 3:
        return IS("cat")   ? OSC_FIELD_CAT
               : IS("pid") ? OSC_FIELD_PID
               : IS("tid") ? OSC_FIELD_TID
               : IS("dur") ? OSC_FIELD_DUR
                           : OSC_FIELD_OTHER;
    default:
        return key.len == 4 && IS("name") ? OSC_FIELD_NAME : OSC_FIELD_OTHER;
    }
}

/* ORT shuffles the args of every event, so a chain of tests would be mispredicted each time.
 * The length and the first letter pick the only candidate. */
#define SLOT(len, first) (((len)*17 + (first)) % 64)
#define ARG(key, first, field) [SLOT(sizeof(key) - 1, first)] = {key, sizeof(key) - 1, field}
static const struct arg {
    char key[24];
    uint32_t len;
    osc_field field;
} args[64] = {
    ARG("op_name", 'o', OSC_FIELD_OP),
    ARG("ort_op_name", 'o', OSC_FIELD_OP),
    ARG("provider", 'p', OSC_FIELD_PROVIDER),
    ARG("node_index", 'n', OSC_FIELD_INDEX),
    ARG("graph_index", 'g', OSC_FIELD_INDEX),
    ARG("input_type_shape", 'i', OSC_FIELD_INPUTS),
    ARG("output_type_shape", 'o', OSC_FIELD_OUTPUTS),
    ARG("activation_size", 'a', OSC_FIELD_ACTIVATION),
    ARG("parameter_size", 'p', OSC_FIELD_PARAMETER),
    ARG("thread_scheduling_stats", 't', OSC_FIELD_THREADS),
    ARG("parent_name", 'p', OSC_FIELD_PARENT),
    ARG("ort_event_name", 'o', OSC_FIELD_PARENT),
    ARG("cache_key", 'c', OSC_FIELD_SHADER_KEY),
    ARG("mem_in_use_peak", 'm', OSC_FIELD_PEAK),
    ARG("mem_arena_held", 'm', OSC_FIELD_HELD),
    ARG("mem_arena_held_delta", 'm', OSC_FIELD_GROWN),
};

static inline osc_field arg_field(osc_str key)
{
    const struct arg *arg = &args[SLOT(key.len, (unsigned char)key.at[0])];
    uint32_t same = osc_json_match_blocks(key.at, arg->key) |
                    osc_json_match_blocks(key.at + 8, arg->key + 8) << 8;
    return key.len == arg->len && key.len && (~same & ((1U << arg->len) - 1)) == 0
               ? arg->field
               : OSC_FIELD_OTHER;
}

static osc_record_status stopped(const parser *p, osc_json_result why)
{
    if (why == OSC_JSON_TOO_DEEP)
        return OSC_RECORD_TOO_DEEP;
    return p->at >= p->text->end ? OSC_RECORD_NEEDS_MORE : OSC_RECORD_DAMAGED;
}

/* Reads `"key" :` and moves to the value. */
static inline bool read_key(const char **at, osc_str *key)
{
    const char *start = *at = osc_json_skip_space(*at);
    if (*start != '"')
        return false;
    *at = osc_json_string_end(start + 1);
    if (**at != '"')
        return false;
    *key = osc_str_span(start + 1, *at);
    if (AHEAD(*at, "\" : ")) {
        *at = osc_json_skip_space(*at + 4);
        return true;
    }
    *at = osc_json_skip_space(*at + 1);
    if (**at != ':')
        return false;
    *at = osc_json_skip_space(*at + 1);
    return true;
}

/* An unescaped name runs to the last start of args in its record. */
static const char *raw_name_end(const parser *p)
{
    for (const char *at = p->repair_end; at > p->at; at--)
        if (AHEAD(at, "\",\"args\" : {"))
            return at;
    return NULL;
}

/* An unescaped arg runs to the first quote that another key, or the record's end, follows. */
static const char *raw_arg_end(const parser *p)
{
    for (const char *at = p->at + 1; at < p->repair_end; at++) {
        if (AHEAD(at, "\"}}"))
            return at;
        if (AHEAD(at, "\",\"") &&
            AHEAD(at + 3 + strspn(at + 3, "abcdefghijklmnopqrstuvwxyz_0123456789"), "\" : "))
            return at;
    }
    return NULL;
}

static bool take_raw(parser *p, const char *end, osc_str *value)
{
    if (end) {
        *value = osc_str_span(p->at + 1, end);
        p->at = end + 1;
    }
    return end != NULL;
}

static osc_record_status read_args(parser *p)
{
    const char *at = osc_json_skip_space(p->at + 1);
    osc_json_result result = OSC_JSON_OK;
    p->args_seen++;
    for (bool more = *at != '}'; more; at += more) {
        osc_str key;
        if (!read_key(&at, &key)) {
            result = OSC_JSON_STOPPED;
            break;
        }
        osc_str *value = &p->record->fields[arg_field(key)];
        if (p->repair_end && *at == '"') {
            p->at = at;
            result = take_raw(p, raw_arg_end(p), value) ? OSC_JSON_OK : OSC_JSON_STOPPED;
            at = p->at;
        } else {
            result = osc_json_value(&at, p->text->depth + 2, value);
        }
        if (result != OSC_JSON_OK)
            break;
        at = osc_json_skip_space(at);
        more = *at == ',';
    }
    p->at = at;
    if (result != OSC_JSON_OK || *at != '}')
        return stopped(p, result);
    p->at++;
    return OSC_RECORD_DONE;
}

static osc_record_status read_member(parser *p)
{
    osc_str key;
    if (!read_key(&p->at, &key))
        return stopped(p, OSC_JSON_STOPPED);
    if (*p->at == '{' && key.len == 4 && IS("args"))
        return read_args(p);
    if (*p->at == '[' && osc_str_among(key, "traceEvents events"))
        return OSC_RECORD_WRAPPER;
    osc_field field = event_field(key);
    osc_str *value = &p->record->fields[field];
    if (field == OSC_FIELD_NAME) {
        p->record->from_ort = AHEAD(key.at, "name\" :\"");
        if (p->repair_end && p->record->from_ort)
            return take_raw(p, raw_name_end(p), value) ? OSC_RECORD_DONE : OSC_RECORD_DAMAGED;
    }
    osc_json_result result = osc_json_value(&p->at, p->text->depth + 1, value);
    return result == OSC_JSON_OK ? OSC_RECORD_DONE : stopped(p, result);
}

/* From the end of one member to the end of the object. */
static osc_record_status read_rest(parser *p)
{
    for (;;) {
        p->at = osc_json_skip_space(p->at);
        if (*p->at != ',' && *p->at != '}')
            return stopped(p, OSC_JSON_STOPPED);
        if (*p->at++ == '}')
            return OSC_RECORD_DONE;
        osc_record_status result = read_member(p);
        if (result != OSC_RECORD_DONE)
            return result;
    }
}

static inline bool take_digits(const char **at, osc_str *value)
{
    const char *end = *at;
    while (osc_is_digit(*end))
        end++;
    *value = osc_str_span(*at, end);
    *at = end;
    return value->len > 0;
}

/* Nearly every record of a large file starts with the same six members, spaced the same way. */
static bool skip_usual_head(parser *p)
{
    osc_str *fields = p->record->fields;
    const char *at = p->at;
#define TAKE(literal) (AHEAD(at, literal) && (at += sizeof(literal) - 1))
    if (!(TAKE("{\"cat\" : \"Node\",\"pid\" :") && take_digits(&at, &fields[OSC_FIELD_PID]) &&
          TAKE(",\"tid\" :") && take_digits(&at, &fields[OSC_FIELD_TID]) && TAKE(",\"dur\" :") &&
          take_digits(&at, &fields[OSC_FIELD_DUR]) && TAKE(",\"ts\" :") &&
          take_digits(&at, &fields[OSC_FIELD_TS]) && TAKE(",\"ph\" : \"X\"")))
        return false;
#undef TAKE
    fields[OSC_FIELD_CAT] = OSC_STR("Node");
    p->at = at;
    return true;
}

static osc_record_status read_object(parser *p)
{
    for (size_t i = 0; i < OSC_FIELD_COUNT; i++)
        p->record->fields[i] = (osc_str){0};
    p->record->from_ort = false;
    p->record->repaired = p->repair_end != NULL;
    if (skip_usual_head(p))
        return read_rest(p);
    p->at = osc_json_skip_space(p->at + 1);
    osc_record_status result = *p->at == '}' ? OSC_RECORD_DONE : read_member(p);
    return result == OSC_RECORD_DONE ? read_rest(p) : result;
}

osc_record_status osc_record_read(const char **at, const osc_record_text *text, osc_record *out)
{
    parser p = {.at = *at, .text = text, .record = out};
    osc_record_status result = read_object(&p);
    /* A name can also close the record early, or bring args of its own, and still parse. */
    bool doubtful = (result != OSC_RECORD_DONE || p.args_seen != 1) &&
                    (out->from_ort || AHEAD(*at, "{\"cat\" : \""));
    if (doubtful && result != OSC_RECORD_TOO_DEEP) {
        static const char next[] = "\n{\"cat\" : \"";
        const char *end = osc_str_find(osc_str_span(*at, text->end), OSC_STR(next));
        if (!end && !text->is_final)
            return OSC_RECORD_NEEDS_MORE;
        osc_record repaired;
        parser again = {*at, text, &repaired, 0, end ? end : text->end};
        if (read_object(&again) == OSC_RECORD_DONE && again.at <= again.repair_end) {
            *out = repaired;
            *at = again.at;
            return OSC_RECORD_DONE;
        }
        if (result != OSC_RECORD_DONE)
            return end ? OSC_RECORD_DAMAGED : OSC_RECORD_NEEDS_MORE;
    }
    if (result == OSC_RECORD_DONE || result == OSC_RECORD_WRAPPER)
        *at = p.at;
    return result;
}

osc_record_status osc_record_finish_wrapper(const char **at, const osc_record_text *text)
{
    osc_record ignored;
    parser p = {.at = *at, .text = text, .record = &ignored};
    osc_record_status result = read_rest(&p);
    if (result == OSC_RECORD_DONE || result == OSC_RECORD_WRAPPER)
        *at = p.at;
    return result;
}

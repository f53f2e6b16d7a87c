/* Reads the tables of `nsys stats`, as CSV or JSON. A table is known by its columns alone, since
 * one file may hold several, with lines of progress between them. */
#include "trace/import/nsight.h"

#include "io/json/scan.h"

enum { NAME, START, TIME, CALLS, CATEGORY };
enum { UNKNOWN_UNIT = -1 };

static osc_str trimmed(osc_str text)
{
    while (text.len && (*text.at == ' ' || *text.at == '\t'))
        text = (osc_str){text.at + 1, text.len - 1};
    while (text.len && (text.at[text.len - 1] == ' ' || text.at[text.len - 1] == '\t'))
        text.len--;
    return text;
}

typedef struct {
    char word[24], unit[24];
} heading;

/* "Total Time (ns)" gives "totaltime" and "ns". */
static heading read_heading(osc_str text)
{
    heading h = {0};
    char *to = h.word;
    for (size_t i = 0, len = 0; i < text.len; i++) {
        char c = text.at[i];
        if (c == '(' && to == h.word) {
            to = h.unit;
            len = 0;
        } else if (!strchr(" \t_)", c) && len + 1 < sizeof h.word) {
            to[len++] = (char)(c >= 'A' && c <= 'Z' ? c | 0x20 : c);
        }
    }
    return h;
}

/* The first releases name no unit, and write nanoseconds. */
static int scale_of(const char *unit)
{
    static const char *const units[] = {"ns nsec", "us usec \xce\xbcs \xc2\xb5s", "ms msec",
                                        "s sec"};
    for (int i = 0; i < (int)OSC_COUNT_OF(units); i++)
        if (!*unit || osc_among(unit, units[i]))
            return 3 * i;
    return UNKNOWN_UNIT;
}

/* False if these are not the headings of any table of nsys. */
static bool read_layout(const osc_str *keys, size_t count, osc_nsight_layout *out)
{
    static const char *const words[] = {"name operation", "start", "duration totaltime",
                                        "instances count operations", "category"};
    osc_nsight_layout layout = {.columns = count};
    bool on_device = false, of_host = false, sums = false;
    size_t known = 0;
    for (size_t i = 0; i < count; i++) {
        heading h = read_heading(keys[i]);
        for (int field = 0; field < OSC_NSIGHT_FIELDS; field++) {
            if (!osc_among(h.word, words[field]))
                continue;
            layout.at[field] = i + 1;
            layout.scales[field] = field == CALLS ? 0 : scale_of(h.unit);
            known++;
        }
        sums |= osc_same(h.word, "totaltime");
        on_device |= osc_among(h.word, "grdx strm");
        of_host |= osc_among(h.word, "range nvtxrange style source");
        layout.is_memory |= osc_among(h.word, "count operations");
    }
    layout.is_usable = layout.at[NAME] && layout.at[TIME] && !of_host &&
                       (sums ? layout.at[CALLS] : on_device && layout.at[START]);
    *out = layout;
    return known >= 2;
}

/* Whether `mark` stands before each group of three digits, as in 1,234,567. */
static bool groups_digits(osc_str text, char mark)
{
    size_t digits = 0, marks = 0;
    for (size_t i = 0; i < text.len && (text.at[i] == mark || osc_is_digit(text.at[i])); i++) {
        if (text.at[i] != mark) {
            digits++;
            continue;
        }
        if (marks++ ? digits != 3 : digits < 1 || digits > 3 || *text.at == '0')
            return false;
        digits = 0;
    }
    return marks && digits == 3;
}

/* Writes as a plain space what French and Swiss spreadsheets put between groups of digits. */
static osc_str with_plain_spaces(osc_str text, char *to)
{
    static const char *const marks[] = {"\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x99", "'"};
    size_t len = 0;
    for (size_t step; text.len; text = (osc_str){text.at + step, text.len - step}) {
        step = 0;
        for (size_t i = 0; i < OSC_COUNT_OF(marks) && !osc_is_digit(*text.at); i++)
            step = osc_str_starts(text, osc_str_of(marks[i])) ? strlen(marks[i]) : step;
        to[len++] = (char)(step ? ' ' : *text.at);
        step += !step;
    }
    return trimmed((osc_str){to, len});
}

/* A spreadsheet may group digits, and with semicolons between cells it writes decimal commas.
 * Counts and nanoseconds are whole, so there 1,234 has one meaning. */
static bool read_number(const osc_nsight_stats *s, int field, int64_t *out)
{
    if (!s->layout.at[field])
        return true;
    osc_str text = trimmed(s->cells.at[s->layout.at[field] - 1]);
    int scale = s->layout.scales[field];
    bool european = s->layout.separator == ';';
    char group = 0, spaced[48], digits[sizeof spaced];
    if (text.len >= sizeof spaced)
        return false;
    text = with_plain_spaces(text, spaced);
    if ((!scale || s->layout.separator == ',') && groups_digits(text, ','))
        group = ',';
    else if (european && (!scale || memchr(text.at, ',', text.len)) && groups_digits(text, '.'))
        group = '.';
    else if (groups_digits(text, ' '))
        group = ' ';
    size_t len = 0;
    for (size_t i = 0; i < text.len; i++)
        if (!group || text.at[i] != group)
            digits[len++] = (char)(text.at[i] == ',' ? '.' : text.at[i]);
    return len && osc_json_any_number((osc_str){digits, len}, scale, out);
}

static osc_status add_row(osc_nsight_stats *s, osc_error *err)
{
    const osc_nsight_layout *layout = &s->layout;
    if (layout->scales[TIME] == UNKNOWN_UNIT || layout->scales[START] == UNKNOWN_UNIT)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: its times are not in ns, us, ms or s; run `nsys stats` again with "
                        "--timeunit nsec",
                        s->n->events->file);
    osc_nsight_event event = {
        .kind = OSC_EVENT_DEVICE, .name = trimmed(s->cells.at[layout->at[NAME] - 1]), .calls = 1};
    const char *memory = osc_nsight_memory_name(event.name);
    if ((layout->is_memory && !memory) ||
        (layout->at[CATEGORY] &&
         osc_str_equal(trimmed(s->cells.at[layout->at[CATEGORY] - 1]), OSC_STR("CUDA_API"))))
        return OSC_OK;
    if (!event.name.len || !read_number(s, START, &event.ts_ns) ||
        !read_number(s, TIME, &event.dur_ns) || !read_number(s, CALLS, &event.calls) ||
        !osc_nsight_is_possible(event.ts_ns, event.dur_ns, event.calls)) {
        s->n->unusable++;
        return OSC_OK;
    }
    /* A trace and the summaries are views of the same work. */
    size_t *owner = &s->owners[memory != NULL];
    if (*owner && *owner != s->table) {
        s->repeats = true;
        return OSC_OK;
    }
    *owner = s->table;
    event.name = memory ? osc_str_of(memory) : event.name;
    return osc_nsight_add(s->n, &event, err);
}

/* Cells point into `text`, which has room for all of them. False if a quote stays open. */
static bool split(osc_nsight_stats *s, osc_str line, char separator)
{
    s->cells.len = s->text.len = 0;
    osc_buf_add(&s->text, line.at, line.len);
    if (s->arena.failed)
        return false;
    char *cell = s->text.at, *to = cell;
    bool quoted = false;
    for (size_t i = 0; i <= line.len; i++) {
        if (i == line.len || (!quoted && line.at[i] == separator)) {
            OSC_PUSH(&s->arena, s->cells, osc_str_span(cell, to));
            cell = to;
        } else if (quoted && line.at[i] == '"' && i + 1 < line.len && line.at[i + 1] == '"') {
            *to++ = line.at[i++];
        } else if (line.at[i] == '"' && (quoted || !trimmed(osc_str_span(cell, to)).len)) {
            quoted = !quoted;
        } else {
            *to++ = line.at[i];
        }
    }
    return !quoted;
}

static bool has_number(const osc_nsight_stats *s)
{
    for (size_t i = 0; i < s->cells.len; i++) {
        osc_str cell = trimmed(s->cells.at[i]);
        if (cell.len && osc_is_digit(*cell.at))
            return true;
    }
    return false;
}

static osc_status read_line(osc_nsight_stats *s, osc_str line, osc_error *err)
{
    bool whole = s->layout.separator && split(s, line, s->layout.separator);
    if (s->layout.separator && has_number(s)) {
        if (!s->layout.is_usable)
            return OSC_OK;
        while (s->cells.len > s->layout.columns && !s->cells.at[s->cells.len - 1].len)
            s->cells.len--;
        if (whole && s->cells.len == s->layout.columns)
            return add_row(s, err);
        s->n->unusable++;
        return OSC_OK;
    }
    for (const char *separator = ",;\t|"; *separator; separator++) {
        osc_nsight_layout layout;
        if (!split(s, line, *separator) || !read_layout(s->cells.at, s->cells.len, &layout))
            continue;
        s->layout = layout;
        s->layout.separator = *separator;
        s->signature = 0;
        s->table++;
        break;
    }
    return OSC_OK;
}

/* False if the object is not a flat row. */
static bool split_object(osc_nsight_stats *s, osc_str object)
{
    s->keys.len = s->cells.len = s->text.len = 0;
    /* Undoing an escape never lengthens a text, so `text` does not move after this. */
    osc_buf_repeat(&s->text, 0, object.len + 1);
    s->text.len = 0;
    for (const char *at = object.at; !s->arena.failed && (at == object.at || *at == ',');) {
        osc_str pair[2];
        for (int i = 0; i < 2; i++) {
            at = osc_json_skip_space(at + 1);
            if (*at == '{' || *at == '[' || osc_json_value(&at, 0, &pair[i]) != OSC_JSON_OK ||
                at >= object.at + object.len || (*(at = osc_json_skip_space(at)) == ':') == i)
                return false;
            size_t from = s->text.len;
            osc_json_unescape(&s->text, pair[i]);
            pair[i] = (osc_str){s->text.at + from, s->text.len - from};
        }
        OSC_PUSH(&s->arena, s->keys, pair[0]);
        OSC_PUSH(&s->arena, s->cells, pair[1]);
    }
    return !s->arena.failed;
}

static osc_status read_object(osc_nsight_stats *s, osc_str object, osc_error *err)
{
    if (!split_object(s, object)) {
        if (s->n)
            s->n->unusable++;
        s->done = !s->n;
        return OSC_OK;
    }
    uint64_t signature = 0;
    for (size_t i = 0; i < s->keys.len; i++)
        signature = osc_mix(signature + osc_hash(s->keys.at[i]));
    bool was_usable = s->layout.is_usable && s->signature;
    if (signature != s->signature)
        read_layout(s->keys.at, s->keys.len, &s->layout);
    if (s->n && was_usable && !s->layout.is_usable)
        s->n->unusable++;
    s->signature = signature;
    return s->n && s->layout.is_usable ? add_row(s, err) : OSC_OK;
}

/* With no export to add to, it stops at the first table of device work. */
osc_status osc_nsight_read_stats(osc_nsight_stats *s, const char **at, const char *end,
                                 bool is_final, osc_error *err)
{
    s->text.arena = &s->arena;
    while (*at < end && !s->done && (s->n || !s->layout.is_usable)) {
        const char *next = *at + strspn(*at, " \t\r\n[],"), *stop = next;
        if (next == end && !is_final)
            break;
        bool is_object = *next == '{';
        if (is_object && osc_json_skip_container(&stop, 0) != OSC_JSON_OK) {
            if (stop >= end && !is_final)
                break;
            /* A row that never closes ends where the next one opens. */
            stop = memchr(next + 1, '{', (size_t)(end - next - 1));
            stop = stop ? stop : end;
            s->done = !s->n || stop == end;
        } else if (!is_object) {
            stop = next + strcspn(next, "\r\n");
            if (stop == end && !is_final)
                break;
            stop += stop == next && stop < end;
        }
        const char *line = *at;
        for (const char *c = *at; c < next; c++) {
            line = *c == '\n' || *c == '\r' ? c + 1 : line;
            s->in_array &= *c != ']';
        }
        if (is_object && !s->in_array) {
            s->in_array = true;
            s->signature = 0;
            s->table++;
        }
        if (is_object)
            OSC_TRY(read_object(s, osc_str_span(next, stop), err));
        else if (next < end)
            OSC_TRY(read_line(s, osc_str_span(line, stop), err));
        *at = stop;
        OSC_TRY(osc_arena_status(&s->arena, err));
    }
    return OSC_OK;
}

bool osc_nsight_is_stats(osc_str head)
{
    osc_nsight_stats probe = {0};
    osc_error ignored;
    const char *at = head.at;
    bool found = osc_nsight_read_stats(&probe, &at, at + head.len, true, &ignored) == OSC_OK &&
                 probe.layout.is_usable;
    osc_arena_free(&probe.arena);
    return found;
}

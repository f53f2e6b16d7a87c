/* Reads the tables of `nsys stats`, as CSV or JSON. A table is known by its columns alone, since
 * one file may hold several, with lines of progress between them. */
#include "trace/import/nsight.h"

#include "io/json/scan.h"

enum { NAME, START, TIME, CALLS, CATEGORY };
enum { UNKNOWN_UNIT = -1 };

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
        osc_csv_heading h = osc_csv_read_heading(keys[i]);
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

static bool read_number(const osc_nsight_stats *s, int field, int64_t *out)
{
    size_t column = s->layout.at[field];
    return !column || osc_csv_number(s->row.cells.at[column - 1], s->layout.separator,
                                     s->layout.scales[field], out);
}

static osc_status add_row(osc_nsight_stats *s, osc_error *err)
{
    const osc_nsight_layout *layout = &s->layout;
    if (layout->scales[TIME] == UNKNOWN_UNIT || layout->scales[START] == UNKNOWN_UNIT)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: its times are not in ns, us, ms or s; run `nsys stats` again with "
                        "--timeunit nsec",
                        s->n->events->file);
    osc_nsight_event event = {.kind = OSC_EVENT_DEVICE,
                              .name = osc_csv_trimmed(s->row.cells.at[layout->at[NAME] - 1]),
                              .calls = 1};
    const char *memory = osc_nsight_memory_name(event.name);
    if ((layout->is_memory && !memory) ||
        (layout->at[CATEGORY] &&
         osc_str_equal(osc_csv_trimmed(s->row.cells.at[layout->at[CATEGORY] - 1]),
                       OSC_STR("CUDA_API"))))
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

static bool has_number(const osc_nsight_stats *s)
{
    for (size_t i = 0; i < s->row.cells.len; i++) {
        osc_str cell = osc_csv_trimmed(s->row.cells.at[i]);
        if (cell.len && osc_is_digit(*cell.at))
            return true;
    }
    return false;
}

static osc_status read_line(osc_nsight_stats *s, osc_str line, osc_error *err)
{
    bool whole = s->layout.separator && osc_csv_split(&s->row, line, s->layout.separator);
    if (s->layout.separator && has_number(s)) {
        if (!s->layout.is_usable)
            return OSC_OK;
        while (s->row.cells.len > s->layout.columns && !s->row.cells.at[s->row.cells.len - 1].len)
            s->row.cells.len--;
        if (whole && s->row.cells.len == s->layout.columns)
            return add_row(s, err);
        s->n->unusable++;
        return OSC_OK;
    }
    for (const char *separator = OSC_CSV_SEPARATORS; *separator; separator++) {
        osc_nsight_layout layout;
        if (!osc_csv_split(&s->row, line, *separator) ||
            !read_layout(s->row.cells.at, s->row.cells.len, &layout))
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
    s->keys.len = s->row.cells.len = s->row.text.len = 0;
    /* Undoing an escape never lengthens a text, so `text` does not move after this. */
    osc_buf_repeat(&s->row.text, 0, object.len + 1);
    s->row.text.len = 0;
    for (const char *at = object.at; !s->arena.failed && (at == object.at || *at == ',');) {
        osc_str pair[2];
        for (int i = 0; i < 2; i++) {
            at = osc_json_skip_space(at + 1);
            if (*at == '{' || *at == '[' || osc_json_value(&at, 0, &pair[i]) != OSC_JSON_OK ||
                at >= object.at + object.len || (*(at = osc_json_skip_space(at)) == ':') == i)
                return false;
            size_t from = s->row.text.len;
            osc_json_unescape(&s->row.text, pair[i]);
            pair[i] = (osc_str){s->row.text.at + from, s->row.text.len - from};
        }
        OSC_PUSH(&s->arena, s->keys, pair[0]);
        OSC_PUSH(&s->arena, s->row.cells, pair[1]);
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
    s->row.text.arena = &s->arena;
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

/* Plain text for a terminal: aligned tables and wrapped prose. */
#include "report/render/render.h"

#include "base/intern.h"

enum { GAP = 2, NARROWEST_NAME = 16, MOST_NOTES = 8 };

#define BOLD "\x1b[1m"
#define PLAIN "\x1b[0m"

/* East Asian scripts and emoji take two columns, combining marks none. */
static size_t columns_of(uint32_t code)
{
    if ((code >= 0x300 && code < 0x370) || (code >= 0x200b && code <= 0x200f) ||
        (code >= 0xfe00 && code <= 0xfe0f))
        return 0;
    bool wide = (code >= 0x1100 && code < 0x1160) || (code >= 0x2e80 && code < 0xa4d0) ||
                (code >= 0xac00 && code < 0xd7a4) || (code >= 0xf900 && code < 0xfb00) ||
                (code >= 0xff00 && code < 0xff61) || (code >= 0x1f300 && code < 0x1fb00) ||
                (code >= 0x20000 && code < 0x40000);
    return wide ? 2 : 1;
}

/* The bytes of the longest start of `text` that fits in `*width`, which becomes its real width. */
static size_t fitting_bytes(osc_str text, size_t *width)
{
    size_t used = 0, at = 0;
    for (size_t bytes; at < text.len; at += bytes) {
        size_t more = columns_of(osc_utf8_decode((osc_str){text.at + at, text.len - at}, &bytes));
        if (used + more > *width)
            break;
        used += more;
    }
    *width = used;
    return at;
}

static size_t width_of(osc_str text)
{
    size_t width = SIZE_MAX;
    fitting_bytes(text, &width);
    return width;
}

/* Of the room for a name, the part that goes to its start, in halves. */
typedef enum { KEEP_END, KEEP_BOTH_ENDS, KEEP_START } cut;

static const char *shortened(osc_arena *arena, const char *text, size_t width, cut how)
{
    osc_str whole = osc_str_of(text);
    size_t full = width_of(whole);
    if (full <= width)
        return text;
    size_t head_width = (width - 3) * (size_t)how / 2;
    size_t head = fitting_bytes(whole, &head_width);
    size_t dropped_width = full - (width - 3 - head_width) + 1;
    return osc_arena_printf(arena, "%.*s...%s", (int)head, text,
                            text + fitting_bytes(whole, &dropped_width));
}

/* Both ends of a name mostly tell it from its neighbours. One end alone stays if it tells more of
 * them apart. The column's `rows` texts lie `stride` apart. */
static cut telling_cut(osc_arena *arena, const char **texts, size_t rows, size_t stride,
                       size_t width)
{
    static const cut cuts[] = {KEEP_BOTH_ENDS, KEEP_END, KEEP_START};
    cut best = KEEP_BOTH_ENDS;
    osc_arena scratch = {0};
    for (size_t i = 0, most = 0; i < OSC_COUNT_OF(cuts) && most < rows; i++) {
        osc_intern seen = {.arena = &scratch};
        for (size_t row = 0; row < rows; row++)
            osc_intern_add(&seen,
                           osc_str_of(shortened(&scratch, texts[row * stride], width, cuts[i])));
        best = seen.keys.len > most ? cuts[i] : best;
        most = OSC_MAX(most, seen.keys.len);
    }
    osc_arena_finish(&scratch, arena);
    return best;
}

static void add_wrapped(osc_buf *out, const char *raw, size_t indent, size_t width)
{
    size_t column = indent;
    for (const char *at = osc_printable(out->arena, raw, false); *at; at += *at == ' ') {
        osc_str word = {at, strcspn(at, " ")};
        if (column > indent) {
            bool fits = column + 1 + width_of(word) <= width;
            osc_buf_text(out, fits ? " " : "\n");
            osc_buf_repeat(out, ' ', fits ? 0 : indent);
            column = fits ? column + 1 : indent;
        }
        osc_buf_add(out, word.at, word.len);
        column += width_of(word);
        at += word.len;
    }
}

static void add_labelled(osc_buf *out, const char *label, const char *text, size_t indent,
                         size_t width)
{
    osc_buf_printf(out, "%-*s", (int)indent, label);
    add_wrapped(out, text, indent, width);
    osc_buf_text(out, "\n");
}

/* Narrows the widest columns until the table fits. Numbers are never that wide. */
static void fit_widths(size_t *widths, size_t count, size_t limit)
{
    for (;;) {
        size_t total = 0, widest = 0;
        for (size_t i = 0; i < count; i++) {
            total += widths[i] + (i ? GAP : 0);
            widest = widths[i] > widths[widest] ? i : widest;
        }
        if (total <= limit || widths[widest] <= NARROWEST_NAME)
            return;
        widths[widest] = OSC_MIN(widths[widest] - 1, limit);
    }
}

static void add_table(osc_buf *out, const osc_table *table, const osc_style *style)
{
    osc_arena *arena = out->arena;
    size_t columns = table->columns.len, count = (osc_table_rows(table) + 1) * columns;
    const char **texts = OSC_NEW(arena, const char *, count);
    size_t *widths = OSC_NEW(arena, size_t, columns);
    bool *numeric = OSC_NEW(arena, bool, columns);
    cut *cuts = OSC_NEW(arena, cut, columns);
    if (!texts || !widths || !numeric || !cuts)
        return;
    for (size_t i = 0; i < count; i++) {
        texts[i] =
            osc_printable(arena,
                          i < columns ? table->columns.at[i]
                                      : osc_cell_for_people(arena, &table->cells.at[i - columns]),
                          false);
        widths[i % columns] = OSC_MAX(widths[i % columns], width_of(osc_str_of(texts[i])));
    }
    fit_widths(widths, columns, style->width);
    for (size_t column = 0; column < columns; column++) {
        numeric[column] = osc_column_is_numeric(table, column);
        cuts[column] = numeric[column] ? KEEP_BOTH_ENDS
                                       : telling_cut(arena, texts + column, count / columns,
                                                     columns, widths[column]);
    }

    osc_buf_printf(out, "\n%s", style->colour ? BOLD : "");
    for (size_t i = 0, owed = 0; i < count; i++) {
        size_t column = i % columns;
        const char *text = shortened(arena, texts[i], widths[column], cuts[column]);
        size_t slack = widths[column] - OSC_MIN(width_of(osc_str_of(text)), widths[column]);
        owed = (column ? owed + GAP : 0) + (numeric[column] ? slack : 0);
        if (*text) {
            osc_buf_repeat(out, ' ', owed);
            osc_buf_text(out, text);
            owed = 0;
        }
        owed += numeric[column] ? 0 : slack;
        if (column + 1 == columns)
            osc_buf_printf(out, "%s\n", style->colour && i < columns ? PLAIN : "");
    }
}

static void add_callout(osc_buf *out, const osc_callout *callout, const osc_style *style)
{
    osc_buf_printf(out, "\n%s%s%s\n", style->colour ? BOLD : "",
                   osc_printable(out->arena, callout->title, false), style->colour ? PLAIN : "");
    add_labelled(out, "", callout->message, 2, style->width);
    const char *end = callout->fix + strcspn(callout->fix, "\n");
    add_labelled(out, "  Fix:", osc_str_copy(out->arena, osc_str_span(callout->fix, end)), 7,
                 style->width);
    /* Code is never wrapped, so that it can be pasted. */
    for (const char *at = end; *at++; at = end) {
        end = at + strcspn(at, "\n");
        osc_buf_printf(
            out, "       %s\n",
            osc_printable(out->arena, osc_str_copy(out->arena, osc_str_span(at, end)), false));
    }
}

static void add_lines(osc_buf *out, const osc_report *report, const osc_style *style)
{
    size_t indent = 0;
    for (size_t i = 0; i < report->lines.len; i++)
        if (report->lines.at[i].label)
            indent = OSC_MAX(indent, strlen(report->lines.at[i].label) + GAP);
    for (size_t i = 0; i < report->lines.len; i++) {
        const osc_line *line = &report->lines.at[i];
        osc_buf_text(out, !i || !line->label ? "\n" : "");
        add_labelled(out, line->label ? line->label : "", line->text, line->label ? indent : 0,
                     style->width);
    }
}

static void render(const osc_report *report, const osc_style *style, osc_buf *out)
{
    osc_buf_text(out, style->colour ? BOLD : "");
    add_wrapped(out, report->headline, 0, style->width);
    osc_buf_printf(out, "%s\n", style->colour ? PLAIN : "");

    for (size_t i = 0; i < report->tables.len; i++)
        if (osc_table_is_shown(report->tables.at[i], true))
            add_table(out, report->tables.at[i], style);
    for (size_t i = 0; i < report->callouts.len; i++)
        add_callout(out, &report->callouts.at[i], style);
    add_lines(out, report, style);
    for (size_t i = 0; i < report->tables.len; i++)
        if (osc_table_is_shown(report->tables.at[i], false))
            add_table(out, report->tables.at[i], style);

    osc_buf_text(out, report->notes.len ? "\n" : "");
    for (size_t i = 0; i < OSC_MIN(report->notes.len, MOST_NOTES); i++)
        add_labelled(out, "Note:", report->notes.at[i], 6, style->width);
    if (report->notes.len > MOST_NOTES)
        osc_buf_printf(out, "Note: %zu more are in the JSON and Markdown formats.\n",
                       report->notes.len - MOST_NOTES);
}

const osc_format osc_format_text = {
    .name = "text", .extensions = ".txt .text .log", .render = render};

/* Splits lines into cells, and reads headings and numbers. */
#include "io/table/csv.h"

#include "io/json/scan.h"

osc_str osc_csv_trimmed(osc_str text)
{
    while (text.len && (*text.at == ' ' || *text.at == '\t'))
        text = (osc_str){text.at + 1, text.len - 1};
    while (text.len && (text.at[text.len - 1] == ' ' || text.at[text.len - 1] == '\t'))
        text.len--;
    return text;
}

osc_csv_heading osc_csv_read_heading(osc_str text)
{
    osc_csv_heading h = {0};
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
    return osc_csv_trimmed((osc_str){to, len});
}

/* A spreadsheet may group digits, and with semicolons between cells it writes decimal commas.
 * With no scale a number is whole, so there 1,234 has one meaning. */
bool osc_csv_number(osc_str cell, char separator, int scale, int64_t *out)
{
    osc_str text = osc_csv_trimmed(cell);
    bool european = separator == ';';
    char group = 0, spaced[48], digits[sizeof spaced];
    if (text.len >= sizeof spaced)
        return false;
    text = with_plain_spaces(text, spaced);
    if ((!scale || separator == ',') && groups_digits(text, ','))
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

/* A copy of the line has room for all the cells, so it does not move while they are made. */
bool osc_csv_split(osc_csv_row *row, osc_str line, char separator)
{
    row->cells.len = row->text.len = 0;
    osc_buf_add(&row->text, line.at, line.len);
    if (row->text.arena->failed)
        return false;
    char *cell = row->text.at, *to = cell;
    bool quoted = false;
    for (size_t i = 0; i <= line.len; i++) {
        if (i == line.len || (!quoted && line.at[i] == separator)) {
            OSC_PUSH(row->text.arena, row->cells, osc_str_span(cell, to));
            cell = to;
        } else if (quoted && line.at[i] == '"' && i + 1 < line.len && line.at[i + 1] == '"') {
            *to++ = line.at[i++];
        } else if (line.at[i] == '"' && (quoted || !osc_csv_trimmed(osc_str_span(cell, to)).len)) {
            quoted = !quoted;
        } else {
            *to++ = line.at[i];
        }
    }
    return !quoted && !row->text.arena->failed;
}

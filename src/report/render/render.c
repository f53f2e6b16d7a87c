/* The list of formats, and the spelling of cells that they share. */
#include "report/render/render.h"

#include "base/units.h"

#include <inttypes.h>

static const osc_format *const formats[] = {&osc_format_text, &osc_format_json, &osc_format_csv,
                                            &osc_format_markdown, &osc_format_html};

const osc_format *osc_format_named(const char *name)
{
    for (size_t i = 0; i < OSC_COUNT_OF(formats); i++)
        if (osc_same(formats[i]->name, name))
            return formats[i];
    return NULL;
}

const osc_format *osc_format_of_path(const char *path)
{
    const char *extension = strrchr(osc_basename(path), '.');
    for (size_t i = 0; extension && i < OSC_COUNT_OF(formats); i++)
        if (osc_among(extension, formats[i]->extensions))
            return formats[i];
    return NULL;
}

static bool steers(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

const char *osc_printable(osc_arena *arena, const char *text, bool keep_lines)
{
    osc_buf out = {.arena = arena};
    for (osc_str rest = osc_str_of(text); rest.len;) {
        size_t bytes;
        uint32_t code = osc_utf8_decode(rest, &bytes);
        if (code == OSC_NOT_UTF8)
            osc_buf_printf(&out, "\\x%02x", (unsigned char)*rest.at);
        else if (!steers(code) || (code == '\n' && keep_lines))
            osc_buf_add(&out, rest.at, bytes);
        else if (code == '\n' || code == '\t')
            osc_buf_text(&out, code == '\n' ? "\\n" : "\\t");
        else
            osc_buf_printf(&out, code < 0x80 ? "\\x%02x" : "\\u%04x", code);
        rest = (osc_str){rest.at + bytes, rest.len - bytes};
    }
    return osc_buf_string(&out);
}

const char *osc_cell_for_people(osc_arena *arena, const osc_cell *cell)
{
    osc_buf out = {.arena = arena};
    switch (cell->kind) {
    case OSC_CELL_BLANK:
        break;
    case OSC_CELL_TEXT:
        return cell->text ? cell->text : "unknown";
    case OSC_CELL_FLAG:
        return cell->number != 0 ? "yes" : "no";
    case OSC_CELL_LIST:
        for (size_t i = 0; i < cell->list->len; i++)
            osc_buf_join(&out, ", ", cell->list->at[i]);
        break;
    case OSC_CELL_SIZES:
        osc_cell_for_programs(&out, cell);
        break;
    case OSC_CELL_COUNT:
        osc_buf_text(&out, osc_show_count(cell->number).text);
        break;
    case OSC_CELL_NUMBER:
        osc_buf_text(&out, osc_show_number(cell->number).text);
        break;
    case OSC_CELL_TIME:
        osc_buf_text(&out, osc_show_time(cell->number).text);
        break;
    case OSC_CELL_BYTES:
        osc_buf_text(&out, osc_show_bytes(cell->number).text);
        break;
    case OSC_CELL_SHARE:
        osc_buf_text(&out, osc_show_share(cell->number).text);
        break;
    }
    return osc_buf_string(&out);
}

static void add_decimal(osc_buf *out, double value, int decimals)
{
    if (fabs(value) < 0x1p53 && value == floor(value)) {
        osc_buf_printf(out, "%" PRId64, (int64_t)value);
        return;
    }
    osc_buf_printf(out, "%.*f", decimals, value);
    while (!out->arena->failed && out->at[out->len - 1] == '0' && out->at[out->len - 2] != '.')
        out->len--;
}

bool osc_cell_for_programs(osc_buf *out, const osc_cell *cell)
{
    if (cell->kind == OSC_CELL_SIZES) {
        osc_buf_text(out, "[");
        for (size_t i = 0; i < cell->sizes->len; i++)
            osc_buf_printf(out, "%s%" PRId64, i ? ", " : "", cell->sizes->at[i]);
        osc_buf_text(out, "]");
    } else if (cell->kind < OSC_CELL_FLAG || !isfinite(cell->number)) {
        return false;
    } else if (cell->kind == OSC_CELL_FLAG) {
        osc_buf_text(out, cell->number != 0 ? "true" : "false");
    } else if (cell->kind == OSC_CELL_TIME) {
        add_decimal(out, cell->number / OSC_US, 3);
    } else {
        add_decimal(out, cell->number, 9);
    }
    return true;
}

bool osc_column_is_numeric(const osc_table *table, size_t column)
{
    for (size_t row = 0; row < osc_table_rows(table); row++) {
        osc_cell_kind kind = osc_table_cell(table, row, column)->kind;
        if (kind != OSC_CELL_BLANK)
            return kind >= OSC_CELL_COUNT && kind != OSC_CELL_SIZES;
    }
    return false;
}

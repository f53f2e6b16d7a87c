/* Spells a cell for people, or for programs. */
#include "io/table/cell.h"

#include "base/units.h"

#include <inttypes.h>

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

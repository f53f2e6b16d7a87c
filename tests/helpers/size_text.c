/* Walks the terms of a size, and the atoms in them. */
#include "size_text.h"

#include "model/infer/size_table.h"

#include <inttypes.h>

/* Atoms share their operands, so the whole text could be exponentially long. */
enum { LONGEST_TEXT = 400 };

static void add_size(osc_buf *text, const osc_sizes *sizes, osc_size size);

static void add_atom(osc_buf *text, const osc_sizes *sizes, osc_size size)
{
    static const char *const names[] = {
        [OSC_ATOM_INPUT_AXIS] = "axis",
        [OSC_ATOM_DATA] = "data",
        [OSC_ATOM_UNKNOWN] = "unknown",
        [OSC_ATOM_DIVIDE] = "floor_divide",
        [OSC_ATOM_MIN] = "min",
        [OSC_ATOM_MAX] = "max",
        [OSC_ATOM_BROADCAST] = "broadcast",
        [OSC_ATOM_UNLESS_ZERO] = "first_nonzero",
    };
    osc_size_entry entry = osc_size_entry_of(sizes, size);
    osc_buf_text(text, entry.name ? entry.name : names[entry.atom->kind]);
    if (!entry.name && !entry.atom->operand_count)
        osc_buf_printf(text, "_%" PRIu32, size);
    for (uint32_t i = 0; i < entry.atom->operand_count; i++) {
        osc_buf_text(text, i ? ", " : "(");
        add_size(text, sizes, entry.atom->operands[i]);
    }
    osc_buf_text(text, entry.atom->operand_count ? ")" : "");
}

static void add_size(osc_buf *text, const osc_sizes *sizes, osc_size size)
{
    osc_size_entry entry = osc_size_entry_of(sizes, size);
    if (!entry.term_count)
        osc_buf_text(text, "0");
    for (uint32_t t = 0; t < entry.term_count; t++) {
        if (text->len > LONGEST_TEXT || text->arena->failed) {
            osc_buf_text(text, "...");
            return;
        }
        const osc_monomial *term = &entry.terms[t];
        bool is_negative = term->coefficient < 0;
        uint64_t magnitude =
            is_negative ? 0 - (uint64_t)term->coefficient : (uint64_t)term->coefficient;
        bool shows_number = magnitude != 1 || !term->atom_count;
        osc_buf_text(text, t ? (is_negative ? " - " : " + ") : (is_negative ? "-" : ""));
        if (shows_number)
            osc_buf_printf(text, "%" PRIu64, magnitude);
        for (uint32_t a = 0; a < term->atom_count; a++) {
            osc_buf_text(text, a || shows_number ? " * " : "");
            add_atom(text, sizes, term->atoms[a]);
        }
    }
}

const char *size_text(osc_arena *arena, const osc_sizes *sizes, osc_size size)
{
    osc_buf text = {.arena = arena};
    add_size(&text, sizes, size);
    return osc_buf_string(&text);
}

/* How sizes are stored, and how inference makes new atoms. */
#ifndef OSC_MODEL_INFER_SIZE_TABLE_H
#define OSC_MODEL_INFER_SIZE_TABLE_H

#include "base/intern.h"
#include "model/infer/size.h"

enum { OSC_MOST_TERMS = 16, OSC_MOST_FACTORS = 7 };

/* The table starts with these. */
enum { OSC_SIZE_ZERO, OSC_SIZE_ONE };

/* Whole numbers, or infinities. */
typedef struct {
    double low, high;
} osc_bounds;

/* The atoms are in rising order, and the unused ones are 0. */
typedef struct {
    int64_t coefficient;
    uint32_t atom_count;
    osc_size atoms[OSC_MOST_FACTORS];
} osc_monomial;

/* A size that is being built. Terms of higher degree come first. */
typedef struct {
    uint32_t count;
    bool overflowed;
    osc_monomial terms[OSC_MOST_TERMS];
} osc_polynomial;

typedef struct {
    const osc_monomial *terms;
    uint32_t term_count;
    const osc_atom *atom;
    const char *name; /* of an input axis */
    osc_bounds bounds;
    double usual;         /* about how large it is when each free length is a few dozen */
    osc_size newest_free; /* the last made of the atoms without operands that it is built from */
    uint32_t kinds;       /* a bit for each kind of atom that it is built from */
} osc_size_entry;

struct osc_sizes {
    osc_arena *arena;
    osc_intern keys; /* the terms of a polynomial, or an atom */
    OSC_ARRAY(osc_size_entry) entries;
};

/* NULL if memory runs out. After that, any function here may give 0 in place of a size. */
osc_sizes *osc_sizes_new(osc_arena *arena);

/* A copy, since the entries move. */
static inline osc_size_entry osc_size_entry_of(const osc_sizes *sizes, osc_size size)
{
    return sizes->entries.at[size];
}

static inline osc_bounds osc_size_bounds(const osc_sizes *sizes, osc_size size)
{
    return sizes->entries.at[size].bounds;
}

void osc_polynomial_add(osc_polynomial *sum, osc_monomial term);
void osc_polynomial_add_product(osc_polynomial *sum, const osc_sizes *sizes, osc_monomial factor,
                                osc_size size);
osc_size osc_size_of_polynomial(osc_sizes *sizes, const osc_polynomial *polynomial);

/* `size * factor + offset`. */
osc_size osc_size_affine(osc_sizes *sizes, osc_size size, int64_t factor, int64_t offset);

/* The atom as it stands. Its bounds must follow from its operands. */
osc_size osc_size_of_atom(osc_sizes *sizes, osc_atom atom, osc_bounds bounds);

/* Each gives an atom that equals no other. `kind` is OSC_ATOM_DATA or OSC_ATOM_UNKNOWN. */
osc_size osc_size_new_input_axis(osc_sizes *sizes, uint32_t value, uint32_t axis, const char *name);
osc_size osc_size_new_length(osc_sizes *sizes, osc_atom_kind kind);
osc_size osc_size_new_integer(osc_sizes *sizes, osc_atom_kind kind);
osc_size osc_size_new_within(osc_sizes *sizes, osc_atom_kind kind, osc_bounds bounds);

/* Notes that a size is that of an axis. If it is an atom, it is then usually small. */
void osc_size_note_length(osc_sizes *sizes, osc_size size);

#endif

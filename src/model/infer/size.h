/* Symbolic sizes: integers that depend on a model's inputs, such as `past + sequence`.
 *
 * A size is a polynomial with integer coefficients over atoms. An atom is the size of an axis of an
 * input, an operation that no polynomial can express, such as a floor division, or a number about
 * which nothing is known. Sizes are interned, so two with the same id are equal in every run. */
#ifndef OSC_MODEL_INFER_SIZE_H
#define OSC_MODEL_INFER_SIZE_H

#include "base/text.h"

typedef uint32_t osc_size;

/* The table of sizes. It lives in an arena, which remembers a failure. */
typedef struct osc_sizes osc_sizes;

osc_size osc_size_of(osc_sizes *sizes, int64_t number);

/* Whether a size is one number in every run, which then goes to `number`. */
bool osc_size_is_fixed(const osc_sizes *sizes, osc_size size, int64_t *number);

/* A result that would overflow, or grow too long, is a new atom about which nothing is known. */
osc_size osc_size_add(osc_sizes *sizes, osc_size a, osc_size b);
osc_size osc_size_subtract(osc_sizes *sizes, osc_size a, osc_size b);
osc_size osc_size_multiply(osc_sizes *sizes, osc_size a, osc_size b);

/* Rounds down. Nothing is claimed for a run in which `b` is 0. */
osc_size osc_size_divide(osc_sizes *sizes, osc_size a, osc_size b);

/* Whether `a` is `b` times a polynomial, which then goes to `quotient`. */
bool osc_size_divide_exactly(osc_sizes *sizes, osc_size a, osc_size b, osc_size *quotient);

osc_size osc_size_min(osc_sizes *sizes, osc_size a, osc_size b);
osc_size osc_size_max(osc_sizes *sizes, osc_size a, osc_size b);

/* The size that two axes broadcast to, in a run in which they do. It is not their maximum, since 0
 * against 1 gives 0. */
osc_size osc_size_broadcast(osc_sizes *sizes, osc_size a, osc_size b);

/* `a`, or `otherwise` in a run in which `a` is 0. Neither may be negative. */
osc_size osc_size_unless_zero(osc_sizes *sizes, osc_size a, osc_size otherwise);

/* Whether `a <= b` is proved for every run. */
bool osc_size_at_most(osc_sizes *sizes, osc_size a, osc_size b);
bool osc_size_at_least(osc_sizes *sizes, osc_size size, int64_t least);

/* Whether it is proved that a size is this number, or that two sizes differ. */
bool osc_size_is(const osc_sizes *sizes, osc_size size, int64_t number);
bool osc_size_differs(osc_sizes *sizes, osc_size a, osc_size b);

/* One term of a polynomial: the coefficient times the product of the atoms, each a size itself. */
typedef struct {
    int64_t coefficient;
    uint32_t atom_count;
    const osc_size *atoms;
} osc_size_term;

/* Zero has no terms. A term stays valid for as long as the table. */
size_t osc_size_term_count(const osc_sizes *sizes, osc_size size);
osc_size_term osc_size_term_at(const osc_sizes *sizes, osc_size size, size_t index);

typedef enum {
    OSC_ATOM_INPUT_AXIS,
    OSC_ATOM_DATA,    /* it depends on the elements of a tensor, as the length of NonZero does */
    OSC_ATOM_UNKNOWN, /* it could not be derived */
    OSC_ATOM_DIVIDE,
    OSC_ATOM_MIN,
    OSC_ATOM_MAX,
    OSC_ATOM_BROADCAST,
    OSC_ATOM_UNLESS_ZERO,
} osc_atom_kind;

enum { OSC_MOST_ATOM_OPERANDS = 8 };

typedef struct {
    osc_atom_kind kind;
    uint32_t value, axis; /* of an input axis: the first input that has it */
    uint32_t operand_count;
    osc_size operands[OSC_MOST_ATOM_OPERANDS];
} osc_atom;

/* What a size is if it is a single atom, or NULL. It stays valid for as long as the table. */
const osc_atom *osc_size_atom(const osc_sizes *sizes, osc_size size);

/* Whether a size is built from an atom of this kind, at any depth. */
bool osc_size_involves(const osc_sizes *sizes, osc_size size, osc_atom_kind kind);

/* A size as it simplifies in the runs in which `bounded <= limit`. */
osc_size osc_size_given_bound(osc_sizes *sizes, osc_size size, osc_size bounded, osc_size limit);

#endif

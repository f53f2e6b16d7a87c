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

/* Whether `a <= b` is proved for every run. */
bool osc_size_at_most(osc_sizes *sizes, osc_size a, osc_size b);

/* One term of a polynomial: the coefficient times the product of the atoms, each a size itself. */
typedef struct {
    int64_t coefficient;
    uint32_t atom_count;
    const osc_size *atoms;
} osc_size_term;

/* Zero has no terms. A term stays valid for as long as the table. */
size_t osc_size_term_count(const osc_sizes *sizes, osc_size size);
osc_size_term osc_size_term_at(const osc_sizes *sizes, osc_size size, size_t index);

/* Such as "past_sequence_length + sequence_length", for a message. */
const char *osc_size_text(osc_arena *arena, const osc_sizes *sizes, osc_size size);

#endif

/* Whether two sessions gave the same outputs. */
#ifndef OSC_EXPERIMENT_AGREEMENT_H
#define OSC_EXPERIMENT_AGREEMENT_H

#include "runtime/protocol/protocol.h"

#include <math.h>

typedef enum { OSC_NOT_COMPARED, OSC_OUTPUTS_MATCH, OSC_OUTPUTS_DIFFER } osc_outputs_verdict;

typedef struct {
    osc_outputs_verdict verdict;
    double max_abs_error, max_relative_error; /* the latter against each output's largest size */
    const char *difference;                   /* the worst, as a clause; NULL if they match */
    bool broken; /* an output is missing, of another shape, or not finite in other places */
} osc_agreement;

#define OSC_NO_AGREEMENT ((osc_agreement){OSC_NOT_COMPARED, NAN, NAN, NULL, false})

/* For each expected output, the position of its partner in `got` or OSC_NONE. Outputs pair by name,
 * or if none does by position. NULL if that fails too, since their numbers differ. */
const uint32_t *osc_outputs_pair(osc_arena *arena, const osc_feeds *expected, const osc_feeds *got);

/* Whether the sizes are equal, and the types are too or both are numbers. */
bool osc_shapes_are_comparable(const osc_shape *a, const osc_shape *b);

/* The tolerance within which two sessions compute the same, and beyond which one is wrong. */
double osc_output_tolerance(const osc_setup *a, const osc_setup *b);

/* Compares each pair. Integers and strings must be equal, NaN and
 * infinities must be in the same places, and other numbers must be within `tolerance` of the
 * output's largest size; 16-bit ones get at least 1%. */
osc_agreement osc_outputs_compare(osc_arena *arena, const osc_feeds *expected, const osc_feeds *got,
                                  double tolerance);

/* The same for one tensor `a` that is expected. Gives how `b` differs, such as "has other
 * contents", or NULL. It raises the errors and `broken` in `out`, and leaves the rest. */
const char *osc_tensor_compare(osc_arena *arena, const osc_feed *a, const osc_feed *b,
                               double tolerance, osc_agreement *out);

/* Compares two generations. They are not compared if either has no tokens. */
osc_agreement osc_tokens_compare(osc_arena *arena, const osc_ints *expected, const osc_ints *got);

#endif

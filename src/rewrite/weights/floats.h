/* Reads float32 weights element by element, and makes new ones from them without holding either. */
#ifndef OSC_REWRITE_WEIGHTS_FLOATS_H
#define OSC_REWRITE_WEIGHTS_FLOATS_H

#include "rewrite/match/rewrite.h"

/* It stays valid for as long as the model is open. All zeros is a weight of zeros. */
typedef struct {
    osc_shape shape;
    size_t count;
    const char *elements;
    osc_weight_computer *compute;
    const void *recipe;
} osc_floats;

/* Whether a value is a float32 constant that is not empty. */
bool osc_floats_of(const osc_rewrite_context *c, uint32_t value, osc_floats *out);

float osc_float_at(const osc_floats *floats, int64_t index);

/* Whether a value is a finite constant that varies along at most one axis of `like`, with that
 * axis' fixed size, and gives it no more axes. `out` gets a number for each position on the axis.
 */
bool osc_floats_along(const osc_rewrite_context *c, uint32_t value, uint32_t like, int64_t axis,
                      const float **out);

enum { OSC_MOST_NEW_WEIGHT_AXES = 6 };

/* Gives the element at an index, which has a position for each axis. */
typedef float osc_float_rule(const void *recipe, const int64_t *index);

/* A new weight. The recipe is copied; what it points to must be in the model's arena. */
uint32_t osc_emit_floats(osc_rewrite_context *c, const int64_t *dims, uint32_t rank,
                         osc_float_rule *rule, osc_str recipe);

/* A new weight of one axis, with a copy of `values`; or with `fill` if that is NULL. */
uint32_t osc_emit_float_list(osc_rewrite_context *c, const float *values, int64_t count,
                             float fill);

#endif

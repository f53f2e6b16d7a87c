/* The nodes that may need more range or more digits than float16 has. */
#ifndef OSC_REWRITE_HALF_HAZARDS_H
#define OSC_REWRITE_HALF_HAZARDS_H

#include "rewrite/match/rewrite.h"

/* Whether that input is an angle, a coordinate, or becomes a whole number or a logarithm. */
bool osc_needs_digits_of(const osc_rewrite_context *c, const osc_node *node, uint32_t position);

/* In a norm that is spelled out: the subtraction of the mean; and either that or the mean. */
bool osc_centers_for_norm(const osc_rewrite_context *c, const osc_node *node);
bool osc_starts_norm(const osc_rewrite_context *c, const osc_node *node);

/* Whether it is a mean that may have more terms than the largest float16. */
bool osc_is_long_mean(const osc_rewrite_context *c, const osc_node *node);

/* Whether the result is a square, a long sum or the like, which may leave the range. */
bool osc_makes_unbounded(const osc_rewrite_context *c, const osc_node *node);

/* Whether the result may hold whole numbers past 2048, of which float16 lacks some. */
bool osc_makes_whole_numbers(const osc_rewrite_context *c, const osc_node *node);

/* Whether the numbers of that input reach the result, at most scaled or shifted. */
bool osc_passes_number_on(const osc_node *node, uint32_t position);

#endif

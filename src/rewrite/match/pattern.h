/* Patterns: texts that describe a node and the nodes that make its inputs.
 *
 *     MatMul(queries, Transpose?[perm=0 1 3 2](keys=Mul|Div(x, #factor)))
 *
 *     Mul(a, b)       a node with just these inputs, in either order if the operator commutes
 *     Slice(a, ...)   a node with these inputs first
 *     Mul|Div         any of these; those of other domains are as com.microsoft:Gelu
 *     Cast?           a node that may be absent; its first input then takes its place
 *     [axis=-1]       an attribute with these integers; an axis may be counted from either end
 *     keys=...        captures the node's output under a name
 *     x               captures any value; a name that occurs twice is one value
 *     #factor         captures a constant of one element
 *     0.5             a constant of one element that is this number
 *     _               any value
 */
#ifndef OSC_REWRITE_MATCH_PATTERN_H
#define OSC_REWRITE_MATCH_PATTERN_H

#include "rewrite/match/rewrite.h"

enum { OSC_MOST_CAPTURES = 12 };

struct osc_match {
    size_t capture_count;
    struct {
        const char *name;
        uint32_t value;
    } captures[OSC_MOST_CAPTURES];
};

/* Whether the pattern describes how `value` is made in the graph at hand. The text must last. */
bool osc_matches(osc_rewrite_context *c, uint32_t value, const char *pattern, osc_match *out);

/* The same for the first of several patterns, which end with NULL. If none fits, but one lacks only
 * a single node or attribute, the rewrite declines with that as the reason. */
bool osc_matches_any(osc_rewrite_context *c, uint32_t value, const char *const *patterns,
                     osc_match *out);

/* OSC_NONE for a node that was absent. */
uint32_t osc_captured(const osc_match *match, const char *name);

#endif

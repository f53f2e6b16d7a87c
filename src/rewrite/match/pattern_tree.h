/* A pattern of pattern.h, parsed. */
#ifndef OSC_REWRITE_MATCH_PATTERN_TREE_H
#define OSC_REWRITE_MATCH_PATTERN_TREE_H

#include "base/text.h"

typedef enum {
    OSC_PATTERN_ANY,
    OSC_PATTERN_SCALAR,
    OSC_PATTERN_NUMBER,
    OSC_PATTERN_NODE,
} osc_pattern_kind;

enum { OSC_MOST_PATTERN_INPUTS = 4 };

typedef struct osc_pattern {
    osc_pattern_kind kind;
    const char *capture; /* or NULL */
    double number;

    const char *ops; /* as `osc_node_is` takes them */
    bool is_optional, has_more_inputs;
    const char *attribute; /* or NULL */
    osc_ints attribute_ints;
    uint32_t input_count;
    const struct osc_pattern *inputs[OSC_MOST_PATTERN_INPUTS];
    uint32_t required_nodes; /* this one and those below it, less the optional ones */
} osc_pattern;

/* Patterns are part of the program, so a malformed one fails an assertion. NULL if memory runs out.
 */
const osc_pattern *osc_pattern_parse(osc_arena *arena, const char *text);

#endif

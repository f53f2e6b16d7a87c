/* Matches a pattern by backtracking. What is left to match is a list of goals on the C stack, so a
 * choice that fails later, such as the order of two factors, can be made again. */
#include "rewrite/match/pattern.h"

#include "rewrite/match/pattern_tree.h"
#include "rewrite/match/query.h"

#include <assert.h>
#include <math.h>

/* Fewer nodes than this fit by chance. */
enum { LEAST_NODES_OF_NEAR_MISS = 3 };

typedef struct goal {
    const osc_pattern *pattern;
    uint32_t value;
    const struct goal *next;
} goal;

typedef struct {
    const osc_rewrite_context *c;
    osc_match *match;
    /* The failure that came after the most required nodes had matched. */
    uint32_t most_nodes;
    goal failed;
} matcher;

static bool has_attribute(const osc_rewrite_context *c, const osc_node *node, const osc_pattern *p)
{
    const osc_attribute *attribute = osc_node_attribute(node, p->attribute);
    if (!attribute)
        return false;
    const osc_ints *wanted = &p->attribute_ints;
    if (attribute->ints.len)
        return attribute->ints.len == wanted->len &&
               !memcmp(attribute->ints.at, wanted->at, wanted->len * sizeof *wanted->at);
    int64_t number = osc_node_int(node, p->attribute, INT64_MIN);
    if (wanted->len != 1 || number == wanted->at[0])
        return wanted->len == 1;
    int64_t axis = osc_axis_of(c, osc_node_input(node, 0), number);
    return osc_same(p->attribute, "axis") && axis >= 0 &&
           axis == osc_axis_of(c, osc_node_input(node, 0), wanted->at[0]);
}

static bool has_inputs(const osc_node *node, const osc_pattern *p)
{
    for (uint32_t i = 0; i < OSC_MAX(p->input_count, p->has_more_inputs ? 0 : node->input_count);
         i++)
        if ((osc_node_input(node, i) != OSC_NONE) != (i < p->input_count))
            return false;
    return true;
}

static bool solve(matcher *m, const goal *g, uint32_t nodes);

static bool fail(matcher *m, const goal *g, uint32_t nodes)
{
    if (nodes > m->most_nodes) {
        m->most_nodes = nodes;
        m->failed = (goal){.pattern = g->pattern, .value = g->value};
    }
    return false;
}

/* Captures the goal's value, and goes on with `rest`. */
static bool capture(matcher *m, const goal *g, const goal *rest, uint32_t nodes)
{
    osc_match *match = m->match;
    const char *name = g->pattern->capture;
    uint32_t earlier = name ? osc_captured(match, name) : g->value;
    if (earlier != OSC_NONE)
        return earlier == g->value && solve(m, rest, nodes);
    assert(match->capture_count < OSC_MOST_CAPTURES);
    match->captures[match->capture_count].name = name;
    match->captures[match->capture_count++].value = g->value;
    if (solve(m, rest, nodes))
        return true;
    match->capture_count--;
    return false;
}

static bool solve_node(matcher *m, const goal *g, uint32_t nodes)
{
    const osc_pattern *p = g->pattern;
    const osc_node *node = osc_made_by(m->c, g->value, p->ops);
    if (!node || !has_inputs(node, p) || (p->attribute && !has_attribute(m->c, node, p)))
        return !p->is_optional && fail(m, g, nodes);
    bool commutes = node->input_count == 2 && osc_node_has_trait(node, OSC_OP_COMMUTES);
    for (uint32_t swapped = 0; swapped <= commutes; swapped++) {
        goal inputs[OSC_MOST_PATTERN_INPUTS];
        const goal *rest = g->next;
        for (uint32_t i = p->input_count; i-- > 0; rest = &inputs[i])
            inputs[i] = (goal){p->inputs[i], node->inputs[i ^ swapped], rest};
        if (capture(m, g, rest, nodes + !p->is_optional))
            return true;
    }
    return false;
}

/* `nodes` is the number of required nodes that have matched so far. */
static bool solve(matcher *m, const goal *g, uint32_t nodes)
{
    if (!g)
        return true;
    const osc_pattern *p = g->pattern;
    switch (p->kind) {
    case OSC_PATTERN_ANY:
        return capture(m, g, g->next, nodes);
    case OSC_PATTERN_SCALAR:
        return !isnan(osc_scalar(m->c, g->value)) && capture(m, g, g->next, nodes);
    case OSC_PATTERN_NUMBER:
        return osc_scalar(m->c, g->value) == p->number && solve(m, g->next, nodes);
    case OSC_PATTERN_NODE:
        return solve_node(m, g, nodes) ||
               (p->is_optional && solve(m, &(goal){p->inputs[0], g->value, g->next}, nodes));
    }
    return false;
}

static const osc_pattern *parsed(osc_rewrite_context *c, const char *text)
{
    c->parsed_at.arena = c->arena;
    uint32_t id = osc_intern_add(&c->parsed_at, OSC_KEY(text));
    if (id == c->parsed.len)
        OSC_PUSH(c->arena, c->parsed, osc_pattern_parse(c->arena, text));
    return id < c->parsed.len ? c->parsed.at[id] : NULL;
}

static bool run(matcher *m, const osc_pattern *pattern, uint32_t value)
{
    m->match->capture_count = 0;
    return pattern && value != OSC_NONE && solve(m, &(goal){pattern, value, NULL}, 0);
}

bool osc_matches(osc_rewrite_context *c, uint32_t value, const char *pattern, osc_match *out)
{
    return run(&(matcher){.c = c, .match = out}, parsed(c, pattern), value);
}

static void decline(osc_rewrite_context *c, const goal *failed)
{
    const osc_pattern *p = failed->pattern;
    const osc_node *node = osc_value_producer(c->model, failed->value);
    const char *name = c->model->values.at[failed->value].name;
    if (osc_made_by(c, failed->value, p->ops))
        osc_decline(c, "the %s that makes \"%s\" has other %s than the pattern's", node->op, name,
                    has_inputs(node, p) ? "attributes" : "inputs");
    else
        osc_decline(c, "\"%s\" is made by %s, where the pattern has %s", name,
                    !node                     ? "no node"
                    : node->graph != c->graph ? "a node of an outer graph"
                                              : node->op,
                    p->ops);
}

bool osc_matches_any(osc_rewrite_context *c, uint32_t value, const char *const *patterns,
                     osc_match *out)
{
    goal near_miss = {0};
    for (; *patterns; patterns++) {
        const osc_pattern *pattern = parsed(c, *patterns);
        matcher m = {.c = c, .match = out};
        if (run(&m, pattern, value))
            return true;
        if (m.most_nodes >= LEAST_NODES_OF_NEAR_MISS && m.most_nodes + 1 == pattern->required_nodes)
            near_miss = m.failed;
    }
    if (near_miss.pattern)
        decline(c, &near_miss);
    return false;
}

uint32_t osc_captured(const osc_match *match, const char *name)
{
    for (size_t i = 0; i < match->capture_count; i++)
        if (osc_same(match->captures[i].name, name))
            return match->captures[i].value;
    return OSC_NONE;
}

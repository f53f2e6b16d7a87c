/* Parses a pattern by recursive descent. */
#include "rewrite/match/pattern_tree.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

typedef struct {
    osc_arena *arena;
    const char *at;
} parser;

static bool take(parser *p, const char *token)
{
    p->at += strspn(p->at, " ");
    bool is_next = osc_starts(p->at, token);
    p->at += is_next ? strlen(token) : 0;
    return is_next;
}

static void expect(parser *p, const char *token)
{
    bool is_next = take(p, token);
    assert(is_next || p->arena->failed);
    (void)is_next;
}

static const char *take_word(parser *p)
{
    p->at += strspn(p->at, " ");
    size_t length = strcspn(p->at, " =?[(,)");
    char *word = osc_arena_copy(p->arena, p->at, length);
    p->at += length;
    for (char *bar = word; bar && (bar = strchr(bar, '|'));)
        *bar = ' ';
    return word ? word : "";
}

static void parse_attribute(parser *p, osc_pattern *pattern)
{
    pattern->attribute = take_word(p);
    expect(p, "=");
    for (char *end;; p->at = end) {
        int64_t number = strtoll(p->at, &end, 10);
        if (end == p->at)
            break;
        OSC_PUSH(p->arena, pattern->attribute_ints, number);
    }
    expect(p, "]");
}

/* Unlike strtod, this does not depend on the locale. */
static double number_in(const char *word)
{
    char *end;
    double whole = fabs((double)strtoll(word, &end, 10));
    const char *digits = *end == '.' ? end + 1 : "";
    double fraction = (double)strtoll(digits, NULL, 10) / pow(10, (double)strlen(digits));
    return *word == '-' ? -(whole + fraction) : whole + fraction;
}

static void parse_leaf(const char *word, osc_pattern *pattern)
{
    if (osc_is_digit(word[*word == '-'])) {
        pattern->kind = OSC_PATTERN_NUMBER;
        pattern->number = number_in(word);
    } else if (*word == '#') {
        pattern->kind = OSC_PATTERN_SCALAR;
        pattern->capture = word + 1;
    } else if (!osc_same(word, "_")) {
        pattern->capture = word;
    }
}

static const osc_pattern *parse(parser *p)
{
    osc_pattern *pattern = OSC_NEW(p->arena, osc_pattern, 1);
    if (!pattern)
        return NULL;
    const char *word = take_word(p);
    if (take(p, "=")) {
        pattern->capture = word;
        word = take_word(p);
    }
    pattern->is_optional = take(p, "?");
    if (take(p, "["))
        parse_attribute(p, pattern);
    if (!take(p, "(")) {
        parse_leaf(word, pattern);
        return pattern;
    }
    pattern->kind = OSC_PATTERN_NODE;
    pattern->ops = word;
    pattern->required_nodes = !pattern->is_optional;
    do {
        if ((pattern->has_more_inputs = take(p, "...")))
            break;
        assert(pattern->input_count < OSC_MOST_PATTERN_INPUTS);
        const osc_pattern *input = pattern->inputs[pattern->input_count++] = parse(p);
        if (!input)
            return NULL;
        pattern->required_nodes += input->required_nodes;
    } while (take(p, ","));
    expect(p, ")");
    return pattern;
}

const osc_pattern *osc_pattern_parse(osc_arena *arena, const char *text)
{
    parser p = {.arena = arena, .at = text};
    const osc_pattern *pattern = parse(&p);
    assert(!*p.at || arena->failed);
    return arena->failed ? NULL : pattern;
}

/* Parses the values of flags. */
#include "workflows/values.h"

#include "base/units.h"
#include "io/file.h"
#include "io/json/scan.h"
#include "report/render/render.h"
#include "report/views/views.h"

#include <signal.h>
#include <stdlib.h>

enum { MOST_THREADS = 4096 };
#define MOST_COUNT INT64_C(999999999999999999)

#define EXPECTED(...) OSC_FAIL(err, OSC_USAGE, __VA_ARGS__)
#define PARSER(name)                                                                          \
    osc_status name(__attribute__((unused)) osc_arena *arena, const char *text, void *target, \
                    osc_error *err)

static bool whole_number(osc_str text, int64_t least, int64_t most, int64_t *out)
{
    for (size_t i = 0; i < text.len; i++)
        if (!osc_is_digit(text.at[i]))
            return false;
    return osc_json_number(text, 0, out) && *out >= least && *out <= most;
}

static osc_status bounded(const char *text, int64_t least, int64_t most, int64_t *out,
                          osc_error *err)
{
    if (whole_number(osc_str_of(text), least, most, out))
        return OSC_OK;
    if (most == MOST_COUNT)
        return EXPECTED("a whole number from %lld", (long long)least);
    return EXPECTED("a whole number from %lld to %lld", (long long)least, (long long)most);
}

PARSER(osc_parse_text)
{
    *(const char **)target = text;
    return *text ? OSC_OK : EXPECTED("a value");
}

PARSER(osc_parse_texts)
{
    OSC_PUSH(arena, *(osc_texts *)target, text);
    return *text ? OSC_OK : EXPECTED("a value");
}

PARSER(osc_parse_pair)
{
    OSC_PUSH(arena, *(osc_texts *)target, text);
    return *text != '=' && strchr(text, '=') ? OSC_OK : EXPECTED("KEY=VALUE");
}

PARSER(osc_parse_library)
{
    *(const char **)target = osc_is_file(text) ? osc_real_path(arena, text) : NULL;
    return *(const char **)target
               ? OSC_OK
               : OSC_FAIL(err, OSC_BAD_INPUT, "%s: no such library file; check the path", text);
}

PARSER(osc_parse_libraries)
{
    const char *path;
    OSC_TRY(osc_parse_library(arena, text, (void *)&path, err));
    return osc_parse_texts(arena, path, target, err);
}

PARSER(osc_parse_count)
{
    return bounded(text, 0, MOST_COUNT, target, err);
}

PARSER(osc_parse_positive)
{
    return bounded(text, 1, MOST_COUNT, target, err);
}

PARSER(osc_parse_callers)
{
    return bounded(text, 1, MOST_THREADS, target, err);
}

PARSER(osc_parse_threads)
{
    int64_t count;
    OSC_TRY(bounded(text, 0, MOST_THREADS, &count, err));
    *(int *)target = (int)count;
    return OSC_OK;
}

PARSER(osc_parse_seconds)
{
    int64_t *ns = target;
    osc_str number = osc_str_of(text);
    number.len -= osc_ends(text, "s");
    return osc_json_number(number, 9, ns) && *ns > 0 && *ns < INT64_MAX / 8
               ? OSC_OK
               : EXPECTED("a positive number of seconds, such as 2.5");
}

PARSER(osc_parse_delay)
{
    return osc_among(text, "0 0s") ? OSC_OK : osc_parse_seconds(arena, text, target, err);
}

PARSER(osc_parse_signal)
{
    *(int *)target = osc_among(text, "USR1 SIGUSR1 usr1")   ? SIGUSR1
                     : osc_among(text, "USR2 SIGUSR2 usr2") ? SIGUSR2
                                                            : 0;
    return *(int *)target ? OSC_OK : EXPECTED("USR1 or USR2");
}

PARSER(osc_parse_level)
{
    static const struct {
        const char *names;
        int level;
    } levels[] = {
        {"0 none disable", 0}, {"1 basic", 1}, {"2 extended", 2}, {"3 layout", 3}, {"99 all", 99}};
    for (size_t i = 0; i < OSC_COUNT_OF(levels); i++) {
        if (osc_among(text, levels[i].names)) {
            *(int *)target = levels[i].level;
            return OSC_OK;
        }
    }
    return EXPECTED("none, basic, extended, layout or all (or 0, 1, 2, 3 or 99)");
}

PARSER(osc_parse_dim)
{
    for (const char *at = text; *at; at += *at == ',') {
        osc_str name = {at, strcspn(at, "=")};
        at += name.len + (at[name.len] == '=');
        osc_str number = {at, strcspn(at, ",")};
        at += number.len;
        osc_dim dim = {osc_str_copy(arena, name), 0};
        if (!name.len || !whole_number(number, 0, MOST_COUNT, &dim.size))
            return EXPECTED("NAME=N, with a whole number from 0");
        OSC_PUSH(arena, *(osc_dims *)target, dim);
    }
    return *text ? OSC_OK : EXPECTED("NAME=N");
}

PARSER(osc_parse_shape)
{
    const char *equals = strrchr(text, '=');
    if (!equals || equals == text)
        return EXPECTED("INPUT=1x3x224x224");
    osc_ints dims = {0};
    for (const char *at = equals + 1; *at; at += *at != '\0') {
        osc_str number = {at, strcspn(at, "x,")};
        int64_t size;
        if (!whole_number(number, 0, MOST_COUNT, &size))
            return EXPECTED("INPUT=1x3x224x224");
        OSC_PUSH(arena, dims, size);
        at += number.len;
    }
    OSC_PUSH(arena, *(osc_feeds *)target,
             (osc_feed){.name = osc_str_copy(arena, osc_str_span(text, equals)),
                        .shape = {.rank = (uint32_t)dims.len, .dims = dims.at}});
    return OSC_OK;
}

PARSER(osc_parse_selection)
{
    osc_selection *selection = target;
    if (osc_among(text, "steady all")) {
        selection->kind = osc_same(text, "all") ? OSC_SELECT_ALL : OSC_SELECT_STEADY;
        return OSC_OK;
    }
    const char *dash = strchr(text, '-');
    int64_t first, last = MOST_COUNT;
    if (!whole_number(dash ? osc_str_span(text, dash) : osc_str_of(text), 1, MOST_COUNT, &first) ||
        (dash && dash[1] && !whole_number(osc_str_of(dash + 1), first, MOST_COUNT, &last)))
        return EXPECTED("all, steady, or a range of runs counted from 1, such as 3-10");
    *selection = (osc_selection){
        .kind = OSC_SELECT_RANGE, .first = (size_t)first, .last = (size_t)(dash ? last : first)};
    return OSC_OK;
}

PARSER(osc_parse_by)
{
    /* In the order of osc_by. */
    static const char *const tables[] = {
        "op ops operator",  "node nodes", "module modules", "provider providers",
        "kernel kernels",   "run runs",   "memory",         "input inputs",
        "finding findings", "work",       "graph",          "attention"};
    do {
        osc_str word = {text, strcspn(text, ",")};
        unsigned bits = osc_str_among(word, "all") ? ~0U : 0;
        for (size_t i = 0; i < OSC_COUNT_OF(tables); i++)
            bits |= osc_str_among(word, tables[i]) ? 1U << i : 0;
        if (!bits)
            return EXPECTED("some of finding, op, node, module, provider, kernel, work, graph, "
                            "attention, run, memory, input, or all");
        *(unsigned *)target |= bits;
        text += word.len;
    } while (*text++);
    return OSC_OK;
}

PARSER(osc_parse_top)
{
    int64_t rows = 0;
    if (!osc_same(text, "all"))
        OSC_TRY(bounded(text, 0, MOST_COUNT, &rows, err));
    *(size_t *)target = rows ? (size_t)rows : SIZE_MAX;
    return OSC_OK;
}

PARSER(osc_parse_format)
{
    const osc_format **format = target;
    *format = osc_format_named(osc_same(text, "md") ? "markdown" : text);
    return *format ? OSC_OK : EXPECTED("text, json, csv, markdown or html");
}

PARSER(osc_parse_severity)
{
    osc_severity *severity = target;
    *severity = osc_same(text, "high")     ? OSC_HIGH
                : osc_same(text, "medium") ? OSC_MEDIUM
                                           : OSC_INFO;
    return osc_among(text, "info medium high") ? OSC_OK : EXPECTED("info, medium or high");
}

PARSER(osc_parse_window)
{
    const osc_selection *window = target;
    bool closed = osc_parse_selection(arena, text, target, err) == OSC_OK &&
                  window->kind == OSC_SELECT_RANGE && window->last <= INT32_MAX;
    return closed ? OSC_OK : EXPECTED("a range counted from 1, such as 1000-1016");
}

static osc_status parse_list(osc_arena *arena, const char *text, int64_t least, osc_ints *list,
                             osc_error *err)
{
    do {
        text += strspn(text, " ");
        osc_str number = {text, strcspn(text, ",")};
        int64_t value;
        if (!whole_number(number, least, INT32_MAX, &value))
            return EXPECTED("whole numbers from %lld, with commas between them", (long long)least);
        OSC_PUSH(arena, *list, value);
        text += number.len;
    } while (*text++);
    return OSC_OK;
}

PARSER(osc_parse_counts)
{
    return parse_list(arena, text, 1, target, err);
}

PARSER(osc_parse_ids)
{
    return parse_list(arena, text, 0, target, err);
}

PARSER(osc_parse_percent)
{
    int64_t millionths = 0;
    osc_str number = osc_str_of(text);
    number.len -= osc_ends(text, "%");
    bool valid = osc_json_number(number, 4, &millionths) && millionths >= 0;
    *(double *)target = (double)millionths / 1e6;
    return valid ? OSC_OK : EXPECTED("a percentage, such as 5%%");
}

PARSER(osc_parse_present)
{
    *(bool *)target = true;
    return *text ? EXPECTED("no value") : OSC_OK;
}

static osc_status either(const char *text, const char *no, const char *yes, bool *out,
                         osc_error *err)
{
    *out = osc_same(text, yes);
    return *out || osc_same(text, no) ? OSC_OK : EXPECTED("%s or %s", no, yes);
}

PARSER(osc_parse_off)
{
    return either(text, "on", "off", target, err);
}

PARSER(osc_parse_execution_mode)
{
    return either(text, "sequential", "parallel", target, err);
}

PARSER(osc_parse_goal)
{
    return either(text, "latency", "throughput", target, err);
}

/* Parses the values of flags. */
#include "cli/values.h"

#include "diagnose/rules/rules.h"
#include "experiment/settings.h"
#include "io/file.h"
#include "io/json/scan.h"
#include "os/signal.h"
#include "workflows/tune/tune.h"

OSC_PARSER(osc_parse_texts)
{
    OSC_PUSH(arena, *(osc_texts *)target, text);
    return *text ? OSC_OK : OSC_EXPECTED("a value");
}

OSC_PARSER(osc_parse_pair)
{
    OSC_PUSH(arena, *(osc_texts *)target, text);
    return *text != '=' && strchr(text, '=') ? OSC_OK : OSC_EXPECTED("KEY=VALUE");
}

OSC_PARSER(osc_parse_library)
{
    *(const char **)target = osc_is_file(text) ? osc_real_path(arena, text) : NULL;
    return *(const char **)target
               ? OSC_OK
               : OSC_FAIL(err, OSC_BAD_INPUT, "%s: no such library file; check the path", text);
}

OSC_PARSER(osc_parse_libraries)
{
    const char *path;
    OSC_TRY(osc_parse_library(arena, text, (void *)&path, err));
    return osc_parse_texts(arena, path, target, err);
}

OSC_PARSER(osc_parse_count)
{
    return osc_parse_bounded(text, 0, OSC_MOST_COUNT, target, err);
}

OSC_PARSER(osc_parse_positive)
{
    return osc_parse_bounded(text, 1, OSC_MOST_COUNT, target, err);
}

OSC_PARSER(osc_parse_callers)
{
    return osc_parse_bounded(text, 1, OSC_MOST_THREADS, target, err);
}

OSC_PARSER(osc_parse_seconds)
{
    int64_t *ns = target;
    osc_str number = osc_str_of(text);
    number.len -= osc_ends(text, "s");
    return osc_json_number(number, 9, ns) && *ns > 0 && *ns < INT64_MAX / 8
               ? OSC_OK
               : OSC_EXPECTED("a positive number of seconds, such as 2.5");
}

typedef struct {
    const char *suffixes;
    int digits; /* it is ten to this power of the smallest unit */
} unit;

/* A positive number, in the first of the units unless it names another. */
static bool parse_amount(const char *text, const unit *units, size_t count, int64_t *out)
{
    osc_str number = {text, strspn(text, "0123456789.")};
    const char *suffix = text + number.len + (text[number.len] == ' ');
    for (const unit *u = units; u < units + count; u++)
        if (!*suffix || osc_among(suffix, u->suffixes))
            return osc_json_number(number, u->digits, out) && *out > 0 && *out < INT64_MAX / 8;
    return false;
}

OSC_PARSER(osc_parse_milliseconds)
{
    static const unit units[] = {{"ms", 6}, {"us", 3}, {"s", 9}};
    return parse_amount(text, units, OSC_COUNT_OF(units), target)
               ? OSC_OK
               : OSC_EXPECTED("a positive number of milliseconds, or a time such as 250us or 1.5s");
}

OSC_PARSER(osc_parse_megabytes)
{
    static const unit units[] = {{"MB M mb m", 6}, {"GB G gb g", 9}};
    return parse_amount(text, units, OSC_COUNT_OF(units), target)
               ? OSC_OK
               : OSC_EXPECTED("a positive number of megabytes, or a size such as 1.5GB");
}

OSC_PARSER(osc_parse_delay)
{
    return osc_among(text, "0 0s") ? OSC_OK : osc_parse_seconds(arena, text, target, err);
}

OSC_PARSER(osc_parse_signal)
{
    if (!osc_user_signal_number("USR1"))
        return OSC_EXPECTED(
            "a signal, but this system has none; use --window, or --after with --for");
    *(int *)target = osc_among(text, "USR1 SIGUSR1 usr1")   ? osc_user_signal_number("USR1")
                     : osc_among(text, "USR2 SIGUSR2 usr2") ? osc_user_signal_number("USR2")
                                                            : 0;
    return *(int *)target ? OSC_OK : OSC_EXPECTED("USR1 or USR2");
}

OSC_PARSER(osc_parse_shape)
{
    const char *equals = strrchr(text, '=');
    if (!equals || equals == text)
        return OSC_EXPECTED("INPUT=1x3x224x224");
    osc_ints dims = {0};
    for (const char *at = equals + 1; *at; at += *at != '\0') {
        osc_str number = {at, strcspn(at, "x,")};
        int64_t size;
        if (!osc_whole_number(number, 0, OSC_MOST_COUNT, &size))
            return OSC_EXPECTED("INPUT=1x3x224x224");
        OSC_PUSH(arena, dims, size);
        at += number.len;
    }
    OSC_PUSH(arena, *(osc_feeds *)target,
             (osc_feed){.name = osc_str_copy(arena, osc_str_span(text, equals)),
                        .shape = {.rank = (uint32_t)dims.len, .dims = dims.at}});
    return OSC_OK;
}

OSC_PARSER(osc_parse_top)
{
    int64_t rows = 0;
    if (!osc_same(text, "all"))
        OSC_TRY(osc_parse_bounded(text, 0, OSC_MOST_COUNT, &rows, err));
    *(size_t *)target = rows ? (size_t)rows : SIZE_MAX;
    return OSC_OK;
}

OSC_PARSER(osc_parse_severity)
{
    osc_severity *severity = target;
    *severity = osc_same(text, "high")     ? OSC_HIGH
                : osc_same(text, "medium") ? OSC_MEDIUM
                                           : OSC_INFO;
    return osc_among(text, "info medium high") ? OSC_OK : OSC_EXPECTED("info, medium or high");
}

OSC_PARSER(osc_parse_window)
{
    const osc_selection *window = target;
    bool closed = osc_parse_selection(arena, text, target, err) == OSC_OK &&
                  window->kind == OSC_SELECT_RANGE && window->last <= INT32_MAX;
    return closed ? OSC_OK : OSC_EXPECTED("a range counted from 1, such as 1000-1016");
}

static osc_status parse_list(osc_arena *arena, const char *text, int64_t least, osc_ints *list,
                             osc_error *err)
{
    do {
        text += strspn(text, " ");
        osc_str number = {text, strcspn(text, ",")};
        int64_t value;
        if (!osc_whole_number(number, least, INT32_MAX, &value))
            return OSC_EXPECTED("whole numbers from %lld, with commas between them",
                                (long long)least);
        OSC_PUSH(arena, *list, value);
        text += number.len;
    } while (*text++);
    return OSC_OK;
}

OSC_PARSER(osc_parse_counts)
{
    return parse_list(arena, text, 1, target, err);
}

OSC_PARSER(osc_parse_ids)
{
    return parse_list(arena, text, 0, target, err);
}

OSC_PARSER(osc_parse_percent)
{
    int64_t millionths = 0;
    osc_str number = osc_str_of(text);
    number.len -= osc_ends(text, "%");
    bool valid = osc_json_number(number, 4, &millionths) && millionths >= 0;
    *(double *)target = (double)millionths / 1e6;
    return valid ? OSC_OK : OSC_EXPECTED("a percentage, such as 5%%");
}

OSC_PARSER(osc_parse_present)
{
    *(bool *)target = true;
    return *text ? OSC_EXPECTED("no value") : OSC_OK;
}

OSC_PARSER(osc_parse_goal)
{
    for (osc_goal goal = OSC_GOAL_LATENCY; goal <= OSC_GOAL_MEMORY; goal++) {
        *(osc_goal *)target = goal;
        if (osc_same(text, osc_goal_name(goal)))
            return OSC_OK;
    }
    return OSC_EXPECTED("latency, throughput, load or memory");
}

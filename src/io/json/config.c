/* Walks down from the top for each look-up: these files are a few kilobytes. */
#include "io/json/config.h"

#include "io/json/members.h"
#include "io/json/scan.h"
#include "io/sniff.h"
#include "io/source.h"

enum { PIECE_BYTES = 64 * 1024, MOST_BYTES = 256 * 1024 * 1024 };

osc_status osc_config_read(osc_arena *arena, const char *path, osc_str *out, osc_error *err)
{
    osc_source *source;
    OSC_TRY(osc_source_open(path, NULL, &source, err));
    osc_buf text = {.arena = arena};
    osc_status status = OSC_OK;
    for (size_t got = 1;
         got && status == OSC_OK && text.len < MOST_BYTES && OSC_RESERVE(arena, text, PIECE_BYTES);)
        if ((status = osc_source_read(source, text.at + text.len, PIECE_BYTES, &got, err)) ==
            OSC_OK)
            text.len += got;
    osc_source_close(source);
    OSC_TRY(status);
    size_t len = text.len;
    if (len >= MOST_BYTES)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: is past the limit of 256 MiB for a saved report or a configuration; "
                        "check that it is one",
                        path);
    osc_buf_repeat(&text, '\0', OSC_JSON_PADDING);
    OSC_TRY(osc_arena_status(arena, err));
    const char *start = osc_json_skip_space(osc_buf_string(&text)), *at = start;
    if (*at == '{' && osc_json_value(&at, 0, out) == OSC_JSON_OK)
        return OSC_OK;
    const char *mistake = osc_sniff_mistake((osc_str){text.at, len});
    if (!mistake && *start && *start != '{')
        mistake = "does not start with `{`; it must be one JSON object, with no comment before it";
    return OSC_FAIL(err, OSC_BAD_INPUT, "%s: %s", path,
                    mistake ? mistake : "is not a whole JSON object; copy it again");
}

/* Follows the path at `*paths`, and moves on to the next. */
static osc_str follow(osc_str value, const char **paths)
{
    do {
        osc_str key = {*paths, strcspn(*paths, ". ")};
        value = osc_member_named(value, key);
        *paths += key.len;
    } while (**paths && *(*paths)++ == '.');
    return value;
}

int64_t osc_config_number(osc_str config, const char *paths)
{
    for (int64_t number; *paths;) {
        osc_str value = follow(config, &paths);
        if (osc_str_starts(value, OSC_STR("\"")))
            value = (osc_str){value.at + 1, value.len - 2};
        if (osc_json_number(value, 0, &number) && number > 0)
            return number;
    }
    return -1;
}

const char *osc_config_text(osc_arena *arena, osc_str config, const char *path)
{
    return osc_value_text(arena, follow(config, &path));
}

/* Walks down from the top for each look-up: these files are a few kilobytes. */
#include "import/config.h"

#include "io/sniff.h"
#include "io/source.h"
#include "json/scan.h"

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

static bool member(osc_str object, osc_str key, osc_str *out)
{
    if (!object.len || *object.at != '{')
        return false;
    for (const char *at = object.at; *at == '{' || *at == ',';) {
        osc_str name;
        at = osc_json_skip_space(at + 1);
        if (*at != '"' || osc_json_value(&at, 0, &name) != OSC_JSON_OK ||
            *(at = osc_json_skip_space(at)) != ':')
            return false;
        at = osc_json_skip_space(at + 1);
        if (osc_json_value(&at, 0, out) != OSC_JSON_OK)
            return false;
        if (osc_str_equal(name, key))
            return true;
        at = osc_json_skip_space(at);
    }
    return false;
}

/* Follows the path at `*paths`, and moves on to the next. */
static bool follow(osc_str value, const char **paths, osc_str *out)
{
    bool found = true;
    do {
        osc_str key = {*paths, strcspn(*paths, ". ")};
        found = found && member(value, key, &value);
        *paths += key.len;
    } while (**paths && *(*paths)++ == '.');
    *out = value;
    return found;
}

int64_t osc_config_number(osc_str config, const char *paths)
{
    osc_str value;
    for (int64_t number; *paths;)
        if (follow(config, &paths, &value) && osc_json_number(value, 0, &number) && number > 0)
            return number;
    return -1;
}

const char *osc_config_text(osc_arena *arena, osc_str config, const char *path)
{
    osc_str value;
    osc_buf text = {.arena = arena};
    if (!follow(config, &path, &value))
        return NULL;
    osc_json_unescape(&text, value);
    return osc_buf_string(&text);
}

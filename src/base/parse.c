/* The parsers from which others are built. */
#include "base/parse.h"

bool osc_whole_number(osc_str text, int64_t least, int64_t most, int64_t *out)
{
    *out = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (!osc_is_digit(text.at[i]) || *out > OSC_MOST_COUNT / 10)
            return false;
        *out = *out * 10 + (text.at[i] - '0');
    }
    return text.len > 0 && *out >= least && *out <= most;
}

osc_status osc_parse_bounded(const char *text, int64_t least, int64_t most, int64_t *out,
                             osc_error *err)
{
    if (osc_whole_number(osc_str_of(text), least, most, out))
        return OSC_OK;
    if (most == OSC_MOST_COUNT)
        return OSC_EXPECTED("a whole number from %lld", (long long)least);
    return OSC_EXPECTED("a whole number from %lld to %lld", (long long)least, (long long)most);
}

osc_status osc_parse_either(const char *text, const char *no, const char *yes, bool *out,
                            osc_error *err)
{
    *out = osc_same(text, yes);
    return *out || osc_same(text, no) ? OSC_OK : OSC_EXPECTED("%s or %s", no, yes);
}

OSC_PARSER(osc_parse_text)
{
    *(const char **)target = text;
    return *text ? OSC_OK : OSC_EXPECTED("a value");
}

OSC_PARSER(osc_parse_off)
{
    return osc_parse_either(text, "on", "off", target, err);
}

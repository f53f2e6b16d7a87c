/* Walks the object anew for each key, which is fine for marks: they are few and short. */
#include "io/json/members.h"

#include "io/json/scan.h"

#include <math.h>

osc_str osc_member_named(osc_str object, osc_str key)
{
    if (!osc_str_starts(object, OSC_STR("{")))
        return (osc_str){0};
    for (const char *at = object.at; at == object.at || *at == ',';) {
        osc_str name, value;
        at = osc_json_skip_space(at + 1);
        if (osc_json_value(&at, 0, &name) != OSC_JSON_OK || *(at = osc_json_skip_space(at)) != ':')
            break;
        const char *start = at = osc_json_skip_space(at + 1);
        if (osc_json_value(&at, 0, &value) != OSC_JSON_OK)
            break;
        value = osc_str_span(start, at);
        if (osc_str_equal(name, key) && !osc_str_equal(value, OSC_STR("null")))
            return value;
        at = osc_json_skip_space(at);
    }
    return (osc_str){0};
}

bool osc_next_item(osc_str *list, osc_str *item)
{
    if (!list->len || (*list->at != '[' && *list->at != ','))
        return false;
    const char *start = osc_json_skip_space(list->at + 1), *at = start;
    if (osc_json_value(&at, 0, item) != OSC_JSON_OK)
        return false;
    *item = osc_str_span(start, at);
    *list = osc_str_span(osc_json_skip_space(at), list->at + list->len);
    return true;
}

const char *osc_value_text(osc_arena *arena, osc_str value)
{
    if (!osc_str_starts(value, OSC_STR("\"")))
        return NULL;
    osc_buf text = {.arena = arena};
    osc_json_unescape(&text, (osc_str){value.at + 1, value.len - 2});
    return osc_buf_string(&text);
}

const char *osc_member_text(osc_arena *arena, osc_str object, const char *key)
{
    return osc_value_text(arena, osc_member(object, key));
}

double osc_member_number(osc_str object, const char *key, int scale)
{
    int64_t value;
    return osc_json_number(osc_member(object, key), scale, &value) && value >= 0 ? (double)value
                                                                                 : NAN;
}

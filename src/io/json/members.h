/* Looks up the members of a small, valid JSON object. Absent and null are the same. */
#ifndef OSC_IO_JSON_MEMBERS_H
#define OSC_IO_JSON_MEMBERS_H

#include "base/text.h"

/* The value as it is written, a string with its quotes. `at` is NULL if there is none.
 * `object` must lie in text that is padded for the scanner. */
osc_str osc_member_named(osc_str object, osc_str key);

static inline osc_str osc_member(osc_str object, const char *key)
{
    return osc_member_named(object, osc_str_of(key));
}

/* Takes the next item, as it is written, off the front of a list. */
bool osc_next_item(osc_str *list, osc_str *item);

/* A string with its escapes undone, or NULL. */
const char *osc_value_text(osc_arena *arena, osc_str value);
const char *osc_member_text(osc_arena *arena, osc_str object, const char *key);

/* A number that is not negative, times 10^`scale` and rounded, or NaN. */
double osc_member_number(osc_str object, const char *key, int scale);

static inline bool osc_member_is(osc_str object, const char *key, const char *written)
{
    return osc_str_equal(osc_member(object, key), osc_str_of(written));
}

#endif

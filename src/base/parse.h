/* Parses a value that a user typed: that of a flag, a setting or an option of the C API. */
#ifndef OSC_BASE_PARSE_H
#define OSC_BASE_PARSE_H

#include "base/text.h"

#define OSC_MOST_COUNT INT64_C(999999999999999999)

/* Stores the value in `target`, or fails with OSC_USAGE and says in `err` what it expected. */
typedef osc_status osc_value_parser(osc_arena *arena, const char *text, void *target,
                                    osc_error *err);

/* Starts the definition of a parser. */
#define OSC_PARSER(name)                                                                      \
    osc_status name(__attribute__((unused)) osc_arena *arena, const char *text, void *target, \
                    osc_error *err)
#define OSC_EXPECTED(...) OSC_FAIL(err, OSC_USAGE, __VA_ARGS__)

osc_value_parser osc_parse_text; /* const char * */
osc_value_parser osc_parse_off;  /* bool: true for "off" */

/* Whether `text` is only digits, and their value is within the bounds. */
bool osc_whole_number(osc_str text, int64_t least, int64_t most, int64_t *out);

/* Both fail as a parser does. */
osc_status osc_parse_bounded(const char *text, int64_t least, int64_t most, int64_t *out,
                             osc_error *err);
osc_status osc_parse_either(const char *text, const char *no, const char *yes, bool *out,
                            osc_error *err);

#endif

/* Parsers for the values that only flags take. A comment gives the type of the target. */
#ifndef OSC_CLI_VALUES_H
#define OSC_CLI_VALUES_H

#include "base/parse.h"

osc_value_parser osc_parse_texts;        /* osc_texts */
osc_value_parser osc_parse_pair;         /* osc_texts, of KEY=VALUE */
osc_value_parser osc_parse_library;      /* const char *, made absolute for dlopen */
osc_value_parser osc_parse_libraries;    /* osc_texts of those */
osc_value_parser osc_parse_count;        /* int64_t from 0 */
osc_value_parser osc_parse_positive;     /* int64_t from 1 */
osc_value_parser osc_parse_callers;      /* int64_t from 1, few enough to be threads */
osc_value_parser osc_parse_seconds;      /* int64_t nanoseconds */
osc_value_parser osc_parse_milliseconds; /* int64_t, in nanoseconds */
osc_value_parser osc_parse_megabytes;    /* int64_t, in bytes */
osc_value_parser osc_parse_delay;        /* the same, from 0 */
osc_value_parser osc_parse_signal;       /* int */
osc_value_parser osc_parse_shape;        /* osc_feeds */
osc_value_parser osc_parse_window;       /* osc_selection, as a closed range */
osc_value_parser osc_parse_counts;       /* osc_ints from 1 */
osc_value_parser osc_parse_ids;          /* osc_ints from 0 */
osc_value_parser osc_parse_top;          /* size_t */
osc_value_parser osc_parse_severity;     /* osc_severity */
osc_value_parser osc_parse_percent;      /* double, as a fraction */
osc_value_parser osc_parse_present;      /* bool, for a flag that takes no value */
osc_value_parser osc_parse_goal;         /* osc_goal */

#endif

/* Adds up the metrics of outputs, request by request, in memory that does not grow with them. */
#ifndef OSC_EXPERIMENT_QUALITY_TALLY_H
#define OSC_EXPERIMENT_QUALITY_TALLY_H

#include "experiment/quality/quality.h"
#include "model/inputs/feed.h"

typedef struct osc_output_sums osc_output_sums;

/* Set the members before `broken`, and leave the rest zero. */
typedef struct {
    const osc_quality_limits *limits;
    const osc_ports *inputs, *outputs; /* the original's */
    bool of_language_model;

    const char *broken; /* as in osc_quality; nothing more is added then */
    osc_arena arena;
    OSC_ARRAY(osc_output_sums *) sums;
    OSC_ARRAY(float) rows[2], scratch;
    double surprise_gap, predictions; /* over the text's own next tokens */
} osc_quality_tally;

/* What the two models made of one request. */
typedef struct {
    const char *label;
    osc_feeds inputs, expected, got;
    osc_ints next_tokens; /* of a language model: for each position, the text's own, or -1 */
} osc_compared_request;

void osc_quality_tally_add(osc_quality_tally *tally, const osc_compared_request *request);

/* Fails if no output can be measured by a metric that has a limit. With `is_complete` false, an
 * output that was empty so far may still be one. `model` is for the message. */
osc_status osc_quality_tally_check(const osc_quality_tally *tally, const char *model,
                                   bool is_complete, osc_error *err);

/* The figures with a limit come first. */
osc_quality osc_quality_tally_result(const osc_quality_tally *tally, osc_arena *arena);

void osc_quality_tally_close(osc_quality_tally *tally);

#endif

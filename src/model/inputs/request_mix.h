/* The few requests of a data set that are timed in place of all of them. */
#ifndef OSC_MODEL_INPUTS_REQUEST_MIX_H
#define OSC_MODEL_INPUTS_REQUEST_MIX_H

#include "model/inputs/feed.h"

/* The sizes that a free dimension takes in the mix. */
typedef struct {
    const char *name;
    int64_t least, most;
    double mean;
} osc_dim_range;

/* A pass runs each of `requests` once. Where generations are timed, there are none, and only the
 * typical request is used. */
typedef struct {
    const char *path;
    size_t total;              /* of the set's requests */
    uint32_t typical;          /* the index of one of median size */
    const char *typical_label; /* such as "texts.txt:12" */
    double typical_ns;         /* of a warm run of it */
    OSC_ARRAY(osc_feeds) requests;
    osc_ids indices;  /* of those, in the set */
    osc_texts labels; /* of those */
    OSC_ARRAY(osc_dim_range) dims;
    osc_texts notes;
} osc_request_mix;

/* The runs in one pass. Accepts NULL. */
static inline int64_t osc_pass_runs(const osc_request_mix *mix)
{
    return mix && mix->requests.len ? (int64_t)mix->requests.len : 1;
}

/* The whole passes that hold at least this many runs. */
static inline int64_t osc_passes_for(int64_t runs, int64_t pass_runs)
{
    return runs > 0 ? (runs - 1) / pass_runs + 1 : runs;
}

#endif

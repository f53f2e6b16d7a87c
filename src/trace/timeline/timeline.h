/* The structure that a trace does not spell out: runs, nesting, self time, warm-up and phases. */
#ifndef OSC_TRACE_TIMELINE_TIMELINE_H
#define OSC_TRACE_TIMELINE_TIMELINE_H

#include "base/parse.h"
#include "trace/trace.h"

/* A node in its context. Names and indices repeat across subgraphs; places do not. */
typedef struct {
    uint32_t subject;
    uint32_t parent; /* the place of the control-flow node around it, or OSC_NONE */
} osc_place;

/* What was worked out about one node or device event. */
typedef struct {
    int64_t self_ns;
    uint32_t run;   /* or OSC_NONE */
    uint32_t place; /* of a device event: the node that launched it, or OSC_NONE */
} osc_call;

typedef struct {
    uint32_t event;
    uint32_t number; /* from 1, as in `by_number` */
    uint32_t phase;
    uint32_t first, count; /* its events in `order` */
    uint32_t node_count;   /* how many of those are nodes; device events follow them */
    int64_t dur_ns;
    int64_t covered_ns; /* the part of it in which some node was running */
    bool warmup, selected;
} osc_run;

/* Runs that did the same work, or nearly so. Only these may be averaged. */
typedef struct {
    const char *name;   /* "prefill", "decode", "shape 1" and so on, or its session's label */
    uint32_t label;     /* of its sessions, or OSC_NONE */
    const char *shapes; /* an input that sets it apart; may be empty */
    uint32_t example;   /* its first run */
    size_t runs, selected_runs;
    size_t variants;               /* distinct sets of shapes among its runs */
    double selected_ns, median_ns; /* of its selected runs */
    bool failed;                   /* its runs stopped at an error */
    bool grows;                    /* its tensors get larger run after run */
} osc_phase;

typedef enum { OSC_SELECT_STEADY, OSC_SELECT_ALL, OSC_SELECT_RANGE } osc_select_kind;

typedef struct {
    osc_select_kind kind;
    size_t first, last; /* from 1, inclusive */
    bool
        generation; /* the first `prefill_runs` runs are known to be prefills, and the rest steps */
    size_t prefill_runs;
    const char *prefill_name; /* of their phase, if not "prefill" */
    bool same_inputs;         /* all runs had the same inputs, so they are one phase */
    size_t pass_runs;         /* or, if above 1, they cycle through this many requests */
} osc_selection;

osc_value_parser osc_parse_selection; /* of "steady", "all" or a range such as "3-10" */

typedef struct {
    osc_arena arena;
    const osc_trace *trace;
    osc_call *calls;         /* one for each event */
    OSC_ARRAY(osc_run) runs; /* by session, then by start */
    osc_ids by_number; /* the runs by start: profile by profile, or across a capture's sessions */
    osc_ids order;     /* node and device events, run by run; nodes first, by start */
    osc_run strays;    /* the events in no run */
    OSC_ARRAY(osc_place) places;
    OSC_ARRAY(osc_phase) phases;
    osc_ids ranked_phases; /* those with selected runs, most time first */
    size_t selected_runs, warmup_runs;
    size_t pass_runs;      /* as in the selection, and at least 1 */
    size_t guessed_nodes;  /* on pool threads while several runs were in flight */
    bool overlapping_runs; /* concurrent Run calls */
    bool is_range;         /* the selected runs were chosen by their numbers */
} osc_timeline;

/* `trace` must outlive the result, which the caller closes. */
osc_status osc_timeline_build(const osc_trace *trace, const osc_selection *selection,
                              osc_timeline **out, osc_error *err);
void osc_timeline_close(osc_timeline *timeline);

/* Whether a phase is of the model with this label. Every phase is of OSC_NONE. */
static inline bool osc_phase_is_of(const osc_phase *phase, uint32_t label)
{
    return label == OSC_NONE || phase->label == label;
}

/* Whether the runs of a model, or all for OSC_NONE, have so many shapes that no phase speaks for
 * the rest. */
bool osc_timeline_is_scattered(const osc_timeline *timeline, uint32_t label);

/* The run with the number `index` + 1. */
static inline const osc_run *osc_run_in_order(const osc_timeline *timeline, size_t index)
{
    return &timeline->runs.at[timeline->by_number.at[index]];
}

/* A stretch of event numbers. */
typedef struct {
    const uint32_t *at, *end;
} osc_walk;

static inline osc_walk osc_walk_nodes(const osc_timeline *timeline, const osc_run *run)
{
    const uint32_t *first = timeline->order.at + run->first;
    return (osc_walk){first, first + run->node_count};
}

static inline osc_walk osc_walk_devices(const osc_timeline *timeline, const osc_run *run)
{
    const uint32_t *first = timeline->order.at + run->first;
    return (osc_walk){first + run->node_count, first + run->count};
}

static inline const osc_event_subject *osc_place_subject(const osc_timeline *timeline,
                                                         uint32_t place)
{
    return &timeline->trace->subjects.at[timeline->places.at[place].subject];
}

/* The label of its session, or NULL. */
static inline const char *osc_run_label(const osc_timeline *timeline, const osc_run *run)
{
    return osc_trace_label(timeline->trace, osc_trace_subject(timeline->trace, run->event)->label);
}

static inline const char *osc_place_label(const osc_timeline *timeline, uint32_t place)
{
    return osc_trace_label(timeline->trace, osc_place_subject(timeline, place)->label);
}

static inline const char *osc_place_name(const osc_timeline *timeline, uint32_t place)
{
    return osc_trace_text(timeline->trace, osc_place_subject(timeline, place)->name);
}

static inline const char *osc_place_op(const osc_timeline *timeline, uint32_t place)
{
    return osc_trace_text(timeline->trace, osc_place_subject(timeline, place)->op);
}

static inline const char *osc_place_provider(const osc_timeline *timeline, uint32_t place)
{
    return osc_trace_text(timeline->trace, osc_place_subject(timeline, place)->provider);
}

/* The steps of `osc_timeline_build`, each in a file of its own. */

/* The last run of the event's session to start no later than it does, or OSC_NONE. */
uint32_t osc_timeline_run_before(const osc_timeline *timeline, uint32_t event);

/* Gives device events their run and their node. `nodes` are the node events, by start. */
void osc_timeline_link_devices(osc_timeline *timeline, const osc_ids *nodes);

void osc_timeline_find_phases(osc_timeline *timeline, const osc_selection *selection);
osc_status osc_timeline_select(osc_timeline *timeline, const osc_selection *selection,
                               osc_error *err);

#endif

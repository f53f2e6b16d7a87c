/* The events of one or more ONNX Runtime profiles, as compact rows over interned tables. */
#ifndef OSC_TRACE_TRACE_H
#define OSC_TRACE_TRACE_H

#include "base/intern.h"
#include "base/shape.h"
#include "trace/log.h"

#include <math.h>

/* ORT drops every event of a session after this many. */
enum { OSC_ORT_EVENT_CAP = 1000000 };

typedef enum {
    OSC_EVENT_LOAD,     /* parsing the model */
    OSC_EVENT_INIT,     /* optimizing it and preparing the session */
    OSC_EVENT_RUN,      /* one Run call */
    OSC_EVENT_EXECUTOR, /* one execution of the graph or of a subgraph */
    OSC_EVENT_NODE,     /* host time in one node */
    OSC_EVENT_DEVICE,   /* device time in one kernel or copy */
} osc_event_kind;

/* What an event is about. Texts are ids in `names`, OSC_NONE where the trace is silent. */
typedef struct {
    osc_event_kind kind;
    uint32_t name; /* of the node or the device kernel */
    uint32_t op;
    uint32_t provider;
    uint32_t index; /* ORT's number for the node, unique only inside one graph */
    uint32_t owner; /* the name of the node that launched a device kernel */
    uint32_t label; /* of its session, in `labels`: two models may name their nodes alike */
} osc_event_subject;

/* Prepacked weights and absent inputs are not listed, so positions need not match the node's. */
typedef struct {
    osc_shape *at;
    uint32_t len;
} osc_shapes;

/* A subject with the shapes it ran on. */
typedef struct {
    uint32_t subject;
    uint32_t inputs, outputs; /* ids in `shapes`, or OSC_NONE */
    uint32_t shader_key;      /* WebGPU's cache key, in `names`, or OSC_NONE */
    int64_t more_calls;       /* beyond one, that its event sums up: a row of a summary */
    int64_t activation_bytes, parameter_bytes; /* of variable and constant inputs, or -1 */
    bool used_pool;                            /* it shared its work among the intra-op threads */
} osc_site;

typedef struct {
    int64_t ts_ns, dur_ns;
    uint32_t site, lane;
} osc_event;

/* One thread of one session. Device events have a lane too. */
typedef struct {
    int64_t session, pid, tid;
} osc_lane;

/* What a capture says about one of its sessions. Unknown is NULL or NaN. */
typedef struct {
    uint32_t capture; /* from 1; the parts of one capture share a clock */
    const char *model, *runtime;
    double process;
    double first_run, last_run; /* as the program counts its runs */
    double cores;
    double wall_ns;                        /* of its captured calls */
    double rival_cpu_ns;                   /* what the pools of idle sessions burned meanwhile */
    double unprofiled_ns, unprofiled_runs; /* the median of the runs before the window */
    bool in_browser; /* its runs were timed from outside, and hold no events */
} osc_part;

#define OSC_NO_PART ((osc_part){0, NULL, NULL, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, false})

/* One profile, with a clock of its own, or one part of a capture. */
typedef struct {
    const char *file;
    uint32_t label; /* in `labels`, or OSC_NONE for a profile */
    osc_part part;
    double load_ns, init_ns; /* parsing the model, and preparing the session; NaN if absent */
    size_t records;          /* fences included, as ORT counts them against its cap */
    int threads;             /* intra-op threads, or 0 if the profile does not tell */
    int busy_threads;        /* the most that were seen to have run */
    uint64_t cores[4];       /* a bit for each core that one was seen on */
    bool starts_cold;        /* it includes the session's creation */
    bool starts_warm;        /* it is known to have run before */
    bool cut, capped;        /* the file stops early; ORT dropped events */
    bool from_nsight;        /* it has device work, and no nodes */
    bool from_qnn;           /* its nodes are QNN's, with no shapes and no real starts */
} osc_session;

/* A device event whose run is known from the call that launched it. */
typedef struct {
    uint32_t event;
    uint32_t run; /* its event, or OSC_NONE */
} osc_kernel_launch;

/* The arena of a provider at the end of a node (ORT 1.29 and later). */
typedef struct {
    uint32_t event;
    int64_t peak_bytes, held_bytes, grown_bytes;
} osc_memory_mark;

/* What a program was doing. Where several hold at once, the first counts. */
typedef enum {
    OSC_DOING_RUN,
    OSC_DOING_UNPROFILED, /* a run that left no profile */
    OSC_DOING_LOAD,       /* creating a session */
    OSC_DOING_RECORDING,  /* the rest of a profiled call, or waiting for the capture */
    OSC_DOING_UNWATCHED,  /* unknown, since the window was closed */
    OSC_DOING_OUTSIDE,    /* none of these */
    OSC_DOINGS,
} osc_doing;

/* As a capture spells it. NULL for the first and the last, which it does not state. */
const char *osc_doing_name(osc_doing doing);

/* A stretch of a capture's time that its events do not account for. */
typedef struct {
    uint32_t capture;
    osc_doing doing;
    int64_t ts_ns, dur_ns;
} osc_activity;

/* What one run in a browser did with one WebGPU program. */
typedef struct {
    uint32_t run; /* its event */
    uint32_t name;
    double dispatches, pipelines;
} osc_program_use;

/* The parts of one run in QNN, from the outside in. They add up to the run. */
typedef enum {
    OSC_QNN_HOST,
    OSC_QNN_CALL,    /* to the accelerator and back */
    OSC_QNN_SERVICE, /* QNN's own work on the accelerator */
    OSC_QNN_GRAPH,
    OSC_QNN_STAGES,
} osc_qnn_stage;

typedef struct {
    uint32_t event;
    int64_t stage_ns[OSC_QNN_STAGES];
} osc_qnn_run;

/* A step of QNN's loading or finalizing, summed over all graphs. */
typedef struct {
    uint32_t name;
    double ns;
} osc_load_step;

typedef struct {
    osc_arena arena;
    osc_intern names;
    OSC_ARRAY(osc_event) events; /* in file order */
    OSC_ARRAY(osc_site) sites;
    OSC_ARRAY(osc_event_subject) subjects;
    OSC_ARRAY(osc_shapes) shapes;
    OSC_ARRAY(osc_lane) lanes;
    OSC_ARRAY(osc_session) sessions;
    OSC_ARRAY(osc_memory_mark) growths; /* each node in which an arena grew */
    OSC_ARRAY(osc_memory_mark) peaks;   /* for each provider, the first node to reach its peak */
    OSC_ARRAY(osc_program_use) program_uses;
    OSC_ARRAY(osc_kernel_launch) launches;
    OSC_ARRAY(osc_activity) activities;
    OSC_ARRAY(osc_qnn_run) qnn_runs; /* by event; only those that time an accelerator */
    OSC_ARRAY(osc_load_step) load_steps;
    osc_ints cycles; /* for each event, up to the last that has any */
    osc_intern labels;
    osc_texts captures; /* their files */
    bool incomplete;    /* a capture lost something */
    osc_log log;
    osc_texts notes; /* damage that was read past */
    osc_intern site_keys, subject_keys, shape_keys, lane_keys;
} osc_trace;

/* Returns NULL when memory runs out. */
osc_trace *osc_trace_create(void);
void osc_trace_close(osc_trace *trace);

/* Each gives the id of an equal entry, added if need be, or OSC_NONE when memory runs out.
 * Sites are told apart by the members up to `more_calls`. */
uint32_t osc_trace_subject_id(osc_trace *trace, const osc_event_subject *subject);
uint32_t osc_trace_site_id(osc_trace *trace, const osc_site *site);
uint32_t osc_trace_lane_id(osc_trace *trace, const osc_lane *lane);

/* Keeps only the chosen runs of a profile that is still in ORT's order. False, with nothing
 * changed, if it does not have exactly `count` runs. */
bool osc_trace_keep_runs(osc_trace *trace, const bool *keep, size_t count);

/* False if any session is cut off or reached the event cap, or a capture lost something. */
bool osc_trace_is_complete(const osc_trace *trace);

/* Whether all of it came from Nsight Systems. */
bool osc_trace_is_of_nsight(const osc_trace *trace);

/* Whether any of it came from QNN. */
bool osc_trace_has_qnn(const osc_trace *trace);

static inline const char *osc_trace_text(const osc_trace *trace, uint32_t id)
{
    return osc_intern_text(&trace->names, id);
}

/* NULL for OSC_NONE. */
static inline const char *osc_trace_label(const osc_trace *trace, uint32_t id)
{
    return id == OSC_NONE ? NULL : osc_intern_text(&trace->labels, id);
}

static inline bool osc_trace_has_several_models(const osc_trace *trace)
{
    return trace->labels.keys.len > 1;
}

/* Its intra-op threads, or NaN. */
static inline double osc_session_threads(const osc_session *session)
{
    return session->threads ? (double)session->threads : NAN;
}

/* The cores that other sessions' idle threads kept busy during its runs, or NaN. */
static inline double osc_part_rival_cores(const osc_part *part)
{
    return part->wall_ns > 0 ? part->rival_cpu_ns / part->wall_ns : NAN;
}

static inline const osc_site *osc_trace_site(const osc_trace *trace, uint32_t event)
{
    return &trace->sites.at[trace->events.at[event].site];
}

static inline const osc_event_subject *osc_trace_subject(const osc_trace *trace, uint32_t event)
{
    return &trace->subjects.at[osc_trace_site(trace, event)->subject];
}

static inline bool osc_trace_is_on_device(const osc_trace *trace, uint32_t event)
{
    return osc_trace_subject(trace, event)->kind == OSC_EVENT_DEVICE;
}

static inline uint32_t osc_trace_session(const osc_trace *trace, uint32_t event)
{
    return (uint32_t)trace->lanes.at[trace->events.at[event].lane].session;
}

/* OSC_NONE gives an empty list. */
static inline osc_shapes osc_trace_shapes(const osc_trace *trace, uint32_t id)
{
    return id == OSC_NONE ? (osc_shapes){0} : trace->shapes.at[id];
}

static inline int64_t osc_event_end_ns(const osc_event *event)
{
    return event->ts_ns + event->dur_ns;
}

#endif

/* Creates a trace and interns its tables. */
#include "trace/trace.h"

#include <stdlib.h>

osc_trace *osc_trace_create(void)
{
    osc_trace *trace = calloc(1, sizeof *trace);
    if (trace)
        trace->names = trace->labels = trace->log.shader_keys = trace->site_keys =
            trace->subject_keys = trace->shape_keys = trace->lane_keys =
                (osc_intern){.arena = &trace->arena};
    return trace;
}

void osc_trace_close(osc_trace *trace)
{
    if (trace)
        osc_arena_free(&trace->arena);
    free(trace);
}

uint32_t osc_trace_subject_id(osc_trace *trace, const osc_event_subject *subject)
{
    uint32_t id = osc_intern_add(&trace->subject_keys, OSC_KEY(*subject));
    return id != trace->subjects.len || OSC_PUSH(&trace->arena, trace->subjects, *subject)
               ? id
               : OSC_NONE;
}

uint32_t osc_trace_site_id(osc_trace *trace, const osc_site *site)
{
    osc_str key = {(const char *)site, offsetof(osc_site, activation_bytes)};
    uint32_t id = osc_intern_add(&trace->site_keys, key);
    return id != trace->sites.len || OSC_PUSH(&trace->arena, trace->sites, *site) ? id : OSC_NONE;
}

uint32_t osc_trace_lane_id(osc_trace *trace, const osc_lane *lane)
{
    uint32_t id = osc_intern_add(&trace->lane_keys, OSC_KEY(*lane));
    return id != trace->lanes.len || OSC_PUSH(&trace->arena, trace->lanes, *lane) ? id : OSC_NONE;
}

bool osc_trace_is_complete(const osc_trace *trace)
{
    for (size_t i = 0; i < trace->sessions.len; i++)
        if (trace->sessions.at[i].cut || trace->sessions.at[i].capped)
            return false;
    return !trace->incomplete;
}

bool osc_trace_is_of_nsight(const osc_trace *trace)
{
    for (size_t i = 0; i < trace->sessions.len; i++)
        if (!trace->sessions.at[i].from_nsight)
            return false;
    return trace->sessions.len > 0;
}

bool osc_trace_has_qnn(const osc_trace *trace)
{
    for (size_t i = 0; i < trace->sessions.len; i++)
        if (trace->sessions.at[i].from_qnn)
            return true;
    return false;
}

bool osc_trace_keep_runs(osc_trace *trace, const bool *keep, size_t count)
{
    size_t runs = 0, kept = 0;
    for (uint32_t e = 0; e < trace->events.len; e++)
        runs += osc_trace_subject(trace, e)->kind == OSC_EVENT_RUN;
    if (runs != count || trace->sessions.len != 1)
        return false;
    runs = 0;
    for (uint32_t e = 0; e < trace->events.len && runs < count; e++) {
        osc_event_kind kind = osc_trace_subject(trace, e)->kind;
        if (keep[runs] && kind >= OSC_EVENT_RUN)
            trace->events.at[kept++] = trace->events.at[e];
        runs += kind == OSC_EVENT_RUN;
    }
    trace->events.len = kept;
    trace->growths.len = trace->peaks.len = 0;
    trace->sessions.at[0].starts_cold = false;
    return true;
}

const char *osc_doing_name(osc_doing doing)
{
    static const char *const names[OSC_DOINGS] = {[OSC_DOING_UNPROFILED] = "unprofiled",
                                                  [OSC_DOING_LOAD] = "load",
                                                  [OSC_DOING_RECORDING] = "recording",
                                                  [OSC_DOING_UNWATCHED] = "unwatched"};
    return names[doing];
}

/* Finds the run of each use of a program, and its number in its session. */
#include "trace/timeline/programs.h"

#include "base/sort.h"

static bool is_busier(const void *context, uint32_t a, uint32_t b)
{
    const osc_shader_program *x = (const osc_shader_program *)context + a,
                             *y = (const osc_shader_program *)context + b;
    return x->pipelines != y->pipelines ? x->pipelines > y->pipelines
                                        : x->dispatches > y->dispatches;
}

static void rank(osc_arena *arena, osc_programs *sums)
{
    osc_ids order = {0};
    for (uint32_t i = 0; i < sums->all.len; i++)
        OSC_PUSH(arena, order, i);
    osc_sort_ids(arena, &order, is_busier, sums->all.at);
    const osc_shader_program *unranked =
        osc_arena_copy(arena, sums->all.at, sums->all.len * sizeof *unranked);
    for (size_t i = 0; unranked && i < order.len; i++)
        sums->all.at[i] = unranked[order.at[i]];
}

osc_programs osc_sum_programs(osc_arena *arena, const osc_timeline *t)
{
    const osc_trace *trace = t->trace;
    osc_programs sums = {.run_dispatches = OSC_NEW(arena, double, t->runs.len),
                         .run_pipelines = OSC_NEW(arena, double, t->runs.len)};
    if (!trace->program_uses.len)
        return sums;
    uint32_t *run_of_event = OSC_NEW(arena, uint32_t, trace->events.len);
    uint32_t *numbers = OSC_NEW(arena, uint32_t, t->runs.len);
    uint32_t *counts = OSC_NEW(arena, uint32_t, trace->sessions.len);
    if (arena->failed)
        return sums;
    for (uint32_t r = 0; r < t->runs.len; r++) {
        run_of_event[t->runs.at[r].event] = r;
        numbers[r] = ++counts[osc_trace_session(trace, t->runs.at[r].event)];
    }
    osc_intern ids = {.arena = arena};
    for (size_t i = 0; i < trace->program_uses.len; i++) {
        const osc_program_use *use = &trace->program_uses.at[i];
        uint32_t run = run_of_event[use->run], session = osc_trace_session(trace, use->run);
        uint32_t key[] = {session, use->name}, id = osc_intern_add(&ids, OSC_KEY(key));
        if (id == sums.all.len)
            OSC_PUSH(arena, sums.all,
                     (osc_shader_program){.name = osc_trace_text(trace, use->name),
                                          .session = session,
                                          .runs = counts[session]});
        if (id >= sums.all.len)
            return sums;
        osc_shader_program *program = &sums.all.at[id];
        program->dispatches += use->dispatches;
        program->pipelines += use->pipelines;
        sums.run_dispatches[run] += use->dispatches;
        sums.run_pipelines[run] += use->pipelines;
        if (use->pipelines > 0 && numbers[run] > program->last_run) {
            program->late_runs += numbers[run] > OSC_SETTLING_RUNS;
            program->last_run = numbers[run];
        }
    }
    rank(arena, &sums);
    return sums;
}

/* What happens around each run. Outside a window that is two locks and two clock readings. */
#include "capture/state.h"

#include "base/summary.h"
#include "os/machine.h"

#include <math.h>
#include <stdlib.h>

static bool options_are_busy(const osc_watched_run *run, bool to_change)
{
    for (const osc_watched_run *other = osc_capture.runs_in_flight; other; other = other->next)
        if (other != run && other->options == run->options && (to_change || other->changes_options))
            return true;
    return false;
}

static void take_options(osc_watched_run *run, const void *options)
{
    osc_watched_run asking = {.options = options};
    while (options && options_are_busy(&asking, run->prefix != NULL)) {
        run->waited_for_options = true;
        osc_capture_wait();
    }
    run->options = options;
    run->changes_options = run->prefix != NULL;
}

/* The CPU time so far of every other session's pool, or -1 if one of them is running. */
static int64_t other_pools_cpu_ns(const osc_watched_session *session)
{
    int64_t sum_ns = 0;
    for (const osc_watched_session *other = osc_capture.sessions; other; other = other->next) {
        if (other == session)
            continue;
        if (other->in_flight)
            return -1;
        for (size_t i = 0; i < other->pool.len; i++)
            sum_ns += osc_thread_cpu_ns((int32_t)other->pool.at[i]);
    }
    return sum_ns;
}

static void admit(osc_watched_run *run, const char *own_prefix)
{
    osc_watched_session *session = run->session;
    osc_capture.shared_window->admitted++;
    if (!osc_capture.cores) {
        osc_machine machine = osc_machine_detect("");
        osc_capture.cores = (int64_t)fmin(machine.allowed_cpus, ceil(machine.quota_cpus));
    }
    if (session->profile || !(session->flags & OSC_HOOK_BY_RUN)) {
        if (!(run->profile = osc_session_profile_ensure(session)))
            return;
        if (run->profile->profiling_session)
            osc_watchdog_start();
        run->cold |= run->profile->profiling_session && !run->profile->used;
        run->profile->users++;
        run->profile->used = true;
        run->profiling_session = run->profile->profiling_session;
        return;
    }
    /* Two runs in one millisecond would write the same file, so each gets its own prefix. */
    run->file_prefix = osc_spool_prefix(false, run->number);
    if (own_prefix)
        run->own_prefix = osc_text_duplicate(own_prefix);
    else
        run->prefix = run->file_prefix;
}

static void unlock_and_start_clocks(osc_watched_run *run)
{
    run->changes = ++osc_capture.changes;
    run->other_pools_ns = run->admitted ? other_pools_cpu_ns(run->session) : -1;
    osc_capture_unlock();
    run->start_ns = osc_profiler_clock_ns();
}

void ortscope_hook_before_run(osc_watched_run *run, osc_watched_session *session,
                              const void *options, const char *own_prefix, bool asynchronous)
{
    *run = (osc_watched_run){.session = session, .entry_ns = osc_profiler_clock_ns()};
    if (!session)
        return;
    osc_capture_state *c = &osc_capture;
    osc_capture_lock();
    run->number = ++c->shared_window->runs;
    run->ordinal = ++session->runs;
    run->admitted = !c->closed && (c->recorded ? osc_shared_window_admits(c->shared_window,
                                                                          run->number, osc_now_ns())
                                               : osc_windows_admit(session, run->number));
    run->next = c->runs_in_flight;
    c->runs_in_flight = run;
    session->in_flight++;
    if (run->admitted) {
        run->cold = run->ordinal == 1 && session->seen_from_creation;
        run->thread = asynchronous ? 0 : osc_thread_id();
        admit(run, own_prefix);
        if (run->profile)
            run->profile->calls_back |= asynchronous;
    }
    take_options(run, options);
    /* A run outside the window that a profiler slows is no measure of the session's speed. */
    run->slowed = own_prefix || (session->profile && !session->profile->profiling_session);
    unlock_and_start_clocks(run);
}

void osc_run_restart_clocks(osc_watched_run *run)
{
    osc_capture_lock();
    unlock_and_start_clocks(run);
}

/* ORT does not say which file it wrote, but their names sort by time. */
static void copy_own_profile(const osc_watched_run *run)
{
    osc_arena arena = {0};
    osc_texts files = {0};
    osc_find_prefixed(&arena, run->own_prefix, "_*.json", &files);
    if (files.len)
        osc_spool_copy(files.at[files.len - 1], run->file_prefix);
    osc_arena_free(&arena);
}

static void write_to_journal(const osc_watched_run *run, int64_t wall_ns)
{
    const osc_watched_session *session = run->session;
    const osc_session_profile *profile = run->profile;
    int64_t recent_ns[OSC_RECENT_RUNS];
    size_t recent = OSC_MIN(session->unprofiled_runs, OSC_RECENT_RUNS);
    memcpy(recent_ns, session->recent_ns, sizeof recent_ns);
    int64_t other_pools_ns = run->other_pools_ns >= 0 && run->changes == osc_capture.changes
                                 ? other_pools_cpu_ns(session)
                                 : -1;
    osc_spool_entry entry = {
        .is = {.where = profile ? (profile->own ? OSC_SPOOLED_OWN : OSC_SPOOLED_BY_SESSION)
                        : !run->file_prefix               ? OSC_SPOOLED_NOWHERE
                        : session->flags & OSC_HOOK_CALLS ? OSC_SPOOLED_BY_CALL
                                                          : OSC_SPOOLED_BY_RUN,
               .thread = run->thread,
               .waited_for_options = run->waited_for_options,
               .cold = run->cold,
               .has_failed = run->has_failed,
               .number = run->number,
               .session = session->serial,
               .ordinal = session->seen_from_creation ? run->ordinal : 0,
               .profile = profile ? profile->serial : 0,
               .start_ns = run->start_ns,
               .origin_ns = profile ? profile->origin_ns : 0,
               .wall_ns = wall_ns,
               .other_pools_ns = other_pools_ns < run->other_pools_ns || other_pools_ns < 0
                                     ? -1
                                     : other_pools_ns - run->other_pools_ns,
               .unprofiled_ns = recent ? (int64_t)osc_median(recent_ns, recent) : 0,
               .unprofiled_runs = (int64_t)recent,
               .cores = osc_capture.cores},
        .label = session->label,
        .model = session->model,
        .runtime = session->runtime};
    osc_spool_write(&entry);
    osc_spool_write_span(OSC_SPOOLED_PAUSE, run->entry_ns, run->start_ns);
}

void ortscope_hook_after_run(osc_watched_run *run)
{
    osc_watched_session *session = run->session;
    if (!session)
        return;
    int64_t wall_ns = osc_profiler_clock_ns() - run->start_ns;
    if (run->own_prefix)
        copy_own_profile(run);
    osc_capture_lock();
    if (run->admitted)
        write_to_journal(run, wall_ns);
    else if (run->ordinal > 1 && !run->slowed && !(session->flags & OSC_HOOK_CALLS))
        session->recent_ns[session->unprofiled_runs++ % OSC_RECENT_RUNS] = wall_ns;
    osc_watched_run **link = &osc_capture.runs_in_flight;
    while (*link && *link != run)
        link = &(*link)->next;
    if (*link) {
        *link = run->next;
        session->in_flight--;
        if (run->profile)
            run->profile->users--;
    }
    /* At once, so that a kill just after the window loses nothing. */
    if (osc_capture.recorded && run->number == osc_capture.shared_window->last) {
        osc_condition_wake_all(&osc_capture.changed);
        osc_session_profiles_finish(false);
    }
    osc_capture_unlock();
    free(run->file_prefix);
    free(run->own_prefix);
    free(run->request_path);
    run->session = NULL;
}

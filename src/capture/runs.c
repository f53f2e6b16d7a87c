/* What happens around each run. Outside a window that is two locks and two clock readings. */
#include "capture/state.h"

#include "base/summary.h"
#include "io/file.h"
#include "os/machine.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

static bool must_wait(const osc_ticket *ticket, bool to_borrow)
{
    for (const osc_ticket *other = osc_capture.tickets; other; other = other->next)
        if (other != ticket && other->options == ticket->options && (to_borrow || other->borrows))
            return true;
    return false;
}

static void take_options(osc_ticket *ticket, const void *options)
{
    osc_ticket asking = {.options = options};
    while (options && must_wait(&asking, ticket->prefix != NULL)) {
        ticket->took_turn = true;
        osc_capture_wait();
    }
    ticket->options = options;
    ticket->borrows = ticket->prefix != NULL;
}

static void admit(osc_ticket *ticket, const char *own_prefix)
{
    osc_watched *session = ticket->session;
    osc_capture.gate->admitted++;
    if (!osc_capture.cores) {
        osc_machine machine = osc_machine_detect("");
        osc_capture.cores = (int64_t)fmin(machine.allowed_cpus, ceil(machine.quota_cpus));
    }
    if (session->recorder || !(session->flags & OSC_DOOR_BY_RUN)) {
        if (!(ticket->recorder = osc_recorder_need(session)))
            return;
        ticket->cold |= ticket->recorder->twin && !ticket->recorder->used;
        ticket->recorder->users++;
        ticket->recorder->used = true;
        ticket->twin = ticket->recorder->twin;
        return;
    }
    /* Two runs in one millisecond would write the same file, so each gets its own prefix. */
    ticket->file_prefix = osc_spool_prefix(false, ticket->number);
    if (own_prefix)
        ticket->own_prefix = strdup(own_prefix);
    else
        ticket->prefix = ticket->file_prefix;
}

void ortscope_door_enter(osc_ticket *ticket, osc_watched *session, const void *options,
                         const char *own_prefix, bool asynchronous)
{
    *ticket = (osc_ticket){.session = session};
    if (!session)
        return;
    osc_capture_state *c = &osc_capture;
    osc_capture_lock();
    ticket->number = ++c->gate->runs;
    ticket->ordinal = ++session->runs;
    ticket->admitted =
        !c->closed && (c->recorded ? osc_gate_admits(c->gate, ticket->number, osc_now_ns())
                                   : osc_windows_admit(session, ticket->number));
    ticket->next = c->tickets;
    c->tickets = ticket;
    session->in_flight++;
    if (ticket->admitted) {
        ticket->cold = ticket->ordinal == 1 && session->seen_from_birth;
        ticket->thread = asynchronous ? 0 : gettid();
        admit(ticket, own_prefix);
        if (ticket->recorder)
            ticket->recorder->calls_back |= asynchronous;
    }
    take_options(ticket, options);
    /* A run outside the window that a profiler slows is no measure of the session's speed. */
    ticket->slowed = own_prefix || (session->recorder && !session->recorder->twin);
    ticket->changes = ++c->changes;
    ticket->rival_ns = ticket->admitted ? osc_pools_rival_ns(session) : -1;
    osc_capture_unlock();
    ticket->start_ns = osc_calendar_ns();
}

/* ORT does not say which file it wrote, but their names sort by time. */
static void copy_own_profile(const osc_ticket *ticket)
{
    osc_arena arena = {0};
    osc_texts files = {0};
    osc_find_prefixed(&arena, ticket->own_prefix, "_*.json", &files);
    if (files.len)
        osc_spool_copy(files.at[files.len - 1], ticket->file_prefix);
    osc_arena_free(&arena);
}

static void journal(const osc_ticket *ticket, int64_t wall_ns)
{
    const osc_watched *session = ticket->session;
    const osc_recorder *recorder = ticket->recorder;
    int64_t recent_ns[OSC_RECENT_RUNS];
    size_t recent = OSC_MIN(session->unprofiled_runs, OSC_RECENT_RUNS);
    memcpy(recent_ns, session->recent_ns, sizeof recent_ns);
    int64_t rival_ns = ticket->rival_ns >= 0 && ticket->changes == osc_capture.changes
                           ? osc_pools_rival_ns(session)
                           : -1;
    osc_spool_entry entry = {
        .is = {.where = recorder ? (recorder->own ? OSC_SPOOLED_OWN : OSC_SPOOLED_RECORDER)
                        : !ticket->file_prefix            ? OSC_SPOOLED_NOWHERE
                        : session->flags & OSC_DOOR_CALLS ? OSC_SPOOLED_BY_CALL
                                                          : OSC_SPOOLED_BY_RUN,
               .thread = ticket->thread,
               .took_turn = ticket->took_turn,
               .cold = ticket->cold,
               .number = ticket->number,
               .session = session->serial,
               .ordinal = session->seen_from_birth ? ticket->ordinal : 0,
               .recorder = recorder ? recorder->serial : 0,
               .start_ns = ticket->start_ns,
               .origin_ns = recorder ? recorder->origin_ns : 0,
               .wall_ns = wall_ns,
               .rival_ns =
                   rival_ns < ticket->rival_ns || rival_ns < 0 ? -1 : rival_ns - ticket->rival_ns,
               .unprofiled_ns = recent ? (int64_t)osc_median(recent_ns, recent) : 0,
               .unprofiled_runs = (int64_t)recent,
               .cores = osc_capture.cores},
        .label = session->label,
        .model = session->model,
        .runtime = session->runtime};
    osc_spool_write(&entry);
}

void ortscope_door_leave(osc_ticket *ticket)
{
    osc_watched *session = ticket->session;
    if (!session)
        return;
    int64_t wall_ns = osc_calendar_ns() - ticket->start_ns;
    if (ticket->own_prefix)
        copy_own_profile(ticket);
    osc_capture_lock();
    if (ticket->admitted)
        journal(ticket, wall_ns);
    else if (ticket->ordinal > 1 && !ticket->slowed && !(session->flags & OSC_DOOR_CALLS))
        session->recent_ns[session->unprofiled_runs++ % OSC_RECENT_RUNS] = wall_ns;
    osc_ticket **link = &osc_capture.tickets;
    while (*link && *link != ticket)
        link = &(*link)->next;
    if (*link) {
        *link = ticket->next;
        session->in_flight--;
        if (ticket->recorder)
            ticket->recorder->users--;
    }
    /* At once, so that a kill just after the window loses nothing. */
    if (osc_capture.recorded && ticket->number == osc_capture.gate->last) {
        pthread_cond_broadcast(&osc_capture.changed);
        osc_recorders_retire(false);
    }
    osc_capture_unlock();
    free(ticket->file_prefix);
    free(ticket->own_prefix);
    ticket->session = NULL;
}

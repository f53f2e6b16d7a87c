/* More threads than cores to run them on. */
#include "diagnose/rules/context.h"

#include "trace/timeline/sessions.h"

/* Less than this is within the error of CPU clocks that tick in milliseconds. */
#define LEAST_LOST_CORES 0.25

static const char share_pools[] =
    "Stop idle threads from spinning in every session, or give all of them one global pool "
    "(CreateEnvWithGlobalThreadPools and DisablePerSessionThreads):\n"
    "options.add_session_config_entry(\"session.intra_op.allow_spinning\", \"0\")";

#define FIX                                                                            \
    "Use no more threads than that (--threads %d), or stop idle ones from spinning:\n" \
    "options.intra_op_num_threads = %d\n"                                              \
    "options.add_session_config_entry(\"session.intra_op.allow_spinning\", \"0\")"

static void check_live(osc_diagnosis *c)
{
    const osc_live *live = c->live;
    const osc_machine *machine = &live->machine;
    osc_buf room = {.arena = c->arena};
    osc_buf_text(&room, osc_show_many((size_t)machine->allowed_cpus, "core").text);
    if (machine->allowed_cpus < machine->cpus)
        osc_buf_printf(&room, " (the affinity mask, of %d)", machine->cpus);
    if (machine->quota_cpus < machine->allowed_cpus)
        osc_buf_printf(&room, ", which a cgroup quota cuts to %.1f", machine->quota_cpus);
    if (live->latency->other_cores >= 0.5)
        osc_buf_printf(&room, ", while other processes used %.1f", live->latency->other_cores);
    double run_ns = live->latency->run_ns.median, gain_ns = run_ns - live->fitting_run_ns;
    const char *callers =
        live->latency->concurrency > 1
            ? osc_say(c, " and %lld callers", (long long)live->latency->concurrency)
            : "";
    osc_finding_draft draft = {
        .at_stake_ns = gain_ns / run_ns * c->steps->run_ns,
        .message = osc_say(
            c, "%d intra-op threads%s compete for %s.%s", live->threads, callers,
            osc_buf_string(&room),
            isnan(gain_ns)
                ? ""
                : osc_say(c, " With %d, a run took %s in place of %s.", live->fitting_threads,
                          osc_show_time(live->fitting_run_ns).text, osc_show_time(run_ns).text)),
        .remedy = osc_setting_remedy("threads"),
        .fix = osc_say(c, FIX, live->fitting_threads, live->fitting_threads),
    };
    osc_raise(c, &draft);
}

/* The share of a session's runs in which spinning threads held the cores that it needed. */
static double lost_share(const osc_session *session)
{
    double rival = osc_part_rival_cores(&session->part), cores = session->part.cores;
    double threads = fmax(osc_session_threads(session), 1);
    if (!(rival > 0 && cores > 0))
        return 0;
    double lost = fmin(rival, threads + rival - cores);
    return lost > LEAST_LOST_CORES ? fmin(lost / fmin(threads, cores), 1) : 0;
}

static bool check_spinning(osc_diagnosis *c)
{
    const osc_trace *trace = c->timeline->trace;
    const osc_session_runs *runs = osc_runs_by_session(c->arena, c->timeline);
    size_t worst = 0, victims = 0;
    double most_ns = 0;
    for (size_t s = 0; runs && s < trace->sessions.len; s++) {
        double lost_ns = lost_share(&trace->sessions.at[s]) * runs[s].total_ns;
        victims += lost_ns > 0;
        worst = lost_ns > most_ns ? s : worst;
        most_ns = fmax(most_ns, lost_ns);
    }
    if (!victims)
        return false;
    const osc_session *session = &trace->sessions.at[worst];
    const char *label = osc_trace_label(trace, session->label);
    osc_finding_draft draft = {
        .at_stake_ns = lost_share(session) * runs[worst].median_ns,
        .run_ns = runs[worst].median_ns,
        .session = label,
        .message = osc_say(
            c,
            "While %s ran on %s, the idle threads of other sessions kept %.1f of the %s cores "
            "busy by spinning.%s The time at stake is an estimate.",
            label, osc_show_many((size_t)fmax(osc_session_threads(session), 1), "thread").text,
            osc_part_rival_cores(&session->part), osc_show_count(session->part.cores).text,
            victims > 1 ? osc_say(c, " The same holds for %s.",
                                  osc_show_many(victims - 1, "more session").text)
                        : ""),
        .remedy = osc_setting_remedy("config.session.intra_op.allow_spinning"),
        .fix = share_pools,
    };
    osc_raise(c, &draft);
    return true;
}

static bool check_overlap(osc_diagnosis *c)
{
    osc_crowding crowding = osc_find_crowding(c->arena, c->timeline);
    if (crowding.share <= 0.5)
        return false;
    osc_finding_draft draft = {
        .message =
            osc_say(c,
                    "For %s of their time the runs of different sessions overlap, with more "
                    "threads than cores: up to %s threads of %zu sessions on %s.",
                    osc_show_share(crowding.share).text, osc_show_count(crowding.threads).text,
                    crowding.sessions, osc_show_count(crowding.cores).text),
        .remedy = osc_setting_remedy("threads"),
        .fix = osc_say(c,
                       "Divide the cores among the sessions, or give all of them one global pool:\n"
                       "options.intra_op_num_threads = %.0f",
                       fmax(floor(crowding.cores / (double)crowding.sessions), 1)),
    };
    osc_raise(c, &draft);
    return true;
}

static void check(osc_diagnosis *c)
{
    if (c->live) {
        if (c->live->fitting_threads && !osc_steps_leave_cpu_idle(c->steps))
            check_live(c);
        return;
    }
    const osc_trace *trace = c->timeline->trace;
    if (trace->labels.keys.len && (check_spinning(c) || check_overlap(c)))
        return;
    for (size_t s = 0; s < trace->sessions.len; s++) {
        const osc_session *session = &trace->sessions.at[s];
        int cores = 0;
        for (size_t i = 0; i < OSC_COUNT_OF(session->cores); i++)
            cores += __builtin_popcountll(session->cores[i]);
        /* A platform that cannot tell a thread's core gives the same number for all. */
        if (cores < 2 || session->busy_threads < 2 * cores + 1)
            continue;
        osc_finding_draft draft = {
            .session = osc_trace_label(trace, session->label),
            .message = osc_say(c, "The pool's statistics show %d threads on only %d cores.",
                               session->busy_threads, cores),
            .remedy = osc_setting_remedy("threads"),
            .fix = osc_say(c, FIX, cores, cores),
        };
        osc_raise(c, &draft);
        return;
    }
}

const osc_rule osc_rule_thread_contention = {
    .id = "thread-contention",
    .summary = "More threads are running than there are cores for.",
    .evidence =
        "In a live run with work on the CPU, the intra-op threads and the calling threads "
        "outnumber the cores that are free. The affinity mask, the cgroup quota and other "
        "processes all limit those cores. In a trace, the thread pool's statistics show more than "
        "twice as many threads as cores. In a capture, the idle threads of other sessions spin on "
        "over a quarter of a core that the running session needs. Or a capture's sessions run at "
        "once for most of their time, and together have more threads than cores.",
    .stake = "A live run is measured again with as many threads as fit, and the difference counts. "
             "For spinning, the share of the session's cores that it loses counts. Other cases are "
             "not measured.",
    .advice = "Set intra_op_num_threads to the cores that the process really has, or turn spinning "
              "off. ONNX Runtime does not read cgroup quotas.",
    .check = check,
};

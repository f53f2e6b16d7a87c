/* More threads than cores to run them on. */
#include "rules/case.h"

#define FIX                                                                            \
    "Use no more threads than that (--threads %d), or stop idle ones from spinning:\n" \
    "options.intra_op_num_threads = %d\n"                                              \
    "options.add_session_config_entry(\"session.intra_op.allow_spinning\", \"0\")"

static void check_live(osc_case *c)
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
    osc_draft draft = {
        .at_stake_ns = gain_ns / run_ns * c->steps->run_ns,
        .message = osc_say(
            c, "%d intra-op threads%s compete for %s.%s", live->threads, callers,
            osc_buf_string(&room),
            isnan(gain_ns)
                ? ""
                : osc_say(c, " With %d, a run took %s in place of %s.", live->fitting_threads,
                          osc_show_time(live->fitting_run_ns).text, osc_show_time(run_ns).text)),
        .fix = osc_say(c, FIX, live->fitting_threads, live->fitting_threads),
    };
    osc_raise(c, &draft);
}

static void check(osc_case *c)
{
    if (c->live) {
        if (c->live->fitting_threads)
            check_live(c);
        return;
    }
    const osc_trace *trace = c->timeline->trace;
    for (size_t s = 0; s < trace->sessions.len; s++) {
        const osc_session *session = &trace->sessions.at[s];
        int cores = 0;
        for (size_t i = 0; i < OSC_COUNT_OF(session->cores); i++)
            cores += __builtin_popcountll(session->cores[i]);
        /* A platform that cannot tell a thread's core gives the same number for all. */
        if (cores < 2 || session->busy_threads < 2 * cores + 1)
            continue;
        osc_draft draft = {
            .message = osc_say(c, "The pool's statistics show %d threads on only %d cores.",
                               session->busy_threads, cores),
            .fix = osc_say(c, FIX, cores, cores),
        };
        osc_raise(c, &draft);
        return;
    }
}

const osc_rule osc_rule_thread_contention = {
    .id = "thread-contention",
    .summary = "More threads are running than there are cores for.",
    .evidence = "In a live run: the pool's threads and the callers outnumber the cores that the "
                "affinity mask, the cgroup quota and other processes leave. In a trace: the pool's "
                "statistics show more than twice as many threads as cores.",
    .stake = "In a live run, the difference from a second measurement with as many threads as fit. "
             "In a trace, not measured.",
    .advice = "Set intra_op_num_threads to the cores that the process really has, or turn spinning "
              "off. ONNX Runtime does not read cgroup quotas.",
    .check = check,
};

/* A first run, or a load, that is much slower than the runs after it. */
#include "diagnose/rules/context.h"

#include "base/provider.h"
#include "base/version.h"
#include "diagnose/groups.h"

#define LEAST_FACTOR 2.0
#define LEAST_EXCESS_NS (500 * OSC_US)
#define LEAST_BUILD_NS (500 * OSC_MS)

static const char warm_up[] =
    "Run each input shape once before serving, and leave that run out of any timing:\n"
    "session.run(None, inputs)";

/* A session that replays a graph takes no plain run. */
static const char warm_up_replay[] =
    "Make the first run, which captures the graph, before serving, and leave it out of any timing.";

static bool caches_engines(const osc_diagnosis *c)
{
    return c->live && osc_pair_is_on(&c->live->ep_options, "trt_engine_cache_enable");
}

static void advise_engine_cache(osc_diagnosis *c, osc_finding_draft *draft)
{
    static const char *const options[] = {
        "trt_engine_cache_enable=True", "trt_engine_cache_path=cache",
        "trt_timing_cache_enable=True", "trt_timing_cache_path=cache", NULL};
    draft->remedy = osc_setting_remedy("ep-option.trt_engine_cache_enable");
    draft->fix =
        osc_say(c,
                "Keep the engines between sessions, and the timings of their kernels, which "
                "shorten any later build:\n%s",
                osc_say_session(c, "Tensorrt", options));
}

/* From 1.20 ONNX Runtime uses cuDNN's frontend, which runs no search under any option. A trace does
 * not tell its release. */
static bool cudnn_searches(const osc_diagnosis *c)
{
    return c->live && osc_version_compare(c->live->release, "1.20") < 0 &&
           osc_same(osc_pair_value(&c->live->ep_options, "cudnn_conv_algo_search", "EXHAUSTIVE"),
                    "EXHAUSTIVE");
}

/* Where the cause has a better cure than warming up, this also puts that into the draft. */
static const char *likely_cause(osc_diagnosis *c, const osc_step *step, osc_finding_draft *draft)
{
    if (osc_same_provider(step->provider, "TensorRT")) {
        if (!caches_engines(c))
            advise_engine_cache(c, draft);
        return "building an engine";
    }
    if (osc_same_provider(step->provider, "CUDA") && step->kind == OSC_OP_CONV) {
        if (!cudnn_searches(c))
            return "cuDNN starting up and choosing an algorithm";
        draft->remedy = osc_setting_remedy("ep-option.cudnn_conv_algo_search");
        draft->fix = osc_say(
            c,
            "Warm each shape up before serving, or skip cuDNN's search at some risk of a slower "
            "algorithm:\n%s",
            osc_say_session(c, "CUDA", (const char *[]){"cudnn_conv_algo_search=HEURISTIC", NULL}));
        return "cuDNN's search for an algorithm";
    }
    if (osc_same_provider(step->provider, "CUDA"))
        return step->kind == OSC_OP_MATMUL ? "cuBLAS starting up" : "loading CUDA kernels";
    if (osc_same_provider(step->provider, "WebGPU") || osc_same_provider(step->provider, "JS"))
        return "compiling shaders";
    return osc_is_partition(c->timeline, step->place) ? "compiling the partition"
                                                      : "allocating memory and touching it first";
}

/* The step with the most time in the first run that it does not have later, or on the device. */
static const osc_step *largest_spike(const osc_diagnosis *c, const osc_run *first, double *spike_ns)
{
    const osc_timeline *t = c->timeline;
    const osc_step *largest = NULL;
    *spike_ns = 0;
    for (osc_walk walk = osc_walk_nodes(t, first); walk.at < walk.end; walk.at++) {
        uint32_t index = c->steps->step_of_place[t->calls[*walk.at].place];
        if (index == OSC_NONE)
            continue;
        const osc_step *step = &c->steps->steps[index];
        double usual_ns =
            c->steps->cold ? step->cost.device_ns : step->cost.typical_ns / step->cost.calls;
        if ((double)t->calls[*walk.at].self_ns - usual_ns > *spike_ns) {
            *spike_ns = (double)t->calls[*walk.at].self_ns - usual_ns;
            largest = step;
        }
    }
    return largest;
}

static void check_engine_build(osc_diagnosis *c, const osc_session *session)
{
    double init_ns = c->live ? (double)c->live->latency->load_ns : session->init_ns;
    OSC_EACH_STEP (c->steps, step) {
        if (!(init_ns > LEAST_BUILD_NS) || !osc_same_provider(step->provider, "TensorRT"))
            continue;
        osc_finding_draft draft = {
            .inherent = true,
            .message = osc_say(
                c,
                "Creating the session took %s, for a run of %s: TensorRT builds its engines then.",
                osc_show_time(init_ns).text, osc_show_time(c->steps->run_ns).text),
        };
        advise_engine_cache(c, &draft);
        osc_raise(c, &draft);
        return;
    }
}

static void check(osc_diagnosis *c)
{
    const osc_timeline *t = c->timeline;
    size_t r = 0;
    while (r < t->runs.len && !osc_phase_is_of(&t->phases.at[t->runs.at[r].phase], c->label))
        r++;
    if (r == t->runs.len)
        return;
    const osc_run *first = &t->runs.at[r];
    const osc_session *session = &t->trace->sessions.at[osc_trace_session(t->trace, first->event)];
    if (!session->starts_cold)
        return;
    if (!caches_engines(c))
        check_engine_build(c, session);
    /* A prefill is longer than a decode step for reasons of its own. */
    const osc_phase *phase = &t->phases.at[first->phase];
    double first_ns = (double)(c->live ? c->live->latency->first_ns : first->dur_ns);
    double later_ns = c->live ? c->live->latency->run_ns.median : phase->median_ns;
    if (c->live && c->live->mix)
        later_ns = c->live->mix->typical_ns;
    if (!c->steps->cold &&
        !(first_ns > LEAST_FACTOR * later_ns && first_ns > later_ns + LEAST_EXCESS_NS))
        return;
    bool replays = c->live && c->live->replays_graph;
    osc_finding_draft draft = {.inherent = true,
                               .remedy = osc_manual_remedy("warm-up"),
                               .fix = replays ? warm_up_replay : warm_up};
    osc_buf message = {.arena = c->arena};
    double spike_ns,
        device_ns = c->steps->tally.total.device_ns / (double)OSC_MAX(c->steps->tally.runs, 1);
    if (!c->steps->cold)
        osc_buf_printf(&message, "The first run took %s, and later ones %s.",
                       osc_show_time(first_ns).text, osc_show_time(later_ns).text);
    else if (device_ns > 0)
        osc_buf_printf(&message, "There is only a cold run, of %s, and it holds %s of device work.",
                       osc_show_time(first_ns).text, osc_show_time(device_ns).text);
    else
        osc_buf_text(
            &message,
            "There is only a cold run, which includes start-up costs that later runs do not have.");
    const osc_step *step = largest_spike(c, first, &spike_ns);
    if (step && (!c->steps->cold || !step->on_cpu) && spike_ns > first_ns / 10) {
        osc_buf_printf(&message, " The largest spike is %s in %s, probably from %s.",
                       osc_show_time(spike_ns).text,
                       osc_is_partition(t, step->place) ? "a partition" : step->name,
                       likely_cause(c, step, &draft));
        osc_name_once(c, &draft.ops, step->op);
        osc_name_once(c, &draft.nodes, step->name);
    }
    draft.message = osc_buf_string(&message);
    osc_raise(c, &draft);
}

const osc_rule osc_rule_cold_start = {
    .id = "cold-start",
    .summary = "The first run, or the load, is much slower than the runs after it.",
    .evidence = "The first run takes twice as long as the median of its phase, and at least 0.5 ms "
                "longer. The rule is also raised if a trace has only cold runs, or if TensorRT "
                "takes over 0.5 s to load. The finding names the largest delay and its likely "
                "cause: cuBLAS starting up, cuDNN choosing algorithms, an engine being built, "
                "shaders being compiled, or memory being allocated.",
    .stake = "None, since steady runs are not affected. The finding is always info.",
    .advice = "Warm up each shape before serving, and cache TensorRT's engines and timings. When "
              "you profile, record several runs. Before ONNX Runtime 1.20, "
              "cudnn_conv_algo_search=HEURISTIC skips cuDNN's search.",
    .each_model = true,
    .check = check,
};

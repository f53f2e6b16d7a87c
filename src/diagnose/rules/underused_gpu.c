/* A device that mostly waits for the host to launch its next small kernel. */
#include "diagnose/rules/context.h"

#include "os/shell.h"

#define MOST_BUSY_SHARE 0.5
/* Launching a kernel takes the host 5 to 10 us. */
#define SMALL_KERNEL_NS (30 * OSC_US)
/* ONNX Runtime needs about as long again to call the node. */
#define SMALL_NODE_NS (20 * OSC_US)

#define MEASURE_REPLAY "Batch the requests, or measure what a CUDA graph gains:\n"

static const struct {
    const char *remedy, *fix;
} CURES[OSC_CAPTURE_OBSTACLES] = {
    [OSC_BLOCKED_BY_CONTROL_FLOW] = {"remove-control-flow",
                                     "Export each branch, or the body of the loop, as a model of "
                                     "its own, and choose or loop in your program."},
    [OSC_BLOCKED_BY_DATA_SHAPES] =
        {"replace-operators", "End the model before that node, and do the rest in your "
                              "program; or give its result a fixed size, with TopK or a mask."},
    [OSC_BLOCKED_BY_RANDOMNESS] = {"replace-operators",
                                   "Draw the random numbers in your program, and feed them."},
    [OSC_BLOCKED_BY_GROWING_CACHE] = {"export-fused-attention",
                                      "Export it with the model builder of onnxruntime-genai, and "
                                      "measure what replaying the steps "
                                      "gains with `ortscope tune`. A graph needs the cache in one "
                                      "buffer, and GroupQueryAttention "
                                      "outside any If, which `ortscope optimize` cannot give."},
    [OSC_BLOCKED_BY_CPU_NODES] = {"replace-operators",
                                  "Replace that node with operators that CUDA has, or do its work "
                                  "in your program."},
    [OSC_BLOCKED_BY_HOST_INPUT] = {"fold-constants",
                                   "Export the model with that input as a constant."},
    [OSC_BLOCKED_BY_HOST_OUTPUT] = {"replace-operators",
                                    "Drop that output, and compute it in your program."},
    [OSC_BLOCKED_BY_COPIED_SIZES] =
        {"fix-shapes", "Export the model with fixed shapes, so that its sizes are constants."},
    [OSC_BLOCKED_BY_CHANGING_SHAPES] = {"pad-inputs",
                                        "Pad the requests to one shape, or to a few with a session "
                                        "for each, and profile those."},
};

/* What cures the nodes on the CPU has been worked out by `cpu-fallback`. */
static bool borrow_cure(osc_diagnosis *c, osc_finding_draft *draft)
{
    for (size_t i = 0; i < c->findings->len; i++) {
        const osc_finding *other = &c->findings->at[i];
        if (osc_same(other->rule->id, "cpu-fallback") && other->remedy.applies == OSC_APPLIES) {
            draft->remedy = other->remedy;
            draft->fix = other->fix;
            return true;
        }
    }
    return false;
}

static void advise_replay(osc_diagnosis *c, const osc_texts *fixed_dims, osc_finding_draft *draft)
{
    osc_buf fix = {.arena = c->arena};
    osc_buf_printf(
        &fix, "%s the run as a CUDA graph, on inputs and outputs that stay in their places:",
        fixed_dims->len ? "Fix the sizes, so that none has to be copied to the device, and replay"
                        : "Replay");
    for (size_t i = 0; i < fixed_dims->len; i++) {
        const char *pair = fixed_dims->at[i];
        int name_len = (int)strcspn(pair, "=");
        osc_buf_printf(&fix, "\noptions.add_free_dimension_override_by_name(%s, %s)",
                       osc_say_quoted(c, osc_say(c, "%.*s", name_len, pair)), pair + name_len + 1);
    }
    osc_buf_printf(&fix, "\n%s",
                   osc_say_session(c, "CUDA", (const char *[]){"enable_cuda_graph=1", NULL}));
    draft->remedy = osc_setting_remedy("ep-option.enable_cuda_graph");
    draft->fix = osc_buf_string(&fix);
}

/* A decoder's If, be it our guard or an exporter's choice of the first step, goes only with the
 * export that also cures its cache. */
static osc_capture_obstacle obstacle_to_cure(const osc_diagnosis *c)
{
    osc_capture_obstacle first = osc_first_obstacle(c->capture);
    bool is_of_decoder = c->capture->obstacles[OSC_BLOCKED_BY_GROWING_CACHE] != NULL;
    OSC_EACH_STEP (c->steps, step)
        is_of_decoder |= osc_step_is_guarded(step);
    return first == OSC_BLOCKED_BY_CONTROL_FLOW && is_of_decoder ? OSC_BLOCKED_BY_GROWING_CACHE
                                                                 : first;
}

/* For a finding that no successful replay stands behind. */
static void advise(osc_diagnosis *c, osc_finding_draft *draft)
{
    osc_capture_obstacle obstacle = obstacle_to_cure(c);
    draft->remedy = osc_manual_remedy("batch-requests");
    if (obstacle != OSC_CAPTURE_OBSTACLES) {
        draft->message = osc_say(c, "%s No CUDA graph can replay it: %s.", draft->message,
                                 osc_obstacles_text(c->arena, c->capture));
        draft->remedy = osc_manual_remedy(CURES[obstacle].remedy);
        if (obstacle != OSC_BLOCKED_BY_CPU_NODES || !borrow_cure(c, draft))
            draft->fix = CURES[obstacle].fix;
    } else if (!(c->capture->launches > 0)) {
        draft->fix = "Batch the requests, or with fixed shapes replay the run as one graph, as "
                     "WebGPU's option enableGraphCapture does.";
    } else if (!c->live) {
        draft->fix = osc_say(c, MEASURE_REPLAY "ortscope profile %s --ep cuda", osc_say_operand(c));
    } else if (c->live->generates) {
        const char *folder = c->live->folder;
        draft->fix = osc_say(c, MEASURE_REPLAY "ortscope tune %s --new-tokens 32%s",
                             folder ? osc_shell_word(c->arena, folder) : osc_say_operand(c),
                             osc_say_conditions(c, NULL));
    } else {
        draft->fix = "Batch the requests, so that each launch does more work.";
    }
}

static void check_trial(osc_diagnosis *c, const osc_device_trial *trial)
{
    if (!osc_trial_gains(trial))
        return;
    double run_ns = c->live->latency->run_ns.median;
    osc_finding_draft draft = {
        .at_stake_ns = (1 - trial->ratio.value) * run_ns,
        .run_ns = run_ns,
        .message = osc_say(c,
                           "The device waits for the host to launch %s nodes. Replayed as one CUDA "
                           "graph, %s.",
                           osc_show_count(c->capture->launches).text, osc_say_trial(c, trial)),
    };
    const char *changing = c->capture->obstacles[OSC_BLOCKED_BY_CHANGING_SHAPES];
    if (changing) {
        /* The padding would cost a part of the gain, which has not been measured. */
        draft.inherent = true;
        draft.message =
            osc_say(c, "%s That is of the typical request, but a graph has one shape, and %s.",
                    draft.message, changing);
        draft.remedy = osc_manual_remedy(CURES[OSC_BLOCKED_BY_CHANGING_SHAPES].remedy);
        draft.fix = CURES[OSC_BLOCKED_BY_CHANGING_SHAPES].fix;
    } else {
        advise_replay(c, &trial->fixed_dims, &draft);
    }
    osc_raise(c, &draft);
}

static bool is_before_decoding(const osc_diagnosis *c)
{
    return c->live && c->live->generates && c->steps->phase && !osc_same(c->steps->phase, "decode");
}

static double unprofiled_ns(const osc_diagnosis *c)
{
    const osc_tally *tally = &c->steps->tally;
    return c->steps->unprofiled_ns > 0
               ? c->steps->unprofiled_ns
               : c->steps->run_ns - tally->floor_ns * tally->total.calls / (double)tally->runs;
}

static void check_device_events(osc_diagnosis *c)
{
    const osc_tally *tally = &c->steps->tally;
    double runs = (double)tally->runs, kernels = 0;
    for (size_t s = 0; s < c->timeline->trace->subjects.len; s++)
        kernels += tally->kernels[s].calls / runs;
    /* The profiler slows the host, and so idles the device by itself. */
    double busy_ns = tally->total.device_ns / runs, run_ns = unprofiled_ns(c);
    if (kernels < OSC_LEAST_LAUNCHES || busy_ns > kernels * SMALL_KERNEL_NS ||
        busy_ns > MOST_BUSY_SHARE * run_ns || osc_was_raised(c, "shader-recompile", OSC_INFO))
        return;
    const char *kernel_text =
        osc_say(c, "%s kernels of %s on average", osc_show_count(kernels).text,
                osc_show_time(busy_ns / kernels).text);
    osc_finding_draft draft = {
        .at_stake_ns = c->steps->cold ? 0 : (1 - busy_ns / run_ns) * c->steps->run_ns,
        .message = c->steps->cold
                       ? osc_say(c,
                                 "The device ran %s, about what a launch costs, so it probably "
                                 "idles between them. One cold run cannot show how much.",
                                 kernel_text)
                       : osc_say(c,
                                 "The device is busy for %s of a run, in %s, and waits for the "
                                 "host between them.",
                                 osc_show_share(busy_ns / run_ns).text, kernel_text),
    };
    advise(c, &draft);
    osc_raise(c, &draft);
}

static void check_launches(osc_diagnosis *c)
{
    double launches = c->capture->launches, each_ns = unprofiled_ns(c) / launches;
    if (launches < OSC_LEAST_LAUNCHES || !(each_ns < SMALL_NODE_NS))
        return;
    osc_finding_draft draft = {
        .message = osc_say(c,
                           "A run launches %s nodes, and takes %s for each, about what a launch "
                           "costs. So the device probably waits for the host; how long is not "
                           "measured.",
                           osc_show_count(launches).text, osc_show_time(each_ns).text),
    };
    advise(c, &draft);
    osc_raise(c, &draft);
}

static void check(osc_diagnosis *c)
{
    const osc_device_trial *trial = c->live ? &c->live->device_trials[OSC_TRY_CUDA_GRAPH] : NULL;
    if (!c->steps->tally.runs || (c->live && c->live->replays_graph))
        return;
    if (trial && osc_trial_is_measured(trial))
        check_trial(c, trial);
    else if (c->steps->tally.total.device_ns > 0)
        check_device_events(c);
    else if (!is_before_decoding(c))
        check_launches(c);
}

const osc_rule osc_rule_underused_gpu = {
    .id = "underused-gpu",
    .summary = "The GPU idles between many small kernels.",
    .evidence = "A run launches at least 20 kernels, and one of three signs is there. First, a "
                "live run on CUDA is at least 10% shorter when it is replayed as a CUDA graph, "
                "with the same outputs. Second, device events show kernels of at most 30 us on "
                "average, and a device that is busy for less than half of the run. Third, without "
                "either kind of evidence, the run takes under 20 us for each launch, which is only "
                "info. The finding also names whatever prevents a CUDA graph.",
    .stake = "The time that the replay saved, or else the device's idle time. It is not measured "
             "for a single cold run, or if the only evidence is the number of launches.",
    .advice = "Replay the run as a CUDA graph, with IO binding at fixed addresses, or use a larger "
              "batch.",
    .each_phase = true,
    .check = check,
};

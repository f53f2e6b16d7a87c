/* A device that mostly waits for the host to launch its next small kernel. */
#include "diagnose/rules/context.h"

#define MOST_BUSY_SHARE 0.5
/* Launching a kernel takes the host 5 to 10 us. */
#define SMALL_KERNEL_NS (30 * OSC_US)
enum { LEAST_KERNELS = 20 };

static void check(osc_diagnosis *c)
{
    const osc_tally *tally = &c->steps->tally;
    double runs = (double)tally->runs, kernels = 0;
    for (size_t s = 0; s < c->timeline->trace->subjects.len; s++)
        kernels += tally->kernels[s].calls / runs;
    double busy_ns = tally->total.device_ns / runs;
    /* The profiler slows the host, and so idles the device by itself. */
    double run_ns = c->live ? c->live->latency->run_ns.median
                            : c->steps->run_ns - tally->floor_ns * tally->total.calls / runs;
    if (!tally->runs || kernels < LEAST_KERNELS || busy_ns > kernels * SMALL_KERNEL_NS ||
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
        .remedy = osc_manual_remedy("batch-requests"),
        .fix =
            "Batch the requests, or with fixed shapes and IO binding replay the run as one graph:\n"
            "providers=[(\"CUDAExecutionProvider\", {\"enable_cuda_graph\": \"1\"})]  # WebGPU: "
            "enableGraphCapture",
    };
    osc_raise(c, &draft);
}

const osc_rule osc_rule_underused_gpu = {
    .id = "underused-gpu",
    .summary = "The GPU idles between many small kernels.",
    .evidence =
        "Device events show at least 20 kernels a run, of at most 30 us on average, and the device "
        "busy for less than half of the run. Without device events this cannot be seen.",
    .stake = "The idle time. From a single cold run it is not measured.",
    .advice = "Use a larger batch, or graph capture, which removes the cost of each launch.",
    .each_phase = true,
    .check = check,
};

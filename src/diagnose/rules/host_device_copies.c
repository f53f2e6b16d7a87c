/* Copies between the host and the device. */
#include "diagnose/rules/context.h"

#define LEAST_NODE_SHARE 0.05
#define LEAST_DEVICE_SHARE 0.2

static void check_nodes(osc_diagnosis *c)
{
    osc_suspects copies = {0};
    double to_host = 0, bytes = 0;
    bool in_loop = false, has_device_times = c->steps->tally.total.device_ns > 0;
    OSC_EACH_STEP (c->steps, step) {
        if (step->kind != OSC_OP_COPY)
            continue;
        /* A copy to the host also waits for all the work before it, so its time is not its cost. */
        bool waits = osc_same(step->op, "MemcpyToHost");
        osc_suspect(c, &copies, step,
                    !waits                             ? 1
                    : has_device_times && step->ns > 0 ? step->cost.device_ns / step->ns
                                                       : 0);
        to_host += waits ? step->cost.calls : 0;
        in_loop |= waits && step->parent && step->cost.calls > 1;
        bytes += fmax(step->cost.bytes / 2, 0);
    }
    bool dear = copies.ns >= LEAST_NODE_SHARE * c->steps->run_ns;
    if (!copies.steps.len || (!dear && to_host == 0 && !c->log->warned_copies))
        return;
    osc_finding_draft draft = {
        .suspects = &copies,
        .unmeasured = !osc_matters(c, &copies),
        .least = in_loop ? OSC_MEDIUM : OSC_INFO,
        .message =
            osc_say(c, "Each run moves %s, in copies to the device (%s) and back (%s)%s.",
                    bytes > 0 ? osc_show_bytes(bytes).text : "data",
                    osc_show_count(copies.calls - to_host).text, osc_show_count(to_host).text,
                    in_loop       ? ", stalling the device in every turn of a loop"
                    : to_host > 0 ? "; each copy back stalls the device"
                    : dear        ? ""
                                  : "; those are cheap, but rule out a CUDA graph"),
        .remedy = osc_manual_remedy("replace-operators"),
        .fix = "Each copy marks a node or a loop state that is on the CPU. The log names their "
               "tensors:\n"
               "options.log_severity_level = 1",
    };
    osc_raise(c, &draft);
}

static void check_ends(osc_diagnosis *c)
{
    const osc_trace *trace = c->timeline->trace;
    const osc_tally *tally = &c->steps->tally;
    double copy_ns = 0;
    for (size_t s = 0; s < trace->subjects.len; s++) {
        const char *name = osc_trace_text(trace, trace->subjects.at[s].name);
        if (trace->subjects.at[s].owner == OSC_NONE && osc_starts(name, "Memcpy") &&
            strstr(name, "Host"))
            copy_ns += tally->kernels[s].device_ns;
    }
    if (!tally->runs || !(copy_ns > LEAST_DEVICE_SHARE * tally->total.device_ns))
        return;
    osc_finding_draft draft = {
        .at_stake_ns = copy_ns / (double)tally->runs,
        .message = osc_say(c, "Copying the model's inputs and outputs is %s of the device's time.",
                           osc_show_share(copy_ns / tally->total.device_ns).text),
        .remedy = osc_manual_remedy("io-binding"),
        .fix = "Keep them on the device with IO binding:\n"
               "binding = session.io_binding()\n"
               "for name, array in inputs.items():\n"
               "    binding.bind_ortvalue_input(name, "
               "onnxruntime.OrtValue.ortvalue_from_numpy(array, \"cuda\", 0))\n"
               "for output in session.get_outputs():\n"
               "    binding.bind_output(output.name, \"cuda\", 0)\n"
               "session.run_with_iobinding(binding)",
    };
    osc_raise(c, &draft);
}

/* The warning tells neither the copies' sizes nor their direction. */
static void check_log(osc_diagnosis *c)
{
    if (c->steps->count || !c->log->warned_copies)
        return;
    osc_finding_draft draft = {
        .message =
            osc_say(c,
                    "ONNX Runtime warns that it added %s, for nodes that run on the CPU. They "
                    "rule out a CUDA graph, and each copy to the host stalls the device. A "
                    "few small copies to the device are harmless otherwise.",
                    osc_show_many(c->log->warned_copies, "Memcpy node").text),
        .remedy = osc_manual_remedy("replace-operators"),
        .fix = osc_say(
            c, "See which nodes those are, and what they cost:\nortscope profile %s --ep cuda",
            osc_say_operand(c)),
    };
    osc_raise(c, &draft);
}

static void check(osc_diagnosis *c)
{
    check_log(c);
    check_nodes(c);
    check_ends(c);
}

const osc_rule osc_rule_host_device_copies = {
    .id = "host-device-copies",
    .summary = "Tensors are copied between the host and the device in every run.",
    .evidence = "There is a MemcpyToHost node, or Memcpy nodes take 5% of the run, or copying the "
                "model's inputs and outputs takes 20% of the device's time. The rule is also "
                "raised if a log warns that \"Memcpy nodes are added\". A few small copies to the "
                "device are normal, so they are reported only with that warning, and only as info.",
    .stake = "The time of the copies. A MemcpyToHost node's time includes waiting for earlier "
             "work, so only its device event counts. A copy to the host in every iteration of a "
             "loop is at least medium.",
    .advice = "Get the CPU nodes that cause the copies onto the device, and use IO binding for "
              "inputs and outputs.",
    .each_model = true,
    .check = check,
};

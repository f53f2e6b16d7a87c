/* Any operator that is far slower than its work allows, whatever the reason. */
#include "diagnose/rules/context.h"

#define LEAST_SHARE 0.10
#define LEAST_CALL_NS (30 * OSC_US)

/* Healthy kernels were up to 6 times slower than one core's limit (LayerNormalization in 1.24.3);
 * the regressions of 1.27 are 13 times and more. A trace's own plain nodes run from the cache. */
#define SLOWER_THAN_MACHINE 9.0
#define SLOWER_THAN_TRACE 14.0
/* These do no more work than an Add, and took 1.6 times as long when healthy. Where one core reads
 * memory slowly, as on a Skylake Xeon, only the Adds beside them show a loss of 5 times. */
#define AS_CHEAP_AS_ADD "PRelu LeakyRelu Clip"
#define SLOWER_THAN_ADD 5.0
#define LEAST_YARDSTICK_BYTES 131072.0

/* What the trace's own machine was seen to do, from operators other than the one being judged. */
static osc_rates rates_seen(const osc_diagnosis *c, const char *except)
{
    double bytes = 0, bytes_ns = 0, flops = 0, flops_ns = 0;
    OSC_EACH_STEP (c->steps, step) {
        if (!step->on_cpu || !(step->cost.bytes > LEAST_YARDSTICK_BYTES * step->cost.calls) ||
            osc_same(step->op, except))
            continue;
        if (osc_step_is(step, "Add Sub Mul Relu Concat") &&
            osc_step_input(step, 0)->type == OSC_FLOAT32) {
            bytes += step->cost.bytes;
            bytes_ns += step->ns;
        } else if ((step->kind == OSC_OP_MATMUL || step->kind == OSC_OP_CONV) &&
                   step->cost.flops > 8 * step->cost.bytes) {
            flops += step->cost.flops;
            flops_ns += step->ns;
        }
    }
    return (osc_rates){flops_ns > 0 ? flops / flops_ns : NAN,
                       bytes_ns > 0 ? bytes / bytes_ns : NAN};
}

static double least_ns(const osc_step *step, osc_rates rates)
{
    /* Gathering single elements is bound by the latency of memory, which we do not measure. */
    if (osc_starts(step->op, "Gather") && osc_shape_bytes(osc_step_output(step, 0)) <
                                              64 * osc_shape_elements(osc_step_input(step, 1)))
        return NAN;
    /* With no yardstick for arithmetic, only an operator that does little of it can be judged. */
    if (isnan(rates.flops_per_ns) && step->cost.flops <= step->cost.bytes)
        rates.flops_per_ns = INFINITY;
    return osc_work_least_ns(&step->cost, &rates);
}

/* A node that uses the pool has at least two cores. Few kernels scale to many, so more do not
 * count. */
static double cores_of(const osc_diagnosis *c, const osc_step *step)
{
    return c->live && step->site->used_pool && c->live->limits.threads > 1 &&
                   !c->live->fitting_threads
               ? 2
               : 1;
}

static const char *say_fix(osc_diagnosis *c, const osc_remedy *remedy)
{
    const char *compare =
        osc_say(c,
                "Kernels change between releases, so measure an older and a newer one; else spell "
                "the operator with others:\n"
                "ortscope compare %s --vary ort=1.24.3,1.32.0%s",
                osc_say_operand(c), osc_say_conditions(c, "--ort"));
    if (remedy->kind != OSC_REMEDY_REWRITE)
        return compare;
    if (remedy->applies == OSC_DOES_NOT_APPLY)
        return osc_say(c, "%s %s", osc_say_obstacle(c, remedy), compare);
    return osc_say(c, "%s\n%s", compare, osc_say_optimize(c, remedy));
}

static void judge(osc_diagnosis *c, const char *op, bool by_machine)
{
    osc_rates rates = by_machine ? c->live->limits.one_core : rates_seen(c, op);
    double factor = by_machine                       ? SLOWER_THAN_MACHINE
                    : osc_among(op, AS_CHEAP_AS_ADD) ? SLOWER_THAN_ADD
                                                     : SLOWER_THAN_TRACE;
    osc_suspects slow = {0};
    osc_cost work = {0};
    OSC_EACH_STEP (c->steps, step) {
        double allowed_ns = least_ns(step, rates) / (by_machine ? cores_of(c, step) : 1);
        if (!step->on_cpu || !osc_same(step->op, op) || osc_is_explained(c, step) ||
            step->kind == OSC_OP_VIEW || step->kind == OSC_OP_CONTROL ||
            step->kind == OSC_OP_ATTENTION || step->ns < LEAST_CALL_NS * step->cost.calls ||
            !(step->ns > factor * allowed_ns))
            continue;
        osc_suspect(c, &slow, step, 1 - allowed_ns / step->ns);
        osc_cost_add(
            &work,
            &(osc_cost){.self_ns = step->ns, .flops = step->cost.flops, .bytes = step->cost.bytes});
    }
    if (!slow.steps.len || slow.ns < LEAST_SHARE * c->steps->run_ns)
        return;
    const osc_step *slowest = slow.steps.at[0];
    for (size_t i = 1; i < slow.steps.len; i++)
        slowest = slow.steps.at[i]->ns > slowest->ns ? slow.steps.at[i] : slowest;
    bool computes = work.flops / rates.flops_per_ns > work.bytes / rates.bytes_per_ns;
    const char *unit = computes ? "GFLOP/s" : "GB/s";
    osc_remedy remedy = osc_same(op, "PRelu") ? osc_rewrite_remedy(c, "prelu", &slow, NULL)
                                              : osc_setting_remedy("ort");
    osc_finding_draft draft = {
        .suspects = &slow,
        .message = osc_say(
            c, "%s (%s, on %s) reaches %s %s, where %s %s %s.%s", op,
            osc_show_many(slow.steps.len, "node").text,
            osc_shape_text(c->arena, osc_step_input(slowest, 0)),
            osc_show_number((computes ? work.flops : work.bytes) / work.self_ns).text, unit,
            by_machine ? "one core of this machine does" : "other nodes of this trace reach",
            osc_show_number(computes ? rates.flops_per_ns : rates.bytes_per_ns).text, unit,
            c->log->slow_convolutions
                ? " The log says that cuDNN ran a convolution in its fallback mode."
                : ""),
        .remedy = remedy,
        .fix = say_fix(c, &remedy),
    };
    osc_raise(c, &draft);
}

static void check(osc_diagnosis *c)
{
    /* A cold node's time is page faults, and a pre-empted one's is other threads'. */
    bool crowded =
        c->live && (c->live->latency->other_cores > c->live->machine.allowed_cpus - 0.5 ||
                    c->live->latency->concurrency > 1);
    if (c->steps->cold || crowded ||
        osc_was_raised(c, "thread-contention", c->live ? OSC_MEDIUM : OSC_INFO))
        return;
    osc_intern ops = {.arena = c->arena};
    double *op_ns = OSC_NEW(c->arena, double, c->steps->count);
    OSC_EACH_STEP (c->steps, step) {
        uint32_t id = osc_intern_add(&ops, osc_str_of(step->op));
        if (op_ns && id != OSC_NONE)
            op_ns[id] += step->ns;
    }
    for (uint32_t id = 0; op_ns && id < ops.keys.len; id++) {
        const char *op = osc_intern_text(&ops, id);
        if (!(op_ns[id] > 0 && op_ns[id] >= LEAST_SHARE * c->steps->run_ns))
            continue;
        if (c->live)
            judge(c, op, true);
        if (!c->live || osc_among(op, AS_CHEAP_AS_ADD))
            judge(c, op, false);
    }
}

const osc_rule osc_rule_slow_kernel = {
    .id = "slow-kernel",
    .summary = "An operator is far slower than its FLOPs and bytes allow.",
    .evidence =
        "CPU nodes of one operator take 10% of a steady run, at least 30 us a call, and 9 times as "
        "long as one core of this machine needs for their work, or two cores if they use the "
        "thread pool. A trace is judged only against its own other nodes, at 14 times; for PRelu, "
        "LeakyRelu and Clip, live or not, 5 times the plain arithmetic beside them is enough. "
        "Fused attention, operators with unknown costs, and nodes that another rule has explained, "
        "are not judged.",
    .stake = "Their time beyond what the work needs.",
    .advice = "Measure other releases, since this is how a regression looks. Otherwise change the "
              "type or layout, or spell the operator with others.",
    .each_phase = true,
    .check = check,
};

/* Any operator that is far slower than its work allows, with the trait that makes it so. */
#include "diagnose/rules/slow_forms.h"

#include "base/version.h"
#include "runtime/runtimes.h"

#define LEAST_SHARE 0.10
#define LEAST_SHARE_OF_KNOWN_FORM 0.05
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
/* A form that is known to be slow must be this much slower, in case a later release has cured it.
 */
#define SLOWER_IF_KNOWN 6.0

/* Ours reach four times the rate of floats, which is no measure for other nodes. */
static bool multiplies_integers(const osc_step *step)
{
    return osc_starts(step->op, "QuantizedLinear") || osc_starts(step->op, "QuantizedConv");
}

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
                   step->cost.flops > 8 * step->cost.bytes && !multiplies_integers(step)) {
            flops += step->cost.flops;
            flops_ns += step->ns;
        }
    }
    return (osc_rates){flops_ns > 0 ? flops / flops_ns : NAN,
                       bytes_ns > 0 ? bytes / bytes_ns : NAN};
}

static double least_ns(const osc_step *step, osc_rates rates)
{
    if (osc_step_gathers_elements(step))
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

/* ---- Remedies ---- */

/* The release in use against the newest that we know, or else against one from before the
 * regressions of 1.27. */
static const char *say_other_release(osc_diagnosis *c)
{
    const char *own = c->live ? c->live->release : NULL;
    bool is_old = own && !osc_version_at_least(own, OSC_PINNED_RELEASE);
    return osc_say(c,
                   "Kernels change between releases, so measure another:\nortscope compare %s "
                   "--vary ort=%s,%s%s",
                   osc_say_operand(c), own ? own : OSC_PINNED_RELEASE,
                   is_old ? OSC_PINNED_RELEASE : "1.24.3", osc_say_conditions(c, "--ort"));
}

/* A rewrite that takes the node in with its neighbours cures it too. */
static osc_remedy rewrite_for(osc_diagnosis *c, const osc_slow_form *form, const osc_suspects *slow,
                              const osc_step *slowest)
{
    osc_remedy first = osc_rewrite_remedy(c, form->rewrites[0], slow, NULL);
    if (first.applies != OSC_DOES_NOT_APPLY)
        return first;
    const char *other = osc_matcher_rewrite_of(c->matcher, slowest->place);
    if (!other && !(other = form->rewrites[1]))
        return first;
    osc_remedy second = osc_rewrite_remedy(c, other, slow, NULL);
    return second.applies == OSC_DOES_NOT_APPLY ? first : second;
}

/* Without the arena, each large output is mapped anew and faults in its pages. */
static bool waits_for_pages(const osc_diagnosis *c, const osc_step *step)
{
    return c->live && c->live->without_arena &&
           osc_shape_bytes(osc_step_output(step, 0)) >= LEAST_YARDSTICK_BYTES;
}

/* Fills the remedy and the fix, and gives the cause as a sentence. */
static const char *explain(osc_diagnosis *c, const osc_step *slowest, osc_finding_draft *draft)
{
    const osc_slow_form *form = osc_slow_form_of(c, slowest);
    if (waits_for_pages(c, slowest) && !(form && form->is_always_slow)) {
        draft->remedy = osc_setting_remedy("arena");
        draft->fix = osc_say(c,
                             "Leave the arena on, unless you need the memory back:\nortscope "
                             "compare %s --vary arena=off,on%s",
                             osc_say_operand(c), osc_say_conditions(c, "--arena"));
        return "With --arena off, every run gets fresh pages from the system for its outputs.";
    }
    if (!form) {
        draft->remedy = osc_setting_remedy("ort");
        draft->fix = say_other_release(c);
        return "It has no trait that is known to be slow, which is how a regression looks.";
    }
    draft->remedy = form->rewrites[0] ? rewrite_for(c, form, draft->suspects, slowest)
                                      : osc_manual_remedy(form->manual);
    draft->fix = form->rewrites[0]
                     ? osc_say_rewrite_fix(c, &draft->remedy, "Rewrite it, and measure the gain",
                                           form->by_hand)
                     : form->by_hand;
    return form->trait;
}

/* ---- Judging ---- */

static const char *say_rate(osc_diagnosis *c, const osc_cost *work, osc_rates rates,
                            bool by_machine)
{
    bool computes = work->flops / rates.flops_per_ns > work->bytes / rates.bytes_per_ns;
    const char *unit = computes ? "GFLOP/s" : "GB/s";
    double reached = (computes ? work->flops : work->bytes) / work->self_ns;
    double limit = computes ? rates.flops_per_ns : rates.bytes_per_ns;
    if (!(reached < limit))
        return osc_say(c, "takes %s of the run",
                       osc_show_share(fmin(work->self_ns / c->steps->run_ns, 1)).text);
    return osc_say(c, "reaches %s %s, where %s %s %s", osc_show_number(reached).text, unit,
                   by_machine ? "one core of this machine does" : "other nodes of this trace reach",
                   osc_show_number(limit).text, unit);
}

static bool can_be_judged(const osc_diagnosis *c, const osc_step *step)
{
    /* A device's run is so short that one pause in a node that computes sizes is much of it. */
    bool works = c->steps->has_device ? osc_step_is_cpu_work(step) : step->on_cpu;
    return works && !osc_is_explained(c, step) && step->kind != OSC_OP_VIEW &&
           step->kind != OSC_OP_CONTROL && step->kind != OSC_OP_ATTENTION &&
           !osc_starts(step->op, "Elementwise_");
}

static void judge(osc_diagnosis *c, const char *op, bool by_machine)
{
    osc_rates rates = by_machine ? c->live->limits.one_core : rates_seen(c, op);
    double factor = by_machine                       ? SLOWER_THAN_MACHINE
                    : osc_among(op, AS_CHEAP_AS_ADD) ? SLOWER_THAN_ADD
                                                     : SLOWER_THAN_TRACE;
    osc_suspects slow = {0};
    osc_cost work = {0};
    const osc_step *slowest = NULL;
    double least_share = LEAST_SHARE;
    OSC_EACH_STEP (c->steps, step) {
        if (!osc_same(step->op, op) || !can_be_judged(c, step) || step->ns < LEAST_CALL_NS)
            continue;
        double allowed_ns = least_ns(step, rates) / (by_machine ? cores_of(c, step) : 1);
        const osc_slow_form *form = osc_slow_form_of(c, step);
        bool is_known = form && form->is_always_slow && !(step->ns < SLOWER_IF_KNOWN * allowed_ns);
        if (!is_known &&
            (step->ns < LEAST_CALL_NS * step->cost.calls || !(step->ns > factor * allowed_ns)))
            continue;
        osc_suspect(c, &slow, step, isnan(allowed_ns) ? 1 : 1 - allowed_ns / step->ns);
        osc_cost_add(
            &work,
            &(osc_cost){.self_ns = step->ns, .flops = step->cost.flops, .bytes = step->cost.bytes});
        slowest = !slowest || step->ns > slowest->ns ? step : slowest;
        least_share = form && form->rewrites[0] ? LEAST_SHARE_OF_KNOWN_FORM : least_share;
    }
    if (!slowest || slow.ns < least_share * c->steps->run_ns)
        return;
    osc_finding_draft draft = {.suspects = &slow};
    const char *cause = explain(c, slowest, &draft);
    const char *input =
        slowest->in.len
            ? osc_say(c, ", on %s", osc_shape_text(c->arena, osc_step_input(slowest, 0)))
            : "";
    draft.message = osc_say(c, "%s (%s%s) %s. %s", op, osc_show_many(slow.steps.len, "node").text,
                            input, say_rate(c, &work, rates, by_machine), cause);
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
        if (!(op_ns[id] > 0 && op_ns[id] >= LEAST_SHARE_OF_KNOWN_FORM * c->steps->run_ns))
            continue;
        if (c->live)
            judge(c, op, true);
        if (!c->live || osc_among(op, AS_CHEAP_AS_ADD))
            judge(c, op, false);
    }
}

const osc_rule osc_rule_slow_kernel = {
    .id = "slow-kernel",
    .summary = "An operator takes far longer than its arithmetic and its data explain.",
    .evidence =
        "The CPU nodes of one operator take 10% of a steady run, and at least 30 us a call. In a "
        "live run, they also take 9 times as long as one core of this machine needs for that work, "
        "or two cores if they use the thread pool. In a trace, they take 14 times as long as the "
        "rates of its other nodes suggest. For PRelu, LeakyRelu and Clip, it is enough to be 5 "
        "times slower than the plain arithmetic nodes beside them. Some forms are always slow, "
        "such as ZipMap or a MatMul of integers. Those need no comparison, and need only 5% of the "
        "run if a rewrite for them is known. The rule skips fused attention, and nodes that "
        "another rule has explained.",
    .stake = "Their time beyond what the work needs.",
    .advice = "Follow the finding, which says what makes the node slow. The remedy may be a "
              "rewrite of `ortscope optimize`, another type, layout or operator in the export, or "
              "turning the arena on. If the finding names no cause, measure another release.",
    .each_phase = true,
    .check = check,
};

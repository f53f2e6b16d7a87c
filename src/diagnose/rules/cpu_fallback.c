/* Real work that a device provider leaves to the CPU. */
#include "diagnose/rules/context.h"

#include "base/provider.h"
#include "diagnose/groups.h"

#define LEAST_EDGE_SHARE 0.05

static const char *say_fix(osc_diagnosis *c)
{
    return osc_say(c,
                   "Export it with another opset or type, or replace it with operators that "
                   "the provider has. A newer ONNX Runtime may have the kernel:\n"
                   "ortscope profile %s%s --ort NEWER_RELEASE",
                   osc_say_operand(c), c->live ? osc_say_conditions(c, "--ort") : " --ep PROVIDER");
}

#define DYNAMIC_OPS                                                                  \
    "DynamicQuantizeLinear DynamicQuantizeMatMul DynamicQuantizeLSTM MatMulInteger " \
    "MatMulIntegerToFloat ConvInteger"

static bool has_op(const osc_suspects *suspects, const char *ops)
{
    for (size_t i = 0; i < suspects->steps.len; i++)
        if (osc_step_is(suspects->steps.at[i], ops))
            return true;
    return false;
}

static void advise_on_dynamic_quantization(osc_diagnosis *c, osc_finding_draft *draft)
{
    bool has_convs = has_op(draft->suspects, "ConvInteger");
    osc_remedy remedy = osc_rewrite_remedy(c, has_convs ? "float-conv" : "float-matmul",
                                           draft->suspects, DYNAMIC_OPS);
    const char *flags = osc_say(c, "%s%s%s", has_convs ? " --allow float-conv" : "",
                                osc_say_quality_flags(c, false), c->live ? "" : " --ep PROVIDER");
    draft->message = osc_say(c, "%s Dynamic quantization made those nodes, and it suits only CPUs.",
                             draft->message);
    draft->remedy = remedy;
    draft->fix =
        remedy.applies == OSC_DOES_NOT_APPLY
            ? osc_say(c, "Run the float model on the device. %s", osc_say_obstacle(c, &remedy))
            : osc_say(c,
                      "Run the float model on the device, or turn this one back into floats:\n%s",
                      osc_say_optimize_with(c, flags));
}

/* CUDA has these only for 16-bit floats. */
static bool lacks_only_fp16(const osc_diagnosis *c, const osc_suspects *suspects)
{
    bool has_attention = false;
    for (size_t i = 0; i < suspects->steps.len; i++)
        has_attention |= osc_step_is(suspects->steps.at[i], "GroupQueryAttention") &&
                         osc_step_input(suspects->steps.at[i], 0)->type == OSC_FLOAT32;
    return has_attention && c->capture->launches > 0;
}

static void advise_respelling(osc_diagnosis *c, osc_finding_draft *draft)
{
    osc_prefer_rewrite(c, "older-opset", "Go back to an opset for which CUDA has them", draft);
    osc_prefer_rewrite(c, "stay-on-device", "Spell them with operators that CUDA has", draft);
    if (!c->live && draft->remedy.applies == OSC_APPLIES)
        draft->fix = osc_say(c, "%s --ep cuda", draft->fix);
}

/* The draft must have its suspects and its message. */
static void advise(osc_diagnosis *c, osc_finding_draft *draft)
{
    draft->remedy = osc_manual_remedy("replace-operators");
    draft->fix = say_fix(c);
    osc_prefer_rewrite(c, "stft-as-conv", "Compute it as a convolution", draft);
    if (has_op(draft->suspects, DYNAMIC_OPS))
        advise_on_dynamic_quantization(c, draft);
    else if (lacks_only_fp16(c, draft->suspects))
        osc_advise_fp16(c, "CUDA has GroupQueryAttention only in 16 bits, so convert the model",
                        draft);
    else
        advise_respelling(c, draft);
}

static const char *logged_reason(osc_diagnosis *c, const char *node, const char *op)
{
    for (size_t i = 0; i < c->log->refusals.len; i++) {
        const osc_log_entry *refusal = &c->log->refusals.at[i];
        if (*refusal->node ? osc_same(refusal->node, node) : osc_same(refusal->op, op))
            return osc_say(c, " For %s, the log says that %s.", op, refusal->detail);
    }
    return c->log->file ? "" : " A verbose log, passed beside the trace, would say why.";
}

/* A control-flow node is always the CPU's, even when its body is not. */
/* A compiled partition copies its results back by itself, with no node to show for it. */
static bool brings_back(const osc_diagnosis *c, const osc_step *step)
{
    return osc_same(step->op, "MemcpyToHost") ||
           (!step->on_cpu && osc_is_partition(c->timeline, step->place));
}

static void check_trace(osc_diagnosis *c)
{
    const osc_step *last_on_device = NULL;
    OSC_EACH_STEP (c->steps, step)
        if (!step->on_cpu && !osc_same(step->op, "MemcpyToHost"))
            last_on_device = step;
    osc_suspects between = {0}, at_edges = {0};
    bool *from_device = OSC_NEW(c->arena, bool, c->steps->count);
    double copy_ns = 0;
    size_t trips = 0;
    OSC_EACH_STEP (c->steps, step) {
        if (!from_device)
            return;
        bool direct = false, *tainted = &from_device[step - c->steps->steps];
        for (uint32_t i = 0; step->on_cpu && i < step->in.len; i++) {
            direct |= step->from[i] && brings_back(c, step->from[i]);
            *tainted |= direct || (step->from[i] && from_device[step->from[i] - c->steps->steps]);
        }
        *tainted &= !osc_step_is(step, "Shape Size");
        if (osc_step_is_cpu_work(step)) {
            osc_suspect(c, *tainted && step < last_on_device ? &between : &at_edges, step, 1);
            trips += direct && step < last_on_device;
        } else if (osc_same(step->op, "MemcpyFromHost") && step->in.len && step->from[0] &&
                   from_device[step->from[0] - c->steps->steps]) {
            copy_ns += step->ns;
        }
    }
    /* The first and last layers of a quantized model have the same cure as the others. */
    for (size_t i = 0; between.steps.len && i < at_edges.steps.len; i++)
        if (osc_step_is(at_edges.steps.at[i], DYNAMIC_OPS))
            osc_suspect(c, &between, at_edges.steps.at[i], 1);
    if (between.steps.len) {
        const osc_step *first = between.steps.at[0];
        double known_ns = between.ns + copy_ns;
        osc_finding_draft draft = {
            .suspects = &between,
            /* The dear part is the wait for the device, which no node's time shows apart. */
            .unmeasured = true,
            .at_stake_ns = known_ns >= LEAST_EDGE_SHARE * c->steps->run_ns ? known_ns : 0,
            .least = OSC_MEDIUM,
            .message =
                osc_say(c,
                        "The CPU runs %s (%s, such as %s) between device nodes. That stalls the "
                        "device for %s in every run.%s",
                        osc_say_ops(c, &between), osc_show_many(between.steps.len, "node").text,
                        first->name, osc_show_many(OSC_MAX(trips, 1), "round trip").text,
                        logged_reason(c, first->name, first->op)),
        };
        advise(c, &draft);
        osc_raise(c, &draft);
    } else if (at_edges.steps.len && at_edges.ns >= LEAST_EDGE_SHARE * c->steps->run_ns) {
        const osc_step *first = at_edges.steps.at[0];
        osc_finding_draft draft = {
            .suspects = &at_edges,
            .message =
                osc_say(c, "The CPU runs %s (%s), before or after the device's part.%s",
                        osc_say_ops(c, &at_edges), osc_show_many(at_edges.steps.len, "node").text,
                        logged_reason(c, first->name, first->op)),
        };
        advise(c, &draft);
        osc_raise(c, &draft);
    }
}

/* A log has no shapes, so shape arithmetic is told by its operators. */
static void check_log(osc_diagnosis *c)
{
    const osc_log *log = c->log;
    size_t partitions = osc_logged_partitions(log);
    if (!(log->copies_to_host && log->copies_from_host) && partitions < 2)
        return;
    osc_finding_draft draft = {
        .least = OSC_MEDIUM, .remedy = osc_manual_remedy("replace-operators"), .fix = say_fix(c)};
    const osc_log_entries *on_cpu = log->placements.len ? &log->placements : &log->refusals;
    for (size_t i = 0; i < on_cpu->len; i++) {
        const osc_log_entry *node = &on_cpu->at[i];
        if ((log->placements.len && !osc_same_provider(node->detail, "CPU")) ||
            osc_among(node->op, "Shape Size Gather Concat Unsqueeze Squeeze Reshape Slice Cast "
                                "Range Add Sub Mul Div Equal Where ConstantOfShape If Loop Scan") ||
            !*node->op)
            continue;
        osc_name_once(c, &draft.ops, node->op);
        OSC_PUSH(c->arena, draft.nodes, node->node);
    }
    if (!draft.ops.len || !draft.nodes.len)
        return;
    draft.message =
        osc_say(c,
                "The log places %s (%s) on the CPU, with data going there from the device and back "
                "in every run.%s",
                osc_say_list(c, &draft.ops), osc_show_many(draft.nodes.len, "node").text,
                logged_reason(c, draft.nodes.at[0], draft.ops.at[0]));
    osc_raise(c, &draft);
}

static void check(osc_diagnosis *c)
{
    if (c->steps->has_device)
        check_trace(c);
    else if (!c->steps->count)
        check_log(c);
}

const osc_rule osc_rule_cpu_fallback = {
    .id = "cpu-fallback",
    .summary = "An operator runs on the CPU because the device provider did not take it.",
    .evidence =
        "A node on the CPU reads a result of the device, and more device work follows it. That is "
        "a round trip. The rule is also raised if CPU nodes at the start or the end take 5% of the "
        "run. Shape arithmetic and control-flow nodes are on the CPU by design, and never count. A "
        "log adds the reason for the fallback, and is enough evidence by itself.",
    .stake =
        "The time of the CPU nodes and of the copies back, if that is 5% of the run or more. The "
        "wait that a round trip causes cannot be measured, so its severity is at least medium.",
    .advice = "Export the operator with an opset and type that the provider supports, replace it, "
              "or update ONNX Runtime. `ortscope optimize` replaces some such nodes with supported "
              "ones, and turns a dynamically quantized model back into floats.",
    .each_model = true,
    .check = check,
};

/* Patterns for which ortscope has a fused kernel. */
#include "diagnose/rules/context.h"

#include "base/provider.h"

/* From the speed-ups in docs/benchmarks.md. */
#define GATE_PART_SAVED 0.45
#define SAMPLING_PART_SAVED 0.85

#define ACTIVATIONS "QuickGelu Gelu FastGelu Swish Sigmoid Relu"
#define RESHAPES "Reshape Unsqueeze Cast"

static bool can_use_our_kernels(const osc_diagnosis *c, const osc_step *step)
{
    return step->on_cpu ||
           (c->live && c->live->can_load_cuda_kernels && osc_same_provider(step->provider, "CUDA"));
}

static bool is_gated(const osc_step *mul)
{
    double elements = osc_shape_elements(osc_step_output(mul, 0));
    osc_dtype type = osc_step_output(mul, 0)->type;
    return osc_step_is(mul, "Mul") && mul->in.len == 2 && !(mul->site->parameter_bytes > 0) &&
           (type == OSC_FLOAT32 || type == OSC_FLOAT16) &&
           osc_shape_elements(&mul->in.at[0]) == elements &&
           osc_shape_elements(&mul->in.at[1]) == elements;
}

/* The Sigmoid of x * Sigmoid(x), which is one activation and no gate; or NULL. */
static const osc_step *sigmoid_of_silu(const osc_step *mul)
{
    for (uint32_t i = 0; osc_step_is(mul, "Mul") && i < 2; i++) {
        const osc_step *sigmoid = osc_step_before(mul, i, "Cast");
        const osc_step *other = osc_step_before(mul, !i, "Cast");
        if (osc_step_is(sigmoid, "Sigmoid") && !osc_step_is(other, "Split") &&
            (other == sigmoid || other == osc_step_before(sigmoid, 0, "Cast")))
            return sigmoid;
    }
    return NULL;
}

static void add_gate(osc_diagnosis *c, osc_suspects *saved, const osc_step *mul)
{
    for (uint32_t i = 0; i < 2 && !sigmoid_of_silu(mul); i++) {
        const osc_step *last = osc_step_before(mul, i, "Cast"), *sigmoid = sigmoid_of_silu(last);
        const osc_step *activation = sigmoid ? sigmoid : last;
        if (!osc_step_is(activation, ACTIVATIONS))
            continue;
        osc_suspect(c, saved, last, GATE_PART_SAVED);
        osc_suspect(c, saved, activation, GATE_PART_SAVED);
        osc_suspect(c, saved, mul, GATE_PART_SAVED);
        const osc_step *halves[] = {osc_step_before(activation, 0, "Cast"),
                                    osc_step_before(mul, !i, "Cast")};
        for (size_t h = 0; h < 2 && osc_step_is(halves[0], "Split Slice") &&
                           osc_step_is(halves[1], "Split Slice");
             h++)
            osc_suspect(c, saved, halves[h], 1);
        return;
    }
}

/* The points lie along the last axis. */
static bool sums_points(const osc_step *sum)
{
    return osc_step_is(sum, "ReduceSum") && sum->in.len &&
           osc_shape_elements(osc_step_output(sum, 0)) *
                   (double)osc_shape_dim(&sum->in.at[0], -1) ==
               osc_shape_elements(&sum->in.at[0]);
}

static void add_sampling(osc_diagnosis *c, osc_suspects *saved, const osc_step *sample)
{
    const osc_step *stack = osc_step_after(sample, RESHAPES);
    const osc_step *weighted =
        osc_step_is(stack, "Concat") ? osc_step_after(stack, RESHAPES) : stack;
    const osc_step *sum = osc_step_is(weighted, "Mul") ? osc_step_after(weighted, RESHAPES) : NULL;
    const osc_step *parts[] = {sample, stack, weighted, sum};
    for (size_t i = 0; sums_points(sum) && i < OSC_COUNT_OF(parts); i++)
        osc_suspect(c, saved, parts[i], SAMPLING_PART_SAVED);
}

typedef struct {
    const char *rewrite, *what;
    const char *op; /* that every match has */
} fusion;

static const fusion SAMPLING = {.rewrite = "deformable-attention",
                                .what = "multi-scale deformable attention",
                                .op = "GridSample"};
static const fusion GATE = {
    .rewrite = "gated-activation", .what = "a gated activation", .op = "Mul"};

static void raise_for(osc_diagnosis *c, const osc_suspects *saved, const fusion *kind)
{
    if (!saved->steps.len || !osc_matters(c, saved))
        return;
    osc_remedy remedy = osc_rewrite_remedy(c, kind->rewrite, saved, kind->op);
    /* What the kernels save on a GPU is known only once `optimize` has timed them there. */
    bool is_on_gpu = !saved->steps.at[0]->on_cpu;
    if (is_on_gpu && remedy.applies == OSC_DOES_NOT_APPLY)
        return;
    osc_finding_draft draft = {
        .suspects = saved,
        .unmeasured = is_on_gpu,
        .inherent = remedy.applies == OSC_DOES_NOT_APPLY,
        .message = osc_say(
            c, "%s (%s) spell out %s, which one fused operator computes in a single pass. %s",
            osc_say_ops(c, saved), osc_show_many(saved->steps.len, "node").text, kind->what,
            is_on_gpu ? "The gain is not measured." : "The time at stake is an estimate."),
        .remedy = remedy,
        .fix = osc_say_rewrite_fix(c, &remedy, "Fuse them, and measure the gain",
                                   "They can be fused only by hand, with a custom operator."),
    };
    osc_raise(c, &draft);
}

/* ---- What the rewrites themselves find ---- */

/* Small nodes that a rewrite takes into a larger one, with the part of their time that it saves. */
static const struct {
    const char *rewrites, *what;
    double saved;
} ABSORBED[] = {
    {"fold-scales", "scale and shift the channels around convolutions, which their weights can do",
     0.9},
    {"fused-conv",
     "are the activations, residuals and norms around convolutions, each a pass over memory of its "
     "own",
     0.6},
    {"compact-activations", "spell out activations in a way that ONNX Runtime does not fuse", 0.5},
    {"fused-linear narrow-weights",
     "are the biases and activations of products, each a pass over memory of its own", 0.6},
    {"fused-norm compact-norms",
     "make up layer norms and their residuals, which take one pass over memory when fused", 0.5},
    {"fused-elementwise",
     "form chains of elementwise work, which take one pass over memory when fused", 0.5},
};

#define LEAST_SHARE_SAVED 0.05

/* A node that is slow by itself is left to slow-kernel, which says why. */
static bool is_small_work(const osc_diagnosis *c, const osc_step *step)
{
    bool is_small =
        step->on_cpu && (step->kind == OSC_OP_ELEMENTWISE || step->kind == OSC_OP_REDUCE) &&
        !osc_is_explained(c, step) && !osc_step_is(step, "PRelu Softplus Mish AveragePool");
    return is_small && step->ns > 20 * OSC_US * step->cost.calls;
}

static void check_absorbed(osc_diagnosis *c)
{
    double small_ns = 0;
    OSC_EACH_STEP (c->steps, step)
        small_ns += is_small_work(c, step) ? step->ns : 0;
    if (c->steps->cold || small_ns < LEAST_SHARE_SAVED * c->steps->run_ns)
        return;
    for (size_t i = 0; i < OSC_COUNT_OF(ABSORBED); i++) {
        osc_suspects saved = {0};
        const char *name = NULL;
        OSC_EACH_STEP (c->steps, step) {
            const char *rewrite =
                is_small_work(c, step) ? osc_matcher_rewrite_of(c->matcher, step->place) : NULL;
            if (rewrite && osc_among(rewrite, ABSORBED[i].rewrites)) {
                osc_suspect(c, &saved, step, ABSORBED[i].saved);
                name = rewrite;
            }
        }
        if (saved.steps.len < 2 || saved.ns < LEAST_SHARE_SAVED * c->steps->run_ns)
            continue;
        osc_finding_draft draft = {
            .suspects = &saved,
            .message =
                osc_say(c, "%s (%s) %s. The time at stake is an estimate.", osc_say_ops(c, &saved),
                        osc_show_many(saved.steps.len, "node").text, ABSORBED[i].what),
            .remedy = osc_rewrite_remedy(c, name, &saved, NULL),
        };
        draft.fix = osc_say_rewrite_fix(c, &draft.remedy, "Fuse them, and measure the gain", "");
        osc_raise(c, &draft);
    }
}

static void check(osc_diagnosis *c)
{
    osc_suspects gates = {0}, sampling = {0};
    OSC_EACH_STEP (c->steps, step) {
        if (!can_use_our_kernels(c, step))
            continue;
        if (is_gated(step))
            add_gate(c, &gates, step);
        else if (osc_step_is(step, "GridSample"))
            add_sampling(c, &sampling, step);
    }
    raise_for(c, &sampling, &SAMPLING);
    raise_for(c, &gates, &GATE);
    check_absorbed(c);
}

const osc_rule osc_rule_fusion_available = {
    .id = "fusion-available",
    .summary = "Several nodes do what one of ortscope's fused operators does faster.",
    .evidence = "The result of an activation is multiplied by another tensor of its size, or the "
                "results of GridSample are weighted and summed. The rule looks for these on the "
                "CPU, and in a live run on CUDA that has ortscope's operators. If the rewrite does "
                "not apply to the model, the finding is only info. Given the model, the rule also "
                "finds elementwise nodes and normalizations that a rewrite would merge into a "
                "larger node, if that saves 5% of the run.",
    .stake = "The part of those nodes' time that the fused kernel saves in ortscope's benchmarks. "
             "On CUDA none is claimed.",
    .advice = "Run `ortscope optimize`, which keeps the fusion only if it is faster here.",
    .each_phase = true,
    .check = check,
};

/* Work on weights that is done again in every run. */
#include "diagnose/rules/context.h"

#include "diagnose/groups.h"

/* Packing a weight costs about as much as multiplying 5 rows by it: with 4 rows, the MatMuls of a
 * 512-wide stack took 209 us unpacked and 89 us prepacked. */
#define ROWS_AS_DEAR_AS_PACKING 5.0

/* The name of the listed weight that this input of a node is, or is converted from; or NULL. */
static const char *listed_weight(const osc_model *model, const osc_node *node, uint32_t input)
{
    uint32_t value = osc_node_input(node, input);
    const osc_node *producer = osc_value_producer(model, value);
    if (producer && osc_among(producer->op, "Transpose Reshape Cast"))
        value = osc_node_input(producer, 0);
    bool is_listed = value != OSC_NONE && model->values.at[value].is_input &&
                     model->values.at[value].weight != OSC_NONE &&
                     model->ir_version >= OSC_FIRST_IR_WITH_OVERRIDES;
    return is_listed ? model->values.at[value].name : NULL;
}

/* Whether an input is a weight that ORT must treat as variable. Without the model, the sign is a
 * matrix or a filter that no node makes and that the trace does not count as a parameter. */
static bool takes_loose_weight(const osc_diagnosis *c, const osc_step *step, uint32_t input)
{
    const osc_shape *shape = osc_step_input(step, input);
    const osc_model *model;
    const osc_node *node = osc_join_node(&c->facts->join, step->place, &model);
    if (node)
        return listed_weight(model, node, input) != NULL;
    const osc_step *user = input ? step : step->next;
    bool weight_like =
        user && (user->kind == OSC_OP_CONV ? shape->rank >= 3
                                           : user->kind == OSC_OP_MATMUL && shape->rank == 2);
    bool made = input < step->in.len && step->from[input] &&
                !(osc_same(step->op, "Transpose") && osc_same(step->from[input]->op, "Transpose"));
    return !c->facts->source && weight_like && !made && step->site->parameter_bytes == 0 &&
           (input || (user->in.len > 1 && user->from[1] == step));
}

static osc_remedy remedy_for_loose_weights(osc_diagnosis *c, const osc_suspects *loose)
{
    osc_rewrite_targets targets = {0};
    for (size_t i = 0; i < loose->steps.len; i++) {
        const osc_step *step = loose->steps.at[i];
        const osc_model *model;
        const osc_node *node = osc_join_node(&c->facts->join, step->place, &model);
        const char *weight =
            node ? listed_weight(model, node, osc_step_is(step, "Transpose") ? 0 : 1) : NULL;
        if (weight)
            OSC_PUSH(c->arena, targets.inputs, weight);
    }
    return osc_matcher_judge(c->matcher, "listed-weights", &targets);
}

static void check_loose_weights(osc_diagnosis *c)
{
    osc_suspects loose = {0};
    OSC_EACH_STEP (c->steps, step) {
        const osc_shape *result = osc_step_output(step, 0);
        double rows = osc_shape_elements(result) /
                      (double)osc_shape_dim(result, step->kind == OSC_OP_CONV ? 1 : -1);
        bool unfolded = c->facts->source && osc_same(step->op, "BatchNormalization") &&
                        takes_loose_weight(c, step, 1);
        if (unfolded || (osc_same(step->op, "Transpose") && takes_loose_weight(c, step, 0)))
            osc_suspect(c, &loose, step, 1);
        else if ((step->kind == OSC_OP_MATMUL || step->kind == OSC_OP_CONV) && step->on_cpu &&
                 rows > 0 && takes_loose_weight(c, step, 1))
            osc_suspect(c, &loose, step,
                        ROWS_AS_DEAR_AS_PACKING / (ROWS_AS_DEAR_AS_PACKING + rows));
    }
    /* Such matrices may well be data, unless each works on the result of the last, as layers do. */
    size_t layers = 0;
    for (size_t i = 0; i < loose.steps.len; i++)
        layers += loose.steps.at[i]->in.len > 1 && loose.steps.at[i]->from[0];
    if (!osc_matters(c, &loose) || (!c->facts->source && layers < 2))
        return;
    osc_remedy remedy = remedy_for_loose_weights(c, &loose);
    osc_finding_draft draft = {
        .suspects = &loose,
        .message = osc_say(c,
                           "The weights of %s (%s) %s graph inputs, so ONNX Runtime cannot fold or "
                           "prepack them, and prepares them again in every run.",
                           osc_say_ops(c, &loose), osc_show_many(loose.steps.len, "node").text,
                           c->facts->source ? "are listed as" : "seem to be"),
        .remedy = remedy,
        .fix = osc_say_rewrite_fix(
            c, &remedy,
            "Export with keep_initializers_as_inputs=False, or drop them from the inputs",
            "Unless you feed them, export with keep_initializers_as_inputs=False."),
    };
    osc_raise(c, &draft);
}

static bool reads_only_weights(const osc_diagnosis *c, const osc_step *step)
{
    return step->site->activation_bytes == 0 && step->site->parameter_bytes > 0 &&
           step->kind != OSC_OP_CONTROL && step->kind != OSC_OP_VIEW &&
           osc_shape_elements(osc_step_output(step, 0)) > 0 &&
           !osc_mentions(step->op, "Random Multinomial Bernoulli") &&
           !osc_is_partition(c->timeline, step->place);
}

/* A rewrite folds DequantizeLinear and nothing else, so those nodes get a finding of their own. */
static void check_unfolded(osc_diagnosis *c, bool dequantizing)
{
    /* The Casts that ORT adds to a float16 model go with that finding's remedy. */
    bool casts_are_explained = osc_was_raised(c, "fp16-on-cpu", OSC_INFO);
    osc_suspects fixed = {0};
    OSC_EACH_STEP (c->steps, step)
        if (osc_step_is(step, "DequantizeLinear") == dequantizing && reads_only_weights(c, step) &&
            !(casts_are_explained && osc_step_is(step, "Cast")))
            osc_suspect(c, &fixed, step, 1);
    if (!osc_matters(c, &fixed))
        return;
    osc_finding_draft draft = {
        .suspects = &fixed,
        .message = osc_say(
            c, "The inputs of %s (%s) are all weights, so every run computes the same result.",
            osc_say_ops(c, &fixed), osc_show_many(fixed.steps.len, "node").text),
    };
    if (dequantizing) {
        draft.remedy = osc_rewrite_remedy(c, "constant-work", &fixed, NULL);
        draft.fix = osc_say_rewrite_fix(
            c, &draft.remedy,
            "Leave graph optimization on. ONNX Runtime does not fold a DequantizeLinear; "
            "this has it folded, at the price of float weights in memory",
            "Export these weights as floats, or quantize the model so that an integer kernel reads "
            "them.");
    } else {
        draft.remedy = osc_manual_remedy("fold-constants");
        draft.fix = "Leave graph optimization on. If it is on, ONNX Runtime does not fold these "
                    "nodes, so compute their results when exporting, and store those as weights.";
    }
    osc_raise(c, &draft);
}

static void check(osc_diagnosis *c)
{
    check_unfolded(c, true);
    check_unfolded(c, false);
    check_loose_weights(c);
}

const osc_rule osc_rule_constant_work = {
    .id = "constant-work",
    .summary = "The same result is computed from weights in every run.",
    .evidence =
        "A node has only constant inputs. Or weights are listed as graph inputs, so that ONNX "
        "Runtime can neither fold nor prepack them. Without the model, the rule infers the second "
        "case from three or more operands that are shaped like weights and that no node produces.",
    .stake = "The time of the constant nodes, plus the estimated time that each MatMul or Conv "
             "spends on packing its weight.",
    .advice = "Remove initializers from the graph inputs, and fold constants when exporting.",
    .each_phase = true,
    .check = check,
};

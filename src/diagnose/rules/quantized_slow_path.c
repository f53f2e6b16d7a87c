/* Quantized models that miss the fast integer kernels. */
#include "diagnose/rules/context.h"

#define FLOAT_GLUE "Transpose ReorderInput ReorderOutput Reshape"

/* Convolutions in float32 reach about this part of the machine's arithmetic and bandwidth. */
#define FLOAT_CONV_EFFICIENCY 0.6

/* The part of a ConvInteger's time that a float Conv would save. NaN without this machine's limits.
 */
static double part_saved_by_floats(const osc_diagnosis *c, const osc_step *step)
{
    if (!c->live)
        return NAN;
    double float_ns =
        osc_work_least_ns(&step->cost, &c->live->limits.all_threads) / FLOAT_CONV_EFFICIENCY;
    return isnan(float_ns) ? NAN : fmax(1 - float_ns / step->ns, 0);
}

static void check_conv_integer(osc_diagnosis *c)
{
    osc_suspects convs = {0};
    bool is_estimated = true;
    OSC_EACH_STEP (c->steps, step) {
        if (!step->on_cpu || !osc_same(step->op, "ConvInteger"))
            continue;
        double part = part_saved_by_floats(c, step);
        is_estimated &= !isnan(part);
        osc_suspect(c, &convs, step, isnan(part) ? 1 : part);
    }
    if (!osc_matters(c, &convs))
        return;
    osc_finding_draft draft = {
        .suspects = &convs,
        .unmeasured = !is_estimated,
        .least = !is_estimated && convs.ns > c->steps->run_ns / 5 ? OSC_MEDIUM : OSC_INFO,
        .message = osc_say(c,
                           "Dynamic quantization made %s. That operator is often slower than the "
                           "float Conv that it replaced.",
                           osc_show_many(convs.steps.len, "ConvInteger node").text),
    };
    osc_advise_quantizing_again(
        c, "Quantize the float model again, only where that makes it faster", false, &draft);
    osc_prefer_rewrite(c, "float-conv",
                       "Compute them in float32 again, with weights that are four times as large",
                       &draft);
    osc_raise(c, &draft);
}

/* A float operator between DequantizeLinear and QuantizeLinear, which ORT could not fuse. */
static void check_open_groups(osc_diagnosis *c)
{
    osc_suspects work = {0}, all = {0};
    osc_texts blockers = {0};
    OSC_EACH_STEP (c->steps, step) {
        const osc_step *before = osc_step_before(step, 0, FLOAT_GLUE);
        if (!step->on_cpu || !osc_step_is(before, "DequantizeLinear") ||
            before->site->activation_bytes == 0 || step->kind == OSC_OP_VIEW ||
            osc_step_is(step, FLOAT_GLUE " QuantizeLinear DequantizeLinear"))
            continue;
        const osc_step *next = osc_step_after(step, FLOAT_GLUE), *last = next;
        for (int hops = 0; hops < 2 && last && !osc_same(last->op, "QuantizeLinear"); hops++)
            last = osc_step_after(last, FLOAT_GLUE);
        if (!osc_step_is(last, "QuantizeLinear"))
            continue;
        if (next != last && (step->kind == OSC_OP_CONV || step->kind == OSC_OP_MATMUL))
            osc_name_once(c, &blockers, next->op);
        osc_suspect(c, &work, step, 1);
        const osc_step *group[] = {step, before, last, osc_step_before(step, 1, FLOAT_GLUE)};
        for (size_t i = 0; i < OSC_COUNT_OF(group); i++)
            if (!i || osc_step_is(group[i], "QuantizeLinear DequantizeLinear"))
                osc_suspect(c, &all, group[i], 1);
    }
    if (!osc_matters(c, &all))
        return;
    osc_finding_draft draft = {
        .suspects = &all,
        .message =
            osc_say(c,
                    "The model computes %s (%s) in float, between a DequantizeLinear and a "
                    "QuantizeLinear%s.",
                    osc_say_ops(c, &work), osc_show_many(work.steps.len, "node").text,
                    blockers.len ? osc_say(c, ": %s after it keeps the group from being fused",
                                           osc_say_list(c, &blockers))
                                 : ""),
        .remedy = osc_manual_remedy("quantize-again"),
        .fix = "Leave operators that have no integer kernel unquantized, and have a QuantizeLinear "
               "directly follow each Conv or MatMul. With uint8 activations the quantizer folds "
               "Relu and Clip away:\n"
               "quantize_static(\"float.onnx\", \"int8.onnx\", reader, "
               "activation_type=QuantType.QUInt8, nodes_to_exclude=[...])",
    };
    osc_prefer_rewrite(c, "close-qdq", "Drop the clamp, which the QuantizeLinear makes needless",
                       &draft);
    osc_raise(c, &draft);
}

static void check_accuracy_level(osc_diagnosis *c)
{
    osc_suspects nodes = {0};
    OSC_EACH_STEP (c->steps, step) {
        const osc_model *model;
        const osc_node *node = osc_same(step->op, "MatMulNBits")
                                   ? osc_join_node(&c->facts->join, step->place, &model)
                                   : NULL;
        if (node && step->on_cpu && osc_same(node->op, "MatMulNBits") &&
            osc_node_int(node, "accuracy_level", 0) != 4)
            osc_suspect(c, &nodes, step, 1);
    }
    if (osc_matters(c, &nodes)) {
        osc_remedy remedy = osc_rewrite_remedy(c, "accuracy-level", &nodes, NULL);
        osc_finding_draft draft = {
            .suspects = &nodes,
            .message =
                osc_say(c,
                        "Without accuracy_level 4, the weights of %s are unpacked and multiplied "
                        "in float. With int8 activations one row is about three times as fast.",
                        osc_show_many(nodes.steps.len, "MatMulNBits node").text),
            .remedy = remedy,
            .fix = osc_say_rewrite_fix(
                c, &remedy, "Set the attribute, and judge the error that this reports",
                "Quantize the float model again with accuracy_level 4, and check the outputs."),
        };
        osc_raise(c, &draft);
    }
}

static void check(osc_diagnosis *c)
{
    check_conv_integer(c);
    check_open_groups(c);
    check_accuracy_level(c);
}

const osc_rule osc_rule_quantized_slow_path = {
    .id = "quantized-slow-path",
    .summary = "A quantized model misses the fast integer kernels.",
    .evidence = "On the CPU, the model runs ConvInteger nodes, a float operator between a "
                "DequantizeLinear and a QuantizeLinear, or MatMulNBits without accuracy_level 4. "
                "The last case needs the model, since a trace does not hold attributes.",
    .stake = "For ConvInteger, the time beyond what a float Conv is estimated to take on this "
             "machine. Only a live run has that estimate. In the other cases, the time of the "
             "nodes and of their conversions. The fix gains only a part of that.",
    .advice = "Quantize the float model again with `ortscope optimize IN OUT --data PATH "
              "--quality LIMIT`. Or complete each group of DequantizeLinear, operator and "
              "QuantizeLinear so that it can be fused. For MatMulNBits, set accuracy_level to 4.",
    .each_phase = true,
    .check = check,
};

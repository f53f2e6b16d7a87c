/* The table of traits. Each was measured in release 1.32. */
#include "diagnose/rules/slow_forms.h"

static const osc_node *node_of(const osc_diagnosis *c, const osc_step *step)
{
    const osc_model *model;
    return osc_join_node(&c->facts->join, step->place, &model);
}

static bool is_of_integers(const osc_diagnosis *c, const osc_step *step)
{
    (void)c;
    osc_dtype type = osc_step_input(step, 0)->type;
    return type == OSC_INT64 || type == OSC_INT32;
}

static bool is_not_float32(const osc_diagnosis *c, const osc_step *step)
{
    (void)c;
    osc_dtype type = osc_step_input(step, 0)->type;
    return type != OSC_FLOAT32 && type != OSC_UNDEFINED;
}

static bool has_late_opset(const osc_diagnosis *c, const osc_step *step)
{
    return c->facts->source && c->facts->source->opset >= 19 && !osc_ends(step->name, "_nchwc");
}

/* A trace lists only the inputs that a node has. */
static bool lacks_score_threshold(const osc_diagnosis *c, const osc_step *step)
{
    enum { SCORE_THRESHOLD = 4 };
    const osc_node *node = node_of(c, step);
    return node ? osc_node_input(node, SCORE_THRESHOLD) == OSC_NONE
                : step->in.len && step->in.len < SCORE_THRESHOLD + 1;
}

static bool appends_in_long_loop(const osc_diagnosis *c, const osc_step *step)
{
    (void)c;
    return osc_step_is(step->parent, "Loop") && step->cost.calls >= 100;
}

static bool has_repeated_indices(const osc_diagnosis *c, const osc_step *step)
{
    const osc_node *node = c->facts->source ? osc_join_primary(&c->facts->join, step->place) : NULL;
    return node && osc_node_is(osc_value_producer(c->facts->source, osc_node_input(node, 1)),
                               "Expand Tile");
}

static bool resizes_constant(const osc_diagnosis *c, const osc_step *step)
{
    const char *rewrite = osc_matcher_rewrite_of(c->matcher, step->place);
    return rewrite && osc_same(rewrite, "constant-resize");
}

static bool is_cubic(const osc_diagnosis *c, const osc_step *step)
{
    const osc_node *node = node_of(c, step);
    return node && osc_node_text_is(node, "mode", "", "cubic bicubic");
}

static bool has_groups(const osc_diagnosis *c, const osc_step *step)
{
    const osc_node *node = node_of(c, step);
    return node && osc_node_int(node, "group", 1) > 1 && !osc_ends(step->name, "_nchwc");
}

static bool gives_indices(const osc_diagnosis *c, const osc_step *step)
{
    (void)c;
    return step->out.len > 1;
}

static bool has_three_axes(const osc_diagnosis *c, const osc_step *step)
{
    (void)c;
    return osc_step_input(step, 0)->rank == 5;
}

static bool has_one_axis(const osc_diagnosis *c, const osc_step *step)
{
    (void)c;
    return osc_step_input(step, 0)->rank == 3;
}

enum { SHORT_AXIS = 16 };

static bool has_short_last_axis(const osc_diagnosis *c, const osc_step *step)
{
    (void)c;
    int64_t in = osc_shape_dim(osc_step_input(step, 0), -1),
            out = osc_shape_dim(osc_step_output(step, 0), -1);
    return (in > 0 && in < SHORT_AXIS) || (out > 0 && out < SHORT_AXIS);
}

static bool broadcasts_in_short_runs(const osc_diagnosis *c, const osc_step *step)
{
    (void)c;
    const osc_shape *out = osc_step_output(step, 0);
    double least = fmin(osc_shape_elements(osc_step_input(step, 0)),
                        osc_shape_elements(osc_step_input(step, 1)));
    return osc_shape_dim(out, -1) < SHORT_AXIS && least > 1 && least < osc_shape_elements(out);
}

static bool moves_last_axis(const osc_diagnosis *c, const osc_step *step)
{
    (void)c;
    return osc_shape_dim(osc_step_input(step, 0), -1) !=
           osc_shape_dim(osc_step_output(step, 0), -1);
}

/* A trace has no attributes, so without the model a changed last dimension is the only sign. */
static bool picks_along_last_axis(const osc_diagnosis *c, const osc_step *step)
{
    const osc_node *node = node_of(c, step);
    if (!node)
        return moves_last_axis(c, step);
    int64_t axis = osc_node_int(node, "axis", 0);
    return axis == -1 || axis + 1 == (int64_t)osc_step_input(step, 0)->rank;
}

#define CHANNELS_FIRST "Export the model so that a long axis comes last, as with channels first."

static const osc_slow_form FORMS[] = {
    {.ops = "STFT",
     .is_always_slow = true,
     .trait = "It runs a scalar transform for each frame, and a far slower one unless the frame's "
              "length is a power of two.",
     .rewrites = {"stft-as-conv"},
     .by_hand =
         "Export it as a strided Conv with the Fourier basis, or compute it outside the model."},
    {.ops = "DFT",
     .trait =
         "It runs a scalar transform, and a far slower one unless the length is a power of two.",
     .manual = "replace-operators",
     .by_hand = "Export it as a MatMul with the Fourier basis, or compute it outside the model."},
    {.ops = "NonMaxSuppression",
     .has = lacks_score_threshold,
     .is_always_slow = true,
     .trait = "It has no score threshold, so it compares even the weakest boxes with every box "
              "that it keeps.",
     .rewrites = {"nms-threshold"},
     .by_hand =
         "Export it with its input score_threshold, or keep only the strongest boxes before it."},
    {.ops = "ZipMap",
     .is_always_slow = true,
     .trait = "It builds a map for every row of the probabilities.",
     .rewrites = {"drop-zipmap"},
     .by_hand = "Convert the classifier with options={\"zipmap\": False}, to get a tensor."},
    {.ops = "SequenceInsert",
     .has = appends_in_long_loop,
     .is_always_slow = true,
     .trait = "It copies the whole list in every turn of the Loop, so its time grows with the "
              "square of the turns.",
     .rewrites = {"loop-outputs"},
     .by_hand = "Give the items as a scan output of the Loop, or write them into a tensor that is "
                "made beforehand."},
    {.ops = "MatMul",
     .has = is_of_integers,
     .is_always_slow = true,
     .trait = "Integers are multiplied in a generic loop, without vectors.",
     .rewrites = {"integer-matmul"},
     .by_hand = "Multiply in float32, or in float64, which is exact for sums below 2^53."},
    {.ops = "AveragePool",
     .has = has_late_opset,
     .is_always_slow = true,
     .trait = "From opset 19 on, it gets a scalar reference loop.",
     .rewrites = {"average-pool"},
     .by_hand = "Export the model with opset 18 or less."},
    {.ops = "ScatterElements",
     .has = has_repeated_indices,
     .is_always_slow = true,
     .trait = "It moves whole rows, but with an index for every element.",
     .rewrites = {"scatter-rows"},
     .by_hand = "If no index repeats, use ScatterND, with one index for each row."},
    {.ops = "Resize",
     .has = resizes_constant,
     .is_always_slow = true,
     .trait =
         "It resizes a constant in every run, since the new size depends on the input's shape.",
     .rewrites = {"constant-resize"},
     .by_hand = "Export the model with a fixed input size, so that this is done at load."},
    {.ops = "Softplus Mish",
     .is_always_slow = true,
     .trait = "Softplus, alone or inside Mish, calls the C library's exp and log for each element.",
     .rewrites = {"fused-elementwise", "compact-activations"},
     .by_hand = "Spell it with Exp, Log or Sigmoid, which work in vectors."},
    {.ops = "PRelu",
     .trait = "In some releases it branches on the sign of every element.",
     .rewrites = {"prelu"},
     .by_hand = "Spell it as Relu(x) + slope * Min(x, 0)."},
    {.ops = "Pow",
     .trait = "For any exponent but 2 and 3, it calls the C library's pow for each element.",
     .manual = "replace-operators",
     .by_hand =
         "Use Sqrt for an exponent of 0.5, and Exp and Log for other powers of positive numbers."},
    {.ops = "TopK",
     .trait = "It sorts all that it keeps, so its time grows with k.",
     .manual = "replace-operators",
     .by_hand = "Keep fewer elements, or export it with sorted=0."},
    {.ops = "MaxPool",
     .has = gives_indices,
     .trait = "It gives the indices too, and gets a scalar loop for that.",
     .manual = "replace-operators",
     .by_hand = "Export it without return_indices."},
    {.ops = "MatMul FusedMatMul",
     .has = has_short_last_axis,
     .trait = "Its matrices are so narrow that starting each product costs more than computing it.",
     .manual = "replace-operators",
     .by_hand = "Spell it with Mul and ReduceSum, with the long axis last."},
    {.ops = "Sin Cos Selu Elu Softsign Where",
     .trait = "It works on one element at a time.",
     .rewrites = {"fused-elementwise"},
     .by_hand = "Apply it to a smaller tensor, or spell it with arithmetic."},
    {.ops = "SkipLayerNormalization",
     .trait = "It is slower than the Add and the LayerNormalization that it stands for.",
     .rewrites = {"split-skip-norms", "fused-norm"},
     .by_hand = "Spell the residual before the norm as Sum, which ONNX Runtime does not fuse."},
    {.ops = "Add Sub Mul Div Max Min",
     .has = broadcasts_in_short_runs,
     .trait = "It broadcasts along a short last axis, and starts a new loop every few elements.",
     .rewrites = {"fused-elementwise"},
     .by_hand = CHANNELS_FIRST},
    {.ops = "ConvTranspose",
     .trait = "It adds the products of each tap to the output in a scalar loop.",
     .rewrites = {"conv-transpose"},
     .by_hand = "Use Resize and Conv, or Conv and DepthToSpace."},
    {.ops = "Conv FusedConv",
     .has = has_groups,
     .trait = "Its groups do not fit ONNX Runtime's blocked layout, so each is copied and "
              "multiplied by itself.",
     .rewrites = {"fused-conv", "conv-as-2d"},
     .by_hand = "Use two spatial axes, and groups of one channel or of a multiple of 16."},
    {.ops = "Conv FusedConv",
     .has = has_one_axis,
     .trait = "ONNX Runtime has blocked kernels only for two spatial axes.",
     .rewrites = {"fused-conv", "conv-as-2d"},
     .by_hand = "Export it as a Conv over [batch, channels, 1, length]."},
    {.ops = "MaxPool AveragePool",
     .has = has_one_axis,
     .trait = "ONNX Runtime has blocked kernels only for two spatial axes.",
     .manual = "change-layout",
     .by_hand = "Export it as a pool over [batch, channels, 1, length]."},
    {.ops = "Conv FusedConv MaxPool AveragePool",
     .has = has_three_axes,
     .trait = "ONNX Runtime has blocked kernels only for two spatial axes.",
     .manual = "change-layout",
     .by_hand = "Where the window is 1 along an axis, merge that axis with the batch."},
    {.ops = "Resize GridSample",
     .has = is_cubic,
     .trait = "Cubic interpolation is a scalar loop over 16 neighbours.",
     .manual = "replace-operators",
     .by_hand = "Use linear interpolation, or resize outside the model."},
    {.ops = "Softmax LogSoftmax ReduceSum ReduceMean ReduceMax ReduceMin ReduceL2 ArgMax ArgMin "
            "Concat Split Slice "
            "Gather Pad Expand Tile Transpose CumSum LayerNormalization",
     .has = has_short_last_axis,
     .trait = "Its last axis is short, so it starts a new loop every few elements.",
     .manual = "change-layout",
     .by_hand = CHANNELS_FIRST},
    {.ops = "Gather",
     .has = picks_along_last_axis,
     .trait = "It picks along the last axis, and so copies one element at a time.",
     .manual = "change-layout",
     .by_hand = "Use Slice where the indices are evenly spaced. Otherwise export the model so that "
                "this axis is not the last."},
    {.ops = "Transpose",
     .has = moves_last_axis,
     .trait = "It moves the last axis, and so copies one element at a time.",
     .manual = "change-layout",
     .by_hand = "Keep the last axis in its place, or move just one axis at a time."},
    {.ops = "Add Sub Mul Div MatMul Gemm Conv Softmax Cast ReduceSum ReduceMean Relu Sigmoid Tanh "
            "Exp Erf Max Min",
     .has = is_not_float32,
     .trait = "ONNX Runtime has fast kernels mostly for float32.",
     .manual = "change-type",
     .by_hand = "Export this part of the model in float32."},
    {.ops = "Resize GridSample RoiAlign LRN LpPool GlobalLpPool LpNormalization ScatterElements "
            "ScatterND GatherElements CumSum "
            "ArgMax ArgMin Hardmax ReduceProd ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum "
            "ReduceLogSumExp Mod Round Sign Trilu OneHot "
            "NonZero Compress DepthToSpace SpaceToDepth Col2Im Pad Celu Shrink Tan Asin Acos Atan "
            "Sinh Cosh Asinh Acosh Atanh "
            "RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
     .trait = "ONNX Runtime has only a scalar loop for it.",
     .manual = "replace-operators",
     .by_hand = "Apply it to a smaller tensor, or compute it outside the model."},
};

const osc_slow_form *osc_slow_form_of(const osc_diagnosis *c, const osc_step *step)
{
    for (const osc_slow_form *form = FORMS; form < FORMS + OSC_COUNT_OF(FORMS); form++)
        if (osc_step_is(step, form->ops) && (!form->has || form->has(c, step)))
            return form;
    return NULL;
}

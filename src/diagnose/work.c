/* A trace leaves out prepacked weights. A MatMul's can be worked out from its other shapes; a
 * Conv's needs the graph. */
#include "diagnose/work.h"

#include "base/units.h"
#include "diagnose/attention_sizes.h"

#include <math.h>

static const struct {
    osc_op_class class;
    const char *ops;
} known[] = {
    {{OSC_OP_MATMUL, 0},
     "MatMul Gemm FusedMatMul FusedGemm MatMulInteger MatMulIntegerToFloat DynamicQuantizeMatMul "
     "QLinearMatMul QGemm MatMulNBits"},
    {{OSC_OP_RECURRENT, 0}, "LSTM GRU RNN"},
    {{OSC_OP_SPECTRUM, 0}, "DFT STFT"},
    {{OSC_OP_VIEW, 0}, "Reshape Squeeze Unsqueeze Flatten Identity Shape Size Dropout"},
    {{OSC_OP_SELECT, 0}, "Gather GatherElements GatherND Slice GatherBlockQuantized"},
    {{OSC_OP_MOVE, 0},
     "Concat Split Transpose Expand Tile Pad Cast ReorderInput ReorderOutput Range ConstantOfShape "
     "DepthToSpace SpaceToDepth Trilu ScatterND ScatterElements CastLike EyeLike OneHot "
     "ReverseSequence CenterCropPad Col2Im TensorScatter ScatterAddRows"},
    {{OSC_OP_ELEMENTWISE, 1},
     "Add Sub Mul Div Neg Abs Relu Max Min Sum Clip Where Equal Less Greater LessOrEqual "
     "GreaterOrEqual And Or Not Xor Floor Ceil Round Sign IsNaN IsInf Mean BitShift BitwiseAnd "
     "BitwiseOr BitwiseXor BitwiseNot ThresholdedRelu Shrink"},
    {{OSC_OP_ELEMENTWISE, 2},
     "PRelu LeakyRelu BatchNormalization QuantizeLinear DequantizeLinear Sqrt Reciprocal"},
    {{OSC_OP_ELEMENTWISE, 8},
     "LayerNormalization SimplifiedLayerNormalization RMSNormalization SkipLayerNormalization "
     "SkipSimplifiedLayerNormalization GroupNormalization InstanceNormalization HardSigmoid "
     "HardSwish RotaryEmbedding DynamicQuantizeLinear QLinearAdd QLinearMul Softsign "
     "LpNormalization MeanVarianceNormalization EmbedLayerNormalization GroupNorm QLinearSigmoid "
     "QLinearLeakyRelu QLinearConcat Hardmax"},
    {{OSC_OP_ELEMENTWISE, 30},
     "Exp Log Tanh Sigmoid Erf Gelu BiasGelu FastGelu QuickGelu Softmax LogSoftmax Softplus Elu "
     "Selu Mish Sin Cos Pow GridSample Resize Upsample Swish Celu Tan Asin Acos Atan Sinh Cosh "
     "Asinh Acosh Atanh Mod LRN RoiAlign QLinearSoftmax RandomNormal RandomNormalLike "
     "RandomUniform RandomUniformLike Bernoulli"},
    {{OSC_OP_REDUCE, 1},
     "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL2 ArgMax ArgMin CumSum MaxPool "
     "AveragePool NhwcMaxPool GlobalAveragePool GlobalMaxPool QLinearGlobalAveragePool ReduceL1 "
     "ReduceSumSquare LpPool GlobalLpPool"},
    {{OSC_OP_REDUCE, 30}, "ReduceLogSum ReduceLogSumExp"},
    /* These decide something for each element, which vectors cannot do. */
    {{OSC_OP_REDUCE, 100}, "TopK NonZero Compress"},
    {{OSC_OP_CONV, 0},
     "Conv FusedConv NhwcConv NhwcFusedConv ConvInteger QLinearConv ConvTranspose"},
    {{OSC_OP_ATTENTION, 0},
     "Attention MultiHeadAttention GroupQueryAttention QAttention PackedAttention "
     "PackedMultiHeadAttention DecoderMaskedMultiHeadAttention DecoderMaskedSelfAttention "
     "PagedAttention SparseAttention"},
    {{OSC_OP_CONTROL, 0},
     "If Loop Scan BeamSearch GreedySearch Sampling WhisperBeamSearch SequenceMap"},
    {{OSC_OP_COPY, 0}, "MemcpyToHost MemcpyFromHost"},
};

/* The names of our own operators spell out their variants, so a family goes by how they begin. */
static const struct {
    osc_op_class class;
    const char *beginning;
} families[] = {
    {{OSC_OP_MATMUL, 0}, "NarrowMatMul"},
    {{OSC_OP_MATMUL, 0}, "Linear_"},
    {{OSC_OP_MATMUL, 0}, "LinearBf16_"},
    {{OSC_OP_MATMUL, 0}, "LinearFp16_"},
    {{OSC_OP_MATMUL, 0}, "QuantizedLinear8_"},
    {{OSC_OP_MATMUL, 0}, "QuantizedLinear4_"},
    {{OSC_OP_CONV, 0}, "ChannelsLastConv_"},
    {{OSC_OP_CONV, 0}, "QuantizedConv_"},
    {{OSC_OP_REDUCE, 1}, "ChannelMeans_"},
    {{OSC_OP_REDUCE, 4}, "ChannelMoments_"},
    {{OSC_OP_SELECT, 0}, "NarrowGather"},
    {{OSC_OP_SELECT, 0}, "QuantizedGather"},
    {{OSC_OP_ATTENTION, 0}, "TokenAttention"},
    {{OSC_OP_ELEMENTWISE, 8}, "LayerNorm_"},
    {{OSC_OP_ELEMENTWISE, 8}, "LayerNormAndInput_"},
    {{OSC_OP_ELEMENTWISE, 30}, "Elementwise_"},
    {{OSC_OP_ATTENTION, 0}, "Attention"},
    {{OSC_OP_ATTENTION, 0}, "CachedAttention"},
    {{OSC_OP_ATTENTION, 0}, "RotaryCachedAttention"},
    {{OSC_OP_ATTENTION, 0}, "RotaryGroupQueryAttention"},
    {{OSC_OP_ELEMENTWISE, 30}, "Gated"},
    {{OSC_OP_ELEMENTWISE, 30}, "FirstHalfGated"},
    {{OSC_OP_ELEMENTWISE, 30}, "SecondHalfGated"},
};

static osc_op_class class_of(const char *op)
{
    /* These only begin like ours. */
    bool is_of_ort = osc_among(op, "GatedRelativePositionBias GatedDeltaNet");
    for (size_t i = 0; i < OSC_COUNT_OF(known); i++)
        if (osc_among(op, known[i].ops))
            return known[i].class;
    for (size_t i = 0; !is_of_ort && i < OSC_COUNT_OF(families); i++)
        if (osc_starts(op, families[i].beginning))
            return families[i].class;
    return (osc_op_class){OSC_OP_UNKNOWN, 0};
}

size_t osc_op_stem_length(const char *op)
{
    size_t length = strlen(op), digits = length;
    while (digits && osc_is_digit(op[digits - 1]))
        digits--;
    bool is_numbered =
        digits && digits < length && op[digits - 1] == '_' && class_of(op).kind != OSC_OP_UNKNOWN;
    return is_numbered ? digits - 1 : length;
}

bool osc_op_reads_panels(const char *op)
{
    return osc_starts(op, "NarrowMatMul") || osc_starts(op, "QuantizedLinear") ||
           (osc_starts(op, "Linear") && class_of(op).kind == OSC_OP_MATMUL);
}

const osc_op_class *osc_classify_places(osc_arena *arena, const osc_timeline *t)
{
    osc_op_class *classes = OSC_NEW(arena, osc_op_class, t->places.len);
    uint32_t *example = osc_arena_links(arena, t->trace->names.keys.len);
    for (uint32_t p = 0; classes && example && p < t->places.len; p++) {
        uint32_t op = osc_place_subject(t, p)->op;
        if (op == OSC_NONE)
            continue;
        if (example[op] == OSC_NONE)
            classes[example[op] = p] = class_of(osc_place_op(t, p));
        classes[p] = classes[example[op]];
    }
    return example ? classes : NULL;
}

typedef struct {
    double flops, bytes, weight_bytes;
} work;

typedef struct {
    const osc_join *join;
    uint32_t place;
    const char *op;
    osc_shapes in, out;
    int64_t mask_length; /* see `note_mask_length` */
} call;

static double bytes_of(osc_shapes shapes)
{
    double bytes = 0;
    for (uint32_t i = 0; i < shapes.len; i++)
        bytes += osc_shape_bytes(&shapes.at[i]);
    return bytes;
}

/* A transposed left operand has its rows where the result does not. */
static double inner_size(const osc_shape *a, const osc_shape *out)
{
    bool transposed =
        a->rank >= 2 && out->rank >= a->rank && osc_shape_dim(a, -2) != osc_shape_dim(out, -2);
    double rows = osc_shape_elements(out) / (double)osc_shape_dim(out, -1),
           each = osc_shape_elements(a) / rows;
    /* FusedMatMul can also move a batch axis, after which only the counts can tell. */
    if (transposed && each == (double)osc_shape_dim(a, -1) &&
        osc_shape_dim(a, 0) == osc_shape_dim(out, -2))
        return each;
    return (double)osc_shape_dim(a, transposed ? -2 : -1);
}

static void add_matmul(const call *c, work *w)
{
    double k = inner_size(&c->in.at[0], &c->out.at[0]),
           n = (double)osc_shape_dim(&c->out.at[0], -1);
    w->flops = k < 0 ? NAN : 2 * osc_shape_elements(&c->out.at[0]) * k;
    bool plain = osc_same(c->op, "MatMul") || osc_same(c->op, "FusedMatMul");
    bool packed = osc_same(c->op, "MatMulNBits");
    /* ORT does not count a weight that a subgraph takes from outside as a parameter. */
    if (osc_op_reads_panels(c->op) || (packed && c->in.len > 1 && c->in.at[1].rank == 3)) {
        w->weight_bytes = bytes_of(c->in) - osc_shape_bytes(&c->in.at[0]);
        return;
    }
    for (uint32_t i = 1; i < c->in.len; i++)
        if (plain || (c->in.at[i].rank >= (packed ? 3U : 2U) &&
                      (packed || osc_shape_elements(&c->in.at[i]) == k * n)))
            return;
    const osc_model *model;
    const osc_node *node = packed ? osc_join_node(c->join, c->place, &model) : NULL;
    int64_t stored_bits = w->weight_bytes >= k * n ? 8 : 4;
    double bits = packed ? (double)(node ? osc_node_int(node, "bits", 4) : stored_bits)
                  : plain || osc_among(c->op, "Gemm FusedGemm") ? osc_dtype_bits(c->in.at[0].type)
                                                                : 8;
    /* MatMulNBits reports its packed weight in parameter_size all the same. */
    w->weight_bytes = packed ? k * n * bits / 8 + bytes_of(c->in) - osc_shape_bytes(&c->in.at[0])
                             : w->weight_bytes + k * n * bits / 8;
    w->bytes += k * n * bits / 8;
}

static const osc_shape *filter_of(const osc_model *model, const osc_node *node)
{
    const osc_weight *weight =
        node && strstr(node->op, "Conv")
            ? osc_value_stored_weight(
                  model, osc_node_input(node, osc_same(node->op, "QLinearConv") ? 3 : 1))
            : NULL;
    return weight && weight->shape.rank >= 3 ? &weight->shape : NULL;
}

/* Its filter is [panels, taps..., channels of a group, columns of a panel]. This counts the
 * products of a direct convolution, of which Winograd's method needs fewer. */
static void add_our_conv(const call *c, work *w)
{
    const osc_shape *panels = &c->in.at[OSC_MIN(c->in.len - 1, 1)];
    w->flops = 2 * osc_shape_elements(&c->out.at[0]) * osc_shape_elements(panels) /
               ((double)osc_shape_dim(panels, 0) * (double)osc_shape_dim(panels, -1));
}

/* Its filter is [panels, taps..., channels / 4, columns of a panel, 4], with the channels padded.
 */
static void add_quantized_conv(const call *c, work *w)
{
    const osc_shape *panels = &c->in.at[OSC_MIN(c->in.len - 1, 1)];
    w->flops = 2 * osc_shape_elements(&c->out.at[0]) * (double)osc_shape_dim(&c->in.at[0], -1);
    for (uint32_t axis = 1; axis + 3 < panels->rank; axis++)
        w->flops *= (double)panels->dims[axis];
}

/* The sequence is [steps, batch, size], and the first output [steps, directions, batch, hidden].
 * Each step reads the recurrent weights again. */
static void add_recurrence(const call *c, work *w)
{
    const osc_shape *x = &c->in.at[0], *y = &c->out.at[0];
    double gates = osc_same(c->op, "LSTM") ? 4 : osc_same(c->op, "GRU") ? 3 : 1;
    double size = (double)osc_shape_dim(x, -1), hidden = (double)osc_shape_dim(y, -1);
    double steps = (double)osc_shape_dim(x, 0),
           directions = (double)osc_shape_dim(y, y->rank == 4 ? 1 : 0);
    w->flops =
        osc_shape_elements(x) / size * directions * gates * hidden * (2 * (size + hidden) + 30);
    w->bytes += directions * gates * hidden * (size + steps * hidden) * sizeof(float);
}

/* A fast Fourier transform of n points takes 5 n log2(n). The output ends in [bins, 2], unless a
 * DFT runs along another axis. */
static void add_spectrum(const call *c, work *w)
{
    w->flops = 5 * osc_shape_elements(&c->out.at[0]) *
               log2(2 * fmax((double)osc_shape_dim(&c->out.at[0], -2), 1));
}

static void add_conv(const call *c, work *w)
{
    if (osc_starts(c->op, "ChannelsLastConv")) {
        add_our_conv(c, w);
        return;
    }
    if (osc_starts(c->op, "QuantizedConv_")) {
        add_quantized_conv(c, w);
        return;
    }
    const osc_model *model;
    const osc_node *node = osc_join_node(c->join, c->place, &model);
    const osc_shape *ran = filter_of(model, node), *listed = NULL;
    uint32_t at = osc_same(c->op, "QLinearConv") ? 3 : 1;
    /* With the filter prepacked, a fused sum could stand here, and that has the result's shape. */
    if (at < c->in.len && c->in.at[at].rank >= 3 &&
        (at == 1 || c->in.at[at].rank == c->in.at[0].rank) &&
        (!ran || !c->join->links[c->place].ran ||
         osc_shape_elements(ran) == osc_shape_elements(&c->in.at[at])))
        ran = listed = &c->in.at[at];
    if (!ran) {
        w->flops = w->bytes = NAN;
        return;
    }
    if (!listed) {
        w->weight_bytes += osc_shape_bytes(ran);
        w->bytes += osc_shape_bytes(ran);
    }
    /* ORT pads channels to its block size. The padding is no part of the model's work. */
    const osc_shape *written = filter_of(c->join->source, osc_join_primary(c->join, c->place));
    /* A filter that is larger than the one that ran is another model's. */
    if (written && osc_shape_elements(written) > osc_shape_elements(ran))
        written = NULL;
    const osc_shape *data = osc_same(c->op, "ConvTranspose") ? &c->in.at[0] : &c->out.at[0];
    double positions = osc_shape_elements(data) / (double)ran->dims[0];
    w->flops = 2 * positions * osc_shape_elements(written ? written : ran);
}

/* A pool reads each element once for every window that covers it, which only its attributes tell.
 */
static double reduced_elements(const call *c)
{
    if (!osc_among(c->op, "MaxPool AveragePool LpPool NhwcMaxPool"))
        return osc_shape_elements(&c->in.at[0]);
    const osc_model *model;
    const osc_node *node = osc_join_node(c->join, c->place, &model);
    const osc_attribute *window = node ? osc_node_attribute(node, "kernel_shape") : NULL;
    double count = window ? osc_shape_elements(&c->out.at[0]) : NAN;
    for (size_t i = 0; window && i < window->ints.len; i++)
        count *= (double)window->ints.at[i];
    return count;
}

/* The query's width stands for all its heads. A causal mask may let a prefill skip up to half of
 * the products. Each key and value is read once, and written once more if the cache is copied. */
static work attention_work(const call *c)
{
    osc_attention_sizes sizes = osc_attention_sizes_of(c->op, c->in, c->out, c->mask_length);
    if (sizes.keys < 0)
        return (work){NAN, NAN, NAN};
    const osc_shape *result = &c->out.at[0];
    double cache_bytes = (double)sizes.keys * sizes.bytes_per_key;
    return (work){4 * osc_shape_elements(result) * (double)sizes.keys,
                  2 * osc_shape_bytes(result) + (sizes.copies_cache ? 2 : 1) * cache_bytes, 0};
}

static work work_of(const call *c, const osc_site *site, osc_op_class class)
{
    if (class.kind == OSC_OP_VIEW || class.kind == OSC_OP_CONTROL)
        return (work){0};
    if (class.kind == OSC_OP_UNKNOWN || !c->out.len)
        return (work){NAN, NAN, NAN};
    work w = {0, bytes_of(c->in) + bytes_of(c->out), (double)OSC_MAX(site->parameter_bytes, 0)};
    if (class.kind == OSC_OP_SELECT)
        w = (work){0, 2 * bytes_of(c->out), 0};
    else if (class.kind == OSC_OP_ELEMENTWISE)
        w.flops = class.flops_per_element * osc_shape_elements(&c->out.at[0]);
    else if (class.kind == OSC_OP_MOVE || class.kind == OSC_OP_COPY)
        return w;
    else if (!c->in.len)
        w = (work){NAN, NAN, NAN};
    else if (class.kind == OSC_OP_ATTENTION)
        w = attention_work(c);
    else if (class.kind == OSC_OP_REDUCE)
        w.flops = class.flops_per_element * reduced_elements(c);
    else if (class.kind == OSC_OP_RECURRENT || class.kind == OSC_OP_SPECTRUM)
        (class.kind == OSC_OP_RECURRENT ? add_recurrence : add_spectrum)(c, &w);
    else
        (class.kind == OSC_OP_MATMUL ? add_matmul : add_conv)(c, &w);
    return w;
}

typedef struct {
    uint32_t site;
    work work;
} latest;

/* A cache that past and present share is as long as it may ever get. The tokens that it holds show
 * only in the attention mask, whose length the model takes with a Shape or a ReduceSum. */
static void note_mask_length(const osc_timeline *t, uint32_t place, const osc_site *site,
                             int64_t *length)
{
    osc_shapes in = osc_trace_shapes(t->trace, site->inputs);
    if (in.len && in.at[0].rank == 2 && !osc_dtype_is_float(in.at[0].type) &&
        in.at[0].dims[1] > *length && osc_among(osc_place_op(t, place), "Shape ReduceSum"))
        *length = in.at[0].dims[1];
}

void osc_tally_work(osc_arena *arena, const osc_timeline *t, const osc_join *join,
                    const osc_op_class *classes, osc_run_filter filter, osc_tally *tally)
{
    const osc_trace *trace = t->trace;
    latest *cache = OSC_NEW(arena, latest, t->places.len);
    bool has_attention = false;
    for (size_t p = 0; cache && p < t->places.len; p++) {
        cache[p].site = OSC_NONE;
        has_attention |= classes[p].kind == OSC_OP_ATTENTION;
    }
    for (size_t r = 0; cache && r <= t->runs.len; r++) {
        const osc_run *run = r < t->runs.len ? &t->runs.at[r] : &t->strays;
        if (!osc_run_counts(t, run, filter))
            continue;
        int64_t mask_length = 0;
        for (osc_walk walk = osc_walk_nodes(t, run); walk.at < walk.end; walk.at++) {
            uint32_t place = t->calls[*walk.at].place, id = trace->events.at[*walk.at].site;
            const osc_site *site = &trace->sites.at[id];
            if (has_attention)
                note_mask_length(t, place, site, &mask_length);
            if (cache[place].site != id || classes[place].kind == OSC_OP_ATTENTION) {
                call c = {.join = join,
                          .place = place,
                          .op = osc_place_op(t, place),
                          .in = osc_trace_shapes(trace, site->inputs),
                          .out = osc_trace_shapes(trace, site->outputs),
                          .mask_length = mask_length};
                cache[place] = (latest){id, work_of(&c, site, classes[place])};
            }
            osc_cost *cost = &tally->places[place];
            cost->flops += cache[place].work.flops;
            cost->bytes += cache[place].work.bytes;
            cost->weight_bytes += cache[place].work.weight_bytes;
        }
    }
}

double osc_work_least_ns(const osc_cost *cost, const osc_rates *rates)
{
    double compute_ns = cost->flops / rates->flops_per_ns,
           memory_ns = cost->bytes / rates->bytes_per_ns;
    return isnan(compute_ns) || isnan(memory_ns) ? NAN : fmax(compute_ns, memory_ns);
}

const char *osc_work_bound(const osc_cost *cost, const osc_rates *rates)
{
    /* Below this, dispatching the node and allocating its result cost as much as its work. */
    const double least_work_ns = 0.5 * OSC_US;
    double least_ns = osc_work_least_ns(cost, rates);
    if (isnan(least_ns))
        return NULL;
    if (least_ns < least_work_ns * cost->calls)
        return "overhead";
    /* Healthy kernels come within this factor of one limit. */
    const double farthest = 6;
    if (cost->estimate_ns > farthest * least_ns + 10 * OSC_US * cost->calls)
        return "neither";
    return cost->flops / rates->flops_per_ns >= least_ns ? "compute" : "memory";
}

/* A fused node is described from the shapes that it ran on, and from its attributes if the model
 * is at hand. */
#include "diagnose/attention.h"

#include "base/provider.h"
#include "diagnose/attention_sizes.h"

#include <math.h>

enum { MOST_STEPS_FROM_CACHE = 10, HEAD_SINK_INPUT = 11 };

/* In the order in which names must be tested: cuDNN's and TensorRT's contain "flash". */
static const struct {
    osc_sdpa kernel;
    const char *name, *kernel_words, *debug_words;
} backends[] = {
    {OSC_SDPA_CUDNN, "cuDNN", "cudnn_generated_fort_native_sdpa", "CUDNN"},
    {OSC_SDPA_TENSORRT, "TensorRT-fused", "fmha_v2_ fmha_mhca_", "TRT_"},
    {OSC_SDPA_LEAN, "Lean", "lean_fwd_kernel", "LEAN"},
    {OSC_SDPA_FLASH, "Flash", "flash_fwd_", "FLASH"},
    {OSC_SDPA_XQA, "XQA", "kernel_mha", "XQA"},
    {OSC_SDPA_EFFICIENT, "memory-efficient", "attention_kernel_batched_impl", "EFFICIENT"},
    {OSC_SDPA_DECODER_MASKED, "decoder-masked", "masked_multihead_attention_kernel", "DECODER"},
    {OSC_SDPA_UNFUSED, "unfused", "attention_softmax_cuda SoftmaxKernel SoftmaxWithRawMask",
     "MATH"},
};

const char *osc_sdpa_name(osc_sdpa kernel)
{
    for (size_t i = 0; i < OSC_COUNT_OF(backends); i++)
        if (backends[i].kernel == kernel)
            return backends[i].name;
    return NULL;
}

static osc_sdpa recognise(const char *name, bool is_debug_name)
{
    for (size_t i = 0; i < OSC_COUNT_OF(backends); i++)
        if (osc_mentions(name, is_debug_name ? backends[i].debug_words : backends[i].kernel_words))
            return backends[i].kernel;
    return OSC_SDPA_UNKNOWN;
}

osc_sdpa osc_sdpa_of_debug_name(const char *name)
{
    return recognise(name, true);
}

/* Both of a block's products are of two activations, which a classifier's or a router's are not. */
static bool multiplies_activations(const osc_step *step)
{
    return osc_step_is(step, "MatMul FusedMatMul Einsum") && step->in.len == 2 &&
           !(step->cost.weight_bytes > 0);
}

static bool find_spelled_out(const osc_step *mixing, osc_attention_block *block)
{
    const osc_step *softmax = NULL;
    for (uint32_t i = 0;
         i < 2 && multiplies_activations(mixing) && !osc_step_is(softmax, OSC_SOFTMAXES); i++)
        softmax = osc_step_before(mixing, i, OSC_ATTENTION_GLUE);
    if (!softmax || !osc_step_is(softmax, OSC_SOFTMAXES))
        return false;
    const osc_shape *scores = osc_step_input(softmax, 0);
    block->anchor = softmax;
    block->mixing = mixing;
    block->scores = osc_step_before(softmax, 0, OSC_ATTENTION_GLUE);
    if (!block->scores || !multiplies_activations(block->scores))
        return false;
    block->head_size = osc_shape_dim(osc_step_input(block->scores, 0), -1);
    block->queries = osc_shape_dim(scores, -2);
    block->keys = osc_shape_dim(scores, -1);
    block->observed = OSC_SDPA_UNFUSED;
    return true;
}

int64_t osc_step_head_repeats(const osc_step *step)
{
    const osc_shape *in = osc_step_input(step, 0), *out = osc_step_output(step, 0);
    bool repeats = osc_step_is(step, "Expand Tile") && in->rank == 5 && out->rank == 5 &&
                   in->dims[2] == 1 && out->dims[2] > 1 && in->dims[3] == out->dims[3] &&
                   osc_dtype_is_float(in->type);
    return repeats ? out->dims[2] : 0;
}

/* Adds the steps between the cache and a product's second operand. Returns that operand's bytes,
 * with each repeated head counted once. */
static double add_cache_path(osc_arena *arena, const osc_step *product, osc_attention_block *block)
{
    double bytes = osc_shape_bytes(osc_step_input(product, 1));
    const osc_step *step = product->from[1];
    for (int i = 0; i < MOST_STEPS_FROM_CACHE && step && step->in.len; i++, step = step->from[0]) {
        bool appends = osc_step_cache_length(step, true) > 0;
        if (!appends && !osc_step_is(step, "Transpose Reshape Unsqueeze Expand Tile Mul Div Cast"))
            break;
        OSC_PUSH(arena, block->parts, step);
        bytes /= (double)OSC_MAX(osc_step_head_repeats(step), 1);
        if (appends)
            break;
    }
    return bytes;
}

static void describe_spelled_out(osc_arena *arena, osc_attention_block *block)
{
    const osc_step *scores = block->scores;
    for (const osc_step *step = scores; step && step < block->mixing; step = step->next)
        if (step == scores || step == block->anchor || osc_step_is(step, OSC_ATTENTION_GLUE))
            OSC_PUSH(arena, block->parts, step);
    OSC_PUSH(arena, block->parts, block->mixing);
    double bytes = add_cache_path(arena, scores, block);
    bytes += add_cache_path(arena, block->mixing, block);
    block->mean_keys = scores->cost.flops / scores->cost.calls /
                       (2 * osc_shape_elements(osc_step_input(scores, 0)));
    block->cache_bytes = block->keys > 0 ? bytes * block->mean_keys / (double)block->keys : NAN;
}

/* Only GroupQueryAttention and Attention have namesakes, and a trace does not hold the domain. */
static bool is_ours(const osc_step *step, const osc_node *node)
{
    return node ? osc_same(node->domain, "ai.ortscope")
                : strstr(step->name, "fused-attention_") != NULL;
}

static void describe_fused(const osc_join *join, osc_attention_block *block)
{
    const osc_step *step = block->anchor;
    const osc_shape *query = osc_step_input(step, 0), *result = osc_step_output(step, 0);
    const osc_shape *present = osc_step_output(step, 1);
    const osc_model *model;
    const osc_node *node = osc_join_node(join, step->place, &model);
    int64_t heads =
        node ? osc_node_int(node, "num_heads", osc_node_int(node, "q_num_heads", 0)) : 0;
    block->is_ours = is_ours(step, node);
    block->has_cache = present->rank >= 4;
    block->queries = osc_shape_dim(result, result->rank == 4 ? 2 : 1);
    block->head_size = block->has_cache   ? osc_shape_dim(present, -1)
                       : query->rank >= 4 ? osc_shape_dim(query, -1)
                       : heads > 0        ? osc_shape_dim(result, -1) / heads
                                          : -1;
    const osc_shape *key = osc_step_input(step, 1);
    block->keys = block->has_cache ? osc_shape_dim(present, -2)
                  : key->rank >= 3 && key->type == query->type
                      ? osc_shape_dim(key, key->rank == 4 ? 2 : 1)
                      : block->queries;
    for (uint32_t i = 1; i < step->in.len; i++) {
        const osc_shape *input = &step->in.at[i];
        bool like_cache = input->rank >= 4 && osc_shape_dim(input, -1) == block->head_size;
        block->copies_cache |= block->has_cache && like_cache && query->rank < 4 &&
                               osc_shape_dim(input, -2) < block->keys &&
                               osc_shape_dim(input, -2) > 0;
    }
    /* Only the number of keys depends on how full a shared cache is, and the cost tells that. */
    osc_attention_sizes if_full =
        osc_attention_sizes_of(step->op, step->in, step->out, block->keys);
    block->mean_keys = step->cost.flops / step->cost.calls / (4 * osc_shape_elements(result));
    block->cache_bytes = block->mean_keys * if_full.bytes_per_key;
    block->copies_cache = if_full.keys < 0 ? block->copies_cache : if_full.copies_cache;
}

bool osc_step_is_guarded(const osc_step *step)
{
    return osc_step_is(step->parent, "If") && strstr(step->parent->name, "decoder-attention_");
}

/* Of the two operators named Attention, com.microsoft's has a matrix as its second input. */
static osc_attention_operator operator_of(const osc_step *step)
{
    if (osc_step_is(step, "Attention"))
        return osc_step_input(step, 1)->rank == 2 ? OSC_PROJECTING_ATTENTION
                                                  : OSC_STANDARD_ATTENTION;
    return osc_step_is(step, "GroupQueryAttention")  ? OSC_GROUP_QUERY_ATTENTION
           : osc_step_is(step, "MultiHeadAttention") ? OSC_MULTI_HEAD_ATTENTION
                                                     : OSC_OTHER_ATTENTION;
}

static osc_key_mask key_mask_of(const osc_shape *mask, int64_t batch)
{
    int64_t length = mask->rank == 1 ? mask->dims[0] : -1;
    return length == batch           ? OSC_KEY_LENGTHS
           : length == 3 * batch + 2 ? OSC_KEY_LENGTHS_AND_STARTS
                                     : OSC_KEY_PADDING_MASK;
}

/* A trace leaves out the inputs that a node lacks. Keys and values come in pairs, so an odd one
 * among the tensors of their rank is a bias. ONNX's operator takes one of any rank. */
static void read_inputs(const osc_step *step, osc_attention_call *call)
{
    bool is_standard = call->op == OSC_STANDARD_ATTENTION;
    int64_t batch = osc_shape_dim(osc_step_input(step, 0), 0);
    for (uint32_t i = is_standard ? 3 : 1; i < step->in.len; i++) {
        const osc_shape *input = &step->in.at[i];
        bool is_index = input->type == (is_standard ? OSC_INT64 : OSC_INT32);
        if (!is_index)
            call->has_bias ^= is_standard || input->rank == 4;
        else if (call->op == OSC_MULTI_HEAD_ATTENTION && input->rank == 3 && call->has_cache)
            call->has_beams = true;
        else if (call->op != OSC_GROUP_QUERY_ATTENTION && !call->key_mask)
            call->key_mask = key_mask_of(input, batch);
    }
}

static osc_attention_call call_of(const osc_join *join, const osc_attention_block *block)
{
    const osc_step *step = block->anchor;
    const osc_shape *present = osc_step_output(step, 1), *result = osc_step_output(step, 0);
    osc_attention_call call = {.op = operator_of(step),
                               .type = block->type,
                               .head_size = block->head_size,
                               .group = -1,
                               .queries = block->queries,
                               .keys = block->keys,
                               .has_cache = block->has_cache,
                               .has_past = block->has_cache && block->keys > block->queries,
                               .copies_cache = block->copies_cache,
                               .has_quantized_cache =
                                   block->has_cache && present->type != block->type};
    read_inputs(step, &call);
    if (present->rank == 4 && result->rank == 3 && present->dims[1] > 0 && call.head_size > 0)
        call.group = result->dims[2] / call.head_size / present->dims[1];
    const osc_model *model;
    const osc_node *node = osc_join_node(join, step->place, &model);
    if (!node)
        return call;
    int64_t kv_heads = osc_node_int(node, "kv_num_heads", 0);
    if (kv_heads > 0)
        call.group =
            osc_node_int(node, "q_num_heads", osc_node_int(node, "num_heads", 0)) / kv_heads;
    const osc_attribute *softcap = osc_node_attribute(node, "softcap");
    call.has_softcap = softcap && softcap->number > 0;
    call.is_causal = osc_node_int(node, "unidirectional", osc_node_int(node, "is_causal", 0));
    call.has_window = osc_node_int(node, "local_window_size", -1) >= 0;
    call.has_sink = osc_node_int(node, "smooth_softmax", 0) > 0 ||
                    osc_node_input(node, HEAD_SINK_INPUT) != OSC_NONE;
    return call;
}

/* A kernel's name outranks a debug line, which in older releases calls XQA "MATH". */
static void observe(const osc_timeline *t, const osc_steps *steps, osc_attention_block *block)
{
    const osc_trace *trace = t->trace;
    uint32_t name = osc_place_subject(t, block->anchor->place)->name;
    for (size_t s = 0; steps->tally.total.device_ns > 0 && s < trace->subjects.len; s++) {
        if (trace->subjects.at[s].owner != name || !(steps->tally.kernels[s].calls > 0))
            continue;
        const char *kernel = osc_trace_text(trace, trace->subjects.at[s].name);
        osc_sdpa seen = recognise(kernel, false);
        block->copies_cache |= strstr(kernel, "ConcatNewToPastKV") != NULL;
        if (seen && (!block->observed || seen < block->observed))
            block->observed = seen;
    }
    /* A node may log one kernel for its prefill and another for the steps after it. */
    bool from_kernels = block->observed != OSC_SDPA_UNKNOWN;
    for (size_t i = 0; !from_kernels && i < trace->log.attention.len; i++)
        if (osc_same(trace->log.attention.at[i].node, block->anchor->name) &&
            (!block->observed || block->queries == 1))
            block->observed = osc_sdpa_of_debug_name(trace->log.attention.at[i].detail);
}

static void expect(osc_arena *arena, const osc_join *join, osc_attention_platform platform,
                   osc_attention_blocks blocks)
{
    /* A trace does not name its GPU, but cuDNN's kernel runs by default only from SM 9.0. */
    for (size_t i = 0; i < blocks.len; i++)
        if (!platform.sm && blocks.at[i].observed == OSC_SDPA_CUDNN)
            platform.sm = 90;
    for (size_t i = 0; i < blocks.len; i++) {
        osc_attention_block *block = &blocks.at[i];
        if (block->scores || !osc_same_provider(block->anchor->provider, "CUDA"))
            continue;
        osc_attention_call call = call_of(join, block);
        block->expected = osc_attention_dispatch(arena, &call, &platform);
    }
}

osc_attention_blocks osc_find_attention(osc_arena *arena, const osc_timeline *t,
                                        const osc_join *join, const osc_steps *steps,
                                        osc_attention_platform platform)
{
    osc_attention_blocks blocks = {0};
    OSC_EACH_STEP (steps, step) {
        osc_attention_block block = {.anchor = step, .type = osc_step_input(step, 0)->type};
        if (step->kind == OSC_OP_ATTENTION) {
            describe_fused(join, &block);
            if (osc_same_provider(step->provider, "CUDA"))
                observe(t, steps, &block);
        } else if (!find_spelled_out(step, &block) ||
                   (blocks.len && blocks.at[blocks.len - 1].anchor == block.anchor)) {
            continue;
        } else {
            describe_spelled_out(arena, &block);
        }
        OSC_PUSH(arena, blocks, block);
    }
    expect(arena, join, platform, blocks);
    return blocks;
}

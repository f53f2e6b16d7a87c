/* Our operator's body is the original node, so without our library nothing changes. Whatever the
 * node has that our kernel does not know is a reason to decline: each release adds some. */
#include "rewrite/attention/group_query.h"

#include "model/onnx/proto.h"
#include "rewrite/match/emit.h"
#include "rewrite/match/function.h"
#include "rewrite/match/query.h"

#include <math.h>

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_INDICES,
    TOTAL_LENGTH,
    COSINES,
    SINES,
    INPUTS
};
enum { OUTPUTS = 3 };

static const char *const INPUT_NAMES[INPUTS] = {"query",
                                                "key",
                                                "value",
                                                "past_key",
                                                "past_value",
                                                "seqlens_k",
                                                "total_sequence_length",
                                                "cos_cache",
                                                "sin_cache"};

static bool is_understood(const osc_attribute *attribute)
{
    if (osc_among(attribute->name, "rotary_interleaved qk_output"))
        return attribute->number == 0;
    if (osc_same(attribute->name, "local_window_size"))
        return attribute->number == -1;
    if (osc_same(attribute->name, "smooth_softmax"))
        return attribute->number <= 0;
    if (osc_same(attribute->name, "do_rotary"))
        return attribute->number == 0 || attribute->number == 1;
    if (osc_among(attribute->name, "scale softcap"))
        return attribute->number >= 0 && isfinite(attribute->number);
    return osc_among(attribute->name, "num_heads kv_num_heads");
}

static const char *why_unfit(osc_rewrite_context *c, const osc_node *node, uint32_t input_count)
{
    for (uint32_t i = 0; i < node->attribute_count; i++)
        if (!is_understood(&node->attributes[i]))
            return osc_arena_printf(c->arena, "our kernel does not have its attribute \"%s\"",
                                    node->attributes[i].name);
    for (uint32_t i = INPUTS; i < node->input_count; i++)
        if (node->inputs[i] != OSC_NONE)
            return "it has a bias, positions or another input that our kernel does not take";
    for (uint32_t i = 0; i < OSC_MAX(node->output_count, OUTPUTS); i++)
        if ((osc_node_output(node, i) != OSC_NONE) != (i < OUTPUTS))
            return "its outputs are not the attention and the two caches";
    bool is_packed =
        osc_node_input(node, KEY) == OSC_NONE && osc_node_input(node, VALUE) == OSC_NONE;
    for (uint32_t i = 0; i < input_count; i++) {
        osc_dtype wanted = i == LAST_INDICES || i == TOTAL_LENGTH ? OSC_INT32 : OSC_FLOAT32;
        if (!(is_packed && (i == KEY || i == VALUE)) &&
            osc_known(c, osc_node_input(node, i))->type != wanted)
            return "it is not all float32, or has no cache";
    }
    return NULL;
}

static const char *define(osc_rewrite_context *c, uint32_t input_count)
{
    bool is_rotary = input_count == INPUTS;
    const char *op = is_rotary ? "RotaryGroupQueryAttention" : "GroupQueryAttention";
    osc_function_body body;
    if (osc_function_begin(c, &body, op)) {
        uint32_t inputs[INPUTS], outputs[OUTPUTS];
        for (uint32_t i = 0; i < input_count; i++)
            inputs[i] = osc_function_input(c, &body, INPUT_NAMES[i]);
        outputs[0] = osc_emit(c, "com.microsoft:GroupQueryAttention", inputs, input_count);
        outputs[1] = osc_emit_output(c);
        outputs[2] = osc_emit_output(c);
        osc_set_int(c, "do_rotary", is_rotary);
        osc_function_refer(c, &body, "num_heads", "num_heads", OSC_ATTRIBUTE_INT);
        osc_function_refer(c, &body, "kv_num_heads", "kv_num_heads", OSC_ATTRIBUTE_INT);
        osc_function_refer(c, &body, "scale", "scale", OSC_ATTRIBUTE_FLOAT);
        osc_function_refer(c, &body, "softcap", "softcap", OSC_ATTRIBUTE_FLOAT);
        osc_function_end(c, &body, outputs, OUTPUTS);
    }
    return osc_arena_printf(c->arena, OSC_OPS_DOMAIN ":%s", op);
}

void osc_replace_group_query_attention(osc_rewrite_context *c, const osc_node *node)
{
    uint32_t input_count = osc_node_int(node, "do_rotary", 0) ? INPUTS : COSINES, inputs[INPUTS];
    int64_t heads = osc_node_int(node, "num_heads", 0),
            kv_heads = osc_node_int(node, "kv_num_heads", 0);
    bool is_packed = osc_node_input(node, KEY) == OSC_NONE;
    bool has_heads =
        kv_heads > 0 && heads >= kv_heads && heads < INT16_MAX && heads % kv_heads == 0;
    int64_t width = osc_fixed_dim_of(c, osc_node_input(node, QUERY), 2);
    int64_t size = has_heads ? width / (is_packed ? heads + 2 * kv_heads : heads) : 0;
    const char *obstacle = why_unfit(c, node, input_count);
    if (obstacle || size <= 0) {
        osc_decline(c, "%s", obstacle ? obstacle : "its heads are not proved to have one size");
        return;
    }
    memcpy(inputs, node->inputs, input_count * sizeof *inputs);
    const int64_t edges[] = {0, heads * size, (heads + kv_heads) * size, width};
    for (uint32_t i = QUERY; is_packed && i <= VALUE; i++)
        inputs[i] = OSC_EMIT(c, "Slice", node->inputs[QUERY], OSC_INTS(c, edges[i]),
                             OSC_INTS(c, edges[i + 1]), OSC_INTS(c, 2));
    const char *op = define(c, input_count);
    uint32_t output = osc_emit(c, op, inputs, input_count);
    double scale = osc_node_float(node, "scale", 0);
    osc_set_int(c, "num_heads", heads);
    osc_set_int(c, "kv_num_heads", kv_heads);
    osc_set_float(c, "scale", scale > 0 ? scale : 1 / sqrt((double)size));
    osc_set_float(c, "softcap", osc_node_float(node, "softcap", 0));
    for (uint32_t i = 0; i < OUTPUTS; i++) {
        output = i ? osc_emit_output(c) : output;
        osc_declare_like(c, output, OSC_AS_INNER, node->outputs[i]);
        osc_replace(c, node->outputs[i], output);
    }
}

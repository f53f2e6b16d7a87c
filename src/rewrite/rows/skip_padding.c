/* Layers compute only the real tokens of a batch, packed into one sequence. Any other node,
 * attention above all, gets them back in their places, with each padded place holding the token
 * before it.
 *
 * That the model ignores its padded tokens is not proved, so the user has to allow this, and the
 * check compares padded batches. The first token of each sequence is always computed: pooling reads
 * it, and every padded place then has one before it. */
#include "rewrite/rows/skip_padding.h"

#include "rewrite/match/emit.h"
#include "rewrite/match/query.h"
#include "rewrite/rows/row_wise.h"

enum { BATCH_AXIS = -3, TOKEN_AXIS = -2 };

uint32_t osc_padding_mask_of(const osc_model *model)
{
    osc_ids inputs = model->graphs.at[OSC_MAIN_GRAPH].inputs;
    for (size_t i = 0; i < inputs.len; i++) {
        const osc_value *input = &model->values.at[inputs.at[i]];
        if (osc_among(input->name, "attention_mask input_mask") && input->has_shape &&
            input->shape.rank == 2 && osc_dtype_is_plain(input->shape.type))
            return inputs.at[i];
    }
    return OSC_NONE;
}

typedef struct {
    osc_rewrite_context *c;
    uint32_t mask;
    uint32_t kept;    /* [real tokens, 2]: the sequence and the position of each */
    uint32_t sources; /* [batch, tokens]: which of those each place gets */
    uint32_t *packed; /* for each value, [1, real tokens, width] or OSC_NONE */
} packer;

static void emit_indices(packer *p)
{
    osc_rewrite_context *c = p->c;
    uint32_t zero = osc_emit_scalar(c, OSC_INT64, 0), one = osc_emit_scalar(c, OSC_INT64, 1);
    uint32_t is_first =
        OSC_EMIT(c, "Equal", OSC_EMIT(c, "Range", zero, osc_emit_dim(c, p->mask, 1), one), zero);
    uint32_t is_kept = OSC_EMIT(c, "Or", osc_emit_cast(c, p->mask, OSC_BOOL), is_first);
    p->kept = osc_emit_transpose(c, OSC_EMIT(c, "NonZero", is_kept), (int64_t[]){1, 0}, 2);
    uint32_t ones = OSC_EMIT(c, "Reshape", osc_emit_cast(c, is_kept, OSC_INT64), OSC_INTS(c, -1));
    uint32_t sources = OSC_EMIT(c, "Sub", OSC_EMIT(c, "CumSum", ones, zero), one);
    p->sources = OSC_EMIT(c, "Reshape", sources, OSC_EMIT(c, "Shape", p->mask));
}

static bool has_tokens(const packer *p, uint32_t value)
{
    const osc_rewrite_context *c = p->c;
    return osc_is_float32(c, value) &&
           OSC_HAS_DIMS(c, value, osc_dim_of(c, p->mask, 0), osc_dim_of(c, p->mask, 1),
                        osc_dim_of(c, value, 2));
}

/* Each input must have a part for each token, or be the same for all. Other nodes are packed only
 * to save unpacking what a layer has made. */
static bool can_pack(const packer *p, const osc_node *node)
{
    const osc_rewrite_context *c = p->c;
    bool is_worthwhile = osc_is_layer(c, node);
    if (node->graph != OSC_MAIN_GRAPH || !has_tokens(p, node->outputs[0]) ||
        !osc_is_row_wise(c, node, TOKEN_AXIS) || !osc_is_row_wise(c, node, BATCH_AXIS))
        return false;
    for (uint32_t i = 0; i < node->input_count; i++) {
        uint32_t input = node->inputs[i];
        bool is_own = osc_row_role_of(c, node, i, TOKEN_AXIS) == OSC_ROWS_OWN_A_PART;
        bool is_shared = osc_row_role_of(c, node, i, BATCH_AXIS) == OSC_ROWS_SHARE_IT ||
                         osc_fixed_dim_of(c, input, BATCH_AXIS) == 1;
        if (is_own ? !has_tokens(p, input) : !is_shared)
            return false;
        is_worthwhile |= is_own && p->packed[input] != OSC_NONE;
    }
    return is_worthwhile;
}

static void pack(packer *p, const osc_node *node)
{
    osc_rewrite_context *c = p->c;
    uint32_t *inputs = OSC_NEW(c->arena, uint32_t, node->input_count);
    for (uint32_t i = 0; inputs && i < node->input_count; i++) {
        uint32_t input = inputs[i] = node->inputs[i];
        if (osc_row_role_of(c, node, i, TOKEN_AXIS) != OSC_ROWS_OWN_A_PART)
            continue;
        if (p->packed[input] == OSC_NONE)
            p->packed[input] =
                osc_emit_on_axis(c, "Unsqueeze", OSC_EMIT(c, "GatherND", input, p->kept), 0);
        inputs[i] = p->packed[input];
    }
    const osc_node *copy = osc_emit_for_other_rows(c, node, inputs);
    for (uint32_t o = 0; copy && o < node->output_count; o++) {
        if (node->outputs[o] == OSC_NONE)
            continue;
        uint32_t packed = p->packed[node->outputs[o]] = osc_node_output(copy, o);
        osc_replace(c, node->outputs[o],
                    OSC_EMIT(c, "Gather", osc_emit_on_axis(c, "Squeeze", packed, 0), p->sources));
    }
}

static void rewrite_model(osc_rewrite_context *c)
{
    packer p = {.c = c,
                .mask = osc_padding_mask_of(c->model),
                .kept = OSC_NONE,
                .packed = osc_arena_links(c->arena, c->model->values.len)};
    if (p.mask == OSC_NONE || !p.packed || osc_fixed_dim_of(c, p.mask, 1) == 1)
        return;
    OSC_EACH_ANCHOR (c, node) {
        if (!can_pack(&p, node))
            continue;
        if (p.kept == OSC_NONE)
            emit_indices(&p);
        c->has_replaced = !osc_is_layer(c, node); /* Only layers count as matches. */
        pack(&p, node);
    }
}

const osc_rewrite osc_rewrite_skip_padding = {
    .name = "skip-padding",
    .family = OSC_FAMILY_UNNEEDED_ROWS,
    .summary = "Computes only the real tokens of a padded batch.",
    .changes = "it changes the outputs at padded tokens",
    .note = "Outputs at padded tokens now repeat an earlier token, so pooling must use the mask.",
    .least_opset = 11,
    .keeps_numbers = true,
    .skips_padding = true,
    .assumption = OSC_ASSUME_DECLARED_SIZES,
    .rewrite_model = rewrite_model,
};

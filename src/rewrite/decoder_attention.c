/* Spelled-out attention over a KV cache becomes GroupQueryAttention. See docs/decoder-attention.md.
 *
 * The model goes on making its own mask, cosines and sines, once for all layers. So no table of
 * ours can run out or miss a kind of scaling. */
#include "rewrite/attention.h"

/* The first release whose GroupQueryAttention takes a bias. */
#define BIAS_SINCE "1.22"

typedef struct {
    osc_scene *s;
    osc_attentions layers;
    osc_lineage *lineages;
    osc_intern watched; /* values, in the order of `whole[sample]` */
    osc_feeds *whole;

    osc_match shared;
    const char *sizes[OSC_STEP_SIZES], *last_index, *total, *rows, *table_sizes;
    const char **tables, **biases; /* for each value, and for each layer */
} fusion;

static uint32_t first_of(const fusion *f, uint32_t value)
{
    return value == OSC_NONE ? value : f->lineages[value].first;
}

static void want(fusion *f, osc_ids *values, uint32_t value)
{
    uint32_t first = first_of(f, value);
    if (first != OSC_NONE && osc_intern_add(&f->watched, OSC_KEY(first)) == values->len)
        OSC_PUSH(f->s->arena, *values, first);
}

static const osc_feed *whole_of(const fusion *f, uint32_t value, size_t sample)
{
    uint32_t first = first_of(f, value);
    return first == OSC_NONE ? NULL
                             : &f->whole[sample].at[osc_intern_find(&f->watched, OSC_KEY(first))];
}

static bool watch_masks_and_tables(fusion *f)
{
    osc_scene *s = f->s;
    osc_ids values = {0};
    for (osc_attention *a = f->layers.at; a < f->layers.at + f->layers.len; a++) {
        for (size_t i = a->first_mask; !a->declined && i < a->steps.len; i++) {
            uint32_t mask = osc_mask_of(a->steps.at[i]);
            if (mask != OSC_NONE && f->lineages[mask].from_data)
                a->declined = "its mask comes of an input other than a padding mask, so it need "
                              "not be causal, as GroupQueryAttention is";
            else
                want(f, &values, mask);
        }
        const osc_rotary *rotaries[] = {&a->query.rotary, &a->key.fresh.rotary};
        for (size_t i = 0; !a->declined && i < 4; i++)
            if (rotaries[i / 2]->found)
                want(f, &values, i % 2 ? rotaries[i / 2]->sin : rotaries[i / 2]->cos);
    }
    f->whole = OSC_NEW(s->arena, osc_feeds, s->samples->len);
    return !s->arena->failed && (!values.len || s->watch(s, &values, s->samples, true, f->whole));
}

static void check_rotary(const fusion *f, osc_rotary *r, size_t sample)
{
    r->found = r->found && osc_rotary_halves_agree(whole_of(f, r->cos, sample)) &&
               osc_rotary_halves_agree(whole_of(f, r->sin, sample));
}

static void check_layer(fusion *f, osc_attention *a)
{
    osc_scene *s = f->s;
    const osc_feed **masks = osc_arena_alloc(s->arena, a->steps.len, sizeof(void *));
    for (size_t sample = 0; masks && !a->declined && sample < s->samples->len; sample++) {
        for (size_t i = a->first_mask; i < a->steps.len; i++)
            masks[i] = whole_of(f, osc_mask_of(a->steps.at[i]), sample);
        if (!osc_mask_is_causal(s, a, s->samples->at[sample].step, masks))
            a->declined = "its tokens see later ones, and GroupQueryAttention is always causal";
        check_rotary(f, &a->query.rotary, sample);
        check_rotary(f, &a->key.fresh.rotary, sample);
    }
}

static const char *size_of(const fusion *f, int size)
{
    return f->sizes[-1 - size];
}

static const char *joined(osc_match *m, const char *const *parts, size_t count)
{
    const char *out = osc_emit_all(m, "Concat", NULL, parts, count);
    osc_onnx_put_int(OSC_ATTRIBUTES(m), "axis", 0);
    return out;
}

static const char *as_int32(osc_match *m, const char *value)
{
    const char *out = OSC_EMIT(m, "Cast", NULL, value);
    osc_onnx_put_int(OSC_ATTRIBUTES(m), "to", OSC_INT32);
    return out;
}

/* Padding is in the bias, so every row has the full length. */
static void emit_shared(fusion *f, uint32_t past)
{
    osc_match *m = &f->shared;
    osc_match_begin_shared(m, f->s);
    osc_emit_step_sizes(m, f->lineages, past, f->sizes);
    const char *batch = size_of(f, OSC_BATCH), *fresh = size_of(f, OSC_FRESH),
               *total = size_of(f, OSC_TOTAL), *one = OSC_INTS(m, 1);
    f->total = as_int32(m, osc_emit_on_axis(m, "Squeeze", NULL, total, 0));
    f->last_index =
        OSC_EMIT(m, "Expand", NULL, as_int32(m, OSC_EMIT(m, "Sub", NULL, total, one)), batch);
    const char *count =
        osc_emit_on_axis(m, "Squeeze", NULL, OSC_EMIT(m, "Mul", NULL, batch, fresh), 0);
    const char *rows = OSC_EMIT(m, "Range", NULL, osc_emit_scalar(m, OSC_INT64, 0), count,
                                osc_emit_scalar(m, OSC_INT64, 1));
    f->rows = OSC_EMIT(m, "Reshape", NULL, rows, joined(m, (const char *[]){batch, fresh}, 2));
    f->table_sizes = joined(m, (const char *[]){batch, one, fresh, one}, 4);
}

/* One row for each token of the step. */
static const char *table(fusion *f, uint32_t value, int64_t size)
{
    osc_match *m = &f->shared;
    const char **made = &f->tables[value = first_of(f, value)];
    if (!*made) {
        const char *all = OSC_EMIT(m, "Expand", NULL, osc_name_of(f->s, value), f->table_sizes);
        const char *half =
            OSC_EMIT(m, "Slice", NULL, all, OSC_INTS(m, 0), OSC_INTS(m, size / 2), OSC_INTS(m, 3));
        *made = OSC_EMIT(m, "Reshape", NULL, half, OSC_INTS(m, -1, size / 2));
    }
    return *made;
}

static bool same_mask(const fusion *f, const osc_attention *a, const osc_attention *b)
{
    size_t count = a->steps.len - a->first_mask;
    bool same = count == b->steps.len - b->first_mask;
    for (size_t i = 0; same && i < count; i++) {
        osc_score_step x = a->steps.at[a->first_mask + i], y = b->steps.at[b->first_mask + i];
        same = osc_same(x.node->op, y.node->op) && x.side == y.side &&
               first_of(f, osc_mask_of(x)) == first_of(f, osc_mask_of(y));
    }
    return same;
}

static const char *bias(fusion *f, size_t layer)
{
    for (size_t other = 0; other < layer; other++)
        if (f->biases[other] && same_mask(f, &f->layers.at[layer], &f->layers.at[other]))
            return f->biases[other];
    return f->biases[layer] = osc_emit_bias(&f->shared, &f->layers.at[layer], size_of(f, OSC_FRESH),
                                            size_of(f, OSC_TOTAL));
}

static const char *swap_heads(osc_match *m, const char *out, const char *input)
{
    out = OSC_EMIT(m, "Transpose", out, input);
    osc_onnx_put_ints(OSC_ATTRIBUTES(m), "perm", (int64_t[]){0, 2, 1, 3}, 4);
    return out;
}

/* As [batch, tokens, heads * size]. GroupQueryAttention's own rotary embedding is not used: it
 * wants a table as long as the context, and in a prompt it counts on from the first position. */
static const char *operand(fusion *f, osc_match *m, const osc_heads *heads, int64_t count,
                           int64_t size)
{
    osc_scene *s = f->s;
    const osc_rotary *r = &heads->rotary;
    uint32_t value = r->found ? r->source : heads->value;
    const osc_node *turn = osc_value_producer(s->model, value);
    bool turned = osc_swaps_heads(turn);
    const osc_node *split = turned ? heads->split : NULL;
    bool splits = split &&
                  OSC_HAS_SIZES(s, osc_node_input(split, 0), OSC_BATCH, OSC_FRESH, count * size) &&
                  OSC_HAS_SIZES(s, split->outputs[0], OSC_BATCH, OSC_FRESH, count, size);
    const char *flat;
    if (splits && split->outputs[0] == turn->inputs[0]) {
        flat = osc_name_of(s, split->inputs[0]);
    } else {
        /* A norm wants the heads apart, but not the arithmetic on shapes that parted them. */
        if (splits)
            OSC_EMIT(m, "Reshape", osc_name_of(s, split->outputs[0]),
                     osc_name_of(s, split->inputs[0]), OSC_INTS(m, 0, 0, count, size));
        flat =
            turned ? osc_name_of(s, turn->inputs[0]) : swap_heads(m, NULL, osc_name_of(s, value));
        flat = OSC_EMIT(m, "Reshape", NULL, flat, OSC_INTS(m, 0, 0, count * size));
    }
    if (!r->found)
        return flat;
    const char *cosines = table(f, r->cos, r->size), *sines = table(f, r->sin, r->size);
    flat = OSC_EMIT(m, "com.microsoft:RotaryEmbedding", NULL, flat, f->rows, cosines, sines);
    osc_onnx_put_int(OSC_ATTRIBUTES(m), "num_heads", count);
    osc_onnx_put_int(OSC_ATTRIBUTES(m), "rotary_embedding_dim", r->size);
    return flat;
}

static void emit_layer(fusion *f, size_t layer)
{
    osc_scene *s = f->s;
    const osc_attention *a = &f->layers.at[layer];
    osc_match m;
    osc_match_begin(&m, s, a->softmax);
    osc_absorb(&m, a->product);
    const char *query = operand(f, &m, &a->query, a->heads, a->head_size);
    const char *key = operand(f, &m, &a->key.fresh, a->kv_heads, a->head_size);
    const char *value = operand(f, &m, &a->value.fresh, a->kv_heads, a->head_size);
    const char *out = OSC_EMIT(&m, "com.microsoft:GroupQueryAttention",
                               a->merge ? osc_name_of(s, a->merge->outputs[0]) : NULL, query, key,
                               value, osc_name_of(s, a->key.past), osc_name_of(s, a->value.past),
                               f->last_index, f->total, "", "", "", bias(f, layer));
    osc_emit_output(&m, osc_name_of(s, a->key.present));
    osc_emit_output(&m, osc_name_of(s, a->value.present));
    osc_onnx_put_int(OSC_ATTRIBUTES(&m), "num_heads", a->heads);
    osc_onnx_put_int(OSC_ATTRIBUTES(&m), "kv_num_heads", a->kv_heads);
    osc_onnx_put_float(OSC_ATTRIBUTES(&m), "scale", (float)a->scale);
    if (a->softcap > 0)
        osc_onnx_put_float(OSC_ATTRIBUTES(&m), "softcap", (float)a->softcap);
    /* These go unless something still wants the heads apart. */
    out = OSC_EMIT(&m, "Reshape", a->turn ? osc_name_of(s, a->turn->outputs[0]) : NULL, out,
                   OSC_INTS(&m, 0, 0, a->heads, a->head_size));
    swap_heads(&m, osc_name_of(s, a->sum->outputs[0]), out);
}

static bool find_layers(fusion *f)
{
    osc_scene *s = f->s;
    osc_ids values = {0};
    OSC_EACH_NODE (s, node) {
        osc_attention a;
        if (!osc_attention_match(s, node, &a))
            continue;
        OSC_PUSH(s->arena, f->layers, a);
        for (size_t i = 0; i < a.inner.len + a.aside.len; i++)
            OSC_PUSH(s->arena, values,
                     i < a.inner.len ? a.inner.at[i] : a.aside.at[i - a.inner.len]);
    }
    if (!f->layers.len || s->arena->failed)
        return false;
    if (strverscmp(s->version, BIAS_SINCE) < 0) {
        osc_decline(
            s,
            "ONNX Runtime %s cannot give GroupQueryAttention a mask; pass --ort with 1.26.0 "
            "or later",
            s->version);
        return false;
    }
    osc_look_at(s, &values);
    if (!osc_seen(s, f->layers.at[0].sum->outputs[0], 0))
        return false;
    for (osc_attention *a = f->layers.at; a < f->layers.at + f->layers.len; a++)
        a->declined = osc_attention_measure(s, a);
    return true;
}

static void find(osc_scene *s)
{
    fusion f = {s, .watched.arena = s->arena};
    if (!s->decoder || osc_decoder_input(s, OSC_DRIVE_TOKENS) == OSC_NONE || !find_layers(&f))
        return;
    f.lineages = osc_attention_lineages(s, &f.layers);
    f.tables = OSC_NEW(s->arena, const char *, s->model->values.len);
    f.biases = OSC_NEW(s->arena, const char *, f.layers.len);
    if (s->arena->failed || !watch_masks_and_tables(&f))
        return;
    for (size_t i = 0; i < f.layers.len; i++) {
        osc_attention *a = &f.layers.at[i];
        check_layer(&f, a);
        if (a->declined) {
            osc_decline(s, "at %s, %s", osc_node_label(s->arena, s->model, a->softmax),
                        a->declined);
            continue;
        }
        if (!f.shared.scene)
            emit_shared(&f, a->key.past);
        emit_layer(&f, i);
    }
    OSC_PUSH(s->arena, s->notes,
             "The model now needs ONNX Runtime 1.26 or later. Its GroupQueryAttention refuses a "
             "batch above 1 with several new tokens on a non-empty cache.");
}

const osc_rewrite osc_rewrite_decoder_attention = {
    .name = "decoder-attention",
    .summary = "Fuses a decoder's rotary embedding, KV cache and attention as GroupQueryAttention.",
    .least_opset = 12,
    .find = find,
};

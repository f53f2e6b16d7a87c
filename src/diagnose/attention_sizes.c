/* A trace leaves out the inputs that a node lacks, so a cache is known by its shape. */
#include "diagnose/attention_sizes.h"

static const osc_attention_sizes UNKNOWN = {.keys = -1};

/* Both have the shape [batch, heads, keys, size]. */
static bool is_same_cache(const osc_shape *past, const osc_shape *present)
{
    return past->rank == 4 && past->type == present->type && past->dims[0] == present->dims[0] &&
           past->dims[1] == present->dims[1] && past->dims[3] == present->dims[3];
}

static osc_attention_sizes sizes_of_cache(osc_shapes in, osc_shapes out, int64_t mask_length)
{
    const osc_shape *present = &out.at[1];
    int64_t capacity = present->dims[2], queries = osc_shape_dim(&out.at[0], 1), past = 0;
    for (uint32_t i = 1; i < in.len; i++)
        if (is_same_cache(&in.at[i], present))
            past = OSC_MAX(past, in.at[i].dims[2]);
    bool is_shared = past == capacity;
    bool mask_fits = mask_length >= OSC_MAX(queries, 2) && mask_length <= capacity;
    if (capacity <= 0 || (is_shared && !mask_fits))
        return UNKNOWN;
    return (osc_attention_sizes){.keys = is_shared ? mask_length : capacity,
                                 .bytes_per_key =
                                     (osc_shape_bytes(present) + osc_shape_bytes(&out.at[2])) /
                                     (double)capacity,
                                 .copies_cache = !is_shared && past > 0};
}

/* Keys and values are [batch, heads, keys, size] or [batch, keys, heads * size]. */
static osc_attention_sizes sizes_of_inputs(const osc_shape *key, const osc_shape *value)
{
    int64_t keys = osc_shape_dim(value, -2);
    if (key->rank < 3 || key->rank > 4 || value->rank != key->rank || value->type != key->type ||
        keys <= 0)
        return UNKNOWN;
    return (osc_attention_sizes){.keys = keys,
                                 .bytes_per_key = (osc_shape_bytes(key) + osc_shape_bytes(value)) /
                                                  (double)keys};
}

osc_attention_sizes osc_attention_sizes_of(const char *op, osc_shapes in, osc_shapes out,
                                           int64_t mask_length)
{
    if (in.len < 3 || !out.len || osc_mentions(op, "Packed Paged Sparse DecoderMasked"))
        return UNKNOWN;
    if (out.len >= 3 && out.at[0].rank == 3 && out.at[1].rank == 4 && out.at[2].rank == 4)
        return sizes_of_cache(in, out, mask_length);
    return out.len == 1 ? sizes_of_inputs(&in.at[1], &in.at[2]) : UNKNOWN;
}

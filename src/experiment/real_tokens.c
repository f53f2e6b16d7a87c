/* A mask is [batch, tokens]. */
#include "experiment/real_tokens.h"

#include "model/inputs/real_request.h"

static const osc_port *port_of(const osc_ports *ports, const osc_feed *tensor)
{
    uint32_t at = osc_port_named(ports, tensor->name);
    return at != OSC_NONE && ports->at[at].shape.rank == tensor->shape.rank ? &ports->at[at] : NULL;
}

/* Equal sizes do not prove it: an embedding may be as long as the text. */
static bool runs_over_tokens(const osc_port *mask, const osc_port *port, const osc_feed *output)
{
    if (mask && port && mask->shape.dims[1] < 0 && port->shape.dims[1] >= 0)
        return false;
    bool is_named_alike = mask && port && *mask->dim_names.at[1] &&
                          osc_same(mask->dim_names.at[1], port->dim_names.at[1]);
    return output->shape.rank > 2 || is_named_alike || !osc_dtype_is_float(output->shape.type) ||
           osc_has_word(output->name, "start end");
}

/* Zero hides a token, except in an additive mask. */
static const bool *read_mask(osc_arena *arena, const osc_feed *mask)
{
    size_t count = (size_t)osc_shape_elements(&mask->shape), real_count = 0;
    const char *data = mask->data.at;
    bool *is_real = OSC_NEW(arena, bool, count), keeps_zeros = false;
    if (!is_real)
        return NULL;
    for (size_t i = 0; i < count; i++)
        keeps_zeros |= osc_element_get(mask->shape.type, data, i) < 0;
    for (size_t i = 0; i < count; i++) {
        is_real[i] = (osc_element_get(mask->shape.type, data, i) == 0) == keeps_zeros;
        real_count += is_real[i];
    }
    return real_count && real_count < count ? is_real : NULL;
}

const bool *osc_real_tokens(osc_arena *arena, const osc_ports *inputs, const osc_ports *outputs,
                            const osc_feeds *feeds, const osc_feed *output)
{
    const osc_feed *mask = osc_token_mask(feeds);
    /* A "padding_mask" marks the padding in some models, and the tokens in others. */
    if (!mask || mask->fill != OSC_FILL_DATA || osc_mentions(mask->name, "pad"))
        return NULL;
    bool fits = mask->shape.dims[0] == osc_shape_dim(&output->shape, 0) &&
                mask->shape.dims[1] == osc_shape_dim(&output->shape, 1);
    return fits && runs_over_tokens(port_of(inputs, mask), port_of(outputs, output), output)
               ? read_mask(arena, mask)
               : NULL;
}

osc_feeds osc_without_padding(osc_arena *arena, const osc_ports *inputs, const osc_ports *outputs,
                              const osc_feeds *feeds, const osc_feeds *tensors)
{
    osc_feeds copies = {0};
    for (size_t i = 0; i < tensors->len; i++) {
        osc_feed tensor = tensors->at[i];
        const bool *is_real = osc_dtype_is_plain(tensor.shape.type)
                                  ? osc_real_tokens(arena, inputs, outputs, feeds, &tensor)
                                  : NULL;
        char *data = is_real ? osc_arena_copy(arena, tensor.data.at, tensor.data.len) : NULL;
        size_t tokens = data ? (size_t)(tensor.shape.dims[0] * tensor.shape.dims[1]) : 0;
        for (size_t token = 0; token < tokens; token++)
            if (!is_real[token])
                memset(data + token * (tensor.data.len / tokens), 0, tensor.data.len / tokens);
        tensor.data.at = data ? data : tensor.data.at;
        OSC_PUSH(arena, copies, tensor);
    }
    return copies;
}

/* Gives the request to the choice of inputs, which derives the rest from it. */
#include "model/inputs/real_request.h"

#include "io/json/config.h"
#include "model/inputs/decoder.h"
#include "model/inputs/input_slots.h"
#include "os/path.h"

static osc_str config_beside(osc_arena *arena, const char *tokenizer_path, const char *name)
{
    const char *path = osc_file_beside_model(arena, tokenizer_path, name);
    osc_str config;
    osc_error ignored; /* The graph limits the length too, so a broken file is no obstacle. */
    return path && osc_config_read(arena, path, &config, &ignored) == OSC_OK ? config
                                                                             : (osc_str){0};
}

static int64_t lower_limit(int64_t limit, int64_t other)
{
    return other > 0 ? OSC_MIN(limit, other) : limit;
}

osc_text_rules osc_text_rules_read(const char *tokenizer_path)
{
    osc_arena arena = {0};
    osc_str tokenizer = config_beside(&arena, tokenizer_path, osc_basename(tokenizer_path)),
            settings = config_beside(&arena, tokenizer_path, "tokenizer_config.json"),
            config = config_beside(&arena, tokenizer_path, "config.json");
    int64_t padding_id = OSC_MAX(osc_config_number(tokenizer, "padding.pad_id"),
                                 osc_config_number(config, "pad_token_id"));
    int64_t truncation = osc_config_number(tokenizer, "truncation.max_length");
    int64_t most = lower_limit(INT64_MAX, osc_config_number(settings, "model_max_length"));
    /* RoBERTa and its kin count positions from 2. */
    const char *type = osc_config_text(&arena, config, "model_type");
    int64_t unused = type && osc_mentions(type, "roberta camembert mpnet longformer") ? 2 : 0;
    most = lower_limit(most,
                       osc_config_number(config, "max_position_embeddings n_positions") - unused);
    osc_arena_free(&arena);
    return (osc_text_rules){.most_tokens = most,
                            .encoder_tokens = lower_limit(INT64_MAX, truncation),
                            .padding_id = OSC_MAX(padding_id, 0)};
}

osc_ints osc_tokenized_cut(osc_arena *arena, const osc_tokenized *text, int64_t most_tokens)
{
    size_t count = OSC_MIN(text->ids.len, (size_t)most_tokens);
    size_t closing = text->closing < count ? text->closing : 0;
    osc_ints out = {0};
    for (size_t i = 0; i < count; i++)
        OSC_PUSH(arena, out, text->ids.at[i < count - closing ? i : text->ids.len - (count - i)]);
    return out;
}

static bool is_token_mask(const char *name, const osc_shape *shape)
{
    return shape->rank == 2 && osc_dtype_is_plain(shape->type) && osc_has_word(name, "mask") &&
           !osc_mentions(name, "encoder cross pixel image vocab key_padding global");
}

static bool is_token_types(const char *name, const osc_shape *shape)
{
    return shape->rank == 2 && osc_dtype_is_plain(shape->type) &&
           osc_mentions(name, "type_id segment");
}

static bool is_cache(const char *name, const osc_shape *shape)
{
    return shape->rank > 2 && osc_mentions(name, "past cache");
}

const osc_feed *osc_token_mask(const osc_feeds *feeds)
{
    for (size_t i = 0; i < feeds->len; i++)
        if (is_token_mask(feeds->at[i].name, &feeds->at[i].shape))
            return &feeds->at[i];
    return NULL;
}

static const osc_port *find_port(const osc_ports *inputs,
                                 bool (*is_wanted)(const char *name, const osc_shape *shape))
{
    for (size_t i = 0; i < inputs->len; i++)
        if (is_wanted(inputs->at[i].name, &inputs->at[i].shape))
            return &inputs->at[i];
    return NULL;
}

/* The size that the model or the user fixes for an axis, or -1. */
static int64_t fixed_size(const osc_input_request *model, const osc_port *port, uint32_t axis)
{
    int64_t size = port->shape.dims[axis];
    for (size_t i = 0; size < 0 && i < model->shapes.len; i++)
        if (osc_same(model->shapes.at[i].name, port->name))
            size = osc_shape_dim(&model->shapes.at[i].shape, axis);
    for (size_t i = model->dims.len; size < 0 && axis < port->dim_names.len && i-- > 0;)
        if (osc_same(model->dims.at[i].name, port->dim_names.at[axis]))
            size = model->dims.at[i].size;
    return size;
}

int64_t osc_text_limit(const osc_input_request *model, const osc_text_rules *rules)
{
    const osc_port *port = osc_token_port(model->inputs);
    osc_model_card card = model->card;
    osc_card_complete(model, &card);
    int64_t limit = lower_limit(rules->most_tokens, card.context);
    if (port && !find_port(model->inputs, is_cache))
        limit = OSC_MIN(limit, rules->encoder_tokens);
    return lower_limit(limit, port ? fixed_size(model, port, 1) : -1);
}

static bool has_name(const osc_feeds *feeds, const char *name)
{
    for (size_t i = 0; i < feeds->len; i++)
        if (*name && osc_same(feeds->at[i].name, name))
            return true;
    return false;
}

/* Ids that come without a cache are a prompt. */
static osc_status choose(osc_arena *arena, const osc_input_request *request, osc_input_plan *out,
                         osc_error *err)
{
    const osc_feed *ids = NULL;
    bool has_cache = false;
    for (const osc_feed *feed = request->given.at; feed < request->given.at + request->given.len;
         feed++) {
        ids = !ids && osc_holds_token_ids(feed->name, &feed->shape) ? feed : ids;
        has_cache |= is_cache(feed->name, &feed->shape);
    }
    if (!ids || has_cache)
        return osc_inputs_choose(arena, request, 0, out, err);
    osc_chooser chooser;
    osc_prompt_sizes sizes = {.batch = ids->shape.dims[0],
                              .tokens = ids->shape.dims[1],
                              .heads = request->card.heads,
                              .head_size = request->card.head_size};
    return osc_inputs_choose_for_prompt(arena, request, &sizes, &chooser, out, err);
}

osc_status osc_complete_tensors(osc_arena *arena, const osc_input_request *model,
                                const osc_feeds *tensors, const char *label, osc_input_plan *out,
                                osc_error *err)
{
    osc_input_request request = *model;
    request.given = request.shapes = (osc_feeds){0};
    for (size_t i = 0; i < tensors->len; i++)
        OSC_PUSH(arena, request.given, tensors->at[i]);
    for (size_t i = 0; i < model->given.len; i++)
        if (!has_name(tensors, model->given.at[i].name))
            OSC_PUSH(arena, request.given, model->given.at[i]);
    for (size_t i = 0; i < model->shapes.len; i++)
        if (!has_name(tensors, model->shapes.at[i].name))
            OSC_PUSH(arena, request.shapes, model->shapes.at[i]);
    OSC_TRY(osc_arena_status(arena, err));
    if (!tensors->len)
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: holds no arrays; save it again", label);
    osc_status status = choose(arena, &request, out, err);
    if (status != OSC_OK)
        return osc_starts(err->message, label)
                   ? status
                   : OSC_FAIL(err, status, "%s: %s", label, err->message);
    for (size_t i = 0; i < out->feeds.len; i++) {
        const osc_feed *feed = &out->feeds.at[i];
        if (feed->fill == OSC_FILL_UNIFORM && osc_shape_elements(&feed->shape) > 0)
            return OSC_FAIL(err, OSC_BAD_INPUT,
                            "%s: lacks the input \"%s\" of %s; save it in each request, or give "
                            "one for all of them with --inputs",
                            label, feed->name, model->model_path);
    }
    return OSC_OK;
}

/* Each row holds `values`, and then `padding`. */
static osc_feed padded_rows(osc_arena *arena, const osc_port *port, const int64_t sizes[2],
                            const osc_ints *values, int64_t padding, const char *label)
{
    osc_shape shape = {port->shape.type, 2, osc_arena_copy(arena, sizes, 2 * sizeof *sizes)};
    size_t length = (size_t)sizes[1], count = (size_t)sizes[0] * length;
    size_t item_bytes = osc_dtype_bits(shape.type) / 8;
    char *data = osc_arena_alloc(arena, count, item_bytes);
    for (size_t i = 0; data && i < count; i++)
        osc_element_set(shape.type, data, i,
                        (double)(i % length < values->len ? values->at[i % length] : padding));
    return (osc_feed){.name = port->name,
                      .shape = shape,
                      .data = {data, data ? count * item_bytes : 0},
                      .source = label};
}

osc_status osc_complete_text(osc_arena *arena, const osc_input_request *model,
                             const osc_tokenized *text, const osc_text_rules *rules,
                             const char *label, osc_input_plan *out, osc_error *err)
{
    const osc_port *port = osc_token_port(model->inputs),
                   *mask = find_port(model->inputs, is_token_mask),
                   *type_port = find_port(model->inputs, is_token_types);
    if (!port)
        return OSC_FAIL(err, OSC_USAGE,
                        "%s: is text, but %s takes no token ids; " OSC_WAYS_TO_GET_REQUESTS, label,
                        model->model_path);
    osc_model_card card = model->card;
    osc_card_complete(model, &card);
    osc_ints ids = osc_tokenized_cut(arena, text, osc_text_limit(model, rules)), ones = {0};
    for (size_t i = 0; i < ids.len; i++) {
        if (card.vocabulary > 0 && ids.at[i] >= card.vocabulary)
            return OSC_FAIL(err, OSC_BAD_INPUT,
                            "%s: has the token %lld, but %s has a vocabulary of %lld; check that "
                            "its tokenizer.json is the model's own",
                            label, (long long)ids.at[i], model->model_path,
                            (long long)card.vocabulary);
        OSC_PUSH(arena, ones, 1);
    }
    int64_t sizes[2] = {OSC_MAX(fixed_size(model, port, 0), 1),
                        OSC_MAX(fixed_size(model, port, 1), (int64_t)ids.len)};
    if ((double)sizes[0] * (double)sizes[1] * 2 * sizeof(int64_t) > model->max_bytes)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: padded to %lld by %lld, it is past the limit of half this machine's "
                        "memory; choose smaller sizes with --dim",
                        label, (long long)sizes[0], (long long)sizes[1]);
    osc_feeds tensors = {0};
    OSC_PUSH(arena, tensors, padded_rows(arena, port, sizes, &ids, rules->padding_id, label));
    if (mask)
        OSC_PUSH(arena, tensors, padded_rows(arena, mask, sizes, &ones, 0, label));
    if (type_port && text->types.len) {
        osc_tokenized all_types = {.ids = text->types, .closing = text->closing};
        osc_ints types = osc_tokenized_cut(arena, &all_types, (int64_t)ids.len);
        OSC_PUSH(arena, tensors, padded_rows(arena, type_port, sizes, &types, 0, label));
    }
    OSC_TRY(osc_arena_status(arena, err));
    return osc_complete_tensors(arena, model, &tensors, label, out, err);
}

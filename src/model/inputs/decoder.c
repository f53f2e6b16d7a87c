/* Builds on the choice of inputs for one run, which has found each input's role. */
#include "model/inputs/decoder.h"

#include "model/inputs/demands.h"
#include "model/inputs/input_slots.h"

#include <math.h>

const osc_node *osc_search_node(const osc_model *model)
{
    for (uint32_t n = 0; model && n < model->graphs.at[OSC_MAIN_GRAPH].node_count; n++)
        if (osc_among(model->nodes.at[n].op, "BeamSearch GreedySearch Sampling WhisperBeamSearch"))
            return &model->nodes.at[n];
    return NULL;
}

static void lower(int64_t *limit, int64_t bound)
{
    *limit = bound > 0 && (*limit < 0 || bound < *limit) ? bound : *limit;
}

/* Subgraphs' inputs count too: a search node hands its ids on to them. */
void osc_card_complete(const osc_input_request *request, osc_model_card *card)
{
    const osc_model *model = request->model;
    lower(&card->context, osc_demand_position_rows(model));
    for (uint32_t v = 0; model && v < model->values.len; v++) {
        const osc_value *value = &model->values.at[v];
        if (!value->is_input || osc_dtype_is_float(value->shape.type))
            continue;
        if (osc_mentions(value->name, "position"))
            lower(&card->context, osc_demand_index_bound(model, v));
        else if (value->shape.rank == 2 && !osc_mentions(value->name, "mask type segment"))
            lower(&card->vocabulary, osc_demand_index_bound(model, v));
    }
    for (size_t n = 0; model && n < model->nodes.len; n++) {
        const osc_node *node = &model->nodes.at[n];
        uint32_t by_position = osc_ends(node->op, "GroupQueryAttention") ? osc_node_input(node, 7)
                               : osc_ends(node->op, "EmbedLayerNormalization")
                                   ? osc_node_input(node, 3)
                                   : OSC_NONE;
        const osc_weight *table = osc_value_weight(model, by_position);
        lower(&card->context, table ? osc_shape_dim(&table->shape, 0) : -1);
    }
}

/* Whether a cache's size only bounds another input's from above, as a longer buffer's still does.
 */
static bool only_bounds(const osc_model *model, const osc_node *node)
{
    while (osc_among(node->op, "Shape Gather Add") && osc_node_output(node, 0) != OSC_NONE &&
           model->values.at[node->outputs[0]].consumer_count == 1)
        node = &model->nodes.at[model->values.at[node->outputs[0]].consumers[0]];
    const osc_node *other = osc_value_producer(model, osc_node_input(node, 1));
    const osc_node *shape = other ? osc_value_producer(model, osc_node_input(other, 0)) : NULL;
    uint32_t sized = shape && osc_same(shape->op, "Shape") ? osc_node_input(shape, 0) : OSC_NONE;
    return osc_same(node->op, "Min") && sized != OSC_NONE && model->values.at[sized].is_input &&
           model->values.at[sized].shape.rank == 2;
}

/* Whether GroupQueryAttention alone reads a cache, before the step and after it. */
static bool is_fused(const osc_model *model, uint32_t cache)
{
    const osc_value *value = model && cache != OSC_NONE ? &model->values.at[cache] : NULL;
    uint32_t fused = 0;
    for (uint32_t c = 0; value && c < value->consumer_count; c++) {
        const osc_node *user = &model->nodes.at[value->consumers[c]];
        uint32_t present = osc_node_output(user, osc_node_input(user, 3) == cache ? 1 : 2);
        if (osc_ends(user->op, "GroupQueryAttention") && present != OSC_NONE &&
            !model->values.at[present].consumer_count)
            fused++;
        else if (!osc_same(user->op, "Shape") || !only_bounds(model, user))
            return false;
    }
    return fused == 1;
}

/* Whether a cache is read as `optimize` leaves one that may be shared: by our operator, whose
 * number of past tokens is chosen by a Where; or by GroupQueryAttention in one branch of an If, and
 * cut to the part in use in the other. */
static bool was_made_shareable(const osc_model *model, uint32_t cache)
{
    const osc_value *value = model && cache != OSC_NONE ? &model->values.at[cache] : NULL;
    uint32_t ours = 0, fused = 0, cuts = 0;
    for (uint32_t c = 0; value && c < value->consumer_count; c++) {
        const osc_node *user = &model->nodes.at[value->consumers[c]];
        bool is_in_branch = user->graph != OSC_MAIN_GRAPH;
        if (strstr(user->op, "CachedAttention") &&
            osc_node_is(osc_value_producer(model, osc_node_input(user, 5)), "Where"))
            ours++;
        else if (is_in_branch && osc_node_is(user, "com.microsoft:GroupQueryAttention"))
            fused++;
        else if (is_in_branch && osc_node_is(user, "Slice"))
            cuts++;
        else if (!osc_node_is(user, "Shape"))
            return false;
    }
    return ours + fused == 1 && cuts == 2 * fused;
}

/* All caches share their buffers or none does, since one may give the length of the others. */
static bool shares_buffers(const osc_chooser *c, const osc_generation *plan)
{
    for (size_t i = 0; i < c->slots.len; i++) {
        const osc_slot *slot = &c->slots.at[i];
        /* In an optimized model, a mask of one column may be taken for one that is broadcast. */
        bool can_share =
            is_fused(c->request->model, slot->value) ||
            (plan->prompt_tokens > 1 && was_made_shareable(c->request->model, slot->value));
        if (slot->role == OSC_ROLE_CACHE && !can_share)
            return false;
    }
    return true;
}

/* What is left of "past_key_values.0.key" or "present.0.key" is ".0.key". */
static const char *layer_part(const char *name)
{
    static const char *const prefixes[] = {
        "past_key_values", "present_key_values", "past", "present", "new_", "out_"};
    for (size_t i = 0; i < OSC_COUNT_OF(prefixes); i++)
        if (osc_starts(name, prefixes[i]))
            return name + strlen(prefixes[i]);
    return name;
}

/* The output that continues a cache: made by the node that reads it, or else named like it. */
static uint32_t present_of(const osc_input_request *request, const osc_slot *slot)
{
    const osc_model *model = request->model;
    const osc_value *value =
        model && slot->value != OSC_NONE ? &model->values.at[slot->value] : NULL;
    for (uint32_t c = 0; value && c < value->consumer_count; c++) {
        const osc_node *user = &model->nodes.at[value->consumers[c]];
        uint32_t first = osc_node_continues_cache(user) ? 3 : 6;
        uint32_t made = osc_same(user->op, "Concat")                     ? osc_node_output(user, 0)
                        : !strstr(user->op, "Attention")                 ? OSC_NONE
                        : osc_node_input(user, first + 1) == slot->value ? osc_node_output(user, 2)
                                                                         : osc_node_output(user, 1);
        if (made != OSC_NONE && user->graph == OSC_MAIN_GRAPH && model->values.at[made].is_output)
            return osc_port_named(request->outputs, model->values.at[made].name);
    }
    for (uint32_t o = 0; o < request->outputs->len; o++)
        if (osc_same(layer_part(request->outputs->at[o].name), layer_part(slot->port->name)))
            return o;
    return OSC_NONE;
}

/* Whether a value ends only as the total length of GroupQueryAttention, which may be too large. */
static bool only_gives_total(const osc_model *model, uint32_t value, int depth_left)
{
    enum { TOTAL_LENGTH = 6 };
    const osc_value *own = value != OSC_NONE ? &model->values.at[value] : NULL;
    for (uint32_t c = 0; own && c < own->consumer_count; c++) {
        const osc_node *user = &model->nodes.at[own->consumers[c]];
        bool is_total = osc_ends(user->op, "GroupQueryAttention") &&
                        osc_node_input(user, TOTAL_LENGTH) == value;
        if (!is_total && !(depth_left && osc_node_is(user, "Cast Gather Reshape Slice Squeeze") &&
                           only_gives_total(model, osc_node_output(user, 0), depth_left - 1)))
            return false;
    }
    return own && !own->is_output;
}

/* Whether a mask is only summed, and measured for the total length. */
static bool takes_longer_mask(const osc_model *model, uint32_t mask, bool may_be_cast)
{
    enum { MOST_DEPTH = 4 };
    const osc_value *own = mask != OSC_NONE ? &model->values.at[mask] : NULL;
    for (uint32_t c = 0; own && c < own->consumer_count; c++) {
        const osc_node *user = &model->nodes.at[own->consumers[c]];
        uint32_t made = osc_node_output(user, 0);
        bool allows = osc_node_is(user, "Shape") ? only_gives_total(model, made, MOST_DEPTH)
                      : osc_node_is(user, "Cast")
                          ? may_be_cast && takes_longer_mask(model, made, false)
                          : osc_node_is(user, "ReduceSum");
        if (!allows)
            return false;
    }
    return own != NULL;
}

osc_cache_sharing osc_cache_sharing_find(osc_arena *arena, const osc_model *model,
                                         const osc_ports *inputs, const osc_ports *outputs)
{
    const osc_input_request request = {.model = (osc_model *)model, .outputs = outputs};
    osc_cache_sharing sharing = {.length_input = OSC_NONE, .takes_longer_mask = true};
    for (uint32_t i = 0; i < inputs->len; i++) {
        const osc_port *port = &inputs->at[i];
        uint32_t value = osc_model_port(model, port->name), rank = port->shape.rank, axis;
        uint32_t present = present_of(&request, &(osc_slot){.port = port, .value = value});
        if (osc_mentions(port->name, "encoder cross"))
            continue;
        if (rank == 4 && present != OSC_NONE &&
            (is_fused(model, value) || was_made_shareable(model, value))) {
            OSC_PUSH(arena, sharing.caches, (osc_cache_pair){i, present});
            sharing.takes_longer_mask &= is_fused(model, value);
        } else if (osc_demand_cache_axis(model, value, rank, &axis) ||
                   (rank > 2 && osc_mentions(port->name, "past cache"))) {
            return (osc_cache_sharing){0};
        } else if (rank > 1 && osc_has_word(port->name, "mask masks")) {
            sharing.length_input = i;
            sharing.takes_longer_mask &= rank == 2 && takes_longer_mask(model, value, true);
        } else if (osc_mentions(port->name, "total_seq")) {
            sharing.length_input = sharing.length_input == OSC_NONE ? i : sharing.length_input;
            sharing.takes_longer_mask &= only_gives_total(model, value, 1);
        }
    }
    return sharing.length_input == OSC_NONE ? (osc_cache_sharing){0} : sharing;
}

static osc_drive_kind setting_drive(const osc_slot *slot)
{
    const char *name = slot->port->name;
    if (slot->feed.shape.type == OSC_BOOL && osc_mentions(name, "cache"))
        return OSC_DRIVE_HAS_PAST;
    if (osc_dtype_is_float(slot->feed.shape.type) || slot->feed.fill != OSC_FILL_CONSTANT)
        return OSC_DRIVE_FIXED;
    return osc_mentions(name, "seqlens_k")             ? OSC_DRIVE_LAST_INDEX
           : osc_mentions(name, "total_seq")           ? OSC_DRIVE_TOTAL_LENGTH
           : osc_mentions(name, OSC_PAST_LENGTH_WORDS) ? OSC_DRIVE_PAST_LENGTH
                                                       : OSC_DRIVE_FIXED;
}

static osc_status not_a_decoder(const osc_input_request *request, const char *why, osc_error *err)
{
    return OSC_FAIL(
        err, OSC_BAD_INPUT,
        "%s: is not a decoder that ortscope can drive: %s. Pass an export with its KV cache "
        "(Optimum's task "
        "text-generation-with-past) or a genai folder, or time single runs with `ortscope profile`",
        request->model_path, why);
}

static osc_status drive_cache(const osc_chooser *c, osc_slot *slot, const osc_generation *plan,
                              osc_drive *drive, osc_error *err)
{
    const osc_input_request *request = c->request;
    const osc_shape *declared = &slot->port->shape;
    drive->output = present_of(request, slot);
    const char *problem = drive->output == OSC_NONE              ? "no output continues it"
                          : declared->dims[slot->time_axis] >= 0 ? "its length is fixed"
                                                                 : NULL;
    if (slot->guessed_axis)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: cannot work out the layout of the cache \"%s\": neither the graph nor "
                        "a config.json beside it gives its "
                        "axis \"%s\"; pass --dim %s=N",
                        request->model_path, slot->port->name, slot->guessed_axis,
                        slot->guessed_axis);
    if (problem)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: cannot work out the layout of the cache \"%s\": %s. Pass a genai "
                        "folder, which describes its cache, or time "
                        "one step with `ortscope profile`",
                        request->model_path, slot->port->name, problem);
    drive->kind = !plan->separate_caches && shares_buffers(c, plan) ? OSC_DRIVE_SHARED_CACHE
                                                                    : OSC_DRIVE_CACHE;
    if (drive->kind == OSC_DRIVE_SHARED_CACHE)
        slot->feed.shape.dims[slot->time_axis] = plan->prompt_tokens + plan->new_tokens;
    slot->feed.fill = OSC_FILL_CONSTANT;
    slot->feed.low = 0;
    return OSC_OK;
}

static osc_status drive_slot(const osc_chooser *c, osc_slot *slot, const osc_generation *plan,
                             osc_drive *drive, osc_error *err)
{
    *drive = (osc_drive){.kind = setting_drive(slot), .output = OSC_NONE};
    if (slot->role == OSC_ROLE_CACHE)
        return drive_cache(c, slot, plan, drive, err);
    if (slot->role == OSC_ROLE_DATA) {
        bool crosses = slot->feed.shape.rank == 4 &&
                       (drive->output = present_of(c->request, slot)) != OSC_NONE;
        drive->kind = crosses ? OSC_DRIVE_CROSS_CACHE : drive->kind;
        drive->has_free_length = crosses && osc_shape_dim(&slot->port->shape, 2) < 0;
        return OSC_OK;
    }
    if (slot->role == OSC_ROLE_TOKENS && osc_dtype_is_float(slot->feed.shape.type))
        return not_a_decoder(c->request, "it takes embeddings, not token ids", err);
    if (slot->port->shape.dims[slot->time_axis] >= 0)
        return not_a_decoder(
            c->request, "its sequence length is fixed, so it cannot take both a prompt and a step",
            err);
    drive->kind = slot->role == OSC_ROLE_MASK                         ? OSC_DRIVE_MASK
                  : slot->role == OSC_ROLE_POSITIONS                  ? OSC_DRIVE_POSITIONS
                  : osc_mentions(slot->port->name, "type_id segment") ? OSC_DRIVE_ZEROS
                                                                      : OSC_DRIVE_TOKENS;
    return OSC_OK;
}

static uint32_t find_logits(const osc_ports *outputs, const osc_generation *plan)
{
    uint32_t found = OSC_NONE;
    for (uint32_t o = (uint32_t)outputs->len; o-- > 0;) {
        bool is_cache = false;
        for (size_t i = 0; i < plan->drives.len; i++)
            is_cache |= plan->drives.at[i].output == o;
        if (osc_mentions(outputs->at[o].name, "logits"))
            return o;
        if (!is_cache && osc_dtype_is_float(outputs->at[o].shape.type) &&
            !osc_mentions(outputs->at[o].name, "hidden"))
            found = o;
    }
    return found;
}

osc_status osc_decoder_lay_out(osc_arena *arena, const osc_input_request *request,
                               const osc_model_card *card, osc_generation *plan,
                               osc_input_plan *inputs, osc_error *err)
{
    osc_chooser c;
    osc_prompt_sizes sizes = {plan->batch, plan->prompt_tokens, card->heads, card->head_size};
    OSC_TRY(osc_inputs_choose_for_prompt(arena, request, &sizes, &c, inputs, err));
    size_t caches = 0, token_inputs = 0;
    for (size_t i = 0; i < c.slots.len; i++) {
        caches += c.slots.at[i].role == OSC_ROLE_CACHE;
        token_inputs += c.slots.at[i].role == OSC_ROLE_TOKENS;
    }
    if (!token_inputs || !caches)
        return not_a_decoder(
            request, token_inputs ? "it has no KV cache among its inputs" : "it takes no token ids",
            err);
    inputs->feeds.len = plan->drives.len = 0;
    double bytes = 0;
    for (osc_slot *slot = c.slots.at; slot < c.slots.at + c.slots.len; slot++) {
        osc_drive drive;
        if (slot->port->kind != OSC_PORT_TENSOR)
            continue;
        OSC_TRY(drive_slot(&c, slot, plan, &drive, err));
        if (drive.kind == OSC_DRIVE_TOKENS && slot->feed.shape.dims[0] != plan->batch)
            return OSC_FAIL(err, OSC_BAD_INPUT, "%s: its batch is fixed at %lld; pass --batch %lld",
                            request->model_path, (long long)slot->feed.shape.dims[0],
                            (long long)slot->feed.shape.dims[0]);
        bytes += fmax(osc_shape_bytes(&slot->feed.shape), 0);
        OSC_PUSH(arena, plan->drives, drive);
        OSC_PUSH(arena, inputs->feeds, slot->feed);
    }
    if (bytes > request->max_bytes)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: the cache would be past the limit of half this machine's memory; "
                        "lower --batch or the token counts",
                        request->model_path);
    if ((plan->logits = find_logits(request->outputs, plan)) == OSC_NONE)
        return not_a_decoder(request, "it has no logits among its outputs", err);
    return osc_arena_status(arena, err);
}

static osc_feed *feed_at(const osc_input_request *request, osc_input_plan *inputs,
                         const osc_node *node, uint32_t position)
{
    uint32_t value = osc_node_input(node, position);
    for (size_t i = 0; value != OSC_NONE && i < inputs->feeds.len; i++)
        if (osc_same(inputs->feeds.at[i].name, request->model->values.at[value].name))
            return &inputs->feeds.at[i];
    return NULL;
}

static void set(osc_feed *feed, int64_t value)
{
    if (feed && !feed->source) {
        feed->fill = OSC_FILL_CONSTANT;
        feed->low = (double)value;
    }
}

osc_status osc_search_lay_out(osc_arena *arena, const osc_input_request *request,
                              const osc_generation *plan, osc_input_plan *inputs, int64_t *lead,
                              osc_error *err)
{
    enum {
        IDS,
        MAX_LENGTH,
        MIN_LENGTH,
        BEAMS,
        RETURNED,
        DECODER_IDS = 10,
        MOST_LENGTH = 4096,
        MOST_BEAMS = 128
    };
    const osc_node *node = osc_search_node(request->model);
    osc_chooser c;
    OSC_TRY(osc_inputs_choose_for_prompt(
        arena, request, &(osc_prompt_sizes){plan->batch, plan->prompt_tokens, -1, -1}, &c, inputs,
        err));
    bool has_beams = osc_ends(node->op, "BeamSearch");
    osc_feed *ids = feed_at(request, inputs, node, IDS),
             *start = has_beams ? feed_at(request, inputs, node, DECODER_IDS) : NULL;
    if (ids && !ids->source && !osc_dtype_is_float(ids->shape.type) &&
        osc_shape_elements(&ids->shape) == (double)plan->prompt.len)
        osc_feed_set_ids(arena, ids, &plan->prompt);
    if (start && !start->source && start->shape.rank == 2) {
        start->shape.dims[1] = 1;
        set(start, OSC_MAX(osc_node_int(node, "decoder_start_token_id", 0), 0));
    }
    /* A decoder-only model's lengths count its prompt; the others' count their start tokens. */
    *lead = osc_node_int(node, "model_type", 0) == 0 ? plan->prompt_tokens
            : start                                  ? osc_shape_dim(&start->shape, -1)
                                                     : 1;
    if (!feed_at(request, inputs, node, MAX_LENGTH))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: its max_length is not an input, so the number of tokens cannot be "
                        "set; time it with `ortscope profile`",
                        request->model_path);
    if (*lead + plan->new_tokens > MOST_LENGTH || plan->beams > (has_beams ? MOST_BEAMS : 1))
        return OSC_FAIL(
            err, OSC_BAD_INPUT,
            "%s: %s allows %d tokens and %d beam%s at most; lower --new-tokens or --beams",
            request->model_path, node->op, MOST_LENGTH, has_beams ? MOST_BEAMS : 1,
            has_beams ? "s" : "");
    set(feed_at(request, inputs, node, MAX_LENGTH), *lead + plan->new_tokens);
    set(feed_at(request, inputs, node, MIN_LENGTH), *lead + plan->new_tokens);
    set(has_beams ? feed_at(request, inputs, node, BEAMS) : NULL, plan->beams);
    set(has_beams ? feed_at(request, inputs, node, RETURNED) : NULL, 1);
    return osc_arena_status(arena, err);
}

/* Sizes the free axes. In order of authority: the user, the graph's weights, the arithmetic of a
 * KV cache, and last what an axis seems to be from its name and place. */
#include "model/inputs/input_slots.h"

#include "model/inputs/batch.h"
#include "model/inputs/demands.h"

#include <ctype.h>
#include <stdlib.h>

enum { DETECTOR_IMAGE = 640, VOLUME_EDGE = 64, VIDEO_FRAMES = 8, MOST_SIZE = INT32_MAX };

/* What a streaming model gets at a time: 512 samples at 16 kHz. */
enum { CHUNK_MS = 32 };

/* Optimum's name for the output of Whisper's encoder, which always covers 30 seconds. */
#define WHISPER_AXIS "encoder_sequence_length / 2"
enum { WHISPER_FRAMES = 1500 };

#define FOR_SLOTS(c, slot) \
    for (osc_slot *slot = (c)->slots.at; slot && slot < (c)->slots.at + (c)->slots.len; slot++)

static bool is_free(const osc_slot *slot, uint32_t axis)
{
    return axis < slot->port->shape.rank && slot->port->shape.dims[axis] < 0;
}

static const char *axis_name(const osc_chooser *c, const osc_slot *slot, uint32_t axis)
{
    return osc_port_dim_name(c->arena, slot->port, axis);
}

static int64_t size_in(const osc_dims *dims, const char *name)
{
    for (size_t i = dims->len; i-- > 0;)
        if (osc_same(dims->at[i].name, name))
            return dims->at[i].size;
    return -1;
}

static int64_t known_size(const osc_chooser *c, const char *name)
{
    int64_t size = size_in(&c->request->dims, name);
    return size >= 0 ? size : size_in(&c->dims, name);
}

static void remember(osc_chooser *c, const char *name, int64_t size)
{
    if (size_in(&c->dims, name) < 0)
        OSC_PUSH(c->arena, c->dims, (osc_dim){name, size});
}

static void set_size(osc_chooser *c, osc_slot *slot, uint32_t axis, int64_t size)
{
    slot->feed.shape.dims[axis] = size;
    remember(c, axis_name(c, slot, axis), size);
}

static uint32_t cache_axis(const osc_chooser *c, const osc_slot *slot)
{
    uint32_t rank = slot->feed.shape.rank, axis;
    if (osc_mentions(slot->port->name, "encoder cross"))
        return OSC_NONE;
    if (osc_demand_cache_axis(c->request->model, slot->value, rank, &axis))
        return axis;
    if (rank < 3 || !osc_mentions(slot->port->name, "past cache"))
        return OSC_NONE;
    for (axis = rank - 1; axis > 0; axis--)
        if (is_free(slot, axis) && osc_mentions(axis_name(c, slot, axis), "past seq len"))
            return axis;
    return rank - 2 == slot->batch_axis ? OSC_NONE : rank - 2;
}

static void find_role(const osc_chooser *c, osc_slot *slot)
{
    const char *name = slot->port->name;
    uint32_t rank = slot->feed.shape.rank;
    bool whole = slot->feed.shape.type == OSC_INT64 || slot->feed.shape.type == OSC_INT32;
    if (!rank || slot->port->kind != OSC_PORT_TENSOR)
        return;
    if (osc_has_word(name, "mask masks bias")) {
        if (!osc_mentions(name, "encoder cross pixel image vocab"))
            slot->role = OSC_ROLE_MASK;
    } else if (whole && osc_mentions(name, "position pos_id")) {
        slot->role = OSC_ROLE_POSITIONS;
    } else if ((slot->time_axis = cache_axis(c, slot)) != OSC_NONE) {
        slot->role = OSC_ROLE_CACHE;
        return;
    } else if (whole ? rank == 2 : rank == 3 && !osc_mentions(name, "encoder cross past cache")) {
        slot->role = OSC_ROLE_TOKENS;
        slot->time_axis = 1;
        return;
    }
    slot->time_axis = slot->role == OSC_ROLE_DATA ? OSC_NONE : rank - 1;
}

/* The size that the first input of a role already has along its time axis, or -1. */
static int64_t role_size(const osc_chooser *c, osc_role role, bool *exists)
{
    FOR_SLOTS (c, slot) {
        if (slot->role != role)
            continue;
        *exists = true;
        int64_t size = slot->feed.shape.dims[slot->time_axis];
        return size >= 0 ? size : known_size(c, axis_name(c, slot, slot->time_axis));
    }
    return -1;
}

/* The longest sequence that the position table allows. */
static int64_t context_limit(const osc_chooser *c)
{
    FOR_SLOTS (c, slot) {
        int64_t bound = slot->role == OSC_ROLE_POSITIONS
                            ? osc_demand_index_bound(c->request->model, slot->value)
                            : -1;
        if (bound > 0)
            return bound;
    }
    return c->position_rows > 0 ? c->position_rows : MOST_SIZE;
}

/* With nothing asked for, a decoder takes one step on a warm cache, which is where its time goes.
 * Asking for several tokens makes it a prefill. */
static void size_decoder(osc_chooser *c, int64_t past, int64_t new_tokens)
{
    bool exists;
    int64_t total = role_size(c, OSC_ROLE_MASK, &exists);
    /* Careless exports give the mask's axis the same name as the new tokens'. */
    FOR_SLOTS (c, mask)
        FOR_SLOTS (c, tokens)
            if (mask->role == OSC_ROLE_MASK && tokens->role == OSC_ROLE_TOKENS &&
                mask->feed.shape.dims[mask->time_axis] < 0 &&
                osc_same(axis_name(c, mask, mask->time_axis),
                         axis_name(c, tokens, tokens->time_axis)))
                total = -1;
    if (new_tokens < 0)
        new_tokens = total < 0 ? -1 : past < 0 ? 1 : OSC_MAX(total - past, 1);
    if (past < 0 && total >= 0)
        past = OSC_MAX(total - OSC_MAX(new_tokens, 1), 0);
    if (past < 0)
        past = new_tokens > 1 ? 0 : OSC_MIN(c->preset.past, context_limit(c) - 1);
    if (new_tokens < 0)
        new_tokens = past ? 1 : OSC_MIN(c->preset.sequence, context_limit(c));
    total = total < 0 ? past + new_tokens : total;
    c->new_tokens = new_tokens;
    c->past_tokens = OSC_MAX(total - new_tokens, 0);
    FOR_SLOTS (c, slot) {
        int64_t size = slot->role == OSC_ROLE_CACHE  ? past
                       : slot->role == OSC_ROLE_MASK ? total
                                                     : new_tokens;
        if (slot->role != OSC_ROLE_DATA && slot->feed.shape.dims[slot->time_axis] < 0)
            set_size(c, slot, slot->time_axis, size);
        if (slot->role == OSC_ROLE_MASK && slot->feed.shape.rank > 2 &&
            slot->feed.shape.dims[slot->time_axis - 1] < 0)
            set_size(c, slot, slot->time_axis - 1, new_tokens);
    }
}

static bool has_output_like(const osc_chooser *c, const char *words)
{
    for (size_t i = 0; i < c->request->outputs->len; i++)
        if (osc_mentions(c->request->outputs->at[i].name, words))
            return true;
    return false;
}

static bool is_time_name(const char *name)
{
    return !strchr(name, ':') && osc_names_time(name);
}

static bool has_axis_named(const osc_chooser *c, const char *name)
{
    FOR_SLOTS (c, slot)
        for (size_t axis = 0; axis < slot->port->dim_names.len; axis++)
            if (osc_same(slot->port->dim_names.at[axis], name))
                return true;
    return false;
}

static bool has_matrix_input(const osc_chooser *c)
{
    FOR_SLOTS (c, slot)
        if (slot->feed.shape.rank > 1)
            return true;
    return false;
}

/* The batch that the user or the model has given to some input, or -1. */
static int64_t known_batch(const osc_chooser *c)
{
    FOR_SLOTS (c, slot) {
        if (slot->batch_axis >= slot->feed.shape.rank)
            continue;
        const char *name = axis_name(c, slot, slot->batch_axis);
        int64_t size = slot->feed.shape.dims[slot->batch_axis];
        size = size >= 0 ? size : known_size(c, name);
        if (size >= 0 && !strchr(name, '*'))
            return size;
    }
    return -1;
}

static bool fits_port(const osc_port *a, const osc_port *b)
{
    bool fits = a->shape.type == b->shape.type && a->shape.rank == b->shape.rank;
    for (uint32_t axis = 0; fits && axis < a->shape.rank; axis++)
        fits = a->shape.dims[axis] == b->shape.dims[axis] || b->shape.dims[axis] < 0;
    return fits;
}

/* Whether an input of fixed width, beside the data, comes back as an output for the next run. */
static bool carries_state(const osc_chooser *c)
{
    const osc_port *data = osc_main_input(c->request->inputs);
    FOR_SLOTS (c, slot) {
        const osc_port *port = slot->port;
        if (port == data || port->shape.rank < 2 || osc_shape_dim(&port->shape, -1) < 2)
            continue;
        for (size_t i = 0; i < c->request->outputs->len; i++) {
            const osc_port *output = &c->request->outputs->at[i];
            /* A result of free length has the shape of any side input, such as a voice. */
            bool is_result = osc_shape_dim(&output->shape, -1) < 0 &&
                             (i == 0 || osc_mentions(output->name, OSC_WAVEFORM_WORDS));
            if (!is_result && fits_port(port, output))
                return true;
        }
    }
    return false;
}

static int64_t chunk_samples(const osc_chooser *c)
{
    int64_t rate = osc_audio_format_fed(c->request->audio, &c->request->given).sample_rate;
    return OSC_MAX(OSC_MIN(rate > 0 ? rate : OSC_USUAL_SAMPLE_RATE, MOST_SIZE) * CHUNK_MS / 1000,
                   1);
}

static bool knows_sample_rate(const osc_chooser *c)
{
    FOR_SLOTS (c, slot)
        if (osc_names_sample_rate(slot->port->name))
            return true;
    return c->request->audio.sample_rate > 0;
}

/* `least` is the length that the graph needs: no window is hundreds of tokens or frames wide. */
static bool counts_samples(const osc_chooser *c, const osc_slot *slot, uint32_t axis, int64_t least)
{
    enum { MOST_CHANNELS = 2, MOST_FRAMES_NEEDED = 128 };
    const osc_shape *shape = &slot->feed.shape;
    bool has_shape = osc_dtype_is_float(shape->type) && shape->rank <= 3;
    for (uint32_t other = 1; other < shape->rank; other++)
        has_shape &=
            other == axis || (shape->dims[other] > 0 && shape->dims[other] <= MOST_CHANNELS);
    if (!has_shape || (axis == 0 && shape->rank > 1))
        return false;
    if (osc_mentions(axis_name(c, slot, axis), "sample") ||
        osc_mentions(slot->port->name, OSC_WAVEFORM_WORDS) || least > MOST_FRAMES_NEEDED)
        return true;
    return slot->port == osc_main_input(c->request->inputs) &&
           !osc_token_port(c->request->inputs) && (c->preset.takes_audio || knows_sample_rate(c));
}

static int64_t usual_size(const osc_chooser *c, const osc_slot *slot, uint32_t axis,
                          const char *name, int64_t least)
{
    const osc_shape *shape = &slot->feed.shape;
    const osc_preset *preset = &c->preset;
    int64_t image =
        preset->image == 224 && has_output_like(c, "box detect") ? DETECTOR_IMAGE : preset->image;
    int64_t batch = c->prompt ? c->prompt->batch : 1;
    bool unnamed = strchr(name, ':') != NULL;
    bool sequence = !unnamed && is_time_name(name);
    if (!unnamed && osc_names_batch(name))
        return batch;
    if (axis == slot->batch_axis) {
        int64_t known = known_batch(c);
        return known >= 0 ? known : batch;
    }
    if (!unnamed && (osc_mentions(name, "height width") || osc_among(name, "H W h w")))
        return image;
    if (!unnamed && (osc_mentions(name, "channel") || osc_among(name, "C c")))
        return shape->rank >= 4 ? 3 : 1;
    const osc_model_card *card = &c->request->card;
    /* Whisper's encoder halves the number of frames. */
    if (card->audio_frames > 0 && axis && osc_same(slot->port->name, "input_features"))
        return axis == 1 && card->mel_bins > 0 ? card->mel_bins
                                               : 2 * OSC_MIN(card->audio_frames, MOST_SIZE);
    if (c->request->encoder_frames > 0 && osc_starts(name, "encoder_seq"))
        return c->request->encoder_frames;
    if (osc_starts(name, "encoder_seq") && has_axis_named(c, WHISPER_AXIS))
        return WHISPER_FRAMES;
    /* The batch is first, or second after time. Beside other tensors, a vector has one entry each.
     */
    bool after_time = axis == 1 && shape->rank == 3 && is_time_name(axis_name(c, slot, 0));
    bool in_place_of_batch =
        slot->batch_axis == OSC_NONE && ((axis == 0 && !sequence) || after_time);
    if (shape->rank > 1 ? in_place_of_batch
                        : has_matrix_input(c) && slot->port != osc_main_input(c->request->inputs))
        return shape->rank > 1 ? batch : 1;
    if (counts_samples(c, slot, axis, least))
        return carries_state(c) ? OSC_MIN(chunk_samples(c), preset->audio) : preset->audio;
    if (shape->rank == 4 && !sequence && !osc_mentions(slot->port->name, "past cache")) {
        bool channels_last = shape->dims[3] >= 1 && shape->dims[3] <= 4;
        return axis == 1 && !channels_last ? 3 : image;
    }
    if (shape->rank > 4 && !sequence)
        return osc_mentions(name, "frame") ? VIDEO_FRAMES : OSC_MIN(VOLUME_EDGE, preset->image);
    return OSC_MIN(preset->sequence, context_limit(c));
}

/* A power of two is halved evenly by every stride. */
static int64_t lengthened(int64_t size, int64_t least)
{
    int64_t power = 1;
    while (power < least)
        power *= 2;
    return size >= least || least <= 1 ? size : power;
}

/* The last attempt doubts what the graph seems to demand. */
static bool trusts_graph(const osc_chooser *c)
{
    return c->preset.sequence > 1;
}

static int64_t guess_size(osc_chooser *c, const osc_slot *slot, uint32_t axis, const char *name)
{
    int64_t least = trusts_graph(c) && axis != slot->batch_axis
                        ? osc_least_size(&c->inner, slot->value, axis)
                        : 1;
    return lengthened(usual_size(c, slot, axis, name, least), least);
}

static size_t identifier_length(const char *at)
{
    size_t len = 0;
    while (isalnum((unsigned char)at[len]) || at[len] == '_')
        len++;
    return len;
}

/* Exporters name an axis "past_sequence_length + 1" or "encoder_sequence_length / 2". */
static int64_t evaluate(osc_chooser *c, const char *formula, int64_t unknown, bool remembers)
{
    if (!strpbrk(formula, "+-*/") || strpbrk(formula, "():.") || osc_same(formula, "-1"))
        return -1;
    int64_t sum = 0, term = 0;
    for (char op = '+';; op = *formula++) {
        formula += strspn(formula, op == '/' ? " /" : " ");
        const char *word = osc_str_copy(c->arena, (osc_str){formula, identifier_length(formula)});
        if (!*word)
            return -1;
        int64_t value = osc_is_digit(*word) ? strtoll(word, NULL, 10) : known_size(c, word);
        if (value < 0)
            value = unknown;
        if (remembers && !osc_is_digit(*word))
            remember(c, word, value);
        if (value > MOST_SIZE || llabs(term) > MOST_SIZE || (op == '/' && !value))
            return -1;
        sum += op == '+' || op == '-' ? term : 0;
        term = op == '*' ? term * value : op == '/' ? term / value : op == '-' ? -value : value;
        formula += strlen(word);
        formula += strspn(formula, " ");
        if (!*formula)
            return sum + term;
        if (!strchr("+-*/", *formula))
            return -1;
    }
}

/* Gives the formula's unknowns the least value at which it reaches `wanted`. */
static int64_t solve(osc_chooser *c, const char *formula, int64_t wanted)
{
    int64_t low = 1, high = 1 << 20;
    while (low < high && evaluate(c, formula, 1, false) != evaluate(c, formula, 4, false)) {
        int64_t middle = (low + high) / 2, size = evaluate(c, formula, middle, false);
        *(size >= 0 && size < wanted ? &low : &high) = middle + (size >= 0 && size < wanted);
    }
    return evaluate(c, formula, low, false) < 0 ? -1 : evaluate(c, formula, low, true);
}

/* Vectors come last, since they often share an axis with a larger input. */
static void size_the_rest(osc_chooser *c, bool vectors)
{
    FOR_SLOTS (c, slot) {
        for (uint32_t axis = 0;
             (slot->feed.shape.rank == 1) == vectors && axis < slot->feed.shape.rank; axis++) {
            if (slot->feed.shape.dims[axis] >= 0)
                continue;
            const char *name = axis_name(c, slot, axis);
            int64_t size = known_size(c, name);
            int64_t guess = size < 0 ? guess_size(c, slot, axis, name) : size;
            if (size < 0)
                size = solve(c, name, guess);
            set_size(c, slot, axis, size >= 0 ? size : guess);
        }
    }
}

/* A cache's heads are never guessed: a wrong count would fail, or time another model. */
static void size_prompt(osc_chooser *c)
{
    FOR_SLOTS (c, slot) {
        const osc_shape *shape = &slot->feed.shape;
        if (slot->role == OSC_ROLE_TOKENS && !osc_dtype_is_float(shape->type) && shape->dims[1] < 0)
            set_size(c, slot, 1, c->prompt->tokens);
        for (uint32_t axis = 1; slot->role == OSC_ROLE_CACHE && axis < shape->rank; axis++) {
            const char *name = axis_name(c, slot, axis);
            if (shape->dims[axis] >= 0 || axis == slot->time_axis || known_size(c, name) >= 0 ||
                osc_mentions(name, "batch"))
                continue;
            int64_t size = axis + 1 == shape->rank ? c->prompt->head_size : c->prompt->heads;
            if (size > 0)
                set_size(c, slot, axis, size);
            else
                slot->guessed_axis = name;
        }
    }
}

static osc_status check_user_dims(const osc_chooser *c, osc_error *err)
{
    for (size_t i = 0; i < c->request->dims.len; i++) {
        const osc_dim *wanted = &c->request->dims.at[i];
        int64_t size = size_in(&c->dims, wanted->name);
        if (size == known_size(c, wanted->name))
            continue;
        if (size >= 0)
            return OSC_FAIL(err, OSC_USAGE,
                            "--dim %s=%lld disagrees with the other inputs, which make it %lld",
                            wanted->name, (long long)wanted->size, (long long)size);
        osc_buf names = {.arena = c->arena};
        for (size_t d = 0; d < c->dims.len; d++)
            osc_buf_join(&names, ", ", c->dims.at[d].name);
        return OSC_FAIL(err, OSC_USAGE, "--dim %s: %s has no such free dimension; it has: %s",
                        wanted->name, c->request->model_path,
                        names.len ? osc_buf_string(&names) : "none");
    }
    return OSC_OK;
}

/* Notes the sizes that real inputs bring, and those that weights force. */
static void learn_sizes(osc_chooser *c, osc_slot *slot, bool from_graph)
{
    const osc_shape *shape = &slot->feed.shape;
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        if (!is_free(slot, axis))
            continue;
        const char *name = axis_name(c, slot, axis);
        int64_t size = shape->dims[axis];
        if (size < 0 && from_graph && size_in(&c->request->dims, name) < 0)
            size = osc_demand_size(c->request->model, slot->value, shape->rank, axis);
        if (size >= 0 && shape->dims[axis] < 0)
            set_size(c, slot, axis, size);
        else if (size >= 0)
            remember(c, name, size);
    }
}

/* Caches of a fixed size, with no ids, mask or positions to say how full they are, are the state of
 * a model that takes many frames at a time. */
static bool is_streaming(const osc_chooser *c)
{
    FOR_SLOTS (c, slot) {
        bool is_decoders = slot->role == OSC_ROLE_CACHE ? is_free(slot, slot->time_axis)
                           : slot->role == OSC_ROLE_TOKENS
                               ? !osc_dtype_is_float(slot->feed.shape.type)
                               : slot->role != OSC_ROLE_DATA;
        if (is_decoders)
            return false;
    }
    return true;
}

osc_status osc_inputs_choose_sizes(osc_chooser *c, osc_error *err)
{
    c->position_rows = osc_demand_position_rows(c->request->model);
    FOR_SLOTS (c, slot) {
        find_role(c, slot);
        learn_sizes(c, slot, false);
    }
    FOR_SLOTS (c, slot)
        learn_sizes(c, slot, trusts_graph(c));

    /* With token ids present, a float input of rank 3 is some other feature. */
    bool has_ids = false, has_cache = false, has_tokens = false;
    FOR_SLOTS (c, slot)
        has_ids |= slot->role == OSC_ROLE_TOKENS && !osc_dtype_is_float(slot->feed.shape.type);
    FOR_SLOTS (c, slot)
        if (has_ids && slot->role == OSC_ROLE_TOKENS && osc_dtype_is_float(slot->feed.shape.type))
            slot->role = OSC_ROLE_DATA;
    if (!c->prompt && is_streaming(c))
        FOR_SLOTS (c, slot)
            slot->role = slot->role == OSC_ROLE_CACHE ? OSC_ROLE_DATA : slot->role;
    if (c->prompt)
        size_prompt(c);
    int64_t past = role_size(c, OSC_ROLE_CACHE, &has_cache);
    if (has_cache)
        size_decoder(c, c->prompt ? 0 : past, role_size(c, OSC_ROLE_TOKENS, &has_tokens));

    size_the_rest(c, false);
    size_the_rest(c, true);
    if (!has_cache)
        c->new_tokens = role_size(c, OSC_ROLE_TOKENS, &has_tokens);
    OSC_TRY(osc_arena_status(c->arena, err));
    return check_user_dims(c, err);
}

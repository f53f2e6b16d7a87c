/* A sampled text has a seed of its own, so it does not depend on the order in which they are made.
 */
#include "experiment/quality/texts.h"

#include "base/random.h"
#include "experiment/quality/vectors.h"
#include "io/json/config.h"
#include "io/json/members.h"
#include "runtime/tokenizer.h"

enum { MOST_TOKENS = 256, SAMPLED_TOKENS = 96, SAMPLED_AT_ONCE = 16 };

/* A setting is one id or a list of them. Those outside the vocabulary are of no use. */
static void read_ids(osc_arena *arena, osc_str value, int64_t vocabulary, osc_ints *out)
{
    int64_t id, most = vocabulary > 0 ? vocabulary - 1 : INT32_MAX;
    if (out->len || !value.len)
        return;
    if (osc_whole_number(value, 0, most, &id))
        OSC_PUSH(arena, *out, id);
    for (osc_str list = value, item; *value.at == '[' && osc_next_item(&list, &item);)
        if (osc_whole_number(item, 0, most, &id))
            OSC_PUSH(arena, *out, id);
}

static const char *ids_input(const osc_ports *inputs)
{
    for (size_t i = 0; i < inputs->len; i++) {
        const osc_port *port = &inputs->at[i];
        if (port->shape.rank == 2 && !osc_dtype_is_float(port->shape.type) &&
            !osc_mentions(port->name, "mask type_id segment position"))
            return port->name;
    }
    return "input_ids";
}

osc_status osc_quality_texts_open(osc_quality_texts *texts, osc_quality_session *model,
                                  osc_data_set *data, osc_error *err)
{
    static const char *const names[] = {OSC_GENAI_CONFIG, "generation_config.json", "config.json"};
    osc_arena *arena = &model->arena;
    const osc_input_request *reader = model->setup.encoder ? &model->encoder : &model->decoder;
    *texts = (osc_quality_texts){.model = model,
                                 .data = data,
                                 .input = ids_input(reader->inputs),
                                 .start_tokens = model->folder.start_tokens};
    for (size_t i = 0; i < OSC_COUNT_OF(names); i++) {
        const char *path = osc_file_beside_model(arena, model->setup.model, names[i]);
        if (!path)
            continue;
        osc_str config;
        OSC_TRY(osc_config_read(arena, path, &config, err));
        config = osc_same(names[i], OSC_GENAI_CONFIG) ? osc_member(config, "model") : config;
        int64_t vocabulary = model->decoder.card.vocabulary;
        read_ids(arena, osc_member(config, "bos_token_id"), vocabulary, &texts->start_tokens);
        read_ids(arena, osc_member(config, "eos_token_id"), vocabulary, &texts->end_tokens);
    }
    return osc_arena_status(arena, err);
}

int64_t osc_quality_room(const osc_quality_texts *texts, int64_t used, int64_t wanted)
{
    int64_t context = texts->model->decoder.card.context;
    return context > 0 ? OSC_MAX(OSC_MIN(wanted, context - used), 1) : wanted;
}

static bool has_ended(const osc_quality_texts *texts, const osc_ints *text)
{
    for (size_t i = 0; text->len > 1 && i < texts->end_tokens.len; i++)
        if (text->at[text->len - 1] == texts->end_tokens.at[i])
            return true;
    return false;
}

/* Some texts that are sampled together. */
typedef struct {
    size_t count;
    osc_ints rows[SAMPLED_AT_ONCE];
    uint64_t states[SAMPLED_AT_ONCE];
    int64_t last[SAMPLED_AT_ONCE];
    size_t ended;
} group;

static void choose_next(osc_quality_texts *texts, const osc_feed *logits, osc_arena *arena,
                        group *g)
{
    size_t vocabulary = (size_t)osc_shape_dim(&logits->shape, -1);
    float *row = OSC_NEW(arena, float, vocabulary);
    g->ended = 0;
    for (size_t r = 0; row && r < g->count; r++) {
        if (!has_ended(texts, &g->rows[r])) {
            for (size_t i = 0; i < vocabulary; i++)
                row[i] =
                    (float)osc_element_get(logits->shape.type, logits->data.at, r * vocabulary + i);
            g->last[r] =
                (int64_t)osc_logits_sample(row, vocabulary, osc_random_unit(&g->states[r]));
            OSC_PUSH(&texts->model->arena, g->rows[r], g->last[r]);
        }
        g->ended += has_ended(texts, &g->rows[r]);
    }
}

static osc_status sample_step(osc_quality_texts *texts, group *g, osc_arena *arena, osc_error *err)
{
    osc_quality_session *model = texts->model;
    osc_reading step = {.most_steps = 1, .forced = {g->last, g->count, g->count}};
    osc_reply reply;
    osc_saved_outputs logits;
    OSC_TRY(osc_quality_session_read(model, &step, model->outputs_path, arena, &reply, err));
    OSC_TRY(osc_quality_session_take(model, &reply, arena, &logits, err));
    choose_next(texts, logits.tensors.at, arena, g);
    osc_saved_outputs_close(&logits);
    return osc_arena_status(arena, err);
}

static osc_status sample(osc_quality_texts *texts, size_t first, size_t count, osc_error *err)
{
    osc_quality_session *model = texts->model;
    int64_t vocabulary = model->decoder.card.vocabulary;
    group g = {.count = count};
    for (size_t r = 0; r < count; r++) {
        g.states[r] = osc_mix(osc_mix(model->decoder.seed) + first + r);
        g.last[r] = texts->start_tokens.len
                        ? texts->start_tokens.at[0]
                        : (int64_t)(osc_random_unit(&g.states[r]) *
                                    (double)(vocabulary > 0 ? vocabulary : OSC_UNKNOWN_VOCABULARY));
        OSC_PUSH(&model->arena, g.rows[r], g.last[r]);
    }
    osc_quality_work work = {.prompt = {g.last, count, count},
                             .batch = (int64_t)count,
                             .reading.most_steps = osc_quality_room(texts, 1, SAMPLED_TOKENS - 1)};
    osc_arena scratch = {0};
    osc_status status = osc_quality_session_start(model, &work, &scratch, err);
    for (int64_t i = 0; status == OSC_OK && i < work.reading.most_steps && g.ended < count; i++) {
        osc_task_progress(model->workspace->task, "sampling text from %s: token %lld", model->path,
                          (long long)i + 1);
        status = sample_step(texts, &g, &scratch, err);
        osc_arena_finish(&scratch, &model->arena);
    }
    osc_arena_free(&scratch);
    OSC_TRY(status);
    OSC_TRY(osc_arena_status(&model->arena, err));
    memcpy(&texts->sampled[first], g.rows, count * sizeof *g.rows);
    return OSC_OK;
}

static osc_status sample_if_needed(osc_quality_texts *texts, size_t index, osc_error *err)
{
    if (texts->sampled[index].len)
        return OSC_OK;
    if (!texts->takes_no_batch) {
        osc_status status = sample(texts, index - index % SAMPLED_AT_ONCE, SAMPLED_AT_ONCE, err);
        if (status != OSC_REFUSED && status != OSC_BAD_INPUT)
            return status;
        texts->takes_no_batch = true;
    }
    return sample(texts, index, 1, err);
}

osc_status osc_quality_text(osc_quality_texts *texts, size_t index, osc_arena *arena, osc_ints *out,
                            osc_error *err)
{
    if (!texts->data) {
        OSC_TRY(sample_if_needed(texts, index, err));
        *out = texts->sampled[index];
        return OSC_OK;
    }
    OSC_TRY(osc_data_set_tokens(texts->data, index, texts->input, arena, out, err));
    if (!out->len)
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: has no tokens; remove it from --data",
                        osc_data_set_label(arena, texts->data, index));
    out->len = OSC_MIN(out->len, (size_t)osc_quality_room(texts, 0, MOST_TOKENS));
    int64_t vocabulary = texts->model->decoder.card.vocabulary;
    for (size_t i = 0; i < out->len; i++)
        if (out->at[i] < 0 || (vocabulary > 0 && out->at[i] >= vocabulary))
            return OSC_FAIL(err, OSC_BAD_INPUT,
                            "%s: has the token %lld, which %s does not know; make the requests "
                            "with the model's own tokenizer",
                            osc_data_set_label(arena, texts->data, index), (long long)out->at[i],
                            texts->model->path);
    return OSC_OK;
}

static const char *as_numbers(osc_arena *arena, const osc_ints *ids)
{
    osc_buf text = {.arena = arena};
    for (size_t i = 0; i < ids->len; i++)
        osc_buf_printf(&text, "%s%lld", i ? " " : "", (long long)ids->at[i]);
    return osc_buf_string(&text);
}

/* The words are only an illustration, so a tokenizer that cannot be had is no failure. */
osc_status osc_quality_spell(const osc_quality_texts *texts, const osc_ints *lists, size_t count,
                             osc_arena *arena, const char **out, osc_error *err)
{
    const char *path = osc_file_beside_model(arena, texts->model->setup.model, "tokenizer.json");
    osc_token_lists all = {0};
    osc_texts words = {0};
    for (size_t i = 0; i < count; i++)
        OSC_PUSH(arena, all, lists[i]);
    osc_status status =
        path ? osc_detokenize(texts->model->workspace, path, &all, &words, err) : OSC_OK;
    if (osc_is_fatal(status))
        return status;
    for (size_t i = 0; i < count; i++)
        out[i] = status == OSC_OK && i < words.len ? osc_str_copy(arena, osc_str_of(words.at[i]))
                                                   : as_numbers(arena, &lists[i]);
    return osc_arena_status(arena, err);
}

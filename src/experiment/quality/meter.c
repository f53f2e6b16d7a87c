/* The original and the subject do the same work for each request, and a tally gets both results. */
#include "experiment/quality/meter.h"

#include "experiment/quality/tally.h"
#include "experiment/quality/texts.h"
#include "io/file.h"
#include "model/inputs/decoder.h"
#include "model/inputs/real_request.h"

#include <math.h>
#include <stdlib.h>

enum {
    USUAL_STEPS = 16,
    STEPS_WITHOUT_PREFILL = 64, /* for a model whose prefill gives only its last position */
    CONTINUED_TOKENS = 24,
    PROMPT_TOKENS = 12,
    MOST_KEPT_REQUESTS = 4096,
};

/* 64 texts of 96 tokens take 1.2 GB with a vocabulary of 49,152. What is not kept is run again. */
#define MOST_KEPT_BYTES (INT64_C(2) << 30)

/* The original's outputs for one request, in a file. */
typedef struct {
    const char *path;
    osc_reply reply;
} kept_reference;

typedef enum { POSITIONS_UNKNOWN, ALL_POSITIONS, LAST_POSITION } prefill_logits;

struct osc_subject {
    osc_meter *meter;
    osc_quality_session session;
    prefill_logits prefill;
};

struct osc_meter {
    osc_subject original;
    osc_quality_limits limits;
    osc_data_set *data;
    bool is_language_model;
    osc_quality_texts texts;
    double own_snr; /* of the original against another run of itself */

    osc_arena arena;
    osc_intern kept_keys;
    OSC_ARRAY(kept_reference) kept;
    int64_t kept_bytes;
};

/* One request on its way through both models. */
typedef struct {
    size_t index;
    osc_arena *arena;
    const char *label;
    osc_quality_work work; /* the original's */
    osc_ints text;         /* of a language model: the prompt, and all that follows it */
    osc_saved_outputs expected, got;
} trial;

static bool has_encoder(const osc_meter *meter)
{
    return meter->original.session.setup.encoder != NULL;
}

bool osc_meter_is_of_language_model(const osc_meter *meter)
{
    return meter->is_language_model;
}

size_t osc_meter_request_count(const osc_meter *meter)
{
    return meter->data ? osc_data_set_count(meter->data) : OSC_SAMPLED_TEXTS;
}

/* Sampled texts are drawn independently, and need not be made to be told apart. */
osc_status osc_meter_fingerprint(osc_meter *meter, size_t request, uint64_t *out, osc_error *err)
{
    *out = osc_mix(request + 1);
    return meter->data ? osc_data_set_fingerprint(meter->data, request, out, err) : OSC_OK;
}

static osc_status blame_original(const osc_meter *meter, const char *label, osc_status status,
                                 osc_error *err)
{
    const osc_quality_session *original = &meter->original.session;
    if (status != OSC_REFUSED)
        return status;
    return OSC_FAIL(err, OSC_BAD_INPUT,
                    "%s: fails in ONNX Runtime %s on %s; %s\n  ONNX Runtime says: %s",
                    original->path, original->client.version, label,
                    meter->data ? "correct that request, or remove it from --data"
                                : "check that `ortscope generate` can run it",
                    err->message);
}

/* A decoder follows one sequence, so its encoder gets the first row of a batch. */
static osc_status read_feeds(osc_meter *meter, const osc_quality_session *session,
                             const osc_feeds *extra, const trial *t, osc_feeds *out, osc_error *err)
{
    osc_input_request request = osc_quality_session_inputs(session, extra, t->arena);
    OSC_TRY(osc_data_set_feeds(meter->data, t->index, &request, t->arena, out, err));
    for (size_t i = 0; has_encoder(meter) && i < out->len; i++) {
        osc_feed *feed = &out->at[i];
        if (feed->shape.rank < 2 || feed->shape.dims[0] < 2)
            continue;
        feed->data.len /= (size_t)feed->shape.dims[0];
        feed->shape.dims =
            osc_arena_copy(t->arena, feed->shape.dims, feed->shape.rank * sizeof(int64_t));
        OSC_TRY(osc_arena_status(t->arena, err));
        feed->shape.dims[0] = 1;
    }
    return OSC_OK;
}

/* The last `steps` tokens of the text are forced one by one, after a prefill of the rest. */
static void force_text(trial *t, size_t steps)
{
    size_t prompt = t->text.len - steps;
    t->work.prompt = (osc_ints){t->text.at, prompt, prompt};
    t->work.reading = (osc_reading){.most_steps = (int64_t)steps + 1,
                                    .forced = {t->text.at + prompt, steps, steps}};
}

static void continue_greedily(const osc_meter *meter, osc_ints prompt, osc_quality_work *work)
{
    work->prompt = prompt;
    work->suppressed = meter->original.session.folder.suppressed;
    work->reading = (osc_reading){
        .most_steps = osc_quality_room(&meter->texts, (int64_t)prompt.len, CONTINUED_TOKENS),
        .end_tokens = meter->texts.end_tokens};
}

static osc_status plan_trial(osc_meter *meter, size_t most_steps, trial *t, osc_error *err)
{
    t->label = meter->data ? osc_data_set_label(t->arena, meter->data, t->index)
                           : osc_arena_printf(t->arena, "sampled text %zu", t->index + 1);
    if (has_encoder(meter))
        continue_greedily(meter, meter->texts.start_tokens, &t->work);
    if (!meter->is_language_model || has_encoder(meter))
        return read_feeds(meter, &meter->original.session, &(osc_feeds){0}, t, &t->work.feeds, err);
    osc_status status = osc_quality_text(&meter->texts, t->index, t->arena, &t->text, err);
    OSC_TRY(blame_original(meter, t->label, status, err));
    size_t available =
        most_steps > USUAL_STEPS ? t->text.len - OSC_MIN(t->text.len, 2) : t->text.len / 2;
    force_text(t, OSC_MIN(most_steps, available));
    return OSC_OK;
}

static osc_reply copy_reply(osc_arena *arena, const osc_reply *reply)
{
    osc_reply copy = {0};
    for (size_t i = 0; i < reply->outputs.len; i++) {
        osc_shape shape = reply->outputs.at[i].shape;
        shape.dims = osc_arena_copy(arena, shape.dims, shape.rank * sizeof *shape.dims);
        const char *name = osc_str_copy(arena, osc_str_of(reply->outputs.at[i].name));
        OSC_PUSH(arena, copy.outputs, (osc_feed){.name = name, .shape = shape});
        OSC_PUSH(arena, copy.output_bytes, reply->output_bytes.at[i]);
    }
    for (size_t i = 0; i < reply->tokens.len; i++)
        OSC_PUSH(arena, copy.tokens, reply->tokens.at[i]);
    return copy;
}

/* Maps the original's outputs. `*chosen` are the tokens that it chose. */
static osc_status find_reference(osc_meter *meter, bool keeps, trial *t, osc_ints *chosen,
                                 osc_error *err)
{
    osc_quality_session *original = &meter->original.session;
    const uint64_t key[] = {t->index, t->work.prompt.len};
    uint32_t id = osc_intern_find(&meter->kept_keys, OSC_KEY(key));
    if (id == OSC_NONE) {
        const char *path = original->outputs_path;
        osc_reply reply;
        keeps &= meter->kept.len < MOST_KEPT_REQUESTS && meter->kept_bytes < MOST_KEPT_BYTES;
        if (keeps)
            OSC_TRY(osc_workspace_path(original->workspace, ".outputs", &path, err));
        osc_status status =
            osc_quality_session_run(original, &t->work, path, t->arena, &reply, err);
        OSC_TRY(blame_original(meter, t->label, status, err));
        *chosen = reply.tokens;
        if (!keeps)
            return osc_quality_session_take(original, &reply, t->arena, &t->expected, err);
        id = osc_intern_add(&meter->kept_keys, OSC_KEY(key));
        OSC_PUSH(&meter->arena, meter->kept,
                 (kept_reference){.path = path, .reply = copy_reply(&meter->arena, &reply)});
        OSC_TRY(osc_arena_status(&meter->arena, err));
        meter->kept_bytes += osc_file_size(path);
    }
    const kept_reference *kept = &meter->kept.at[id];
    *chosen = kept->reply.tokens;
    return osc_saved_outputs_open(kept->path, &kept->reply, t->arena, &t->expected, err);
}

/* After an encoder, the text is the original's own, whose last token is never fed. */
static osc_status run_original(osc_meter *meter, bool keeps, trial *t, osc_error *err)
{
    osc_ints chosen;
    OSC_TRY(find_reference(meter, keeps, t, &chosen, err));
    if (!has_encoder(meter))
        return OSC_OK;
    for (size_t i = 0; i < t->work.prompt.len; i++)
        OSC_PUSH(t->arena, t->text, t->work.prompt.at[i]);
    for (size_t i = 0; i < chosen.len; i++)
        OSC_PUSH(t->arena, t->text, chosen.at[i]);
    t->work.reading = (osc_reading){.most_steps = (int64_t)chosen.len, .forced = chosen};
    return osc_arena_status(t->arena, err);
}

/* The trial's work, with the subject's own inputs. */
static osc_status work_of(osc_subject *subject, const osc_feeds *extra, const trial *t,
                          osc_quality_work *out, osc_error *err)
{
    osc_meter *meter = subject->meter;
    *out = t->work;
    out->extra = *extra;
    if ((meter->is_language_model && !has_encoder(meter)) ||
        osc_quality_session_borrow(&subject->session, &t->work.feeds, extra, t->arena, &out->feeds))
        return OSC_OK;
    return read_feeds(meter, &subject->session, extra, t, &out->feeds, err);
}

static osc_status run_work(osc_subject *subject, const osc_quality_work *work, osc_arena *arena,
                           osc_saved_outputs *out, osc_error *err)
{
    osc_quality_session *session = &subject->session;
    osc_reply reply;
    OSC_TRY(osc_quality_session_run(session, work, session->outputs_path, arena, &reply, err));
    return osc_quality_session_take(session, &reply, arena, out, err);
}

static size_t positions_in(const osc_feeds *steps)
{
    size_t positions = 0;
    for (size_t i = 0; i < steps->len; i++)
        positions +=
            steps->at[i].shape.rank > 2 ? (size_t)osc_shape_dim(&steps->at[i].shape, -2) : 1;
    return positions;
}

/* The logits of the steps lie back to back, so their last positions are one tensor. */
static osc_feeds last_logits(osc_arena *arena, const osc_saved_outputs *steps, size_t positions)
{
    osc_feed logits = steps->tensors.at[0];
    const int64_t dims[] = {1, (int64_t)positions, osc_shape_dim(&logits.shape, -1)};
    logits.shape = (osc_shape){logits.shape.type, 3, osc_arena_copy(arena, dims, sizeof dims)};
    size_t bytes = steps->mapping.len / positions_in(&steps->tensors) * positions;
    logits.data = (osc_str){steps->mapping.at + steps->mapping.len - bytes, bytes};
    osc_feeds one = {0};
    if (logits.shape.dims)
        OSC_PUSH(arena, one, logits);
    return one;
}

static void add_trial(const trial *t, osc_quality_tally *tally)
{
    osc_compared_request request = {.label = t->label,
                                    .inputs = t->work.feeds,
                                    .expected = t->expected.tensors,
                                    .got = t->got.tensors};
    if (t->work.prompt.len) {
        size_t positions = OSC_MIN(positions_in(&request.expected), positions_in(&request.got));
        size_t fed = t->work.prompt.len + (size_t)t->work.reading.most_steps - 1;
        positions = OSC_MIN(positions, fed);
        request.inputs = (osc_feeds){0};
        request.expected = last_logits(t->arena, &t->expected, positions);
        request.got = last_logits(t->arena, &t->got, positions);
        for (size_t next = fed - positions + 1; next <= fed; next++) {
            /* After an encoder, the start tokens are nothing that the model is to predict. */
            bool is_predicted =
                next < t->text.len && (!t->work.feeds.len || next >= t->work.prompt.len);
            OSC_PUSH(t->arena, request.next_tokens, is_predicted ? t->text.at[next] : -1);
        }
    }
    osc_quality_tally_add(tally, &request);
}

/* A subject that fails is no failure of the meter's. */
static osc_status break_tally(osc_quality_tally *tally, const char *label, osc_status status,
                              const osc_error *err)
{
    if (status != OSC_REFUSED && status != OSC_RUNTIME)
        return status;
    tally->broken = osc_arena_printf(&tally->arena, "it fails on %s (%s)", label, err->message);
    return OSC_OK;
}

static osc_status compare_trial(osc_subject *subject, const osc_measuring *measuring, trial *t,
                                osc_quality_tally *tally, osc_error *err)
{
    osc_quality_work work;
    OSC_TRY(run_original(subject->meter, measuring->keeps_reference, t, err));
    OSC_TRY(work_of(subject, &measuring->extra, t, &work, err));
    osc_status status = run_work(subject, &work, t->arena, &t->got, err);
    if (status == OSC_OK)
        add_trial(t, tally);
    return break_tally(tally, t->label, status, err);
}

static void close_trial(trial *t, osc_quality_tally *tally)
{
    osc_saved_outputs_close(&t->expected);
    osc_saved_outputs_close(&t->got);
    osc_arena_finish(t->arena, &tally->arena);
}

static osc_quality_tally new_tally(const osc_meter *meter)
{
    const osc_input_request *ports = &meter->original.session.decoder;
    return (osc_quality_tally){.limits = &meter->limits,
                               .inputs = ports->inputs,
                               .outputs = ports->outputs,
                               .of_language_model = meter->is_language_model};
}

/* Only a run tells whether a prefill gives all its positions. One that fails is found out later. */
static osc_status probe_prefill(osc_subject *subject, const osc_feeds *extra, osc_error *err)
{
    if (subject->prefill != POSITIONS_UNKNOWN)
        return OSC_OK;
    int64_t ids[] = {0, 0};
    osc_quality_work work = {.extra = *extra, .prompt = {ids, 2, 2}, .reading.most_steps = 1};
    osc_arena scratch = {0};
    osc_saved_outputs logits;
    osc_status status = run_work(subject, &work, &scratch, &logits, err);
    if (status == OSC_OK) {
        subject->prefill = positions_in(&logits.tensors) > 1 ? ALL_POSITIONS : LAST_POSITION;
        osc_saved_outputs_close(&logits);
    }
    osc_arena_free(&scratch);
    return osc_is_fatal(status) ? status : OSC_OK;
}

static osc_status choose_steps(osc_subject *subject, const osc_feeds *extra, bool skips_steps,
                               size_t *out, osc_error *err)
{
    osc_meter *meter = subject->meter;
    *out = 0;
    if (!meter->is_language_model || has_encoder(meter) ||
        (skips_steps && !subject->session.setup.first_step))
        return OSC_OK;
    OSC_TRY(probe_prefill(&meter->original, &(osc_feeds){0}, err));
    OSC_TRY(probe_prefill(subject, extra, err));
    bool lacks_positions =
        subject->prefill == LAST_POSITION || meter->original.prefill == LAST_POSITION;
    *out = lacks_positions ? STEPS_WITHOUT_PREFILL : USUAL_STEPS;
    return OSC_OK;
}

/* The ids that stand for what an encoder reads, if that is text. */
static osc_ints encoder_prompt(const osc_meter *meter, const trial *t)
{
    osc_ints ids = {0};
    for (size_t i = 0; i < t->work.feeds.len; i++) {
        const osc_feed *feed = &t->work.feeds.at[i];
        if (!osc_same(feed->name, meter->texts.input) || feed->fill != OSC_FILL_DATA)
            continue;
        for (size_t k = 0; k < (size_t)osc_shape_elements(&feed->shape); k++)
            OSC_PUSH(t->arena, ids, (int64_t)osc_element_get(feed->shape.type, feed->data.at, k));
    }
    return ids;
}

static osc_status add_continuations(osc_subject *subject, const osc_measuring *measuring,
                                    osc_arena *arena, osc_quality *out, osc_error *err)
{
    osc_meter *meter = subject->meter;
    trial t = {.index = measuring->requests.at[0], .arena = arena};
    OSC_TRY(plan_trial(meter, 0, &t, err));
    t.text.len = OSC_MIN((t.text.len + 1) / 2, PROMPT_TOKENS);
    if (!has_encoder(meter))
        continue_greedily(meter, t.text, &t.work);
    osc_quality_work work;
    osc_reply first, second;
    OSC_TRY(work_of(subject, &measuring->extra, &t, &work, err));
    osc_status status =
        osc_quality_session_run(&meter->original.session, &t.work, NULL, arena, &first, err);
    OSC_TRY(blame_original(meter, t.label, status, err));
    status = osc_quality_session_run(&subject->session, &work, NULL, arena, &second, err);
    if (status == OSC_REFUSED || status == OSC_RUNTIME) {
        out->broken =
            osc_arena_printf(arena, "it fails to continue %s (%s)", t.label, err->message);
        return OSC_OK;
    }
    OSC_TRY(status);
    const osc_ints lists[] = {has_encoder(meter) ? encoder_prompt(meter, &t) : t.text, first.tokens,
                              second.tokens};
    const char *words[OSC_COUNT_OF(lists)];
    OSC_TRY(osc_quality_spell(&meter->texts, lists, OSC_COUNT_OF(lists), arena, words, err));
    out->prompt = lists[0].len ? words[0] : t.label;
    out->continuations[0] = words[1];
    out->continuations[1] = words[2];
    return OSC_OK;
}

static osc_status tally_requests(osc_subject *subject, const osc_measuring *measuring,
                                 osc_quality_tally *tally, osc_error *err)
{
    osc_meter *meter = subject->meter;
    for (size_t i = 0; i < measuring->requests.len && !tally->broken; i++) {
        osc_task_progress(subject->session.workspace->task, "measuring quality: request %zu of %zu",
                          i + 1, measuring->requests.len);
        bool skips_steps = measuring->skips_steps || i % OSC_MAX(measuring->steps_in_every, 1);
        size_t steps;
        OSC_TRY(choose_steps(subject, &measuring->extra, skips_steps, &steps, err));
        trial t = {.index = measuring->requests.at[i], .arena = &(osc_arena){0}};
        osc_status status = plan_trial(meter, steps, &t, err);
        if (status == OSC_OK)
            status = compare_trial(subject, measuring, &t, tally, err);
        close_trial(&t, tally);
        OSC_TRY(status);
    }
    return osc_quality_tally_check(tally, meter->original.session.path, !measuring->is_estimate,
                                   err);
}

osc_status osc_subject_measure(osc_subject *subject, const osc_measuring *measuring,
                               osc_arena *arena, osc_quality *out, osc_error *err)
{
    osc_meter *meter = subject->meter;
    osc_quality_tally tally = new_tally(meter);
    osc_status status = tally_requests(subject, measuring, &tally, err);
    *out = osc_quality_tally_result(&tally, arena);
    osc_quality_tally_close(&tally);
    OSC_TRY(status);
    out->own_snr = meter->own_snr;
    out->original_varies = meter->own_snr < OSC_MOST_SNR;
    if (measuring->continues && measuring->requests.len && meter->is_language_model && !out->broken)
        OSC_TRY(add_continuations(subject, measuring, arena, out, err));
    return osc_arena_status(arena, err);
}

osc_status osc_subject_outputs(osc_subject *subject, size_t request, bool skips_steps,
                               osc_arena *arena, osc_saved_outputs *out, osc_error *err)
{
    osc_meter *meter = subject->meter;
    const osc_feeds none = {0};
    trial t = {.index = request, .arena = arena};
    size_t steps;
    OSC_TRY(choose_steps(subject, &none, skips_steps, &steps, err));
    OSC_TRY(plan_trial(meter, steps, &t, err));
    osc_status status = has_encoder(meter) ? run_original(meter, true, &t, err) : OSC_OK;
    osc_saved_outputs_close(&t.expected);
    OSC_TRY(status);
    osc_quality_work work;
    OSC_TRY(work_of(subject, &none, &t, &work, err));
    work.saves_every_output = true;
    return run_work(subject, &work, arena, out, err);
}

static osc_status open_subject(osc_subject *subject, osc_runtime runtime, const osc_setup *setup,
                               osc_error *err)
{
    const osc_meter *meter = subject->meter;
    const osc_quality_session *original = &meter->original.session;
    osc_quality_session *session = &subject->session;
    osc_run_request run = {.setup = *setup};
    OSC_TRY(osc_quality_session_open(session, original->workspace, &run, &runtime, err));
    if (!session->setup.encoder != !original->setup.encoder)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "only one of %s and %s has an encoder, so their quality cannot be "
                        "compared; name two folders, or two files",
                        original->path, session->path);
    /* What the user said of inputs holds for both. A model of ours has no config.json beside it. */
    osc_input_request *own[] = {&session->decoder, &session->encoder};
    const osc_input_request *theirs[] = {&original->decoder, &original->encoder};
    for (size_t i = 0; i < OSC_COUNT_OF(own); i++) {
        osc_input_request request = *theirs[i];
        request.model_path = own[i]->model_path;
        request.model = own[i]->model;
        request.inputs = own[i]->inputs;
        request.outputs = own[i]->outputs;
        request.card = own[i]->card.heads > 0 ? own[i]->card : request.card;
        *own[i] = request;
    }
    return OSC_OK;
}

osc_status osc_subject_open(osc_meter *meter, osc_runtime runtime, const osc_setup *setup,
                            osc_subject **out, osc_error *err)
{
    osc_subject *subject = *out = calloc(1, sizeof *subject);
    if (!subject)
        return OSC_FAIL_MEMORY(err);
    subject->meter = meter;
    osc_status status = open_subject(subject, runtime, setup, err);
    if (status != OSC_OK) {
        osc_subject_close(subject);
        *out = NULL;
    }
    return status;
}

void osc_subject_close(osc_subject *subject)
{
    if (subject)
        osc_quality_session_close(&subject->session);
    free(subject);
}

static osc_status judge_own_runs(osc_meter *meter, osc_quality_tally *tally, osc_error *err)
{
    const char *path = meter->original.session.path;
    OSC_TRY(osc_quality_tally_check(tally, path, false, err));
    osc_quality own = osc_quality_tally_result(tally, &tally->arena);
    const char *miss = osc_quality_miss(&tally->arena, &own);
    if (miss)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: its outputs change from run to run, so much that it misses the limit "
                        "against itself: %s; export it without its random operators, or make "
                        "their noise an input",
                        path, miss);
    meter->own_snr = OSC_MOST_SNR;
    for (size_t i = 0; i < own.figures.len; i++)
        if (own.figures.at[i].metric == OSC_SNR)
            meter->own_snr = fmin(meter->own_snr, own.figures.at[i].value);
    return OSC_OK;
}

/* Two runs of the original show whether it repeats itself, and whether the limits can be measured.
 * A decoder needs no request for that, which it might first have to sample. */
static osc_status check_original(osc_meter *meter, osc_error *err)
{
    int64_t ids[] = {0, 1, 2};
    osc_quality_tally tally = new_tally(meter);
    trial t = {.index = 0, .arena = &(osc_arena){0}};
    osc_status status = OSC_OK;
    if (meter->is_language_model && !has_encoder(meter)) {
        t.label = "a short text";
        t.text = (osc_ints){ids, OSC_COUNT_OF(ids), OSC_COUNT_OF(ids)};
        force_text(&t, 1);
    } else {
        status = plan_trial(meter, 0, &t, err);
    }
    if (status == OSC_OK)
        status =
            compare_trial(&meter->original, &(osc_measuring){.requests.len = 0}, &t, &tally, err);
    close_trial(&t, &tally);
    if (status == OSC_OK)
        status = judge_own_runs(meter, &tally, err);
    osc_quality_tally_close(&tally);
    return status;
}

static osc_status open_meter(osc_meter *meter, osc_workspace *workspace, const osc_run_request *run,
                             osc_error *err)
{
    osc_quality_session *original = &meter->original.session;
    OSC_TRY(osc_quality_session_open(original, workspace, run, NULL, err));
    if (!osc_search_node(original->models[OSC_PART_DECODER])) {
        osc_status status = osc_quality_session_check_decoder(original, err);
        if (osc_is_fatal(status) || original->folder.generates)
            OSC_TRY(status);
        meter->is_language_model = status == OSC_OK;
    }
    if (run->inputs.data)
        OSC_TRY(
            osc_data_set_open(workspace, run->inputs.data, run->setup.model, &meter->data, err));
    else if (!meter->is_language_model || has_encoder(meter))
        return OSC_FAIL(err, OSC_USAGE,
                        "--quality needs real requests for %s, since generated inputs say nothing "
                        "of its quality; pass --data with a file of one text a line, if it has a "
                        "tokenizer.json; or " OSC_WAYS_TO_GET_REQUESTS,
                        original->path);
    if (meter->is_language_model)
        OSC_TRY(osc_quality_texts_open(&meter->texts, original, meter->data, err));
    return check_original(meter, err);
}

osc_status osc_meter_open(osc_workspace *workspace, const osc_run_request *original,
                          const osc_quality_limits *limits, osc_meter **out, osc_error *err)
{
    osc_meter *meter = *out = calloc(1, sizeof *meter);
    if (!meter)
        return OSC_FAIL_MEMORY(err);
    meter->original.meter = meter;
    meter->limits = *limits;
    meter->kept_keys.arena = &meter->arena;
    osc_status status = open_meter(meter, workspace, original, err);
    if (status != OSC_OK) {
        osc_meter_close(meter);
        *out = NULL;
    }
    return status;
}

void osc_meter_close(osc_meter *meter)
{
    if (!meter)
        return;
    for (size_t i = 0; i < meter->kept.len; i++)
        osc_file_remove(meter->kept.at[i].path);
    if (meter->data)
        osc_data_set_close(meter->data);
    osc_quality_session_close(&meter->original.session);
    osc_arena_free(&meter->arena);
    free(meter);
}

/* Reads real inputs, and tries generated ones. */
#include "experiment/first_run.h"

#include "experiment/mix.h"
#include "io/file.h"
#include "io/protection.h"
#include "model/inputs/request_files.h"
#include "os/machine.h"
#include "os/shell.h"
#include "runtime/stopwatch.h"

static osc_status read_file(osc_arena *arena, const char *path, const char *name,
                            osc_input_request *request, osc_error *err)
{
    size_t before = request->given.len;
    osc_protect_input(path);
    OSC_TRY(osc_tensor_file_read(arena, path, request->max_bytes, &request->given, err));
    if (name && request->given.len != before + 1)
        return OSC_FAIL(err, OSC_USAGE,
                        "--inputs %s=%s: the file holds %zu arrays; pass it without a name", name,
                        path, request->given.len - before);
    if (name)
        request->given.at[before].name = name;
    return OSC_OK;
}

/* ONNX's test data: input_0.pb and so on, in the folder or in its first test_data_set. */
static osc_status read_folder(osc_arena *arena, const char *folder, osc_input_request *request,
                              osc_error *err)
{
    const char *inner = osc_path_join(arena, folder, OSC_TEST_DATA_SET "0");
    if (osc_is_folder(osc_path_join(arena, folder, OSC_TEST_DATA_SET "1")))
        request->note = osc_arena_printf(
            arena, "Only %s is used. To run all the requests, pass --data %s in place of --inputs.",
            inner, osc_shell_word(arena, folder));
    const char *chosen = osc_is_folder(inner) ? inner : folder;
    if (!osc_is_file(osc_path_join(arena, chosen, "input_0.pb")))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: holds no input_0.pb; name a test_data_set folder, an .npz file, or "
                        "NAME=file.npy, or pass a folder of .npz files with --data",
                        folder);
    for (size_t i = 0;; i++) {
        const char *path = osc_arena_printf(arena, "%s/input_%zu.pb", chosen, i);
        if (!osc_is_file(path))
            return OSC_OK;
        OSC_TRY(read_file(arena, path, NULL, request, err));
    }
}

osc_audio_format osc_audio_format_chosen(const osc_input_options *options, const char *model_path,
                                         const osc_model *model)
{
    osc_audio_format format = osc_audio_format_read(model_path, model);
    format.sample_rate = options->sample_rate ? options->sample_rate : format.sample_rate;
    format.is_for_model = options->sample_rate > 0;
    return format;
}

osc_status osc_input_request_prepare(osc_arena *arena, const osc_input_options *options,
                                     const char *model_path, osc_model *model,
                                     osc_input_request *request, osc_error *err)
{
    *request = (osc_input_request){.model_path = model_path,
                                   .model = model,
                                   .audio = osc_audio_format_chosen(options, model_path, model),
                                   .data = options->data,
                                   .dims = options->dims,
                                   .shapes = options->shapes,
                                   .seed = (uint64_t)options->seed,
                                   .max_bytes = (double)osc_machine_detect("").memory_bytes / 2};
    /* A single run does not need the card, so a broken one is no obstacle here. */
    osc_error ignored;
    osc_model_card_read(arena, model_path, &request->card, &ignored);
    request->encoder_frames = request->card.audio_frames;
    for (size_t i = 0; i < options->files.len; i++) {
        const char *entry = options->files.at[i], *equals = strchr(entry, '=');
        if (osc_is_folder(entry))
            OSC_TRY(read_folder(arena, entry, request, err));
        else if (!equals || osc_is_file(entry))
            OSC_TRY(read_file(arena, entry, NULL, request, err));
        else
            OSC_TRY(read_file(arena, equals + 1, osc_str_copy(arena, osc_str_span(entry, equals)),
                              request, err));
    }
    return osc_arena_status(arena, err);
}

static const char *fingerprint(osc_arena *arena, const osc_feeds *feeds)
{
    osc_buf text = {.arena = arena};
    for (size_t i = 0; i < feeds->len; i++)
        osc_buf_printf(&text, "%s%s", osc_shape_text(arena, &feeds->at[i].shape),
                       osc_feed_values_text(arena, &feeds->at[i]));
    return osc_buf_string(&text);
}

osc_status osc_first_run(osc_client *client, const osc_input_request *request, osc_input_plan *plan,
                         osc_timings *first, int *attempts, osc_error *err)
{
    osc_arena *arena = &client->workspace->arena;
    osc_intern tried = {.arena = arena};
    const char *first_inputs = "", *first_reason = "";
    *attempts = 0;
    if (request->data)
        return osc_mix_first_run(client, request, plan, first, err);
    for (int attempt = 0; attempt < OSC_INPUT_ATTEMPTS; attempt++) {
        osc_status status = osc_inputs_choose(arena, request, attempt, plan, err);
        if (status != OSC_OK && !attempt)
            return status;
        if (status != OSC_OK ||
            osc_intern_add(&tried, osc_str_of(fingerprint(arena, &plan->feeds))) !=
                (uint32_t)*attempts)
            continue;
        ++*attempts;
        status = osc_client_feed(client, &plan->feeds, err);
        if (status == OSC_OK)
            status = osc_stopwatch_once(client, first, err);
        if (status == OSC_OK && attempt)
            OSC_PUSH(arena, plan->notes,
                     osc_arena_printf(arena,
                                      "The model rejected the usual choice of inputs (%s), so "
                                      "these are a fallback; --dim and --inputs give real ones.",
                                      first_inputs));
        if (status != OSC_REFUSED)
            return status;
        if (!attempt) {
            first_inputs = osc_feeds_text(arena, &plan->feeds);
            first_reason = osc_str_copy(arena, osc_str_of(err->message));
        }
    }
    return OSC_FAIL(
        err, OSC_BAD_INPUT,
        "%s: fails in ONNX Runtime %s on its inputs; set their sizes with --dim NAME=N, "
        "or pass valid ones with --inputs\n  Inputs: %s\n  ONNX Runtime says: %s",
        request->model_path, client->version, first_inputs, first_reason);
}

/* Lists the files that a request names, and those that the runtime finds from there. */
#include "runtime/worker_inputs.h"

#include "io/file.h"
#include "io/protection.h"
#include "model/onnx/model.h"

static void protect_each(const osc_texts *paths)
{
    for (size_t i = 0; i < paths->len; i++)
        osc_protect_input(paths->at[i]);
}

/* The value of a KEY=VALUE setting may name a file, such as a provider's calibration table. */
static void protect_values(const osc_texts *settings)
{
    for (size_t i = 0; i < settings->len; i++) {
        const char *equals = strchr(settings->at[i], '=');
        osc_protect_input(equals ? equals + 1 : NULL);
    }
}

static void protect_matches(const char *folder, const char *pattern)
{
    osc_arena arena = {0};
    osc_texts paths = {0};
    osc_find_files(&arena, folder, pattern, &paths);
    protect_each(&paths);
    osc_arena_free(&arena);
}

/* Opening a model protects its external data too. */
static void protect_named_file(const char *path)
{
    osc_model *model = NULL;
    osc_error ignored;
    osc_protect_input(path);
    if (osc_ends(path, ".onnx") && osc_model_open(path, &model, &ignored) == OSC_OK)
        osc_model_close(model);
}

/* onnxruntime-genai reads the tokenizer's files by their usual names, and the files that its
 * configuration names. The keys for those vary by model, so every string counts as a name. */
static void protect_genai_folder(const char *folder)
{
    static const char *const usual_names[] = {"*config.json",
                                              "tokenizer.*",
                                              "vocab.*",
                                              "merges.txt",
                                              "chat_template.*",
                                              "added_tokens.json",
                                              "special_tokens_map.json"};
    for (size_t i = 0; i < OSC_COUNT_OF(usual_names); i++)
        protect_matches(folder, usual_names[i]);
    osc_arena arena = {0};
    osc_str config;
    osc_error ignored;
    osc_file_map(osc_path_join(&arena, folder, "genai_config.json"), INT32_MAX, &config, &ignored);
    for (size_t start = 0, end = 0; config.at && end < config.len; end++) {
        if (config.at[end] != '"')
            continue;
        protect_named_file(
            osc_arena_printf(&arena, "%s/%.*s", folder, (int)(end - start), config.at + start));
        start = end + 1;
    }
    osc_file_unmap(config);
    osc_arena_free(&arena);
}

static void protect_setup(const osc_setup *setup)
{
    if (osc_protect_input(setup->model) && setup->genai)
        protect_genai_folder(setup->model);
    osc_protect_input(setup->encoder);
    osc_protect_input(setup->first_step);
    osc_protect_input(setup->genai);
    osc_protect_input(setup->ep_library);
    osc_protect_input(setup->our_ops);
    protect_each(&setup->custom_ops);
    protect_values(&setup->ep_options);
    protect_values(&setup->config);
}

/* A runtime loads its providers from its own folder. */
static void protect_runtime(const char *library)
{
    osc_arena arena = {0};
    const char *real = osc_protect_input(library) ? osc_real_path(&arena, library) : NULL;
    if (real)
        protect_matches(osc_folder_of(&arena, real), "*onnxruntime_providers_*");
    osc_arena_free(&arena);
}

osc_status osc_protect_worker_inputs(const osc_request *request, osc_error *err)
{
    switch (request->ask) {
    case OSC_ASK_LOAD:
        protect_runtime(request->library);
        break;
    case OSC_ASK_OPEN:
        protect_setup(&request->setup);
        break;
    case OSC_ASK_PROMPT:
        protect_each(&request->generation.images);
        protect_each(&request->generation.audios);
        break;
    case OSC_ASK_FEED: /* Our own process has read the files that the inputs come from. */
        break;
    default: /* The requests that are timed name no file. */
        return OSC_OK;
    }
    return osc_protection_check_outputs(err);
}

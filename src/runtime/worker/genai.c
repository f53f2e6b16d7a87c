/* Generation through onnxruntime-genai. Appending the prompt runs the prefill, and the first
 * GenerateNextToken only samples, so the first token's time is that of both. */
#include "runtime/worker/state.h"

#include "base/provider.h"
#include "ort/genai.h"
#include "os/file.h"
#include "os/machine.h"

#include <stdlib.h>

struct osc_genai {
    osc_genai_calls calls;
    void *model, *params, *generator, *media;
    osc_arena arena; /* of one generation */
    OSC_ARRAY(int32_t) prompt;
    bool started;
};

#define GENAI(name, ...) osc_genai_check(&g->calls, g->calls.name(__VA_ARGS__), err)
#define CALL(name, ...) OSC_TRY(GENAI(name, __VA_ARGS__))
#define DESTROY(name, object) ((object) ? g->calls.name(object), (void)((object) = NULL) : (void)0)

static void end_generation(osc_genai *g)
{
    DESTROY(OgaDestroyGenerator, g->generator);
    DESTROY(OgaDestroyGeneratorParams, g->params);
    DESTROY(OgaDestroyNamedTensors, g->media);
    osc_arena_free(&g->arena);
    memset(&g->prompt, 0, sizeof g->prompt);
    g->started = false;
}

void osc_genai_close(osc_state *state)
{
    osc_genai *g = state->genai;
    if (g && g->calls.OgaShutdown) {
        end_generation(g);
        DESTROY(OgaDestroyModel, g->model);
        g->calls.OgaShutdown();
    }
    free(g);
    state->genai = NULL;
}

static void add_member(osc_buf *json, const char *key, const char *value)
{
    const char *texts[] = {key, value};
    for (size_t i = 0; i < 2; i++) {
        osc_buf_text(json, i ? ":\"" : ",\"");
        for (const char *at = texts[i]; *at; at++)
            osc_buf_printf(json, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
        osc_buf_text(json, "\"");
    }
}

static osc_status configure(osc_state *state, void *config, const osc_setup *setup, osc_error *err)
{
    static const char *const levels[] = {"ORT_DISABLE_ALL", "ORT_ENABLE_BASIC",
                                         "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL"};
    osc_genai *g = state->genai;
    osc_buf json = {.arena = &state->arena};
    osc_buf_text(&json, "{\"model\":{\"decoder\":{\"session_options\":{\"log_id\":\"ortscope\"");
    if (setup->no_arena)
        osc_buf_text(&json, ",\"enable_cpu_mem_arena\":false");
    if (setup->no_memory_pattern)
        osc_buf_text(&json, ",\"enable_mem_pattern\":false");
    if (setup->threads)
        osc_buf_printf(&json, ",\"intra_op_num_threads\":%d", setup->threads);
    if (setup->opt_level >= 0)
        add_member(&json, "graph_optimization_level", levels[OSC_MIN(setup->opt_level, 3)]);
    if (setup->profile_prefix)
        add_member(&json, "enable_profiling", setup->profile_prefix);
    for (size_t i = 0; i < setup->custom_ops.len; i++)
        add_member(&json, "custom_ops_library", setup->custom_ops.at[i]);
    osc_pairs entries = osc_split_pairs(&state->arena, &setup->config);
    for (size_t i = 0; i < entries.keys.len; i++)
        add_member(&json, entries.keys.at[i], entries.values.at[i]);
    osc_buf_text(&json, "}");
    if (setup->genai_decoder)
        add_member(&json, "filename", setup->genai_decoder);
    osc_buf_text(&json, "}}}");
    CALL(OgaConfigOverlay, config, osc_buf_string(&json));
    if (!setup->ep)
        return OSC_OK;
    const char *name = osc_provider_genai_name(setup->ep);
    CALL(OgaConfigClearProviders, config);
    if (!osc_same(name, "CPU"))
        CALL(OgaConfigAppendProvider, config, name);
    osc_pairs options = osc_split_pairs(&state->arena, &setup->ep_options);
    for (size_t i = 0; i < options.keys.len; i++)
        CALL(OgaConfigSetProviderOption, config, name, options.keys.at[i], options.values.at[i]);
    /* The folder may ask for a graph too, whose replay would record no nodes. */
    if (setup->profile_prefix && osc_same_provider(name, "CUDA"))
        CALL(OgaConfigSetProviderOption, config, name, "enable_cuda_graph", "0");
    return OSC_OK;
}

/* Recent releases take a library only from the model's folder, which is not ours to change, or from
 * the current one. So the model is created from within our library's folder. */
static osc_status create_model(osc_state *state, const void *config, const char *our_ops,
                               osc_error *err)
{
    osc_genai *g = state->genai;
    const char *before = our_ops ? osc_real_path(&state->arena, ".") : NULL;
    if (our_ops)
        osc_folder_enter(osc_folder_of(&state->arena, our_ops));
    osc_status status = GENAI(OgaCreateModelFromConfig, config, &g->model);
    if (before)
        osc_folder_enter(before);
    return status;
}

osc_status osc_genai_open(osc_state *state, const osc_setup *setup, osc_opened *opened,
                          osc_error *err)
{
    osc_genai_calls calls;
    OSC_TRY(osc_genai_load(setup->genai, state->library, &calls, err));
    osc_genai *g = state->genai = calloc(1, sizeof *g);
    if (!g)
        return OSC_FAIL_MEMORY(err);
    g->calls = calls;
    void *config;
    int64_t start_ns = osc_now_ns();
    const char *folder = osc_real_path(&state->arena, setup->model);
    CALL(OgaCreateConfig, folder ? folder : setup->model, &config);
    osc_status status = configure(state, config, setup, err);
    if (status == OSC_OK)
        status = create_model(state, config, setup->our_ops, err);
    DESTROY(OgaDestroyConfig, config);
    opened->load_ns = osc_now_ns() - start_ns;
    opened->provider = setup->ep ? osc_str_copy(&state->arena, osc_str_of(setup->ep)) : "";
    return status;
}

osc_status osc_genai_tokenize(osc_state *state, const char *text, osc_arena *arena, osc_ints *out,
                              osc_error *err)
{
    osc_genai *g = state->genai;
    void *tokenizer, *sequences = NULL;
    CALL(OgaCreateTokenizer, g->model, &tokenizer);
    osc_status status = GENAI(OgaCreateSequences, &sequences);
    if (status == OSC_OK)
        status = GENAI(OgaTokenizerEncode, tokenizer, text, sequences);
    for (size_t i = 0; status == OSC_OK && i < g->calls.OgaSequencesGetSequenceCount(sequences, 0);
         i++)
        OSC_PUSH(arena, *out, g->calls.OgaSequencesGetSequenceData(sequences, 0)[i]);
    DESTROY(OgaDestroySequences, sequences);
    DESTROY(OgaDestroyTokenizer, tokenizer);
    return status;
}

typedef struct {
    void *image_paths, *audio_paths, *prompts, *images, *audios, *processor, *ids;
} media_parts;

static osc_status process_media(osc_genai *g, const osc_generation *plan, media_parts *m,
                                int64_t *prompt_tokens, osc_error *err)
{
    if (plan->images.len) {
        CALL(OgaCreateStringArrayFromStrings, plan->images.at, plan->images.len, &m->image_paths);
        CALL(OgaLoadImages, m->image_paths, &m->images);
    }
    if (plan->audios.len) {
        CALL(OgaCreateStringArrayFromStrings, plan->audios.at, plan->audios.len, &m->audio_paths);
        CALL(OgaLoadAudios, m->audio_paths, &m->audios);
    }
    CALL(OgaCreateMultiModalProcessor, g->model, &m->processor);
    CALL(OgaCreateStringArrayFromStrings, &plan->text, 1, &m->prompts);
    /* Whisper's processor takes its prompts only as a list, and the others only as one. */
    osc_status status = plan->images.len ? OSC_REFUSED
                                         : GENAI(OgaProcessorProcessAudiosAndPrompts, m->processor,
                                                 m->prompts, m->audios, &g->media);
    if (status != OSC_OK)
        CALL(OgaProcessorProcessImagesAndAudios, m->processor, plan->text, m->images, m->audios,
             &g->media);
    int64_t shape[2];
    CALL(OgaNamedTensorsGet, g->media, "input_ids", &m->ids);
    if (!m->ids)
        return OSC_FAIL(err, OSC_REFUSED, "its processor made no input_ids from the prompt");
    CALL(OgaTensorGetShape, m->ids, shape, 2);
    *prompt_tokens = shape[1];
    return OSC_OK;
}

osc_status osc_genai_start(osc_state *state, const osc_generation *plan, int64_t *prompt_tokens,
                           osc_error *err)
{
    osc_genai *g = state->genai;
    end_generation(g);
    *prompt_tokens = plan->prompt_tokens;
    if (plan->images.len || plan->audios.len) {
        media_parts m = {0};
        osc_status status = process_media(g, plan, &m, prompt_tokens, err);
        DESTROY(OgaDestroyTensor, m.ids);
        DESTROY(OgaDestroyMultiModalProcessor, m.processor);
        DESTROY(OgaDestroyImages, m.images);
        DESTROY(OgaDestroyAudios, m.audios);
        DESTROY(OgaDestroyStringArray, m.image_paths);
        DESTROY(OgaDestroyStringArray, m.audio_paths);
        DESTROY(OgaDestroyStringArray, m.prompts);
        OSC_TRY(status);
    }
    for (size_t i = 0; i < plan->prompt.len; i++)
        OSC_PUSH(&g->arena, g->prompt, (int32_t)plan->prompt.at[i]);
    /* Both lengths count the prompt. With them equal, the end of a sequence is never chosen. */
    double length = (double)(*prompt_tokens + plan->new_tokens);
    CALL(OgaCreateGeneratorParams, g->model, &g->params);
    CALL(OgaGeneratorParamsSetSearchNumber, g->params, "max_length", length);
    CALL(OgaGeneratorParamsSetSearchNumber, g->params, "min_length", length);
    CALL(OgaGeneratorParamsSetSearchNumber, g->params, "batch_size", (double)plan->batch);
    CALL(OgaGeneratorParamsSetSearchNumber, g->params, "num_beams", (double)plan->beams);
    CALL(OgaGeneratorParamsSetSearchNumber, g->params, "num_return_sequences", 1);
    CALL(OgaGeneratorParamsSetSearchBool, g->params, "do_sample", false);
    if (plan->beams > 1)
        CALL(OgaGeneratorParamsSetSearchBool, g->params, "past_present_share_buffer", false);
    CALL(OgaCreateGenerator, g->model, g->params, &g->generator);
    return osc_arena_status(&g->arena, err);
}

osc_status osc_genai_step(osc_state *state, const char *profile_prefix, osc_stepped *out,
                          osc_error *err)
{
    osc_genai *g = state->genai;
    if (profile_prefix)
        CALL(OgaGenerator_SetRuntimeOption, g->generator, "enable_profiling", profile_prefix);
    int64_t start_ns = osc_now_ns();
    if (!g->started && g->media)
        CALL(OgaGenerator_SetInputs, g->generator, g->media);
    else if (!g->started)
        CALL(OgaGenerator_AppendTokens, g->generator, g->prompt.at, g->prompt.len);
    int64_t appended_ns = osc_now_ns();
    CALL(OgaGenerator_GenerateNextToken, g->generator);
    /* This waits for a device. */
    g->calls.OgaGenerator_IsDone(g->generator);
    int64_t end_ns = osc_now_ns();
    *out = (osc_stepped){.step_ns = end_ns - start_ns,
                         .loop_ns = -1,
                         .encoder_ns = -1,
                         .sampling_ns = g->started || g->media ? -1 : end_ns - appended_ns};
    g->started = true;
    return profile_prefix
               ? GENAI(OgaGenerator_SetRuntimeOption, g->generator, "enable_profiling", "0")
               : OSC_OK;
}

void osc_genai_sequence(osc_state *state, size_t count, osc_arena *arena, osc_ints *out)
{
    osc_genai *g = state->genai;
    size_t length = g->calls.OgaGenerator_GetSequenceCount(g->generator, 0);
    const int32_t *ids = g->calls.OgaGenerator_GetSequenceData(g->generator, 0);
    for (size_t i = length - OSC_MIN(count, length); i < length; i++)
        OSC_PUSH(arena, *out, ids[i]);
}

/* Finds the parts by the names that Optimum gives them, or that genai's configuration does. */
#include "model/inputs/folder.h"

#include "io/file.h"
#include "io/json/config.h"
#include "io/json/members.h"
#include "io/json/scan.h"
#include "model/inputs/decoder.h"
#include "model/inputs/demands.h"
#include "model/inputs/folder_fit.h"
#include "model/onnx/model.h"

bool osc_names_model_folder(const char *path)
{
    return osc_is_folder(path) || osc_same(osc_basename(path), OSC_GENAI_CONFIG);
}

static const char *file_in(osc_arena *arena, const char *folder, const char *name)
{
    const char *path = osc_path_join(arena, folder, name);
    return osc_is_file(path) ? path : NULL;
}

/* `*out` stays NULL for a model in ONNX Runtime's own format. */
static osc_status open_part(const char *path, osc_model **out, osc_error *err)
{
    OSC_TRY(osc_model_open(path, out, err));
    return *out ? osc_model_check_external_data(*out, err) : OSC_OK;
}

static osc_status find_genai_part(osc_arena *arena, osc_model_folder *folder, osc_str config,
                                  const char *section, osc_error *err)
{
    const char *name =
        osc_config_text(arena, config, osc_arena_printf(arena, "model.%s.filename", section));
    if (!name || !*name)
        return OSC_OK;
    const char *path = osc_path_escapes(name) ? NULL : file_in(arena, folder->path, name);
    if (!path)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s/" OSC_GENAI_CONFIG ": names \"%s\" as its %s, but the folder holds no "
                        "such file; copy it there",
                        folder->path, name, section);
    if (osc_same(section, "decoder"))
        folder->parts[OSC_PART_DECODER] = path;
    osc_model *model = NULL;
    osc_status status = open_part(path, &model, err);
    osc_model_close(model);
    return status;
}

static osc_status read_genai(osc_arena *arena, osc_model_folder *folder, osc_error *err)
{
    static const char *const sections[] = {"decoder", "encoder", "embedding", "vision", "speech"};
    osc_str config;
    OSC_TRY(
        osc_config_read(arena, osc_path_join(arena, folder->path, OSC_GENAI_CONFIG), &config, err));
    folder->is_genai = folder->generates = true;
    folder->card.context = osc_config_number(config, "model.context_length");
    folder->card.vocabulary = osc_config_number(config, "model.vocab_size");
    const char *library =
        osc_config_text(arena, config, "model.decoder.session_options.custom_ops_library");
    folder->names_a_library = library && !osc_same(osc_basename(library), OSC_OPS_LIBRARY);
    osc_str options =
        osc_member(osc_member(osc_member(config, "model"), "decoder"), "session_options");
    osc_str providers = osc_member(options, "provider_options"), provider;
    folder->names_a_device =
        osc_next_item(&providers, &provider) && !osc_member(provider, "cpu").at;
    folder->names_cuda = folder->names_a_device &&
                         (osc_member(provider, "cuda").at || osc_member(provider, "CUDA").at);
    const char *graph =
        folder->names_cuda ? osc_config_text(arena, provider, "cuda.enable_cuda_graph") : NULL;
    folder->names_cuda_graph = graph && osc_same(graph, "1");
    for (size_t i = 0; i < OSC_COUNT_OF(sections); i++)
        OSC_TRY(find_genai_part(arena, folder, config, sections[i], err));
    return OSC_OK;
}

/* Optimum prefers the merged decoder too. Finds nothing if `place` holds none of its files. */
static osc_status find_optimum_parts(osc_arena *arena, const char *place, const char **parts,
                                     osc_error *err)
{
    const char *encoder = file_in(arena, place, "encoder_model.onnx");
    const char *whole = file_in(arena, place, "model.onnx");
    const char *merged = file_in(arena, place, "decoder_model_merged.onnx");
    const char *first = file_in(arena, place, "decoder_model.onnx");
    const char *later = file_in(arena, place, "decoder_with_past_model.onnx");
    if (whole && !(encoder && (merged || later))) {
        parts[OSC_PART_DECODER] = whole;
        return OSC_OK;
    }
    parts[OSC_PART_ENCODER] = encoder;
    parts[OSC_PART_DECODER] = merged ? merged : later;
    parts[OSC_PART_FIRST_STEP] = merged ? NULL : first;
    if (merged || (first && later) || !(encoder || first || later))
        return OSC_OK;
    return OSC_FAIL(err, OSC_BAD_INPUT,
                    "%s/%s is missing; copy it there, or export the model again with a task that "
                    "ends in -with-past",
                    place,
                    first   ? "decoder_with_past_model.onnx"
                    : later ? "decoder_model.onnx"
                            : "decoder_model_merged.onnx");
}

static bool is_language_model(const osc_model *model)
{
    const osc_ids *inputs = &model->graphs.at[OSC_MAIN_GRAPH].inputs;
    bool has_ids = false, has_cache = false;
    for (size_t i = 0; i < inputs->len; i++) {
        const osc_value *input = &model->values.at[inputs->at[i]];
        uint32_t rank = input->shape.rank, axis;
        has_ids |= rank == 2 && !osc_dtype_is_float(input->shape.type);
        has_cache |= rank > 2 && (osc_mentions(input->name, "past cache") ||
                                  osc_demand_cache_axis(model, inputs->at[i], rank, &axis));
    }
    return (has_ids && has_cache) || osc_search_node(model);
}

static osc_encoder_kind kind_of_encoder(const osc_model *encoder)
{
    if (!encoder)
        return OSC_NO_ENCODER;
    return osc_model_port(encoder, "input_ids") != OSC_NONE      ? OSC_ENCODES_TEXT
           : osc_model_port(encoder, "pixel_values") != OSC_NONE ? OSC_ENCODES_IMAGES
                                                                 : OSC_ENCODES_AUDIO;
}

static osc_status check_optimum_parts(osc_arena *arena, osc_model_folder *folder,
                                      osc_model *models[OSC_PARTS], osc_error *err)
{
    bool is_readable = true;
    for (int part = 0; part < OSC_PARTS; part++) {
        if (folder->parts[part])
            OSC_TRY(open_part(folder->parts[part], &models[part], err));
        is_readable &= !folder->parts[part] || models[part];
    }
    folder->encoder_kind = kind_of_encoder(models[OSC_PART_ENCODER]);
    folder->generates = folder->parts[OSC_PART_ENCODER] || folder->parts[OSC_PART_FIRST_STEP] ||
                        (is_readable && is_language_model(models[OSC_PART_DECODER]));
    return is_readable && folder->generates ? osc_parts_check_fit(arena, models, err) : OSC_OK;
}

/* -1 unless the value is a whole number from 0. */
static int64_t token_id(osc_str value)
{
    int64_t id;
    return value.at && osc_json_number(value, 0, &id) && id >= 0 ? id : -1;
}

static osc_ints token_ids(osc_arena *arena, osc_str list)
{
    osc_ints ids = {0};
    for (osc_str item; osc_next_item(&list, &item);)
        if (token_id(item) >= 0)
            OSC_PUSH(arena, ids, token_id(item));
    return ids;
}

/* generation_config.json, then config.json. Either may be empty. */
typedef struct {
    osc_str files[2];
} settings;

static osc_str setting(const settings *s, const char *key)
{
    osc_str value = osc_member(s->files[0], key);
    return value.at ? value : osc_member(s->files[1], key);
}

/* Whisper leaves its language open in the first file, and the second has English there. */
static int64_t forced_token(const settings *s, size_t position)
{
    for (size_t f = 0; f < OSC_COUNT_OF(s->files); f++) {
        osc_str pairs = osc_member(s->files[f], "forced_decoder_ids"), pair, at, id;
        while (osc_next_item(&pairs, &pair))
            if (osc_next_item(&pair, &at) && osc_next_item(&pair, &id) &&
                token_id(at) == (int64_t)position && token_id(id) >= 0)
                return token_id(id);
    }
    return position == 1 ? token_id(setting(s, "forced_bos_token_id")) : -1;
}

static osc_status choose_start_tokens(osc_arena *arena, const settings *s, osc_model_folder *folder,
                                      osc_error *err)
{
    osc_ints *tokens = &folder->start_tokens;
    int64_t id = token_id(setting(s, "decoder_start_token_id"));
    if (id < 0 && (id = token_id(setting(s, "bos_token_id"))) < 0)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: %s the decoder's first token as a number, in "
                        "\"decoder_start_token_id\"; copy it from the original model",
                        folder->path,
                        !s->files[1].at  ? "config.json is missing, which gives"
                        : s->files[0].at ? "generation_config.json does not give"
                                         : "config.json does not give");
    while (id >= 0 && OSC_PUSH(arena, *tokens, id))
        id = forced_token(s, tokens->len);
    OSC_TRY(osc_arena_status(arena, err));
    int64_t no_timestamps = token_id(setting(s, "no_timestamps_token_id"));
    if (no_timestamps >= 0 && tokens->at[tokens->len - 1] != no_timestamps &&
        !osc_member_is(s->files[0], "return_timestamps", "true"))
        OSC_PUSH(arena, *tokens, no_timestamps);
    for (size_t i = 0; folder->card.vocabulary > 0 && i < tokens->len; i++)
        if (tokens->at[i] >= folder->card.vocabulary)
            return OSC_FAIL(err, OSC_BAD_INPUT,
                            "%s: its generation_config.json or config.json starts the decoder with "
                            "token %lld, past the vocabulary of %lld; copy both from the original "
                            "model",
                            folder->path, (long long)tokens->at[i],
                            (long long)folder->card.vocabulary);
    return OSC_OK;
}

static osc_status read_settings(osc_arena *arena, osc_model_folder *folder, osc_error *err)
{
    static const char *const names[] = {"generation_config.json", "config.json"};
    settings s = {0};
    for (size_t f = 0; f < OSC_COUNT_OF(names); f++) {
        const char *path = osc_file_beside_model(arena, folder->parts[OSC_PART_DECODER], names[f]);
        if (path)
            OSC_TRY(osc_config_read(arena, path, &s.files[f], err));
    }
    folder->suppressed =
        (osc_suppressed){.always = token_ids(arena, setting(&s, "suppress_tokens")),
                         .at_first = token_ids(arena, setting(&s, "begin_suppress_tokens"))};
    return folder->parts[OSC_PART_ENCODER] ? choose_start_tokens(arena, &s, folder, err) : OSC_OK;
}

static osc_status read_optimum(osc_arena *arena, osc_model_folder *folder, osc_error *err)
{
    OSC_TRY(find_optimum_parts(arena, folder->path, folder->parts, err));
    /* The hub keeps ONNX files in a folder below their config. */
    if (!folder->parts[OSC_PART_DECODER])
        OSC_TRY(find_optimum_parts(arena, osc_path_join(arena, folder->path, "onnx"), folder->parts,
                                   err));
    if (!folder->parts[OSC_PART_DECODER])
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: holds no " OSC_GENAI_CONFIG ", model.onnx or encoder_model.onnx; name "
                        "the model's .onnx file",
                        folder->path);
    osc_model *models[OSC_PARTS] = {0};
    osc_status status = check_optimum_parts(arena, folder, models, err);
    for (int part = 0; part < OSC_PARTS; part++)
        osc_model_close(models[part]);
    OSC_TRY(status);
    OSC_TRY(osc_model_card_read(arena, folder->parts[OSC_PART_DECODER], &folder->card, err));
    return read_settings(arena, folder, err);
}

osc_status osc_model_folder_read(osc_arena *arena, const char *path, osc_model_folder *out,
                                 osc_error *err)
{
    bool is_config = !osc_is_folder(path);
    const char *name = is_config ? osc_folder_of(arena, path) : path;
    *out = (osc_model_folder){.path = osc_path_trim(arena, name), .card = OSC_EMPTY_CARD};
    bool is_genai = is_config || file_in(arena, out->path, OSC_GENAI_CONFIG);
    OSC_TRY((is_genai ? read_genai : read_optimum)(arena, out, err));
    return osc_arena_status(arena, err);
}

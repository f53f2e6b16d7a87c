/* Reads a language model's sizes from its Hugging Face config.json. */
#include "model/inputs/model_card.h"

#include "io/file.h"
#include "io/json/config.h"

const char *osc_file_beside_model(osc_arena *arena, const char *model_path, const char *name)
{
    const char *folder = osc_folder_of(arena, model_path);
    const char *path = osc_path_join(arena, folder, name);
    /* The hub keeps ONNX files in a folder below their config. */
    if (!osc_is_file(path) && osc_same(osc_basename(folder), "onnx"))
        path = osc_path_join(arena, osc_path_join(arena, folder, ".."), name);
    return osc_is_file(path) ? path : NULL;
}

osc_status osc_model_card_read(osc_arena *arena, const char *model_path, osc_model_card *card,
                               osc_error *err)
{
    *card = OSC_EMPTY_CARD;
    const char *path = osc_file_beside_model(arena, model_path, "config.json");
    if (!path)
        return OSC_OK;
    osc_str config;
    OSC_TRY(osc_config_read(arena, path, &config, err));
    int64_t heads =
        osc_config_number(config, "num_attention_heads n_head num_heads decoder_attention_heads");
    int64_t width = osc_config_number(config, "hidden_size n_embd d_model");
    const char *type = osc_config_text(arena, config, "model_type");
    /* Other speech models take any length up to their positions. */
    bool is_whisper = type && osc_same(type, "whisper");
    *card = (osc_model_card){
        .heads = osc_config_number(
            config, "num_key_value_heads num_kv_heads num_attention_heads n_head num_heads"),
        .head_size = osc_config_number(config, "head_dim d_kv"),
        .context = osc_config_number(config, "max_position_embeddings max_target_positions"),
        .vocabulary = osc_config_number(config, "vocab_size"),
        .audio_frames = is_whisper ? osc_config_number(config, "max_source_positions") : -1,
        .mel_bins = is_whisper ? osc_config_number(config, "num_mel_bins") : -1,
    };
    if (card->head_size < 0 && heads > 0 && width > 0)
        card->head_size = width / heads;
    return OSC_OK;
}

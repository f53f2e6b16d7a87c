/* Reads a language model's sizes from its Hugging Face config.json. */
#include "model/inputs/decoder.h"

#include "io/file.h"
#include "io/json/config.h"

osc_status osc_model_card_read(osc_arena *arena, const char *model_path, osc_model_card *card,
                               osc_error *err)
{
    const char *folder = osc_folder_of(arena, model_path);
    const char *path = osc_arena_printf(arena, "%s/config.json", folder);
    /* The hub keeps ONNX files in a folder below their config. */
    if (!osc_is_file(path) && osc_same(osc_basename(folder), "onnx"))
        path = osc_arena_printf(arena, "%s/../config.json", folder);
    if (!osc_is_file(path))
        return OSC_OK;
    osc_str config;
    OSC_TRY(osc_config_read(arena, path, &config, err));
    int64_t heads =
        osc_config_number(config, "num_attention_heads n_head num_heads decoder_attention_heads");
    int64_t width = osc_config_number(config, "hidden_size n_embd d_model");
    *card = (osc_model_card){
        .heads = osc_config_number(
            config, "num_key_value_heads num_kv_heads num_attention_heads n_head num_heads"),
        .head_size = osc_config_number(config, "head_dim d_kv"),
        .context = osc_config_number(config, "max_position_embeddings max_target_positions"),
        .vocabulary = osc_config_number(config, "vocab_size"),
    };
    if (card->head_size < 0 && heads > 0 && width > 0)
        card->head_size = width / heads;
    return OSC_OK;
}

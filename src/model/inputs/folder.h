/* Reads a model's folder, as Optimum or onnxruntime-genai lays it out. */
#ifndef OSC_MODEL_INPUTS_FOLDER_H
#define OSC_MODEL_INPUTS_FOLDER_H

#include "model/inputs/generation.h"
#include "model/inputs/model_card.h"

#define OSC_GENAI_CONFIG "genai_config.json"

typedef enum {
    OSC_NO_ENCODER,
    OSC_ENCODES_TEXT,
    OSC_ENCODES_AUDIO,
    OSC_ENCODES_IMAGES
} osc_encoder_kind;

typedef struct {
    const char *path;
    bool is_genai;
    bool generates; /* it holds a language model, and not one that is simply run */
    /* The files in use, each `path`, a slash and a name; NULL for a part that it lacks. Of a model
     * that does not generate, the "decoder" is the model. Of genai's, only that one is listed. */
    const char *parts[OSC_PARTS];
    osc_encoder_kind encoder_kind;
    bool names_a_library;  /* genai's configuration has a custom-op library that is not ours */
    bool names_a_device;   /* or a provider */
    bool names_cuda;       /* as its first provider */
    bool names_cuda_graph; /* among that provider's options */
    osc_model_card card;
    osc_ints start_tokens; /* of a decoder that follows an encoder */
    osc_suppressed suppressed;
} osc_model_folder;

/* Whether `path` is a folder, or the configuration that stands for one. */
bool osc_names_model_folder(const char *path);

/* Fails, with the name of the file, if a part is missing or broken or does not fit the others. */
osc_status osc_model_folder_read(osc_arena *arena, const char *path, osc_model_folder *out,
                                 osc_error *err);

/* The name of a part within its folder. */
static inline const char *osc_part_name(const osc_model_folder *folder, osc_model_part part)
{
    return folder->parts[part] + strlen(folder->path) + 1;
}

#endif

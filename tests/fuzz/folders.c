/* The readers of folders. An input holds several files, each after a line "==> NAME". */
#include "readers.h"

#include "experiment/data_set.h"
#include "io/file.h"
#include "model/inputs/batch.h"
#include "model/inputs/decoder.h"
#include "model/inputs/encoder.h"
#include "model/inputs/folder.h"
#include "model/inputs/real_request.h"
#include "model/onnx/model.h"

#include <stdio.h>
#include <stdlib.h>

#define NEXT_FILE "\n==> "

static void write_file(osc_arena *arena, const char *path, osc_str bytes, osc_error *err)
{
    osc_folder_make(osc_folder_of(arena, path), err);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(bytes.at, 1, bytes.len, file) != bytes.len || fclose(file))
        abort();
}

/* Writes only files whose names are among `names`. The caller removes the folder. */
static const char *unpack(const fuzz_input *in, const char *names, osc_arena *arena, osc_error *err)
{
    const char *folder, *end = in->bytes.at + in->bytes.len;
    if (osc_folder_make_temporary(arena, NULL, &folder, err) != OSC_OK)
        abort();
    for (const char *at = in->bytes.at, *next; at < end; at = next + strlen(NEXT_FILE)) {
        next = memmem(at, (size_t)(end - at), NEXT_FILE, strlen(NEXT_FILE));
        const char *line_end = memchr(at, '\n', (size_t)((next ? next : end) - at));
        const char *name = line_end ? osc_str_copy(arena, osc_str_span(at, line_end)) : "";
        if (*name && !strchr(name, ' ') && osc_among(name, names))
            write_file(arena, osc_path_join(arena, folder, name),
                       osc_str_span(line_end + 1, next ? next : end), err);
        if (!next)
            break;
    }
    return folder;
}

/* `axes` has a name for each free axis, and a number for each fixed one. */
static void add_port(osc_arena *arena, osc_ports *ports, const char *name, osc_dtype type,
                     const char *axes)
{
    osc_port port = {.name = name};
    osc_ints dims = {0};
    for (size_t len; (len = strcspn(axes, " ")); axes += len + (axes[len] == ' ')) {
        bool is_fixed = osc_is_digit(*axes);
        OSC_PUSH(arena, dims, is_fixed ? strtol(axes, NULL, 10) : -1);
        OSC_PUSH(arena, port.dim_names, is_fixed ? "" : osc_str_copy(arena, (osc_str){axes, len}));
    }
    port.shape = (osc_shape){.type = type, .rank = (uint32_t)dims.len, .dims = dims.at};
    OSC_PUSH(arena, *ports, port);
}

/* ONNX Runtime would give the ports. They leave free what the files beside a model can settle. */
typedef struct {
    osc_ports decoder, speech, outputs;
} sample_ports;

static sample_ports make_ports(osc_arena *arena)
{
    sample_ports p = {0};
    add_port(arena, &p.decoder, "input_ids", OSC_INT64, "batch sequence");
    add_port(arena, &p.decoder, "attention_mask", OSC_INT64, "batch total_sequence");
    add_port(arena, &p.decoder, "position_ids", OSC_INT64, "batch sequence");
    add_port(arena, &p.decoder, "past_key_values.0.key", OSC_FLOAT32, "batch heads past head_dim");
    add_port(arena, &p.speech, "input_features", OSC_FLOAT32, "batch feature_size frames");
    add_port(arena, &p.outputs, "logits", OSC_FLOAT32, "batch sequence 9");
    add_port(arena, &p.outputs, "present.0.key", OSC_FLOAT32, "batch heads total head_dim");
    return p;
}

/* Makes inputs from all that the folder's files say. */
static void use_folder(const osc_model_folder *folder, const osc_model *model, osc_arena *arena,
                       osc_error *err)
{
    const char *path = folder->parts[OSC_PART_DECODER];
    sample_ports ports = make_ports(arena);
    osc_input_request request = {.model_path = path,
                                 .inputs = &ports.decoder,
                                 .outputs = &ports.outputs,
                                 .card = folder->card,
                                 .audio = osc_audio_format_read(path, model),
                                 .encoder_frames = folder->card.audio_frames,
                                 .max_bytes = 1 << 20};
    osc_input_plan plan;
    osc_inputs_choose(arena, &request, 0, &plan, err);

    osc_text_rules rules = osc_text_rules_read(osc_path_beside(arena, path, "tokenizer.json"));
    osc_tokenized text = {.ids = {.at = (int64_t[]){1, 5, 6, 7, 2}, .len = 5}, .closing = 1};
    osc_complete_text(arena, &request, &text, &rules, "text", &plan, err);

    osc_generation generation = {
        .batch = 1, .prompt_tokens = 5, .new_tokens = 2, .beams = 1, .prompt = text.ids};
    osc_decoder_lay_out(arena, &request, &request.card, &generation, &plan, err);

    request.inputs = &ports.speech;
    if (osc_encoder_lay_out(arena, &request, 1, &text.ids, &plan, err) == OSC_OK)
        osc_audio_input_seconds(request.audio, request.inputs, &plan.feeds, 1);
}

void read_model_folder(const fuzz_input *in, osc_arena *arena, osc_error *err)
{
    const char *path = unpack(in,
                              "genai_config.json config.json generation_config.json tokenizer.json "
                              "tokenizer_config.json preprocessor_config.json model.onnx "
                              "encoder_model.onnx decoder_model.onnx decoder_model_merged.onnx "
                              "decoder_with_past_model.onnx",
                              arena, err);
    osc_model_folder folder;
    osc_model *model = NULL;
    if (osc_model_folder_read(arena, path, &folder, err) == OSC_OK &&
        folder.parts[OSC_PART_DECODER] &&
        osc_model_open(folder.parts[OSC_PART_DECODER], &model, err) == OSC_OK)
        use_folder(&folder, model, arena, err);
    osc_model_close(model);
    osc_folder_remove(path);
}

static void use_request(osc_data_set *set, osc_arena *arena, osc_error *err)
{
    osc_ports inputs = {0}, outputs = {0};
    add_port(arena, &inputs, "input_ids", OSC_INT64, "batch sequence");
    add_port(arena, &inputs, "attention_mask", OSC_INT64, "batch sequence");
    add_port(arena, &inputs, "audio", OSC_FLOAT32, "batch samples");
    add_port(arena, &inputs, "sr", OSC_INT64, "");
    add_port(arena, &inputs, "position_ids", OSC_INT64, "batch sequence");
    add_port(arena, &inputs, "past_key_values.0.key", OSC_FLOAT32, "batch 2 past 4");
    osc_input_request model = {.model_path = "model.onnx",
                               .inputs = &inputs,
                               .outputs = &outputs,
                               .card = OSC_EMPTY_CARD,
                               .max_bytes = 1 << 20};
    osc_feeds feeds, resized;
    osc_data_set_fingerprint(set, 0, &(uint64_t){0}, err);
    osc_data_set_size(set, 0, &(double){0}, err);
    osc_data_set_tokens(set, 0, "input_ids", arena, &(osc_ints){0}, err);
    if (osc_data_set_feeds(set, 0, &model, arena, &feeds, err) != OSC_OK)
        return;
    fill_feeds(arena, &feeds);
    osc_input_batch batch = osc_batch_find(arena, NULL, &inputs, &feeds);
    osc_audio_input_seconds(osc_audio_format_fed(model.audio, &feeds), &inputs, &feeds,
                            batch.items);
    if (osc_batch_resize(arena, &batch, &feeds, 2, &resized, err) == OSC_OK)
        fill_feeds(arena, &resized);
}

void read_requests(const fuzz_input *in, osc_arena *arena, osc_error *err)
{
    const char *path = unpack(in,
                              "0.npz test_data_set_0/input_0.pb test_data_set_0/input_1.pb "
                              "test_data_set_0/input_2.pb test_data_set_0/input_3.pb",
                              arena, err);
    osc_data_set *set;
    if (osc_data_set_open(&(osc_workspace){0}, path, "model.onnx", &set, err) == OSC_OK)
        use_request(set, arena, err);
    osc_data_set_close(set);
    osc_folder_remove(path);
}

void read_spool(const fuzz_input *in, osc_arena *arena, osc_error *err)
{
    const char *path = unpack(in, "journal r1_a.json r1_b.json r3_a.json s1_a.json", arena, err);
    read_trace(&(fuzz_input){.bytes = in->bytes, .path = path}, arena, err);
    osc_folder_remove(path);
}

/* Finds the rates where speech toolkits put them, and tells waveforms from spectrograms. */
#include "model/inputs/audio.h"

#include "io/json/config.h"
#include "io/json/scan.h"
#include "io/wire/protobuf.h"
#include "model/inputs/batch.h"
#include "model/inputs/model_card.h"
#include "model/onnx/proto.h"
#include "os/path.h"

#include <math.h>

#define RATE_KEYS "sampling_rate sample_rate"
#define HOP_KEYS "hop_length hop_size"
#define BINS_KEYS "num_mel_bins n_mels feat_dim feature_size"

enum { MOST_CHANNELS = 2 };

/* A vector of features, or a score for each frame, has the shape of a short waveform. */
#define LEAST_UNNAMED_SECONDS 0.25

static int64_t metadata_number(const osc_model *model, const char *keys)
{
    osc_pb message = {.rest = model ? model->file : (osc_str){0}};
    int64_t number;
    for (osc_pb_field field; osc_pb_next(&message, &field);) {
        if (field.number != OSC_ONNX_MODEL_METADATA || field.type != OSC_PB_BYTES)
            continue;
        osc_str key = osc_pb_member(field.bytes, OSC_ONNX_ENTRY_KEY);
        osc_str value = osc_pb_member(field.bytes, OSC_ONNX_ENTRY_VALUE);
        if (key.len && value.len && osc_str_among(key, keys) &&
            osc_json_number(value, 0, &number) && number > 0)
            return number;
    }
    return -1;
}

static void complete(int64_t *number, osc_str config, const char *keys)
{
    if (*number <= 0)
        *number = osc_config_number(config, keys);
}

osc_audio_format osc_audio_format_read(const char *model_path, const osc_model *model)
{
    osc_audio_format format = {.sample_rate = metadata_number(model, RATE_KEYS),
                               .hop = metadata_number(model, HOP_KEYS),
                               .bins = metadata_number(model, BINS_KEYS)};
    osc_arena arena = {0};
    /* The first is Piper's. */
    const char *names[] = {osc_arena_printf(&arena, "%s.json", osc_basename(model_path)),
                           "preprocessor_config.json", "config.json"};
    for (size_t i = 0; i < OSC_COUNT_OF(names); i++) {
        const char *path = osc_file_beside_model(&arena, model_path, names[i]);
        osc_str config;
        osc_error ignored; /* A run does not need the rate, so a broken file is no obstacle. */
        if (!path || osc_config_read(&arena, path, &config, &ignored) != OSC_OK)
            continue;
        complete(&format.sample_rate, config, RATE_KEYS " audio.sample_rate");
        complete(&format.hop, config, HOP_KEYS);
        complete(&format.bins, config, BINS_KEYS);
    }
    osc_arena_free(&arena);
    return format;
}

bool osc_names_sample_rate(const char *name)
{
    return osc_same(name, "sr") || osc_mentions(name, RATE_KEYS);
}

osc_audio_format osc_audio_format_fed(osc_audio_format format, const osc_feeds *feeds)
{
    for (size_t i = 0; i < feeds->len; i++) {
        const osc_feed *feed = &feeds->at[i];
        if (!osc_names_sample_rate(feed->name) || !osc_dtype_is_plain(feed->shape.type) ||
            !(osc_shape_elements(&feed->shape) > 0))
            continue;
        double rate = feed->fill == OSC_FILL_DATA
                          ? osc_element_get(feed->shape.type, feed->data.at, 0)
                      : feed->fill == OSC_FILL_CONSTANT ? feed->low
                                                        : 0;
        if (rate > 1 && rate <= INT32_MAX) {
            format.sample_rate = (int64_t)rate;
            format.is_for_model = true;
        }
    }
    return format;
}

static int samples_axis(const osc_shape *shape)
{
    return shape->rank > 2 && osc_shape_dim(shape, -1) <= MOST_CHANNELS ? -2 : -1;
}

/* Of all items together, or NaN unless the other axes are only the batch and a channel or two. */
static double waveform_seconds(osc_audio_format format, const osc_feed *tensor, int64_t items,
                               bool may_be_short)
{
    const osc_shape *shape = &tensor->shape;
    double samples = (double)osc_shape_dim(shape, samples_axis(shape));
    double seconds = samples / (double)format.sample_rate;
    bool holds_sound = osc_dtype_is_float(shape->type) || shape->type == OSC_INT16;
    may_be_short |= osc_mentions(tensor->name, OSC_WAVEFORM_WORDS);
    if (!holds_sound || samples <= MOST_CHANNELS ||
        (seconds < LEAST_UNNAMED_SECONDS && !may_be_short))
        return NAN;
    double rows = osc_shape_elements(shape) / samples;
    return rows <= MOST_CHANNELS * (double)items ? seconds * fmin(rows, (double)items) : NAN;
}

double osc_audio_input_seconds(osc_audio_format format, const osc_ports *inputs,
                               const osc_feeds *feeds, int64_t items)
{
    const osc_port *port = osc_main_input(inputs);
    const osc_feed *feed = port ? osc_feed_named(feeds, port->name) : NULL;
    if (!feed || format.sample_rate <= 0)
        return NAN;
    /* Beside the tokens of a text to speak, a vector is the voice. */
    if (osc_token_port(inputs) && !osc_mentions(port->name, OSC_WAVEFORM_WORDS " features"))
        return NAN;
    const osc_shape *shape = &feed->shape;
    bool has_frames =
        format.bins > 1 && shape->rank > 2 && osc_dtype_is_float(shape->type) &&
        (osc_shape_dim(shape, -1) == format.bins || osc_shape_dim(shape, -2) == format.bins);
    if (!has_frames)
        return waveform_seconds(format, feed, items,
                                format.is_for_model ||
                                    osc_shape_dim(&port->shape, samples_axis(shape)) < 0);
    double frames = osc_shape_elements(shape) / (double)format.bins;
    return format.hop > 0 ? frames * (double)format.hop / (double)format.sample_rate : NAN;
}

const osc_port *osc_audio_output(const osc_ports *outputs)
{
    const osc_port *port = outputs->at;
    if (!outputs->len || port->kind != OSC_PORT_TENSOR)
        return NULL;
    /* Scores and embeddings have the shape of a waveform too, but their length is fixed. */
    bool is_speech = osc_mentions(port->name, OSC_WAVEFORM_WORDS) ||
                     (osc_shape_dim(&port->shape, -1) < 0 &&
                      !osc_mentions(port->name, "logit score prob embed hidden"));
    return is_speech ? port : NULL;
}

double osc_audio_output_seconds(osc_audio_format format, const osc_ports *outputs,
                                const osc_feeds *results, int64_t items)
{
    const osc_port *port = osc_audio_output(outputs);
    const osc_feed *result = port ? osc_feed_named(results, port->name) : NULL;
    return result && format.sample_rate > 0 ? waveform_seconds(format, result, items, false) : NAN;
}

/* How many seconds of audio a run takes in or gives out. A rate is never guessed. */
#ifndef OSC_MODEL_INPUTS_AUDIO_H
#define OSC_MODEL_INPUTS_AUDIO_H

#include "model/graph/graph.h"
#include "model/inputs/feed.h"

/* A member that is not positive is unknown. */
typedef struct {
    int64_t sample_rate;
    bool is_for_model; /* the user or an input gives it, so it is not that of a whole pipeline */
    int64_t hop, bins; /* of a spectrogram: the samples between frames, and the size of a frame */
} osc_audio_format;

/* From the model's metadata, and else from the files beside it. `model` is optional. */
osc_audio_format osc_audio_format_read(const char *model_path, const osc_model *model);

/* Whether an input of this name tells the model the sample rate. */
bool osc_names_sample_rate(const char *name);

/* The format of one run: a sample-rate input among the feeds overrides `format`. */
osc_audio_format osc_audio_format_fed(osc_audio_format format, const osc_feeds *feeds);

/* The first output, if it may be a waveform; or NULL. */
const osc_port *osc_audio_output(const osc_ports *outputs);

/* The seconds that all `items` of a batch hold together, or NaN. An input is a waveform or the
 * frames of a spectrogram. An output is a waveform, and only its shape is read. */
double osc_audio_input_seconds(osc_audio_format format, const osc_ports *inputs,
                               const osc_feeds *feeds, int64_t items);
double osc_audio_output_seconds(osc_audio_format format, const osc_ports *outputs,
                                const osc_feeds *results, int64_t items);

#endif

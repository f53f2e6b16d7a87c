/* The inputs of an encoder, and how its output reaches the decoder. */
#ifndef OSC_MODEL_INPUTS_ENCODER_H
#define OSC_MODEL_INPUTS_ENCODER_H

#include "model/inputs/generation.h"
#include "model/inputs/inputs.h"

/* Whether an encoder with these inputs reads token ids, and not audio or images. */
bool osc_encoder_reads_text(const osc_ports *inputs);

/* The encoder's inputs for `batch` requests. `prompt` holds the ids of them all, if it reads text.
 */
osc_status osc_encoder_lay_out(osc_arena *arena, const osc_input_request *request, int64_t batch,
                               const osc_ints *prompt, osc_input_plan *out, osc_error *err);

/* Changes a decoder's `plan` and `feeds`, which were laid out for the decoder alone, so that they
 * take what the encoder gives on `plan->encoder_feeds`. `encoder_output` is its first. */
void osc_encoder_connect(const osc_port *encoder_output, osc_generation *plan, osc_feeds *feeds);

#endif

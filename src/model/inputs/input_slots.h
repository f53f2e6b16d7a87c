/* The working state that the steps of choosing inputs share. */
#ifndef OSC_MODEL_INPUTS_INPUT_SLOTS_H
#define OSC_MODEL_INPUTS_INPUT_SLOTS_H

#include "model/inputs/inner_sizes.h"
#include "model/inputs/inputs.h"

#define OSC_PAST_LENGTH_WORDS "past_seq past_len offset start_pos"
#define OSC_LENGTH_WORDS "len lens length lengths seqlen seqlens"

enum { OSC_USUAL_SAMPLE_RATE = 16000 };

typedef enum {
    OSC_ROLE_DATA,
    OSC_ROLE_TOKENS, /* ids, or the embeddings that stand in for them */
    OSC_ROLE_MASK,   /* over the model's own sequence, cache included */
    OSC_ROLE_POSITIONS,
    OSC_ROLE_CACHE, /* of self-attention */
} osc_role;

/* One input. `feed.shape` has negative sizes until they are chosen. */
typedef struct {
    const osc_port *port;
    uint32_t value; /* in the graph, or OSC_NONE */
    osc_role role;
    uint32_t time_axis;  /* the axis that runs over tokens, or OSC_NONE */
    uint32_t batch_axis; /* or OSC_NONE */
    osc_feed feed;
    bool given;
    const char *guessed_axis; /* of a cache, whose size nothing gives */
} osc_slot;

/* The sizes that one attempt uses where nothing else decides. */
typedef struct {
    int64_t sequence, past, image, audio;
    bool plain_values; /* zeros for integers and [0, 1) for floats, which nearly anything accepts */
    bool takes_audio;  /* whatever has the shape of a waveform is taken for one */
} osc_preset;

/* The sizes of a prefill. Those of the cache's heads may be -1. */
typedef struct {
    int64_t batch, tokens, heads, head_size;
} osc_prompt_sizes;

typedef struct {
    osc_arena *arena;
    const osc_prompt_sizes *prompt; /* optional */
    const osc_input_request *request;
    osc_preset preset;
    OSC_ARRAY(osc_slot) slots;
    osc_dims dims;
    osc_inner_sizes inner;
    int64_t position_rows; /* of a position table that no input indexes, or -1 */
    int64_t new_tokens, past_tokens;
} osc_chooser;

/* Chooses the inputs of a prefill, and leaves the slots in `chooser`. */
osc_status osc_inputs_choose_for_prompt(osc_arena *arena, const osc_input_request *request,
                                        const osc_prompt_sizes *sizes, osc_chooser *chooser,
                                        osc_input_plan *out, osc_error *err);

/* Gives each slot its role, and every free axis a size. */
osc_status osc_inputs_choose_sizes(osc_chooser *chooser, osc_error *err);

/* Chooses the values of a slot that has its shape. */
void osc_inputs_choose_values(osc_chooser *chooser, osc_slot *slot);

#endif

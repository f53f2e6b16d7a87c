/* A generation to run, and what running it several times measured. */
#ifndef OSC_MODEL_INPUTS_GENERATION_H
#define OSC_MODEL_INPUTS_GENERATION_H

#include "base/summary.h"
#include "model/inputs/feed.h"
#include "os/gpu.h"

/* The ids that any model is taken to have. */
enum { OSC_UNKNOWN_VOCABULARY = 100 };

/* The ONNX files of a pipeline. Each has a session of its own. */
typedef enum {
    OSC_PART_DECODER,    /* the only one that every model has */
    OSC_PART_ENCODER,    /* runs once, before the first token */
    OSC_PART_FIRST_STEP, /* a decoder with no cache among its inputs, which makes the first token */
    OSC_PARTS
} osc_model_part;

/* The ids that the greedy loop never chooses, and those that it does not choose first. */
typedef struct {
    osc_ints always, at_first;
} osc_suppressed;

/* What the greedy loop does with an input of a bare decoder. */
typedef enum {
    OSC_DRIVE_FIXED, /* fed as it is at every step */
    OSC_DRIVE_TOKENS,
    OSC_DRIVE_ZEROS, /* token types */
    OSC_DRIVE_MASK,
    OSC_DRIVE_POSITIONS,
    OSC_DRIVE_PAST_LENGTH,
    OSC_DRIVE_LAST_INDEX, /* GroupQueryAttention's seqlens_k */
    OSC_DRIVE_TOTAL_LENGTH,
    OSC_DRIVE_HAS_PAST,
    OSC_DRIVE_CACHE,        /* its output is the next step's input */
    OSC_DRIVE_SHARED_CACHE, /* input and output are one buffer of the final length */
    OSC_DRIVE_CROSS_CACHE,  /* the first step's output is every later step's input */
} osc_drive_kind;

typedef struct {
    osc_drive_kind kind;
    uint32_t output;      /* of a cache */
    bool is_from_encoder; /* of a fixed input: it is the encoder's first output, and not its feed */
    bool has_free_length; /* of a cross-attention cache */
    bool is_unknown_to[OSC_PARTS]; /* of a fixed input that only one of two decoders declares */
} osc_drive;

typedef struct {
    int64_t batch, prompt_tokens, new_tokens;
    int64_t beams;
    osc_ints prompt; /* batch x prompt_tokens; where there is an encoder, the decoder's start */
    osc_feeds encoder_feeds;

    /* Of a bare decoder: one drive for each feed, and which output holds the logits. */
    OSC_ARRAY(osc_drive) drives;
    uint32_t logits;
    osc_suppressed suppressed;
    bool separate_caches;    /* past and present are never one buffer; set it before the layout */
    bool saves_every_output; /* where logits are saved, all else but the caches is too */

    /* Of a genai model with media, whose processor makes the prompt. */
    const char *text;
    osc_texts images, audios;
} osc_generation;

/* One row of the table. Times are in nanoseconds, and NaN where a kind of model cannot tell. */
typedef struct {
    int64_t batch, prompt_tokens, new_tokens;
    int64_t decoder_prompt_tokens; /* fewer, where an encoder takes the prompt */
    bool prompt_follows_encoder;   /* which reads audio or images, so the prompt is not its work */
    osc_summary ttft_ns;           /* over the generations */
    osc_summary encoder_ns; /* which is part of that; it has no samples if there is no encoder */
    osc_summary token_ns;   /* over all their decode steps */
    double mean_token_ns;   /* the median generation's mean step */
    osc_interval step_ns;   /* the same, with its interval over the generations */
    double sampling_ns;     /* choosing one token */
    double loop_ns;         /* of a step, outside the runtime: sampling, and making the inputs */
    double growth_ns;       /* of a step, for each token of context; NaN if lost in the noise */
    double peak_bytes;
    osc_device_memory device_memory;
    osc_ints tokens; /* the first sequence's new ids */
    osc_ints steps;  /* the median time of each decode step, in order */
} osc_generated;

#endif

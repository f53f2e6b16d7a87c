/* What `optimize` and the quantize rewrite tell each other. The rewrite lists the model's layers,
 * and `optimize` calibrates them, rounds their weights and chooses a level for each. */
#ifndef OSC_REWRITE_QUANTIZE_PLAN_H
#define OSC_REWRITE_QUANTIZE_PLAN_H

#include "rewrite/quantize/layer_weights.h"

/* How a layer computes at one level. */
typedef struct {
    const char *name; /* for the report */
    unsigned weight_bits, activation_bits;
    size_t block_size; /* the rows of weights that share a scale; 0 for a whole column */

    /* The time that it is expected to take where none is measured. Float32 takes 4. */
    double cost;
} osc_quantized_form;

/* Level 0 leaves a layer as it is. Each further one is less exact, and meant to be faster. */
enum { OSC_MOST_LEVELS = 4 };

/* A layer's weights in one form, laid out as docs/operators.md describes. */
typedef struct {
    size_t block_size, blocks;
    const uint8_t *panels;
    const float *scales; /* [panels, blocks, OSC_PANEL_COLUMNS] */
    const float *input_scales;
    const int8_t *input_zeros; /* of a convolution */
    bool is_smoothed;          /* its input scales differ from each other */
} osc_rounded_weights;

typedef struct {
    osc_quantized_form form;
    osc_rounded_weights weights;
} osc_level;

/* All the nodes, in any graph of any part, that multiply by one matrix. */
typedef struct {
    const char *name;          /* of the first of them */
    osc_layer_weights weights; /* readable for as long as the model that listed it is open */
    bool is_in_decoder;        /* so that it gets one row at a time, and its weights are the cost */
    bool is_for_our_kernels;
    osc_level levels[OSC_MOST_LEVELS];
    size_t level_count;
    size_t level;       /* that was chosen */
    size_t safer_level; /* to fall back on, if the chosen ones miss the limit */
} osc_layer;

typedef enum {
    /* Lists the layers, and makes the input of each node an output of the model. */
    OSC_QUANTIZE_OBSERVING,
    /* Gives each layer all its levels. A new input of the model chooses among them in each run. */
    OSC_QUANTIZE_SWITCHING,
    OSC_QUANTIZE_AS_CHOSEN,
} osc_quantize_stage;

/* An observed output is named by this prefix and the number of its layer. Its one axis holds the
 * rows of the node's input, or nothing if the node did not run. */
#define OSC_OBSERVED_PREFIX "ortscope/observed/"

/* That input: an int64 for each layer. */
#define OSC_LEVELS_INPUT "ortscope/levels"

/* A switched node is named by this prefix, and the numbers of its layer and of its level, each with
 * a slash after it. */
#define OSC_SWITCHED_PREFIX "ortscope/switched/"

/* Set the members before `keys`, and the arena of that. */
typedef struct osc_quantization_plan {
    osc_arena *arena;
    osc_quantize_stage stage;
    bool uses_kernels;   /* ours, and not ONNX Runtime's */
    const char *version; /* of ONNX Runtime */

    osc_intern keys; /* of the layers' weights */
    OSC_ARRAY(osc_layer) layers;
} osc_quantization_plan;

#endif

/* What a rewrite is, and what it works with.
 *
 * The driver tries a rewrite's patterns on every node of every graph. For each match the rewrite
 * checks its conditions against what inference has proved. It then either declines with a reason,
 * or emits new nodes and replaces old values with theirs. */
#ifndef OSC_REWRITE_MATCH_REWRITE_H
#define OSC_REWRITE_MATCH_REWRITE_H

#include "model/infer/infer.h"

typedef struct osc_rewrite_context osc_rewrite_context;
typedef struct osc_match osc_match;

/* The report sums the gains of each. */
typedef enum {
    OSC_FAMILY_WEIGHTS_TYPES,
    OSC_FAMILY_SLOW_OPERATORS,
    OSC_FAMILY_CONVOLUTIONS,
    OSC_FAMILY_ATTENTION,
    OSC_FAMILY_LINEAR_LAYERS,
    OSC_FAMILY_ACTIVATIONS_NORMS,
    OSC_FAMILY_UNNEEDED_ROWS,
    OSC_FAMILY_QUANTIZATION,
    OSC_FAMILY_LOADING, /* tried only for a shorter load or less memory, or if asked for by name */
    OSC_FAMILIES,
} osc_rewrite_family;

/* How a model is saved. Each form includes those before it. */
typedef enum {
    OSC_STORED_AS_IT_WAS,
    OSC_STORED_MAPPED,    /* with its weights in external data */
    OSC_STORED_OPTIMIZED, /* by ONNX Runtime, which ties it to that release, provider and CPU */
    OSC_STORED_PREPACKED,
} osc_storage;

typedef enum {
    OSC_FOR_CPU,
    OSC_FOR_CUDA,
    OSC_FOR_WEBGPU,
    OSC_FOR_OTHER_DEVICE
} osc_target_provider;

/* Where the rewritten model will run. All zeros is the CPU, on a current release. */
typedef struct {
    osc_target_provider provider;
    const char *release; /* of ONNX Runtime; NULL stands for a current one */
    /* The bundle ends with `fp32-to-fp16`. A rewrite may then emit a float32 node for which CUDA
     * has only a kernel in float16, and that node is sure to be converted. The driver sets this,
     * and so may a caller that only asks what would match. */
    bool converts_to_fp16;
} osc_target;

typedef struct {
    const char *name, *summary;
    osc_rewrite_family family;
    const char *changes; /* what it does to the results or the interface, if it needs --allow */
    const char *note;    /* for the report, if it is kept; optional */
    int64_t least_opset;
    const char *least_release; /* of ONNX Runtime; optional */
    bool needs_quality_limit;  /* in place of --allow */
    bool cpu_only;
    bool cuda_only, device_only; /* elsewhere, no match is even looked for */
    bool uses_kernels;           /* ours, which run on the CPU */
    bool has_cuda_kernels;       /* and on CUDA too */
    bool rounds_differently;     /* than the nodes that it replaces, as our kernels always do */
    bool dequantizes;         /* so that what it leaves may gain only once it is quantized anew */
    bool keeps_numbers;       /* it `changes` only the interface, or what no caller should read */
    bool keeps_last_position; /* of the outputs that it shortens */
    bool skips_padding;       /* the outputs are right only at the real tokens */
    bool shrinks_weights;     /* in memory */
    osc_storage storage;
    osc_assumption assumption;

    /* Either patterns, which end with NULL, and what to do with a match of one; */
    const char *const *patterns;
    void (*rewrite_match)(osc_rewrite_context *c, const osc_match *match);
    /* or, for a change that has no pattern, what to do with the whole model. */
    void (*rewrite_model)(osc_rewrite_context *c);
    /* Optional: a last change, to the normalized model in which the matches have been made. */
    void (*finish)(osc_rewrite_context *c);
} osc_rewrite;

/* Whether it is applied only where it has been allowed, and then raced by itself. */
static inline bool osc_rewrite_needs_allowing(const osc_rewrite *rewrite)
{
    return rewrite->changes || rewrite->family == OSC_FAMILY_LOADING;
}

/* How the model is used, as far as that is known. All zeros is fine. */
typedef struct {
    osc_texts fed_inputs; /* the inputs that the user gives, which must stay inputs */
    const char *logits;   /* the output that holds a decoder's logits */
    struct osc_quantization_plan *quantization; /* without which nothing is quantized */
    osc_texts caches;                /* the inputs and outputs that hold a decoder's KV cache */
    struct osc_half_plan *half_plan; /* without which only rules keep a node in float32 */
} osc_model_use;

struct osc_rewrite_context {
    osc_arena *arena; /* lasts until the rewrite has seen the whole model */
    osc_model *model;
    const osc_inference *inference;
    const osc_rewrite *rewrite;
    const osc_model_use *use;
    osc_target target;
    bool is_trial;          /* matches are counted, and the model stays as it is */
    size_t normalized_away; /* the nodes that normalizing dropped, until a rewrite is applied */

    /* The match at hand. */
    uint32_t graph;         /* where patterns are looked for and new nodes go */
    const osc_node *anchor; /* the old node that messages name, and new nodes are named after */
    osc_node *latest;       /* the latest new node, or NULL */
    bool has_replaced;

    size_t matches, near_misses;
    const char *first_near_miss;
    osc_texts notes;
    osc_ids replaced;     /* values */
    osc_intern claimed;   /* the same, as a set */
    osc_intern parsed_at; /* the patterns that were parsed, by their address */
    OSC_ARRAY(const struct osc_pattern *) parsed;
    const osc_node *last_guarded; /* the last old node that a guard has taken in, or NULL */
    bool is_in_function;          /* new nodes go into the body of a function */
    size_t names_in_function;     /* that have been made there */
    const uint8_t *flow;          /* of each value, once rewrite/match/flow.h has been asked */
};

/* Whether matches may be made in a graph. The driver asks for a rewrite that has patterns. */
bool osc_can_rewrite_graph(const osc_model *model, uint32_t graph);

/* Starts on a match in `graph`. The driver does this for a rewrite that has patterns. */
void osc_begin_match(osc_rewrite_context *c, uint32_t graph, const osc_node *anchor);

/* The next node after `node`, or after NULL the first, that has an output and lies in such a graph.
 * It becomes the anchor of a new match. A graph's nodes come in an order in which they can run. */
const osc_node *osc_next_node(osc_rewrite_context *c, const osc_node *node);
#define OSC_EACH_ANCHOR(c, node) \
    for (const osc_node *node = osc_next_node(c, NULL); node; node = osc_next_node(c, node))

/* Records why the match at hand is left as it is. The reason follows "at NODE, ". */
void osc_decline(osc_rewrite_context *c, const char *format, ...) OSC_PRINTF(2);

/* Puts a new value in the place of an old one, and counts the match. */
void osc_replace(osc_rewrite_context *c, uint32_t old, uint32_t replacement);

/* Whether an earlier match has replaced this value. */
bool osc_is_replaced(const osc_rewrite_context *c, uint32_t value);

#endif

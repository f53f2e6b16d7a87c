/* What a rewrite is, and what it works with.
 *
 * A rewrite finds its pattern in the main graph, and for each match adds new nodes, one of which
 * writes an old value's name. The driver does the rest: it removes what is no longer needed, drops
 * a match whose absorbed nodes are needed elsewhere, checks the outputs, and times the result.
 * Nothing here fails: the arena remembers, and a match is never NULL. */
#ifndef OSC_REWRITE_REWRITE_H
#define OSC_REWRITE_REWRITE_H

#include "model/inputs/sample.h"
#include "model/onnx/edit.h"

typedef struct osc_scene osc_scene;

typedef struct {
    const char *name, *summary;
    const char *changes; /* what it does to the results or the interface, if it needs --allow */
    int64_t least_opset;
    bool cpu_only;
    bool uses_kernels;        /* ours, so ORT 1.17 or later on the CPU */
    bool keeps_last_position; /* of the outputs that it shortens */
    void (*find)(osc_scene *s);
} osc_rewrite;

/* In the order in which they are tried. Each sees the model as the kept ones left it. */
extern const osc_rewrite *const osc_rewrites[];
extern const size_t osc_rewrite_count;

/* Runs the model on each sample, and gives `out[sample]` the tensors of `values`, in their order.
 * Unless `whole`, each has its true type and shape but only its first OSC_GLIMPSE elements. */
typedef bool osc_watcher(osc_scene *s, const osc_ids *values, const osc_samples *samples,
                         bool whole, osc_feeds *out);
enum { OSC_GLIMPSE = 64 };

struct osc_scene {
    osc_arena *arena;
    const osc_model *model;
    const osc_rewrite *rewrite;
    const char *version; /* of ONNX Runtime */
    bool on_cpu;
    const osc_samples *samples;       /* at least two, which differ in every size that may differ */
    const osc_decoder_ports *decoder; /* NULL unless it has a KV cache that can be driven */
    osc_watcher *watch;               /* each call loads the model, so ask for all at once */
    void *watcher;

    osc_edit edit;
    osc_texts declined; /* why a likely match was left */
    osc_texts notes;    /* for the report, if the rewrite is kept */
    const osc_feed **seen;
    osc_intern taken_names;
    size_t serial, extra_patches;
};

/* ---- Finding (pattern.c). Each accepts NULL and OSC_NONE. ---- */

#define OSC_EACH_NODE(s, node)                                                                   \
    for (const osc_node *node = (s)->model->nodes.at;                                            \
         node && node < (s)->model->nodes.at + (s)->model->graphs.at[OSC_MAIN_GRAPH].node_count; \
         node++)

/* The node among `ops` that makes a value, or that makes a node's input. NULL if there is none. */
const osc_node *osc_made_by(const osc_scene *s, uint32_t value, const char *ops);
const osc_node *osc_input_by(const osc_scene *s, const osc_node *node, uint32_t input,
                             const char *ops);

/* The weight or Constant that a value is, through Identity. NULL if a caller could replace it. */
const osc_weight *osc_constant(const osc_scene *s, uint32_t value);

/* A constant of one element, else NaN. */
double osc_scalar(const osc_scene *s, uint32_t value);

/* The integers of an attribute, or else of a small constant input, as newer opsets have it. False
 * if there is neither. */
bool osc_node_ints(const osc_scene *s, const osc_node *node, const char *attribute, uint32_t input,
                   osc_ints *out);

/* Glimpses these tensors on every sample. It loads the model, so match by structure first. */
void osc_look_at(osc_scene *s, const osc_ids *values);

/* A tensor that was looked at, as it was on one sample. NULL if it was not, or could not be. */
const osc_feed *osc_seen(const osc_scene *s, uint32_t value, size_t sample);

/* The size of an axis if it was the same on every sample, else -1. Negative axes count from the
 * end. */
int64_t osc_seen_size(const osc_scene *s, uint32_t value, int64_t axis);

static inline const char *osc_name_of(const osc_scene *s, uint32_t value)
{
    return value == OSC_NONE ? "" : s->model->values.at[value].name;
}

void osc_decline(osc_scene *s, const char *format, ...) OSC_PRINTF(2);

/* ---- Building (build.c) ---- */

typedef struct {
    osc_scene *scene;
    osc_patch *patch;   /* NULL once memory has run out */
    const char *prefix; /* of its names: the module of the old nodes, and the rewrite's name */
    osc_new_node *last; /* the latest node, for attributes and more outputs; never NULL */
    osc_new_node spare;
} osc_match;

/* Begins a match, in place. Its new nodes are named after `anchor` and the rewrite. */
void osc_match_begin(osc_match *m, osc_scene *s, const osc_node *anchor);

/* The same, for nodes that several matches use. They are kept only if one is. */
void osc_match_begin_shared(osc_match *m, osc_scene *s);

/* Says that an old node must go for the match to be worth having. Accepts NULL. */
void osc_absorb(osc_match *m, const osc_node *node);

/* Adds a node, and gives its output's name: `out`, or a fresh one for NULL. `op` may have a domain,
 * as OSC_OPS_DOMAIN ":Name". An input that is left out is "". */
const char *osc_emit_all(osc_match *m, const char *op, const char *out, const char *const *inputs,
                         size_t count);
#define OSC_EMIT(m, op, out, ...)                                 \
    osc_emit_all((m), (op), (out), (const char *[]){__VA_ARGS__}, \
                 sizeof((const char *[]){__VA_ARGS__}) / sizeof(const char *))

/* One more output of the latest node. */
const char *osc_emit_output(osc_match *m, const char *out);

/* Where `osc_onnx_put_int` and the like put an attribute of the latest node. */
#define OSC_ATTRIBUTES(m) (&(m)->last->attributes)

/* A copy of an old node with the same names, less the attributes in the list `without`. */
osc_new_node *osc_emit_copy(osc_match *m, const osc_node *node, const char *without);

/* Constant nodes. */
const char *osc_emit_tensor(osc_match *m, const osc_shape *shape, osc_str data);
const char *osc_emit_scalar(osc_match *m, osc_dtype type, double value);
const char *osc_emit_ints(osc_match *m, const int64_t *values, size_t count);
#define OSC_INTS(m, ...) \
    osc_emit_ints((m), (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* Squeeze, Unsqueeze or a Reduce operator along one axis, as the model's opset spells it. */
const char *osc_emit_on_axis(osc_match *m, const char *op, const char *out, const char *input,
                             int64_t axis);

/* Declares the type and the known sizes of an old value that was looked at and that one of our
 * operators now makes. Without that, ORT does not fuse the nodes after it. */
void osc_declare(osc_match *m, uint32_t value);

/* ---- The standard-ONNX body of one of our operators ---- */

/* False if it has a body already. Otherwise emit nodes into `body`, and end it. */
bool osc_body_begin(osc_match *body, osc_scene *s, const char *op);

/* The lists are such as "gate up". The output is called "y". */
void osc_body_end(osc_match *body, const char *op, const char *inputs, const char *attributes);

/* Gives the latest node of a body an attribute of the caller's. `type` is an AttributeProto's. */
void osc_body_refer(osc_match *body, const char *attribute, const char *callers, int type);

#endif

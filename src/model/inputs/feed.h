/* The inputs of a model: what it declares, and what it is given. */
#ifndef OSC_MODEL_INPUTS_FEED_H
#define OSC_MODEL_INPUTS_FEED_H

#include "base/shape.h"

typedef enum { OSC_PORT_TENSOR, OSC_PORT_OPTIONAL, OSC_PORT_OTHER } osc_port_kind;

/* An input or output as a session declares it. */
typedef struct {
    const char *name;
    osc_port_kind kind;
    osc_shape shape;
    osc_texts dim_names; /* one for each axis; empty where it has none */
} osc_port;

typedef OSC_ARRAY(osc_port) osc_ports;

typedef enum {
    OSC_FILL_DATA,     /* the bytes in `data`; strings each end with a NUL */
    OSC_FILL_CONSTANT, /* `low` */
    OSC_FILL_UNIFORM,  /* from `low` up to, but not including, `high` */
    OSC_FILL_COUNTING, /* `low`, `low` + 1, ... along the last axis */
} osc_fill;

/* A tensor to feed. A generated one is only a recipe, which the worker carries out. */
typedef struct {
    const char *name;
    osc_shape shape;
    osc_fill fill;
    double low, high;
    uint64_t seed;
    osc_str data;
    const char *source; /* the file it came from, or NULL */
} osc_feed;

typedef OSC_ARRAY(osc_feed) osc_feeds;

/* Writes the elements of a feed that holds no strings to `out`. */
void osc_feed_fill(const osc_feed *feed, void *out);

/* Gives a feed of real data other sizes, by cropping or repeating it along each axis. False if that
 * cannot be done: for another rank, an empty tensor, or elements smaller than a byte. */
bool osc_feed_resize(osc_arena *arena, osc_feed *feed, const osc_shape *sizes);

/* The same numbers as another plain type. Any other feed stays as it is. */
osc_feed osc_feed_converted(osc_arena *arena, osc_feed feed, osc_dtype type);

/* Makes the prompt's ids the elements of a feed, which must have as many. */
void osc_feed_set_ids(osc_arena *arena, osc_feed *feed, const osc_ints *ids);
bool osc_feed_is_prompt(const osc_feed *feed);

/* The elements of a feed of strings, or NULL. */
const char **osc_feed_strings(osc_arena *arena, const osc_feed *feed);

/* The bytes of all their elements. Strings count as none. */
double osc_feeds_bytes(const osc_feeds *feeds);

/* Where its values come from, such as "random in [-1, 1)". */
const char *osc_feed_values_text(osc_arena *arena, const osc_feed *feed);

/* The feeds in one phrase, with those of the same shape folded together. */
const char *osc_feeds_text(osc_arena *arena, const osc_feeds *feeds);

/* The index of the port with this name, or OSC_NONE. */
uint32_t osc_port_named(const osc_ports *ports, const char *name);

/* The feed with this name, or NULL. */
const osc_feed *osc_feed_named(const osc_feeds *feeds, const char *name);

/* Whether an input is that of the token ids; and the first such input, or NULL. */
bool osc_holds_token_ids(const char *name, const osc_shape *shape);
const osc_port *osc_token_port(const osc_ports *inputs);

/* The name that the model gives an axis, or NULL if it gives none or only a placeholder. */
const char *osc_port_axis_name(const osc_port *port, uint32_t axis);

/* What --dim calls an axis: that name, or else <input>:<axis>. */
const char *osc_port_dim_name(osc_arena *arena, const osc_port *port, uint32_t axis);

/* What the name of an axis says that it runs over. Each accepts NULL. */
bool osc_names_batch(const char *axis_name);
bool osc_names_time(const char *axis_name);
bool osc_names_nothing(const char *axis_name); /* it has none, or one that an exporter made up */

/* What the name of a waveform mentions. */
#define OSC_WAVEFORM_WORDS "audio wav pcm speech signal input_values"

#endif

/* What one of our operators is, and what it may ask for. Names, inputs and attributes are
 * a stored format: see docs/operators.md. */
#ifndef OSC_OPS_OP_H
#define OSC_OPS_OP_H

#include "base/shape.h"
#include "ops/kernels/table.h"
#include "ort/ops_abi.h"

#define OSC_OP_DOMAIN "ai.ortscope"

typedef struct {
    osc_dtype type;
    size_t rank;
    const int64_t *dims;
    size_t count; /* of elements */
    const void *data;
} osc_op_tensor;

/* A size as it is known at load: negative if it is not fixed, and then perhaps named. */
typedef struct {
    int64_t size;
    const char *name;
} osc_op_dim;

/* ORT shows an unknown shape as rank 0. */
typedef struct {
    size_t rank;
    osc_op_dim *dims;
} osc_op_shape;

/* An input or an output. All are required: ORT crashes on an absent one if it asks us for shapes.
 */
typedef struct {
    const char *name;
    osc_dtype type;  /* left out: the node's own, as the first input's is */
    bool repeats;    /* the last input may stand for one or more */
    bool is_on_host; /* an input that is read before a launch, so it must not be on a device */
} osc_op_port;

typedef struct {
    const char *name;
    enum { OSC_OP_FLOAT, OSC_OP_INT, OSC_OP_INTS, OSC_OP_TEXT } type;
} osc_op_attribute;

enum { OSC_OP_MOST_INTS = 4 };

typedef struct {
    float number;
    int64_t integer;
    int64_t integers[OSC_OP_MOST_INTS];
    size_t count; /* of `integers` */
    char *text;
} osc_op_value;

/* Lists of any length, for an `osc_op`. */
#define OSC_OP_PORTS(...) ((const osc_op_port[]){__VA_ARGS__, {.name = NULL}})
#define OSC_OP_ATTRIBUTES(...) ((const osc_op_attribute[]){__VA_ARGS__, {.name = NULL}})

typedef struct osc_op osc_op;

/* An operator in a session. Several threads may run it at once. */
typedef struct {
    const osc_op *op;
    const char *name; /* as the model spells it */
    const osc_ort_ops *ort;
    osc_dtype type;
    size_t input_count;
    const osc_kernels *kernels;        /* on the CPU */
    osc_op_value *attributes;          /* in the operator's order */
    struct osc_op_constant *constants; /* for each input; optional */
    void *state;                       /* what `create` has prepared; runs only read it */
} osc_op_node;

/* One call of an operator's function. */
typedef struct {
    const osc_op_node *node;
    /* In a run, all of them. In `create`, those that are constant; the others have no type. */
    osc_op_tensor *inputs;
    OrtKernelContext *context;
    struct osc_op_block *blocks;
    size_t used;
    int64_t room[192];
} osc_op_call;

struct osc_op {
    const char *name;
    const char *half_name; /* its name for float16, if it takes that type besides float32 */
    /* Unless this is 0, its names are "name_0", "name_1" and so on. A model holds one body for each
     * name, and these let it hold as many different ones. */
    unsigned numbered_names;
    int variant; /* for operators that share their functions */
    const osc_op_port *inputs, *outputs;
    const osc_op_attribute *attributes; /* optional; those that are listed are required */

    /* Optional: checks the attributes and the constant inputs when the model is loaded, and may
     * prepare the node's state from them, with `osc_op_state`. */
    OrtStatus *(*create)(osc_op_call *call, osc_op_node *node);

    /* Checks the inputs, whose types alone ORT has checked, and fills the outputs. */
    OrtStatus *(*compute)(osc_op_call *call);

    /* Gives what is certain of each output's shape, or leaves its rank 0. Each has room for four
     * axes more than the inputs have together. The node's attributes have not been checked. */
    void (*shape)(const osc_op_node *node, const osc_op_shape *inputs, osc_op_shape *outputs);
};

#define OSC_OP_TRY(call)                \
    do {                                \
        OrtStatus *try_status = (call); \
        if (try_status)                 \
            return try_status;          \
    } while (0)

/* What is certain at load of two sizes that are broadcast against each other. */
osc_op_dim osc_op_broadcast_dims(osc_op_dim a, osc_op_dim b);

/* The same for `count` whole shapes. */
void osc_op_broadcast_shapes(const osc_op_shape *shapes, size_t count, osc_op_shape *out);

/* An error, which begins with the operator's name. */
OrtStatus *osc_op_fail(const osc_op_node *node, const char *format, ...) OSC_PRINTF(2);

/* Such as "[2,3]", for a message. It lasts as long as the call. */
const char *osc_op_dims_text(osc_op_call *call, const osc_op_tensor *tensor);

/* Fails unless an input has one axis, of this size. */
OrtStatus *osc_op_check_list(osc_op_call *call, size_t input, size_t size);

/* Memory that is not cleared and lasts as long as the call. Not for use inside a task. */
OrtStatus *osc_op_scratch(osc_op_call *call, size_t count, size_t size, void **out);

/* Gives the node its state, which is cleared and lasts as long as the node. */
OrtStatus *osc_op_state(osc_op_node *node, size_t bytes);

OrtStatus *osc_op_output(osc_op_call *call, size_t index, const int64_t *dims, size_t rank,
                         void **data);

/* Work that ORT's threads share. Calls of `task` cover 0 to `count`. */
typedef struct {
    void (*task)(const void *job, size_t begin, size_t end, void *scratch);
    const void *job;
    size_t count;
    size_t grain; /* Ranges begin at its multiples. It should be some ten microseconds of work. */
    size_t scratch_bytes; /* that each thread has to itself, aligned to a cache line */
    /* Some processors take a hundred times as long on subnormal numbers, so tasks read and write
     * them as 0 unless this is set. */
    bool keeps_subnormals;
} osc_op_work;

OrtStatus *osc_op_parallel(osc_op_call *call, osc_op_work work);

#endif

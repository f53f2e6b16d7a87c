/* What one of our operators is. Each has one output, runs on the CPU, and is registered for float32
 * and for float16. Names, inputs and attributes are a stored format: see docs/operators.md. */
#ifndef OSC_OPS_OP_H
#define OSC_OPS_OP_H

#include "base/shape.h"
#include "ops/kernels/isa.h"
#include "ort/ops_abi.h"

#define OSC_OP_DOMAIN "ai.ortscope"
enum { OSC_OP_MAX_INPUTS = 8, OSC_OP_MAX_ATTRIBUTES = 4 };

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

typedef enum { OSC_OP_FLOAT, OSC_OP_INT, OSC_OP_INTS } osc_op_attribute_type;

typedef struct {
    float number;
    int64_t integer;
    int64_t *ints;
    size_t count;
} osc_op_value;

typedef struct osc_op osc_op;

/* An operator in a session. Several threads may run it at once. */
typedef struct {
    const osc_op *op;
    const osc_ort_ops *ort;
    osc_dtype type;
    osc_isa isa;
    osc_op_value attributes[OSC_OP_MAX_ATTRIBUTES]; /* in the operator's order */
} osc_op_node;

/* One run of a node. */
typedef struct {
    const osc_op_node *node;
    osc_op_tensor inputs[OSC_OP_MAX_INPUTS];
    OrtKernelContext *context;
    union osc_op_block *blocks;
    size_t used;
    int64_t room[64];
} osc_op_call;

struct osc_op {
    const char *name;
    const char *half_name; /* optional: its name for float16, where the body differs by type */
    struct {
        const char *name;
        osc_dtype type; /* left out: the node's own, as the first input's and the output's are */
    } inputs[OSC_OP_MAX_INPUTS];
    struct {
        const char *name;
        osc_op_attribute_type type;
    } attributes[OSC_OP_MAX_ATTRIBUTES]; /* all are required */
    int variant;                         /* for operators that share their functions */

    /* Optional: checks the attributes, when the model is loaded. */
    OrtStatus *(*create)(const osc_op_node *node);

    /* Checks the inputs, whose types alone ORT has checked, and fills the output. */
    OrtStatus *(*compute)(osc_op_call *call);

    /* Gives what is certain of the output's shape, or leaves its rank 0. `out->dims` has room for
     * the inputs' ranks together. */
    void (*shape)(const osc_op_shape *inputs, osc_op_shape *out);
};

#define OSC_OP_TRY(call)                \
    do {                                \
        OrtStatus *try_status = (call); \
        if (try_status)                 \
            return try_status;          \
    } while (0)

/* An error, which begins with the operator's name. */
OrtStatus *osc_op_fail(const osc_op_node *node, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Such as "[2,3]", for a message. It lasts as long as the call. */
const char *osc_op_dims_text(osc_op_call *call, const osc_op_tensor *tensor);

/* Memory that is not cleared and lasts as long as the call. Not for use inside a task. */
OrtStatus *osc_op_scratch(osc_op_call *call, size_t count, size_t size, void **out);

OrtStatus *osc_op_output(osc_op_call *call, const int64_t *dims, size_t rank, void **data);

/* Covers 0 to `count` with calls of `task` on ORT's threads. Ranges begin at multiples of `grain`,
 * which should be some ten microseconds of work. */
typedef void osc_op_task(const void *job, size_t begin, size_t end);
OrtStatus *osc_op_parallel(osc_op_call *call, size_t count, size_t grain, osc_op_task *task,
                           const void *job);

/* ---- Between library.c and node.c ---- */

/* An operator for one element type, as ORT sees it. */
typedef struct {
    osc_ort_custom_op table;
    const osc_op *op;
    const osc_ort_ops *ort;
    osc_dtype type;
} osc_op_entry;

osc_op_entry osc_op_entry_of(const osc_op *op, const osc_ort_ops *ort, osc_dtype type);

#endif

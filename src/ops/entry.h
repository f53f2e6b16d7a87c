/* Between the files that present an `osc_op` to ONNX Runtime. Operators do not include this. */
#ifndef OSC_OPS_ENTRY_H
#define OSC_OPS_ENTRY_H

#include "ops/op.h"
#include "ort/library.h"

/* An operator for one element type, as ORT sees it. */
typedef struct {
    osc_ort_custom_op table;
    const osc_op *op;
    const osc_ort_ops *ort;
    osc_dtype type;
    char name[48];
} osc_op_entry;

/* The library's operators, up to a NULL. Each family ends with an operator without a name. */
extern const osc_op *const osc_op_families[];

/* ---- library.c ---- */

/* cmake/ops.map lists these functions too. */
#define OSC_OP_EXPORT __attribute__((visibility("default")))

OSC_OP_EXPORT OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const osc_ort_base *base);

/* ---- schema.c ---- */

/* `number` is for an operator with numbered names. */
osc_op_entry osc_op_entry_of(const osc_op *op, const osc_ort_ops *ort, osc_dtype type,
                             unsigned number);

/* ---- node.c ---- */

OrtStatus *osc_op_create(const OrtCustomOp *self, const OrtApi *api, const OrtKernelInfo *info,
                         void **out);
OrtStatus *osc_op_compute(void *kernel, OrtKernelContext *context);
void osc_op_destroy(void *kernel);

/* ---- call.c ---- */

/* Starts a call, without clearing its room. */
void osc_op_begin(osc_op_call *call, const osc_op_node *node, OrtKernelContext *context);

/* As `osc_op_scratch`, but NULL if there is no memory. */
void *osc_op_take(osc_op_call *call, size_t count, size_t size);

/* Frees what was taken. */
void osc_op_end(osc_op_call *call);

/* ---- pool.c ---- */

typedef enum { OSC_POOL_FOR_CALL, OSC_POOL_FOR_THREAD, OSC_POOL_USES } osc_pool_use;

typedef struct osc_op_block {
    struct osc_op_block *next;
    size_t bytes;
} osc_op_block;

/* Blocks are kept only while a node holds the pool. */
void osc_pool_hold(void);
void osc_pool_release(void);

/* A block with room for at least `bytes`, or NULL if there is no memory. */
osc_op_block *osc_pool_borrow(osc_pool_use use, size_t bytes);
void osc_pool_give_back(osc_pool_use use, osc_op_block *block);

enum { CACHE_LINE = 64 };

/* The room follows the block's header, at the next start of a cache line. */
static inline void *osc_op_block_room(osc_op_block *block)
{
    return (char *)(block + 1) + -(uintptr_t)(block + 1) % CACHE_LINE;
}

static inline size_t osc_op_count_ports(const osc_op_port *ports)
{
    size_t count = 0;
    while (ports[count].name)
        count++;
    return count;
}

/* The last port also describes the inputs that repeat it. */
static inline const osc_op_port *osc_op_input_port(const osc_op *op, size_t index)
{
    return &op->inputs[OSC_MIN(index, osc_op_count_ports(op->inputs) - 1)];
}

static inline size_t osc_op_count_attributes(const osc_op *op)
{
    size_t count = 0;
    while (op->attributes && op->attributes[count].name)
        count++;
    return count;
}

#endif

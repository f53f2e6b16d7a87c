/* What an operator may ask for during a call: errors, memory and outputs. */
#include "ops/entry.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

OrtStatus *osc_op_fail(const osc_op_node *node, const char *format, ...)
{
    char message[512];
    size_t len = (size_t)snprintf(message, sizeof message, OSC_OP_DOMAIN ".%s: ", node->name);
    va_list args;
    va_start(args, format);
    vsnprintf(message + len, sizeof message - len, format, args);
    va_end(args);
    return node->ort->CreateStatus(OSC_ORT_INVALID_ARGUMENT, message);
}

void osc_op_begin(osc_op_call *call, const osc_op_node *node, OrtKernelContext *context)
{
    memset(call, 0, offsetof(osc_op_call, room));
    call->node = node;
    call->context = context;
}

void *osc_op_take(osc_op_call *call, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        return NULL;
    size_t words = (bytes + sizeof *call->room - 1) / sizeof *call->room;
    if (words <= OSC_COUNT_OF(call->room) - call->used) {
        call->used += words;
        return call->room + call->used - words;
    }
    osc_op_block *block = osc_pool_borrow(OSC_POOL_FOR_CALL, bytes);
    if (!block)
        return NULL;
    block->next = call->blocks;
    call->blocks = block;
    return osc_op_block_room(block);
}

void osc_op_end(osc_op_call *call)
{
    for (osc_op_block *block; (block = call->blocks);) {
        call->blocks = block->next;
        osc_pool_give_back(OSC_POOL_FOR_CALL, block);
    }
}

OrtStatus *osc_op_scratch(osc_op_call *call, size_t count, size_t size, void **out)
{
    *out = osc_op_take(call, count, size);
    return *out ? NULL : osc_op_fail(call->node, "out of memory");
}

OrtStatus *osc_op_state(osc_op_node *node, size_t bytes)
{
    node->state = calloc(1, bytes);
    return node->state ? NULL : osc_op_fail(node, "out of memory");
}

const char *osc_op_dims_text(osc_op_call *call, const osc_op_tensor *tensor)
{
    enum { DIM_TEXT = 22 };
    char *text = osc_op_take(call, tensor->rank + 1, DIM_TEXT);
    if (!text)
        return "[...]";
    int len = snprintf(text, DIM_TEXT, "[");
    for (size_t i = 0; i < tensor->rank; i++)
        len += snprintf(text + len, DIM_TEXT, "%s%" PRId64, i ? "," : "", tensor->dims[i]);
    snprintf(text + len, 2, "]");
    return text;
}

OrtStatus *osc_op_check_list(osc_op_call *call, size_t input, size_t size)
{
    const osc_op_tensor *list = &call->inputs[input];
    if (list->rank == 1 && list->count == size)
        return NULL;
    return osc_op_fail(call->node, "%s is %s, and must be [%zu]",
                       osc_op_input_port(call->node->op, input)->name, osc_op_dims_text(call, list),
                       size);
}

OrtStatus *osc_op_output(osc_op_call *call, size_t index, const int64_t *dims, size_t rank,
                         void **data)
{
    OrtValue *value;
    OSC_OP_TRY(call->node->ort->KernelContext_GetOutput(call->context, index, dims, rank, &value));
    return call->node->ort->GetTensorMutableData(value, data);
}

osc_op_dim osc_op_broadcast_dims(osc_op_dim a, osc_op_dim b)
{
    if (a.size == 1 || (b.size >= 0 && b.size != 1))
        return b;
    bool same_name = a.name && b.name && strcmp(a.name, b.name) == 0;
    return a.size >= 0 || b.size == 1 || same_name ? a : (osc_op_dim){.size = -1};
}

void osc_op_broadcast_shapes(const osc_op_shape *shapes, size_t count, osc_op_shape *out)
{
    out->rank = 0;
    for (size_t i = 0; i < count; i++)
        out->rank = OSC_MAX(out->rank, shapes[i].rank);
    for (size_t back = 1; back <= out->rank; back++) {
        osc_op_dim *dim = &out->dims[out->rank - back];
        *dim = (osc_op_dim){.size = 1};
        for (size_t i = 0; i < count; i++)
            if (back <= shapes[i].rank)
                *dim = osc_op_broadcast_dims(*dim, shapes[i].dims[shapes[i].rank - back]);
    }
    for (size_t i = 0; i < count; i++)
        out->rank = shapes[i].rank ? out->rank : 0;
}

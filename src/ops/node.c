/* Presents an `osc_op` to ONNX Runtime: its schema, its shapes, and the life of a node. */
#include "ops/op.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- What an operator may ask for ---- */

union osc_op_block {
    union osc_op_block *next;
    max_align_t alignment;
};

static const char *name_of(const osc_op *op, osc_dtype type)
{
    return type == OSC_FLOAT16 && op->half_name ? op->half_name : op->name;
}

OrtStatus *osc_op_fail(const osc_op_node *node, const char *format, ...)
{
    char message[512];
    size_t len = (size_t)snprintf(message, sizeof message,
                                  OSC_OP_DOMAIN ".%s: ", name_of(node->op, node->type));
    va_list args;
    va_start(args, format);
    vsnprintf(message + len, sizeof message - len, format, args);
    va_end(args);
    return node->ort->CreateStatus(OSC_ORT_INVALID_ARGUMENT, message);
}

static void *take(osc_op_call *call, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        return NULL;
    size_t words = (bytes + sizeof *call->room - 1) / sizeof *call->room;
    if (words <= OSC_COUNT_OF(call->room) - call->used) {
        call->used += words;
        return call->room + call->used - words;
    }
    union osc_op_block *block = malloc(sizeof *block + bytes);
    if (!block)
        return NULL;
    block->next = call->blocks;
    call->blocks = block;
    return block + 1;
}

static void release(osc_op_call *call)
{
    for (union osc_op_block *block; (block = call->blocks); free(block))
        call->blocks = block->next;
}

OrtStatus *osc_op_scratch(osc_op_call *call, size_t count, size_t size, void **out)
{
    *out = take(call, count, size);
    return *out ? NULL : osc_op_fail(call->node, "out of memory");
}

const char *osc_op_dims_text(osc_op_call *call, const osc_op_tensor *tensor)
{
    enum { DIM_TEXT = 22 };
    char *text = take(call, tensor->rank + 1, DIM_TEXT);
    if (!text)
        return "[...]";
    int len = snprintf(text, DIM_TEXT, "[");
    for (size_t i = 0; i < tensor->rank; i++)
        len += snprintf(text + len, DIM_TEXT, "%s%" PRId64, i ? "," : "", tensor->dims[i]);
    snprintf(text + len, 2, "]");
    return text;
}

OrtStatus *osc_op_output(osc_op_call *call, const int64_t *dims, size_t rank, void **data)
{
    OrtValue *value;
    OSC_OP_TRY(call->node->ort->KernelContext_GetOutput(call->context, 0, dims, rank, &value));
    return call->node->ort->GetTensorMutableData(value, data);
}

typedef struct {
    size_t count, grain;
    osc_op_task *task;
    const void *job;
} ranges;

static void run_range(void *context, size_t index)
{
    const ranges *r = context;
    size_t begin = index * r->grain;
    r->task(r->job, begin, r->count - begin < r->grain ? r->count : begin + r->grain);
}

OrtStatus *osc_op_parallel(osc_op_call *call, size_t count, size_t grain, osc_op_task *task,
                           const void *job)
{
    ranges r = {count, grain ? grain : 1, task, job};
    if (count > r.grain)
        return call->node->ort->KernelContext_ParallelFor(call->context, run_range,
                                                          (count - 1) / r.grain + 1, 0, &r);
    if (count)
        task(job, 0, count);
    return NULL;
}

/* ---- The schema ---- */

static const osc_op_entry *entry_of(const OrtCustomOp *self)
{
    return (const osc_op_entry *)self;
}

static const char *get_name(const OrtCustomOp *self)
{
    return name_of(entry_of(self)->op, entry_of(self)->type);
}

static const char *get_provider(const OrtCustomOp *self)
{
    (void)self;
    return "CPUExecutionProvider";
}

static size_t get_input_count(const OrtCustomOp *self)
{
    size_t count = 0;
    while (count < OSC_OP_MAX_INPUTS && entry_of(self)->op->inputs[count].name)
        count++;
    return count;
}

static unsigned get_input_type(const OrtCustomOp *self, size_t index)
{
    osc_dtype fixed = entry_of(self)->op->inputs[index].type;
    return fixed ? fixed : entry_of(self)->type;
}

static size_t get_output_count(const OrtCustomOp *self)
{
    (void)self;
    return 1;
}

static unsigned get_output_type(const OrtCustomOp *self, size_t index)
{
    (void)index;
    return entry_of(self)->type;
}

static unsigned is_required(const OrtCustomOp *self, size_t index)
{
    (void)self, (void)index;
    return 0;
}

static int get_memory_type(const OrtCustomOp *self, size_t index)
{
    (void)self, (void)index;
    return OSC_ORT_MEM_DEFAULT;
}

static int one(const OrtCustomOp *self)
{
    (void)self;
    return 1;
}

/* ---- Shapes at load ---- */

static OrtStatus *read_shape(osc_op_call *call, const OrtTensorTypeAndShapeInfo *info,
                             osc_op_shape *out)
{
    const osc_ort_ops *ort = call->node->ort;
    OSC_OP_TRY(ort->GetDimensionsCount(info, &out->rank));
    int64_t *sizes = take(call, out->rank, sizeof *sizes);
    const char **names = take(call, out->rank, sizeof *names);
    out->dims = take(call, out->rank, sizeof *out->dims);
    if (!sizes || !names || !out->dims)
        return osc_op_fail(call->node, "out of memory");
    for (size_t i = 0; i < out->rank; i++)
        names[i] = NULL;
    OSC_OP_TRY(ort->GetDimensions(info, sizes, out->rank));
    OSC_OP_TRY(ort->GetSymbolicDimensions(info, names, out->rank));
    for (size_t i = 0; i < out->rank; i++)
        out->dims[i] = (osc_op_dim){sizes[i], names[i] && *names[i] ? names[i] : NULL};
    return NULL;
}

/* ORT would take the -1 of a size that has no name for its value, so each gets a name of its own.
 */
static OrtStatus *write_shape(osc_op_call *call, const osc_op_shape *shape, unsigned type,
                              OrtTensorTypeAndShapeInfo *info)
{
    enum { NAME_BYTES = 32 };
    static atomic_size_t serial;
    const osc_ort_ops *ort = call->node->ort;
    int64_t *sizes = take(call, shape->rank, sizeof *sizes);
    const char **names = take(call, shape->rank, sizeof *names);
    char *fresh = take(call, shape->rank, NAME_BYTES);
    if (!sizes || !names || !fresh)
        return osc_op_fail(call->node, "out of memory");
    for (size_t i = 0; i < shape->rank; i++, fresh += NAME_BYTES) {
        osc_op_dim dim = shape->dims[i];
        if (dim.size < 0 && !dim.name)
            snprintf(fresh, NAME_BYTES, "ortscope_%zu", atomic_fetch_add(&serial, 1));
        sizes[i] = dim.size < 0 ? -1 : dim.size;
        names[i] = dim.size >= 0 ? "" : dim.name ? dim.name : fresh;
    }
    OSC_OP_TRY(ort->SetTensorElementType(info, type));
    OSC_OP_TRY(ort->SetDimensions(info, sizes, shape->rank));
    return ort->SetSymbolicDimensions(info, names, shape->rank);
}

static OrtStatus *infer(osc_op_call *call, size_t input_count, OrtShapeInferContext *context)
{
    const osc_ort_ops *ort = call->node->ort;
    osc_op_shape inputs[OSC_OP_MAX_INPUTS] = {0};
    OrtTensorTypeAndShapeInfo *info;
    size_t ranks = 0;
    unsigned type = 0;
    for (size_t i = 0; i < input_count; i++) {
        OSC_OP_TRY(ort->ShapeInferContext_GetInputTypeShape(context, i, &info));
        OSC_OP_TRY(read_shape(call, info, &inputs[i]));
        /* From 1.19 the first entry of a name answers for every type. */
        if (i == 0)
            OSC_OP_TRY(ort->GetTensorElementType(info, &type));
        ranks += inputs[i].rank;
    }
    osc_op_shape shape = {0, take(call, ranks, sizeof *shape.dims)};
    if (shape.dims)
        call->node->op->shape(inputs, &shape);
    if (!shape.rank)
        return NULL;
    OSC_OP_TRY(ort->CreateTensorTypeAndShapeInfo(&info));
    OrtStatus *status = write_shape(call, &shape, type, info);
    if (!status)
        status = ort->ShapeInferContext_SetOutputTypeShape(context, 0, info);
    ort->ReleaseTensorTypeAndShapeInfo(info);
    return status;
}

static OrtStatus *infer_shape(const OrtCustomOp *self, OrtShapeInferContext *context)
{
    osc_op_call call = {.node =
                            &(osc_op_node){.op = entry_of(self)->op, .ort = entry_of(self)->ort}};
    OrtStatus *status = infer(&call, get_input_count(self), context);
    release(&call);
    return status;
}

/* ---- A node ---- */

static OrtStatus *read_ints(const osc_op_node *node, const OrtKernelInfo *info, const char *name,
                            osc_op_value *out)
{
    OSC_OP_TRY(node->ort->KernelInfoGetAttributeArray_int64(info, name, NULL, &out->count));
    out->ints = calloc(out->count + 1, sizeof *out->ints);
    if (!out->ints)
        return osc_op_fail(node, "out of memory");
    return node->ort->KernelInfoGetAttributeArray_int64(info, name, out->ints, &out->count);
}

static OrtStatus *set_up(osc_op_node *node, const OrtKernelInfo *info)
{
    static const char *const KINDS[] = {"a float", "an integer", "a list of integers"};
    const osc_ort_ops *ort = node->ort;
    const char *cap = getenv("ORTSCOPE_ISA");
    if (!osc_isa_choose(cap, &node->isa))
        return osc_op_fail(node, "ORTSCOPE_ISA is \"%s\"; set it to scalar, avx2, avx512 or neon",
                           cap);
    for (size_t i = 0; i < OSC_OP_MAX_ATTRIBUTES && node->op->attributes[i].name; i++) {
        const char *name = node->op->attributes[i].name;
        osc_op_attribute_type type = node->op->attributes[i].type;
        osc_op_value *value = &node->attributes[i];
        OrtStatus *status =
            type == OSC_OP_FLOAT ? ort->KernelInfoGetAttribute_float(info, name, &value->number)
            : type == OSC_OP_INT ? ort->KernelInfoGetAttribute_int64(info, name, &value->integer)
                                 : read_ints(node, info, name, value);
        if (status) {
            ort->ReleaseStatus(status);
            return osc_op_fail(node, "needs the attribute \"%s\", %s", name, KINDS[type]);
        }
    }
    return node->op->create ? node->op->create(node) : NULL;
}

static void destroy(void *kernel)
{
    osc_op_node *node = kernel;
    for (size_t i = 0; node && i < OSC_OP_MAX_ATTRIBUTES; i++)
        free(node->attributes[i].ints);
    free(node);
}

static OrtStatus *create(const OrtCustomOp *self, const OrtApi *api, const OrtKernelInfo *info,
                         void **out)
{
    (void)api;
    const osc_op_entry *entry = entry_of(self);
    osc_op_node blank = {.op = entry->op, .ort = entry->ort, .type = entry->type};
    osc_op_node *node = malloc(sizeof *node);
    *out = NULL;
    if (!node)
        return osc_op_fail(&blank, "out of memory");
    *node = blank;
    OrtStatus *status = set_up(node, info);
    if (status)
        destroy(node);
    else
        *out = node;
    return status;
}

static OrtStatus *read_dims(osc_op_call *call, const OrtTensorTypeAndShapeInfo *info,
                            osc_op_tensor *out)
{
    OSC_OP_TRY(call->node->ort->GetDimensionsCount(info, &out->rank));
    int64_t *dims = take(call, out->rank, sizeof *dims);
    if (!dims)
        return osc_op_fail(call->node, "out of memory");
    OSC_OP_TRY(call->node->ort->GetDimensions(info, dims, out->rank));
    out->dims = dims;
    out->count = 1;
    for (size_t i = 0; i < out->rank; i++)
        out->count *= (size_t)dims[i];
    return NULL;
}

static OrtStatus *read_input(osc_op_call *call, size_t index)
{
    const osc_op_node *node = call->node;
    const OrtValue *value = NULL;
    OrtTensorTypeAndShapeInfo *info;
    void *data;
    OSC_OP_TRY(node->ort->KernelContext_GetInput(call->context, index, &value));
    if (!value)
        return osc_op_fail(node, "needs the input \"%s\"", node->op->inputs[index].name);
    OSC_OP_TRY(node->ort->GetTensorMutableData((OrtValue *)value, &data));
    OSC_OP_TRY(node->ort->GetTensorTypeAndShape(value, &info));
    osc_dtype fixed = node->op->inputs[index].type;
    call->inputs[index] = (osc_op_tensor){.type = fixed ? fixed : node->type, .data = data};
    OrtStatus *status = read_dims(call, info, &call->inputs[index]);
    node->ort->ReleaseTensorTypeAndShapeInfo(info);
    return status;
}

static OrtStatus *compute(void *kernel, OrtKernelContext *context)
{
    osc_op_call call = {.node = kernel, .context = context};
    OrtStatus *status = NULL;
    for (size_t i = 0; !status && i < OSC_OP_MAX_INPUTS && call.node->op->inputs[i].name; i++)
        status = read_input(&call, i);
    if (!status)
        status = call.node->op->compute(&call);
    release(&call);
    return status;
}

osc_op_entry osc_op_entry_of(const osc_op *op, const osc_ort_ops *ort, osc_dtype type)
{
    osc_ort_custom_op table = {
        .version = OSC_ORT_OPS_API,
        .GetName = get_name,
        .GetExecutionProviderType = get_provider,
        .GetInputType = get_input_type,
        .GetInputTypeCount = get_input_count,
        .GetOutputType = get_output_type,
        .GetOutputTypeCount = get_output_count,
        .KernelDestroy = destroy,
        .GetInputCharacteristic = is_required,
        .GetOutputCharacteristic = is_required,
        .GetInputMemoryType = get_memory_type,
        .GetVariadicInputMinArity = one,
        .GetVariadicInputHomogeneity = one,
        .GetVariadicOutputMinArity = one,
        .GetVariadicOutputHomogeneity = one,
        .CreateKernelV2 = create,
        .KernelComputeV2 = compute,
        .InferOutputShapeFn = infer_shape,
        .GetStartVersion = one,
        .GetEndVersion = one,
    };
    return (osc_op_entry){table, op, ort, type};
}

/* Describes an `osc_op` to ONNX Runtime: its inputs and outputs, and their shapes at load. */
#include "ops/entry.h"
#include "ops/provider.h"

#include <stdatomic.h>
#include <stdio.h>

static const osc_op_entry *entry_of(const OrtCustomOp *self)
{
    return (const osc_op_entry *)self;
}

static const char *get_name(const OrtCustomOp *self)
{
    return entry_of(self)->name;
}

static const char *get_provider(const OrtCustomOp *self)
{
    (void)self;
    return osc_op_provider_name;
}

static size_t get_input_count(const OrtCustomOp *self)
{
    return osc_op_count_ports(entry_of(self)->op->inputs);
}

static unsigned get_input_type(const OrtCustomOp *self, size_t index)
{
    osc_dtype fixed = entry_of(self)->op->inputs[index].type;
    return osc_dtype_to_ort(fixed ? fixed : entry_of(self)->type);
}

static size_t get_output_count(const OrtCustomOp *self)
{
    return osc_op_count_ports(entry_of(self)->op->outputs);
}

static unsigned get_output_type(const OrtCustomOp *self, size_t index)
{
    osc_dtype fixed = entry_of(self)->op->outputs[index].type;
    return osc_dtype_to_ort(fixed ? fixed : entry_of(self)->type);
}

static unsigned get_input_kind(const OrtCustomOp *self, size_t index)
{
    return entry_of(self)->op->inputs[index].repeats ? OSC_ORT_VARIADIC : OSC_ORT_REQUIRED;
}

static unsigned get_output_kind(const OrtCustomOp *self, size_t index)
{
    (void)self, (void)index;
    return OSC_ORT_REQUIRED;
}

static int get_memory_type(const OrtCustomOp *self, size_t index)
{
    bool is_on_host = osc_op_input_port(entry_of(self)->op, index)->is_on_host;
    return is_on_host ? OSC_ORT_MEM_CPU_INPUT : OSC_ORT_MEM_DEFAULT;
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
    int64_t *sizes = osc_op_take(call, out->rank, sizeof *sizes);
    const char **names = osc_op_take(call, out->rank, sizeof *names);
    out->dims = osc_op_take(call, out->rank, sizeof *out->dims);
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
static OrtStatus *write_shape(osc_op_call *call, const osc_op_shape *shape, osc_dtype type,
                              OrtTensorTypeAndShapeInfo *info)
{
    enum { NAME_BYTES = 32 };
    static atomic_size_t serial;
    const osc_ort_ops *ort = call->node->ort;
    int64_t *sizes = osc_op_take(call, shape->rank, sizeof *sizes);
    const char **names = osc_op_take(call, shape->rank, sizeof *names);
    char *new_name = osc_op_take(call, shape->rank, NAME_BYTES);
    if (!sizes || !names || !new_name)
        return osc_op_fail(call->node, "out of memory");
    for (size_t i = 0; i < shape->rank; i++, new_name += NAME_BYTES) {
        osc_op_dim dim = shape->dims[i];
        if (dim.size < 0 && !dim.name)
            snprintf(new_name, NAME_BYTES, "ortscope_%zu", atomic_fetch_add(&serial, 1));
        sizes[i] = dim.size < 0 ? -1 : dim.size;
        names[i] = dim.size >= 0 ? "" : dim.name ? dim.name : new_name;
    }
    OSC_OP_TRY(ort->SetTensorElementType(info, osc_dtype_to_ort(type)));
    OSC_OP_TRY(ort->SetDimensions(info, sizes, shape->rank));
    return ort->SetSymbolicDimensions(info, names, shape->rank);
}

static OrtStatus *give_shape(osc_op_call *call, OrtShapeInferContext *context, size_t index,
                             const osc_op_shape *shape, osc_dtype type)
{
    const osc_ort_ops *ort = call->node->ort;
    OrtTensorTypeAndShapeInfo *info;
    OSC_OP_TRY(ort->CreateTensorTypeAndShapeInfo(&info));
    OrtStatus *status = write_shape(call, shape, type, info);
    if (!status)
        status = ort->ShapeInferContext_SetOutputTypeShape(context, index, info);
    ort->ReleaseTensorTypeAndShapeInfo(info);
    return status;
}

/* Only integers decide shapes. One that is absent is 0 here, and an error when the node is made. */
static void read_integers(const osc_op_node *node, const OrtShapeInferContext *context)
{
    for (size_t i = 0; i < osc_op_count_attributes(node->op); i++) {
        const OrtOpAttr *attribute = NULL;
        size_t bytes = 0;
        osc_op_value *value = &node->attributes[i];
        *value = (osc_op_value){0};
        OrtStatus *status = node->ort->ShapeInferContext_GetAttribute(
            context, node->op->attributes[i].name, &attribute);
        if (!status && node->op->attributes[i].type == OSC_OP_INT)
            status = node->ort->ReadOpAttr(attribute, OSC_ORT_ATTRIBUTE_INT, &value->integer,
                                           sizeof(int64_t), &bytes);
        if (!status && node->op->attributes[i].type == OSC_OP_INTS)
            status = node->ort->ReadOpAttr(attribute, OSC_ORT_ATTRIBUTE_INTS, value->integers,
                                           sizeof value->integers, &bytes);
        value->count = status ? 0 : bytes / sizeof(int64_t);
        node->ort->ReleaseStatus(status);
    }
}

static OrtStatus *infer(osc_op_call *call, osc_op_node *node, OrtShapeInferContext *context)
{
    const osc_op *op = node->op;
    OSC_OP_TRY(node->ort->ShapeInferContext_GetInputCount(context, &node->input_count));
    size_t input_count = node->input_count, room = 4;
    if (input_count < osc_op_count_ports(op->inputs))
        return NULL;
    size_t output_count = osc_op_count_ports(op->outputs);
    osc_op_shape *inputs = osc_op_take(call, input_count + output_count, sizeof *inputs);
    node->attributes = osc_op_take(call, osc_op_count_attributes(op), sizeof *node->attributes);
    if (!inputs || !node->attributes)
        return osc_op_fail(node, "out of memory");
    read_integers(node, context);
    unsigned own_type = 0;
    for (size_t i = 0; i < input_count; i++) {
        OrtTensorTypeAndShapeInfo *info;
        OSC_OP_TRY(node->ort->ShapeInferContext_GetInputTypeShape(context, i, &info));
        OSC_OP_TRY(read_shape(call, info, &inputs[i]));
        /* From 1.19 the first entry of a name answers for every type. */
        if (i == 0)
            OSC_OP_TRY(node->ort->GetTensorElementType(info, &own_type));
        room += inputs[i].rank;
    }
    osc_op_shape *outputs = inputs + input_count;
    for (size_t i = 0; i < output_count; i++) {
        outputs[i] = (osc_op_shape){.dims = osc_op_take(call, room, sizeof(osc_op_dim))};
        if (!outputs[i].dims)
            return osc_op_fail(node, "out of memory");
    }
    op->shape(node, inputs, outputs);
    for (size_t i = 0; i < output_count; i++)
        if (outputs[i].rank)
            OSC_OP_TRY(give_shape(call, context, i, &outputs[i],
                                  op->outputs[i].type ? op->outputs[i].type
                                                      : osc_dtype_from_ort(own_type)));
    return NULL;
}

static OrtStatus *infer_shape(const OrtCustomOp *self, OrtShapeInferContext *context)
{
    osc_op_node node = {
        .op = entry_of(self)->op, .name = entry_of(self)->name, .ort = entry_of(self)->ort};
    osc_op_call call;
    osc_op_begin(&call, &node, NULL);
    OrtStatus *status = infer(&call, &node, context);
    osc_op_end(&call);
    return status;
}

osc_op_entry osc_op_entry_of(const osc_op *op, const osc_ort_ops *ort, osc_dtype type,
                             unsigned number)
{
    osc_ort_custom_op table = {
        .version = OSC_ORT_OPS_API,
        .GetName = get_name,
        .GetExecutionProviderType = get_provider,
        .GetInputType = get_input_type,
        .GetInputTypeCount = get_input_count,
        .GetOutputType = get_output_type,
        .GetOutputTypeCount = get_output_count,
        .KernelDestroy = osc_op_destroy,
        .GetInputCharacteristic = get_input_kind,
        .GetOutputCharacteristic = get_output_kind,
        .GetInputMemoryType = get_memory_type,
        .GetVariadicInputMinArity = one,
        .GetVariadicInputHomogeneity = one,
        .GetVariadicOutputMinArity = one,
        .GetVariadicOutputHomogeneity = one,
        .CreateKernelV2 = osc_op_create,
        .KernelComputeV2 = osc_op_compute,
        .InferOutputShapeFn = infer_shape,
        .GetStartVersion = one,
        .GetEndVersion = one,
    };
    osc_op_entry entry = {.table = table, .op = op, .ort = ort, .type = type};
    if (op->numbered_names)
        snprintf(entry.name, sizeof entry.name, "%s_%u", op->name, number);
    else
        snprintf(entry.name, sizeof entry.name, "%s",
                 type == OSC_FLOAT16 ? op->half_name : op->name);
    return entry;
}

/* The life of a node: it is made when the model is loaded, and reads its inputs in each run. */
#include "ops/entry.h"
#include "ops/provider.h"

#include <stdlib.h>

/* Asking ORT for a shape allocates memory, so that of a constant input is kept from the load. */
enum { MOST_KEPT_AXES = 5 };
struct osc_op_constant {
    osc_op_tensor tensor; /* without data if it is not kept */
    int64_t dims[MOST_KEPT_AXES];
};

static void keep_constants(const osc_op_call *call, osc_op_node *node)
{
    node->constants = calloc(node->input_count + 1, sizeof *node->constants);
    for (size_t i = 0; node->constants && i < node->input_count; i++) {
        struct osc_op_constant *kept = &node->constants[i];
        if (!call->inputs[i].count || call->inputs[i].rank > MOST_KEPT_AXES)
            continue;
        kept->tensor = call->inputs[i];
        kept->tensor.dims =
            memcpy(kept->dims, kept->tensor.dims, kept->tensor.rank * sizeof *kept->dims);
    }
}

static OrtStatus *read_dims(osc_op_call *call, const OrtTensorTypeAndShapeInfo *info,
                            osc_op_tensor *out)
{
    OSC_OP_TRY(call->node->ort->GetDimensionsCount(info, &out->rank));
    int64_t *dims = osc_op_take(call, out->rank, sizeof *dims);
    if (!dims)
        return osc_op_fail(call->node, "out of memory");
    OSC_OP_TRY(call->node->ort->GetDimensions(info, dims, out->rank));
    out->dims = dims;
    out->count = 1;
    for (size_t i = 0; i < out->rank; i++)
        out->count *= (size_t)dims[i];
    return NULL;
}

static OrtStatus *read_tensor(osc_op_call *call, size_t index, const OrtValue *value)
{
    const osc_op_node *node = call->node;
    OrtTensorTypeAndShapeInfo *info;
    void *data;
    OSC_OP_TRY(node->ort->GetTensorMutableData((OrtValue *)value, &data));
    if (data && node->constants && node->constants[index].tensor.data == data) {
        call->inputs[index] = node->constants[index].tensor;
        return NULL;
    }
    OSC_OP_TRY(node->ort->GetTensorTypeAndShape(value, &info));
    osc_dtype fixed = osc_op_input_port(node->op, index)->type;
    call->inputs[index] = (osc_op_tensor){.type = fixed ? fixed : node->type, .data = data};
    OrtStatus *status = read_dims(call, info, &call->inputs[index]);
    node->ort->ReleaseTensorTypeAndShapeInfo(info);
    return status;
}

/* With an `info`, the model is being loaded and only the constant inputs can be read. */
static OrtStatus *read_inputs(osc_op_call *call, const OrtKernelInfo *info)
{
    const osc_op_node *node = call->node;
    size_t count = node->input_count;
    if (!(call->inputs = osc_op_take(call, count, sizeof *call->inputs)))
        return osc_op_fail(node, "out of memory");
    for (size_t i = 0; i < count; i++) {
        const OrtValue *value = NULL;
        int is_constant = 0;
        call->inputs[i] = (osc_op_tensor){0};
        OSC_OP_TRY(info
                       ? node->ort->KernelInfoGetConstantInput_tensor(info, i, &is_constant, &value)
                       : node->ort->KernelContext_GetInput(call->context, i, &value));
        if (!info && !value)
            return osc_op_fail(node, "needs the input \"%s\"",
                               osc_op_input_port(node->op, i)->name);
        if (!info || is_constant)
            OSC_OP_TRY(read_tensor(call, i, value));
    }
    return NULL;
}

static OrtStatus *read_text(const osc_op_node *node, const OrtKernelInfo *info, const char *name,
                            osc_op_value *value)
{
    size_t bytes = 0;
    OSC_OP_TRY(node->ort->KernelInfoGetAttribute_string(info, name, NULL, &bytes));
    if (!(value->text = calloc(bytes + 1, 1)))
        return osc_op_fail(node, "out of memory");
    return node->ort->KernelInfoGetAttribute_string(info, name, value->text, &bytes);
}

static OrtStatus *read_attribute(const osc_op_node *node, const OrtKernelInfo *info,
                                 const osc_op_attribute *attribute, osc_op_value *value)
{
    switch (attribute->type) {
    case OSC_OP_FLOAT:
        return node->ort->KernelInfoGetAttribute_float(info, attribute->name, &value->number);
    case OSC_OP_INT:
        return node->ort->KernelInfoGetAttribute_int64(info, attribute->name, &value->integer);
    case OSC_OP_INTS:
        value->count = OSC_OP_MOST_INTS;
        return node->ort->KernelInfoGetAttributeArray_int64(info, attribute->name, value->integers,
                                                            &value->count);
    case OSC_OP_TEXT:
        break;
    }
    return read_text(node, info, attribute->name, value);
}

static OrtStatus *read_attributes(osc_op_node *node, const OrtKernelInfo *info)
{
    static const char *const KINDS[] = {[OSC_OP_FLOAT] = "a float",
                                        [OSC_OP_INT] = "an integer",
                                        [OSC_OP_INTS] = "a list of up to four integers",
                                        [OSC_OP_TEXT] = "a string"};
    size_t count = osc_op_count_attributes(node->op);
    if (!(node->attributes = calloc(count + 1, sizeof *node->attributes)))
        return osc_op_fail(node, "out of memory");
    for (size_t i = 0; i < count; i++) {
        const osc_op_attribute *attribute = &node->op->attributes[i];
        OrtStatus *status = read_attribute(node, info, attribute, &node->attributes[i]);
        if (status) {
            node->ort->ReleaseStatus(status);
            return osc_op_fail(node, "needs the attribute \"%s\", %s", attribute->name,
                               KINDS[attribute->type]);
        }
    }
    return NULL;
}

static OrtStatus *set_up(osc_op_node *node, const OrtKernelInfo *info)
{
    OSC_OP_TRY(node->ort->KernelInfo_GetInputCount(info, &node->input_count));
    OSC_OP_TRY(read_attributes(node, info));
    if (!node->op->create)
        return NULL;
    osc_op_call call;
    osc_op_begin(&call, node, NULL);
    OrtStatus *status = read_inputs(&call, info);
    if (!status)
        status = node->op->create(&call, node);
    if (!status)
        keep_constants(&call, node);
    osc_op_end(&call);
    return status;
}

OrtStatus *osc_op_create(const OrtCustomOp *self, const OrtApi *api, const OrtKernelInfo *info,
                         void **out)
{
    (void)api;
    const osc_op_entry *entry = (const osc_op_entry *)self;
    osc_op_node blank = {
        .op = entry->op, .name = entry->name, .ort = entry->ort, .type = entry->type};
    osc_op_node *node = malloc(sizeof *node);
    *out = NULL;
    if (!node)
        return osc_op_fail(&blank, "out of memory");
    *node = blank;
    OrtStatus *status = osc_op_prepare_node(node);
    if (status) {
        free(node);
        return status;
    }
    status = set_up(node, info);
    if (status)
        osc_op_destroy(node);
    else
        *out = node;
    return status;
}

OrtStatus *osc_op_compute(void *kernel, OrtKernelContext *context)
{
    osc_op_call call;
    osc_op_begin(&call, kernel, context);
    OrtStatus *status = read_inputs(&call, NULL);
    if (!status)
        status = call.node->op->compute(&call);
    osc_op_end(&call);
    return status;
}

void osc_op_destroy(void *kernel)
{
    osc_op_node *node = kernel;
    if (!node)
        return;
    for (size_t i = 0; node->attributes && i < osc_op_count_attributes(node->op); i++)
        free(node->attributes[i].text);
    free(node->attributes);
    free(node->constants);
    free(node->state);
    free(node);
    osc_op_release_node();
}

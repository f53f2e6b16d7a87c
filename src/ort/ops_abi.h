/* What a library of custom operators needs of ONNX Runtime, in the form of abi.h. */
#ifndef OSC_ORT_OPS_ABI_H
#define OSC_ORT_OPS_ABI_H

#include "ort/abi.h"
#include "ort/types.h"

typedef struct OrtApi OrtApi;
typedef struct OrtCustomOp OrtCustomOp;
typedef struct OrtCustomOpDomain OrtCustomOpDomain;
typedef struct OrtKernelContext OrtKernelContext;
typedef struct OrtKernelInfo OrtKernelInfo;
typedef struct OrtOpAttr OrtOpAttr;
typedef struct OrtShapeInferContext OrtShapeInferContext;

/* The first with KernelContext_ParallelFor. Releases refuse operators that claim a later version
 * than their own. */
enum { OSC_ORT_OPS_API = 17, OSC_ORT_FAIL = 1, OSC_ORT_INVALID_ARGUMENT = 2 };
enum { OSC_ORT_ATTRIBUTE_INT = 1, OSC_ORT_ATTRIBUTE_INTS = 2 };
enum { OSC_ORT_REQUIRED = 0, OSC_ORT_VARIADIC = 2 };
enum { OSC_ORT_MEM_CPU_INPUT = -2 };

typedef void (*osc_ort_task)(void *, size_t);

/* clang-format off */
#define OSC_ORT_OPS_CALLS(X) \
    X(0, 13, OrtStatus *, CreateStatus, unsigned, const char *) \
    X(26, 13, OrtStatus *, CreateCustomOpDomain, const char *, OrtCustomOpDomain **) \
    X(27, 13, OrtStatus *, CustomOpDomain_Add, OrtCustomOpDomain *, const OrtCustomOp *) \
    X(28, 13, OrtStatus *, AddCustomOpDomain, OrtSessionOptions *, OrtCustomOpDomain *) \
    X(51, 13, OrtStatus *, GetTensorMutableData, OrtValue *, void **) \
    X(57, 13, OrtStatus *, CreateTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo **) \
    X(58, 13, OrtStatus *, SetTensorElementType, OrtTensorTypeAndShapeInfo *, unsigned) \
    X(59, 13, OrtStatus *, SetDimensions, OrtTensorTypeAndShapeInfo *, const int64_t *, size_t) \
    X(60, 13, OrtStatus *, GetTensorElementType, const OrtTensorTypeAndShapeInfo *, unsigned *) \
    X(61, 13, OrtStatus *, GetDimensionsCount, const OrtTensorTypeAndShapeInfo *, size_t *) \
    X(62, 13, OrtStatus *, GetDimensions, const OrtTensorTypeAndShapeInfo *, int64_t *, size_t) \
    X(63, 13, OrtStatus *, GetSymbolicDimensions, const OrtTensorTypeAndShapeInfo *, const char **, size_t) \
    X(65, 13, OrtStatus *, GetTensorTypeAndShape, const OrtValue *, OrtTensorTypeAndShapeInfo **) \
    X(85, 13, OrtStatus *, KernelInfoGetAttribute_float, const OrtKernelInfo *, const char *, float *) \
    X(86, 13, OrtStatus *, KernelInfoGetAttribute_int64, const OrtKernelInfo *, const char *, int64_t *) \
    X(87, 13, OrtStatus *, KernelInfoGetAttribute_string, const OrtKernelInfo *, const char *, char *, size_t *) \
    X(90, 13, OrtStatus *, KernelContext_GetInput, const OrtKernelContext *, size_t, const OrtValue **) \
    X(91, 13, OrtStatus *, KernelContext_GetOutput, OrtKernelContext *, size_t, const int64_t *, size_t, OrtValue **) \
    X(93, 13, void, ReleaseStatus, OrtStatus *) \
    X(99, 13, void, ReleaseTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo *) \
    X(101, 13, void, ReleaseCustomOpDomain, OrtCustomOpDomain *) \
    X(163, 13, OrtStatus *, KernelInfoGetAttributeArray_int64, const OrtKernelInfo *, const char *, int64_t *, size_t *) \
    X(193, 13, OrtStatus *, KernelContext_GetGPUComputeStream, const OrtKernelContext *, void **) \
    X(230, 14, OrtStatus *, KernelInfo_GetInputCount, const OrtKernelInfo *, size_t *) \
    X(249, 15, OrtStatus *, KernelInfoGetConstantInput_tensor, const OrtKernelInfo *, size_t, int *, const OrtValue **) \
    X(267, 17, OrtStatus *, ShapeInferContext_GetInputCount, const OrtShapeInferContext *, size_t *) \
    X(268, 17, OrtStatus *, ShapeInferContext_GetInputTypeShape, const OrtShapeInferContext *, size_t, OrtTensorTypeAndShapeInfo **) \
    X(269, 17, OrtStatus *, ShapeInferContext_GetAttribute, const OrtShapeInferContext *, const char *, const OrtOpAttr **) \
    X(270, 17, OrtStatus *, ShapeInferContext_SetOutputTypeShape, const OrtShapeInferContext *, size_t, const OrtTensorTypeAndShapeInfo *) \
    X(271, 17, OrtStatus *, SetSymbolicDimensions, OrtTensorTypeAndShapeInfo *, const char **, size_t) \
    X(272, 17, OrtStatus *, ReadOpAttr, const OrtOpAttr *, unsigned, void *, size_t, size_t *) \
    X(274, 17, OrtStatus *, KernelContext_ParallelFor, const OrtKernelContext *, osc_ort_task, size_t, size_t, void *)

/* The members of OrtCustomOp after its version, up to API 17. */
#define OSC_ORT_OP_MEMBERS(X) \
    X(void *, CreateKernel, const OrtCustomOp *, const OrtApi *, const OrtKernelInfo *) \
    X(const char *, GetName, const OrtCustomOp *) \
    X(const char *, GetExecutionProviderType, const OrtCustomOp *) \
    X(unsigned, GetInputType, const OrtCustomOp *, size_t) \
    X(size_t, GetInputTypeCount, const OrtCustomOp *) \
    X(unsigned, GetOutputType, const OrtCustomOp *, size_t) \
    X(size_t, GetOutputTypeCount, const OrtCustomOp *) \
    X(void, KernelCompute, void *, OrtKernelContext *) \
    X(void, KernelDestroy, void *) \
    X(unsigned, GetInputCharacteristic, const OrtCustomOp *, size_t) \
    X(unsigned, GetOutputCharacteristic, const OrtCustomOp *, size_t) \
    X(int, GetInputMemoryType, const OrtCustomOp *, size_t) \
    X(int, GetVariadicInputMinArity, const OrtCustomOp *) \
    X(int, GetVariadicInputHomogeneity, const OrtCustomOp *) \
    X(int, GetVariadicOutputMinArity, const OrtCustomOp *) \
    X(int, GetVariadicOutputHomogeneity, const OrtCustomOp *) \
    X(OrtStatus *, CreateKernelV2, const OrtCustomOp *, const OrtApi *, const OrtKernelInfo *, void **) \
    X(OrtStatus *, KernelComputeV2, void *, OrtKernelContext *) \
    X(OrtStatus *, InferOutputShapeFn, const OrtCustomOp *, OrtShapeInferContext *) \
    X(int, GetStartVersion, const OrtCustomOp *) \
    X(int, GetEndVersion, const OrtCustomOp *)
/* clang-format on */

typedef struct {
#define OSC_ORT_MEMBER(slot, since, result, name, ...) result (*name)(__VA_ARGS__);
    OSC_ORT_OPS_CALLS(OSC_ORT_MEMBER)
#undef OSC_ORT_MEMBER
} osc_ort_ops;

typedef struct {
    uint32_t version;
#define OSC_ORT_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
    OSC_ORT_OP_MEMBERS(OSC_ORT_MEMBER)
#undef OSC_ORT_MEMBER
} osc_ort_custom_op;

#endif

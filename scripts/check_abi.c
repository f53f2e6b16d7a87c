/* Compiles only if src/ort/abi.h and ops_abi.h agree with ONNX Runtime's own header. */
#include "ort/ops_abi.h"

#include <onnxruntime_c_api.h>

/* The length of the table in each API version. */
#define SLOTS_IN(api)    \
    ((api) >= 24   ? 415 \
     : (api) >= 23 ? 390 \
     : (api) >= 22 ? 318 \
     : (api) >= 20 ? 285 \
     : (api) >= 18 ? 280 \
     : (api) >= 17 ? 276 \
     : (api) >= 16 ? 266 \
     : (api) >= 15 ? 255 \
     : (api) >= 14 ? 239 \
                   : 225)

#define CHECK(slot, since, result, name, ...)                                                  \
    _Static_assert(offsetof(OrtApi, name) == (slot) * sizeof(void *), #name ": wrong slot");   \
    _Static_assert((slot) < SLOTS_IN(since), #name ": newer than stated");                     \
    _Static_assert(                                                                            \
        __builtin_types_compatible_p(__typeof__(((OrtApi *)0)->name), result(*)(__VA_ARGS__)), \
        #name ": wrong signature");
OSC_ORT_CALLS(CHECK)
OSC_ORT_OPS_CALLS(CHECK)

#define CHECK_MEMBER(result, name, ...)                                               \
    _Static_assert(offsetof(OrtCustomOp, name) == offsetof(osc_ort_custom_op, name),  \
                   #name ": wrong place");                                            \
    _Static_assert(__builtin_types_compatible_p(__typeof__(((OrtCustomOp *)0)->name), \
                                                result(*)(__VA_ARGS__)),              \
                   #name ": wrong signature");
OSC_ORT_OP_MEMBERS(CHECK_MEMBER)

_Static_assert(sizeof(OrtApi) == SLOTS_IN(ORT_API_VERSION) * sizeof(void *), "table length");

#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)
SAME(OSC_ORT_LOG_VERBOSE, ORT_LOGGING_LEVEL_VERBOSE);
SAME(OSC_ORT_LOG_INFO, ORT_LOGGING_LEVEL_INFO);
SAME(OSC_ORT_LOG_WARNING, ORT_LOGGING_LEVEL_WARNING);
SAME(OSC_ORT_TYPE_TENSOR, ONNX_TYPE_TENSOR);
SAME(OSC_ORT_TYPE_OPTIONAL, ONNX_TYPE_OPTIONAL);
SAME(OSC_ORT_DEVICE_ALLOCATOR, OrtDeviceAllocator);
SAME(OSC_ORT_MEM_DEFAULT, OrtMemTypeDefault);
SAME(OSC_ORT_MEM_CPU_OUTPUT, OrtMemTypeCPUOutput);
SAME(OSC_ORT_FAIL, ORT_FAIL);
SAME(OSC_ORT_INVALID_ARGUMENT, ORT_INVALID_ARGUMENT);
SAME(OSC_ORT_ATTRIBUTE_INT, ORT_OP_ATTR_INT);
SAME(OSC_ORT_ATTRIBUTE_INTS, ORT_OP_ATTR_INTS);
SAME(OSC_ORT_REQUIRED, INPUT_OUTPUT_REQUIRED);
SAME(OSC_ORT_VARIADIC, INPUT_OUTPUT_VARIADIC);

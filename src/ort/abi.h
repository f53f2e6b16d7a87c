/* The ONNX Runtime calls that we use: slot in OrtApi, first API version, signature.
 * No wheel or npm package ships the header, and one binary serves every release.
 * scripts/check_abi.c holds this table against the official header. */
#ifndef OSC_ORT_ABI_H
#define OSC_ORT_ABI_H

#include "os/conventions.h"

#include <stddef.h>
#include <stdint.h>

typedef struct OrtAllocator OrtAllocator;
typedef struct OrtCUDAProviderOptionsV2 OrtCUDAProviderOptionsV2;
typedef struct OrtDnnlProviderOptions OrtDnnlProviderOptions;
typedef struct OrtEnv OrtEnv;
typedef struct OrtEpDevice OrtEpDevice;
typedef struct OrtIoBinding OrtIoBinding;
typedef struct OrtKeyValuePairs OrtKeyValuePairs;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtPrepackedWeightsContainer OrtPrepackedWeightsContainer;
typedef struct OrtROCMProviderOptions OrtROCMProviderOptions;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtSession OrtSession;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtStatus OrtStatus;
typedef struct OrtTensorRTProviderOptionsV2 OrtTensorRTProviderOptionsV2;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtTypeInfo OrtTypeInfo;
typedef struct OrtValue OrtValue;

/* ORT's enums are `unsigned` here, or `int` where they have a negative member. */
enum {
    OSC_ORT_LOG_VERBOSE = 0,
    OSC_ORT_LOG_INFO = 1,
    OSC_ORT_LOG_WARNING = 2,
    OSC_ORT_TYPE_TENSOR = 1,
    OSC_ORT_TYPE_OPTIONAL = 6,
    OSC_ORT_DEVICE_ALLOCATOR = 0,
    OSC_ORT_MEM_DEFAULT = 0,
    OSC_ORT_MEM_CPU_OUTPUT = -1,
};

typedef const char *const *osc_ort_names;
typedef const osc_system_char *osc_ort_path; /* from `osc_path_for_system` */
typedef void (*osc_ort_logger)(void *, unsigned, const char *, const char *, const char *,
                               const char *);

typedef void (*osc_ort_callback)(void *, OrtValue **, size_t, OrtStatus *);

/* 13 stands for "13 or earlier", since no older release is supported. */
/* clang-format off */
#define OSC_ORT_CALLS(X) \
    X(2, 13, const char *, GetErrorMessage, const OrtStatus *) \
    X(4, 13, OrtStatus *, CreateEnvWithCustomLogger, osc_ort_logger, void *, unsigned, const char *, OrtEnv **) \
    X(6, 13, OrtStatus *, DisableTelemetryEvents, const OrtEnv *) \
    X(7, 13, OrtStatus *, CreateSession, const OrtEnv *, osc_ort_path, const OrtSessionOptions *, OrtSession **) \
    X(8, 13, OrtStatus *, CreateSessionFromArray, const OrtEnv *, const void *, size_t, const OrtSessionOptions *, OrtSession **) \
    X(9, 13, OrtStatus *, Run, OrtSession *, const OrtRunOptions *, osc_ort_names, const OrtValue *const *, size_t, osc_ort_names, size_t, OrtValue **) \
    X(10, 13, OrtStatus *, CreateSessionOptions, OrtSessionOptions **) \
    X(11, 13, OrtStatus *, SetOptimizedModelFilePath, OrtSessionOptions *, osc_ort_path) \
    X(12, 13, OrtStatus *, CloneSessionOptions, const OrtSessionOptions *, OrtSessionOptions **) \
    X(13, 13, OrtStatus *, SetSessionExecutionMode, OrtSessionOptions *, unsigned) \
    X(14, 13, OrtStatus *, EnableProfiling, OrtSessionOptions *, osc_ort_path) \
    X(15, 13, OrtStatus *, DisableProfiling, OrtSessionOptions *) \
    X(17, 13, OrtStatus *, DisableMemPattern, OrtSessionOptions *) \
    X(19, 13, OrtStatus *, DisableCpuMemArena, OrtSessionOptions *) \
    X(22, 13, OrtStatus *, SetSessionLogSeverityLevel, OrtSessionOptions *, int) \
    X(23, 13, OrtStatus *, SetSessionGraphOptimizationLevel, OrtSessionOptions *, unsigned) \
    X(24, 13, OrtStatus *, SetIntraOpNumThreads, OrtSessionOptions *, int) \
    X(29, 13, OrtStatus *, RegisterCustomOpsLibrary, OrtSessionOptions *, const char *, void **) \
    X(30, 13, OrtStatus *, SessionGetInputCount, const OrtSession *, size_t *) \
    X(31, 13, OrtStatus *, SessionGetOutputCount, const OrtSession *, size_t *) \
    X(33, 13, OrtStatus *, SessionGetInputTypeInfo, const OrtSession *, size_t, OrtTypeInfo **) \
    X(34, 13, OrtStatus *, SessionGetOutputTypeInfo, const OrtSession *, size_t, OrtTypeInfo **) \
    X(36, 13, OrtStatus *, SessionGetInputName, const OrtSession *, size_t, OrtAllocator *, char **) \
    X(37, 13, OrtStatus *, SessionGetOutputName, const OrtSession *, size_t, OrtAllocator *, char **) \
    X(39, 13, OrtStatus *, CreateRunOptions, OrtRunOptions **) \
    X(41, 13, OrtStatus *, RunOptionsSetRunLogSeverityLevel, OrtRunOptions *, int) \
    X(43, 13, OrtStatus *, RunOptionsGetRunLogVerbosityLevel, const OrtRunOptions *, int *) \
    X(48, 13, OrtStatus *, CreateTensorAsOrtValue, OrtAllocator *, const int64_t *, size_t, unsigned, OrtValue **) \
    X(50, 13, OrtStatus *, IsTensor, const OrtValue *, int *) \
    X(51, 13, OrtStatus *, GetTensorMutableData, OrtValue *, void **) \
    X(52, 13, OrtStatus *, FillStringTensor, OrtValue *, osc_ort_names, size_t) \
    X(53, 13, OrtStatus *, GetStringTensorDataLength, const OrtValue *, size_t *) \
    X(54, 13, OrtStatus *, GetStringTensorContent, const OrtValue *, void *, size_t, size_t *, size_t) \
    X(55, 13, OrtStatus *, CastTypeInfoToTensorInfo, const OrtTypeInfo *, const OrtTensorTypeAndShapeInfo **) \
    X(56, 13, OrtStatus *, GetOnnxTypeFromTypeInfo, const OrtTypeInfo *, unsigned *) \
    X(60, 13, OrtStatus *, GetTensorElementType, const OrtTensorTypeAndShapeInfo *, unsigned *) \
    X(61, 13, OrtStatus *, GetDimensionsCount, const OrtTensorTypeAndShapeInfo *, size_t *) \
    X(62, 13, OrtStatus *, GetDimensions, const OrtTensorTypeAndShapeInfo *, int64_t *, size_t) \
    X(63, 13, OrtStatus *, GetSymbolicDimensions, const OrtTensorTypeAndShapeInfo *, const char **, size_t) \
    X(65, 13, OrtStatus *, GetTensorTypeAndShape, const OrtValue *, OrtTensorTypeAndShapeInfo **) \
    X(68, 13, OrtStatus *, CreateMemoryInfo, const char *, int, int, int, OrtMemoryInfo **) \
    X(71, 13, OrtStatus *, MemoryInfoGetName, const OrtMemoryInfo *, const char **) \
    X(72, 13, OrtStatus *, MemoryInfoGetId, const OrtMemoryInfo *, int *) \
    X(76, 13, OrtStatus *, AllocatorFree, OrtAllocator *, void *) \
    X(78, 13, OrtStatus *, GetAllocatorWithDefaultOptions, OrtAllocator **) \
    X(92, 13, void, ReleaseEnv, OrtEnv *) \
    X(93, 13, void, ReleaseStatus, OrtStatus *) \
    X(94, 13, void, ReleaseMemoryInfo, OrtMemoryInfo *) \
    X(95, 13, void, ReleaseSession, OrtSession *) \
    X(96, 13, void, ReleaseValue, OrtValue *) \
    X(97, 13, void, ReleaseRunOptions, OrtRunOptions *) \
    X(98, 13, void, ReleaseTypeInfo, OrtTypeInfo *) \
    X(99, 13, void, ReleaseTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo *) \
    X(100, 13, void, ReleaseSessionOptions, OrtSessionOptions *) \
    X(110, 13, OrtStatus *, SessionEndProfiling, OrtSession *, OrtAllocator *, char **) \
    X(124, 13, OrtStatus *, AddFreeDimensionOverrideByName, OrtSessionOptions *, const char *, int64_t) \
    X(125, 13, OrtStatus *, GetAvailableProviders, char ***, int *) \
    X(126, 13, OrtStatus *, ReleaseAvailableProviders, char **, int) \
    X(130, 13, OrtStatus *, AddSessionConfigEntry, OrtSessionOptions *, const char *, const char *) \
    X(131, 13, OrtStatus *, CreateAllocator, const OrtSession *, const OrtMemoryInfo *, OrtAllocator **) \
    X(132, 13, void, ReleaseAllocator, OrtAllocator *) \
    X(133, 13, OrtStatus *, RunWithBinding, OrtSession *, const OrtRunOptions *, const OrtIoBinding *) \
    X(134, 13, OrtStatus *, CreateIoBinding, OrtSession *, OrtIoBinding **) \
    X(135, 13, void, ReleaseIoBinding, OrtIoBinding *) \
    X(136, 13, OrtStatus *, BindInput, OrtIoBinding *, const char *, const OrtValue *) \
    X(137, 13, OrtStatus *, BindOutput, OrtIoBinding *, const char *, const OrtValue *) \
    X(138, 13, OrtStatus *, BindOutputToDevice, OrtIoBinding *, const char *, const OrtMemoryInfo *) \
    X(140, 13, OrtStatus *, GetBoundOutputValues, const OrtIoBinding *, OrtAllocator *, OrtValue ***, size_t *) \
    X(142, 13, void, ClearBoundOutputs, OrtIoBinding *) \
    X(146, 13, OrtStatus *, SessionGetProfilingStartTimeNs, const OrtSession *, uint64_t *) \
    X(165, 13, OrtStatus *, AddRunConfigEntry, OrtRunOptions *, const char *, const char *) \
    X(168, 13, OrtStatus *, CreateSessionWithPrepackedWeightsContainer, const OrtEnv *, osc_ort_path, const OrtSessionOptions *, OrtPrepackedWeightsContainer *, OrtSession **) \
    X(169, 13, OrtStatus *, CreateSessionFromArrayWithPrepackedWeightsContainer, const OrtEnv *, const void *, size_t, const OrtSessionOptions *, OrtPrepackedWeightsContainer *, OrtSession **) \
    X(170, 13, OrtStatus *, SessionOptionsAppendExecutionProvider_TensorRT_V2, OrtSessionOptions *, const OrtTensorRTProviderOptionsV2 *) \
    X(171, 13, OrtStatus *, CreateTensorRTProviderOptions, OrtTensorRTProviderOptionsV2 **) \
    X(172, 13, OrtStatus *, UpdateTensorRTProviderOptions, OrtTensorRTProviderOptionsV2 *, osc_ort_names, osc_ort_names, size_t) \
    X(174, 13, void, ReleaseTensorRTProviderOptions, OrtTensorRTProviderOptionsV2 *) \
    X(194, 13, OrtStatus *, GetTensorMemoryInfo, const OrtValue *, const OrtMemoryInfo **) \
    X(202, 13, OrtStatus *, SynchronizeBoundInputs, OrtIoBinding *) \
    X(203, 13, OrtStatus *, SynchronizeBoundOutputs, OrtIoBinding *) \
    X(204, 13, OrtStatus *, SessionOptionsAppendExecutionProvider_CUDA_V2, OrtSessionOptions *, const OrtCUDAProviderOptionsV2 *) \
    X(205, 13, OrtStatus *, CreateCUDAProviderOptions, OrtCUDAProviderOptionsV2 **) \
    X(206, 13, OrtStatus *, UpdateCUDAProviderOptions, OrtCUDAProviderOptionsV2 *, osc_ort_names, osc_ort_names, size_t) \
    X(208, 13, void, ReleaseCUDAProviderOptions, OrtCUDAProviderOptionsV2 *) \
    X(210, 13, OrtStatus *, AddExternalInitializers, OrtSessionOptions *, osc_ort_names, const OrtValue *const *, size_t) \
    X(216, 13, OrtStatus *, SessionOptionsAppendExecutionProvider, OrtSessionOptions *, const char *, osc_ort_names, osc_ort_names, size_t) \
    X(239, 15, OrtStatus *, SessionOptionsAppendExecutionProvider_Dnnl, OrtSessionOptions *, const OrtDnnlProviderOptions *) \
    X(240, 15, OrtStatus *, CreateDnnlProviderOptions, OrtDnnlProviderOptions **) \
    X(241, 15, OrtStatus *, UpdateDnnlProviderOptions, OrtDnnlProviderOptions *, osc_ort_names, osc_ort_names, size_t) \
    X(243, 15, void, ReleaseDnnlProviderOptions, OrtDnnlProviderOptions *) \
    X(153, 13, OrtStatus *, SessionOptionsAppendExecutionProvider_ROCM, OrtSessionOptions *, const OrtROCMProviderOptions *) \
    X(255, 16, OrtStatus *, CreateROCMProviderOptions, OrtROCMProviderOptions **) \
    X(256, 16, OrtStatus *, UpdateROCMProviderOptions, OrtROCMProviderOptions *, osc_ort_names, osc_ort_names, size_t) \
    X(258, 16, void, ReleaseROCMProviderOptions, OrtROCMProviderOptions *) \
    X(260, 16, OrtStatus *, RunAsync, OrtSession *, const OrtRunOptions *, osc_ort_names, const OrtValue *const *, size_t, osc_ort_names, size_t, OrtValue **, osc_ort_callback, void *) \
    X(279, 18, OrtStatus *, AddExternalInitializersFromFilesInMemory, OrtSessionOptions *, const osc_ort_path *, char *const *, const size_t *, size_t) \
    X(297, 22, const char *, GetKeyValue, const OrtKeyValuePairs *, const char *) \
    X(300, 22, void, ReleaseKeyValuePairs, OrtKeyValuePairs *) \
    X(301, 22, OrtStatus *, RegisterExecutionProviderLibrary, OrtEnv *, const char *, osc_ort_path) \
    X(303, 22, OrtStatus *, GetEpDevices, const OrtEnv *, const OrtEpDevice *const **, size_t *) \
    X(304, 22, OrtStatus *, SessionOptionsAppendExecutionProvider_V2, OrtSessionOptions *, OrtEnv *, const OrtEpDevice *const *, size_t, osc_ort_names, osc_ort_names, size_t) \
    X(312, 22, const char *, EpDevice_EpName, const OrtEpDevice *) \
    X(319, 23, OrtStatus *, AllocatorGetStats, const OrtAllocator *, OrtKeyValuePairs **) \
    X(380, 23, OrtStatus *, SessionGetMemoryInfoForInputs, const OrtSession *, const OrtMemoryInfo **, size_t) \
    X(381, 23, OrtStatus *, SessionGetMemoryInfoForOutputs, const OrtSession *, const OrtMemoryInfo **, size_t)

/* Newer than the header that is checked against, so tested by calling them. */
#define OSC_ORT_NEWER_CALLS(X) \
    X(415, 25, OrtStatus *, RunOptionsEnableProfiling, OrtRunOptions *, osc_ort_path) \
    X(416, 25, OrtStatus *, RunOptionsDisableProfiling, OrtRunOptions *)
/* clang-format on */

#endif

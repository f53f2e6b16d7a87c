/* The calls of onnxruntime-genai that we use, found by name. Its handles are all opaque. */
#ifndef OSC_ORT_GENAI_H
#define OSC_ORT_GENAI_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct OgaResult OgaResult;

/* clang-format off */
#define OSC_GENAI_CALLS(X) \
    X(const char *, OgaResultGetError, const OgaResult *) \
    X(void, OgaDestroyResult, OgaResult *) \
    X(void, OgaShutdown, void) \
    X(OgaResult *, OgaCreateConfig, const char *, void **) \
    X(OgaResult *, OgaConfigOverlay, void *, const char *) \
    X(OgaResult *, OgaConfigClearProviders, void *) \
    X(OgaResult *, OgaConfigAppendProvider, void *, const char *) \
    X(OgaResult *, OgaConfigSetProviderOption, void *, const char *, const char *, const char *) \
    X(void, OgaDestroyConfig, void *) \
    X(OgaResult *, OgaCreateModelFromConfig, const void *, void **) \
    X(void, OgaDestroyModel, void *) \
    X(OgaResult *, OgaCreateGeneratorParams, const void *, void **) \
    X(OgaResult *, OgaGeneratorParamsSetSearchNumber, void *, const char *, double) \
    X(OgaResult *, OgaGeneratorParamsSetSearchBool, void *, const char *, bool) \
    X(void, OgaDestroyGeneratorParams, void *) \
    X(OgaResult *, OgaCreateGenerator, const void *, const void *, void **) \
    X(OgaResult *, OgaGenerator_AppendTokens, void *, const int32_t *, size_t) \
    X(OgaResult *, OgaGenerator_SetInputs, void *, const void *) \
    X(OgaResult *, OgaGenerator_GenerateNextToken, void *) \
    X(OgaResult *, OgaGenerator_SetRuntimeOption, void *, const char *, const char *) \
    X(bool, OgaGenerator_IsDone, void *) \
    X(size_t, OgaGenerator_GetSequenceCount, const void *, size_t) \
    X(const int32_t *, OgaGenerator_GetSequenceData, const void *, size_t) \
    X(void, OgaDestroyGenerator, void *) \
    X(OgaResult *, OgaCreateTokenizer, const void *, void **) \
    X(OgaResult *, OgaTokenizerEncode, const void *, const char *, void *) \
    X(void, OgaDestroyTokenizer, void *) \
    X(OgaResult *, OgaCreateSequences, void **) \
    X(size_t, OgaSequencesGetSequenceCount, const void *, size_t) \
    X(const int32_t *, OgaSequencesGetSequenceData, const void *, size_t) \
    X(void, OgaDestroySequences, void *) \
    X(OgaResult *, OgaCreateStringArrayFromStrings, const char *const *, size_t, void **) \
    X(void, OgaDestroyStringArray, void *) \
    X(OgaResult *, OgaLoadImages, const void *, void **) \
    X(OgaResult *, OgaLoadAudios, const void *, void **) \
    X(void, OgaDestroyImages, void *) \
    X(void, OgaDestroyAudios, void *) \
    X(OgaResult *, OgaCreateMultiModalProcessor, const void *, void **) \
    X(OgaResult *, OgaProcessorProcessImagesAndAudios, const void *, const char *, const void *, const void *, void **) \
    X(OgaResult *, OgaProcessorProcessAudiosAndPrompts, const void *, const void *, const void *, void **) \
    X(void, OgaDestroyMultiModalProcessor, void *) \
    X(OgaResult *, OgaNamedTensorsGet, void *, const char *, void **) \
    X(void, OgaDestroyNamedTensors, void *) \
    X(OgaResult *, OgaTensorGetShape, void *, int64_t *, size_t) \
    X(void, OgaDestroyTensor, void *)
/* clang-format on */

typedef struct {
#define OSC_GENAI_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
    OSC_GENAI_CALLS(OSC_GENAI_MEMBER)
#undef OSC_GENAI_MEMBER
} osc_genai_calls;

/* Loads the library so that it uses the ONNX Runtime at `ort_path`. It needs genai 0.9 or later. */
osc_status osc_genai_load(const char *path, const char *ort_path, osc_genai_calls *out,
                          osc_error *err);

/* Releases `result`, and turns it into OSC_REFUSED with genai's own message. */
osc_status osc_genai_check(const osc_genai_calls *calls, OgaResult *result, osc_error *err);

#endif

/* A real ONNX Runtime (FAULTY_REAL) with one part replaced, as FAULTY_MODE says:
 *   crash, hang   in Run
 *   cuda          accepts CUDA and TensorRT, runs on the CPU, and logs what it got to FAULTY_LOG
 *   ancient       claims to be release 1.12 */
#include "ort/abi.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SLOT(slot, since, result, name, ...) SLOT_##name = (slot),
enum { OSC_ORT_CALLS(SLOT) SLOT_COUNT = 419 };

typedef void (*any_call)(void);
typedef struct {
    const any_call *(*GetApi)(uint32_t);
    const char *(*GetVersionString)(void);
} api_base;

static any_call table[SLOT_COUNT], real[SLOT_COUNT];

static void record(const char *what, const char *key, const char *value)
{
    FILE *log = fopen(getenv("FAULTY_LOG"), "a");
    fprintf(log, "%s %s=%s\n", what, key, value);
    fclose(log);
}

static OrtStatus *crash(void)
{
    fprintf(stderr, "about to fail in a kernel\n");
    signal(SIGSEGV, SIG_DFL);
    raise(SIGSEGV);
    return NULL;
}

static OrtStatus *hang(void)
{
    while (pause())
        continue;
    return NULL;
}

static OrtStatus *create_cuda(const char **out)
{
    *out = "cuda";
    return NULL;
}

static OrtStatus *create_tensorrt(const char **out)
{
    *out = "tensorrt";
    return NULL;
}

static OrtStatus *update(const char *kind, osc_ort_names keys, osc_ort_names values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        record(kind, keys[i], values[i]);
    return NULL;
}

static OrtStatus *append(OrtSessionOptions *options, const char *kind)
{
    record("append", "provider", kind);
    return NULL;
}

static void release(void)
{
}

typedef OrtStatus *memory_call(const char *, int, int, int, OrtMemoryInfo **);

static OrtStatus *memory(const char *name, int type, int id, int memory_type, OrtMemoryInfo **out)
{
    record("outputs", name, (char[]){(char)('0' + id), 0});
    return ((memory_call *)real[SLOT_CreateMemoryInfo])("Cpu", type, 0, memory_type, out);
}

static const any_call *get_api(uint32_t version)
{
    return table;
}

static const char *ancient(void)
{
    return "1.12.1";
}

const api_base *OrtGetApiBase(void)
{
    static api_base base;
    const char *mode = getenv("FAULTY_MODE");
    const api_base *(*get_base)(void) =
        (const api_base *(*)(void))dlsym(dlopen(getenv("FAULTY_REAL"), RTLD_NOW), "OrtGetApiBase");
    base = (api_base){get_api, get_base()->GetVersionString};
    memcpy(real, get_base()->GetApi(24), sizeof real);
    memcpy(table, real, sizeof table);
    if (!mode || strcmp(mode, "ancient") == 0) {
        base.GetVersionString = ancient;
    } else if (strcmp(mode, "cuda") != 0) {
        table[SLOT_Run] = strcmp(mode, "crash") == 0 ? (any_call)crash : (any_call)hang;
    } else {
        table[SLOT_CreateCUDAProviderOptions] = (any_call)create_cuda;
        table[SLOT_CreateTensorRTProviderOptions] = (any_call)create_tensorrt;
        table[SLOT_UpdateCUDAProviderOptions] = (any_call)update;
        table[SLOT_UpdateTensorRTProviderOptions] = (any_call)update;
        table[SLOT_SessionOptionsAppendExecutionProvider_CUDA_V2] = (any_call)append;
        table[SLOT_SessionOptionsAppendExecutionProvider_TensorRT_V2] = (any_call)append;
        table[SLOT_ReleaseCUDAProviderOptions] = table[SLOT_ReleaseTensorRTProviderOptions] =
            release;
        table[SLOT_CreateMemoryInfo] = (any_call)memory;
    }
    return &base;
}

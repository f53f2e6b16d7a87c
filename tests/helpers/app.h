/* What the tests' applications share: ONNX Runtime's table by slot, and a session with an input. */
#ifndef APP_H
#define APP_H

#include "ort/abi.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void (*any_call)(void);
typedef struct {
    const any_call *(*GetApi)(uint32_t);
    const char *(*GetVersionString)(void);
} api_base;

#define DECLARE(slot, since, result, name, ...) \
    enum { SLOT_##name = (slot) };              \
    typedef result (*type_##name)(__VA_ARGS__);
OSC_ORT_CALLS(DECLARE)
OSC_ORT_NEWER_CALLS(DECLARE)

static const any_call *api;
static OrtEnv *env;

#define CALL(name, ...) ((type_##name)api[SLOT_##name])(__VA_ARGS__)
#define MUST(name, ...) must(CALL(name, __VA_ARGS__))

static inline void must(OrtStatus *status)
{
    if (status) {
        fprintf(stderr, "%s\n", CALL(GetErrorMessage, status));
        exit(99);
    }
}

static inline const api_base *open_runtime(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    const api_base *(*get_base)(void) = library ? dlsym(library, "OrtGetApiBase") : NULL;
    if (!get_base)
        exit(98);
    return get_base();
}

/* For a path in ASCII. It lasts until this thread's next call. */
static inline osc_ort_path ort_path(const char *path)
{
    static _Thread_local osc_system_char copy[4096];
    for (size_t i = 0; i <= strlen(path) && i + 1 < sizeof copy / sizeof *copy; i++)
        copy[i] = (osc_system_char)path[i];
    return copy;
}

static inline void log_line(void *context, unsigned severity, const char *category, const char *id,
                            const char *location, const char *message)
{
    fprintf(stderr, "%s\n", message);
}

static inline void create_env(void)
{
    MUST(CreateEnvWithCustomLogger, log_line, NULL, OSC_ORT_LOG_WARNING, "app", &env);
}

static inline OrtSessionOptions *with_threads(int threads)
{
    OrtSessionOptions *options;
    MUST(CreateSessionOptions, &options);
    MUST(SetIntraOpNumThreads, options, threads);
    return options;
}

/* The models take x: float[n], and the tests read a run's number back from n. */
static inline OrtValue *input_of(int64_t number)
{
    OrtAllocator *allocator;
    OrtValue *value;
    void *data;
    MUST(GetAllocatorWithDefaultOptions, &allocator);
    MUST(CreateTensorAsOrtValue, allocator, &number, 1, 1, &value);
    MUST(GetTensorMutableData, value, &data);
    memset(data, 0, (size_t)number * sizeof(float));
    return value;
}

static const char *const input_names[] = {"x"}, *const output_names[] = {"y"};

static inline void run(OrtSession *session, const OrtRunOptions *options, int64_t number)
{
    OrtValue *x = input_of(number), *y = NULL;
    MUST(Run, session, options, input_names, (const OrtValue *const *)&x, 1, output_names, 1, &y);
    CALL(ReleaseValue, x);
    CALL(ReleaseValue, y);
}

#endif

/* usage: bare_loop LIBRARY MODEL RUNS
 * The least that a C program can do around Run, on a model from x: float32[1] to y.
 * Prints the mean nanoseconds of a run, from one clock reading at each end of the whole loop. */
#include "ort/library.h"
#include "os/machine.h"

#include <stdio.h>
#include <stdlib.h>

#define CALL(name, ...) OSC_TRY(OSC_ORT(&ort, err, name, __VA_ARGS__))

static void ignore(void *context, unsigned severity, const char *category, const char *id,
                   const char *location, const char *message)
{
}

static osc_status measure(const char *library, const char *model, long runs, osc_error *err)
{
    osc_ort ort;
    OrtEnv *env;
    OrtSessionOptions *options;
    OrtSession *session;
    OrtRunOptions *run_options;
    OrtAllocator *allocator;
    OrtValue *input;
    const char *x = "x", *y = "y";
    OSC_TRY(osc_ort_load(library, &ort, err));
    CALL(CreateEnvWithCustomLogger, ignore, NULL, 4, "bare", &env);
    CALL(CreateSessionOptions, &options);
    CALL(SetIntraOpNumThreads, options, 1);
    CALL(CreateSession, env, model, options, &session);
    CALL(CreateRunOptions, &run_options);
    CALL(GetAllocatorWithDefaultOptions, &allocator);
    CALL(CreateTensorAsOrtValue, allocator, (int64_t[]){1}, 1, 1, &input);
    int64_t start_ns = osc_now_ns();
    for (long i = 0; i < runs; i++) {
        OrtValue *output = NULL;
        CALL(Run, session, run_options, &x, (const OrtValue *const *)&input, 1, &y, 1, &output);
        ort.ReleaseValue(output);
    }
    printf("%f\n", (double)(osc_now_ns() - start_ns) / (double)runs);
    return OSC_OK;
}

int main(int argc, char **argv)
{
    osc_error err = {"usage: bare_loop LIBRARY MODEL RUNS"};
    if (argc == 4 && measure(argv[1], argv[2], strtol(argv[3], NULL, 10), &err) == OSC_OK)
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return 1;
}

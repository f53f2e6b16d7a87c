/* usage: run_model RUNTIME OPERATORS MODEL [THREADS]
 * Runs a model with our operators, on a system where the tests have no Python. Each input of the
 * model has its value in an initializer. For each line that it reads, the program runs the model
 * and answers with a line. At the end, the current folder has the last outputs as output0, output1
 * and so on, and a profile whose name starts with "p_". */
#include "io/file.h"
#include "ort/library.h"

#include <stdio.h>
#include <stdlib.h>

#define CALL(name, ...) OSC_TRY(OSC_ORT(&ort, err, name, __VA_ARGS__))

enum { MOST_OUTPUTS = 256, MOST_AXES = 8, LOG_ERRORS = 3, FLOAT16 = 10 };

static osc_ort ort;

static void log_line(void *context, unsigned severity, const char *category, const char *id,
                     const char *location, const char *message)
{
    fprintf(stderr, "%s\n", message);
}

static osc_status load(char **paths, int threads, OrtSession **session, osc_error *err)
{
    /* One letter reads the same in UTF-8 and in Windows' UTF-16. */
    static const uint16_t prefix[] = {'p', 0};
    OrtEnv *env;
    OrtSessionOptions *options;
    void *handle;
    osc_str model;
    OSC_TRY(osc_ort_load(paths[0], &ort, err));
    CALL(CreateEnvWithCustomLogger, log_line, NULL, LOG_ERRORS, "run_model", &env);
    CALL(DisableTelemetryEvents, env);
    CALL(CreateSessionOptions, &options);
    CALL(SetIntraOpNumThreads, options, threads);
    CALL(EnableProfiling, options, (const void *)prefix);
    CALL(RegisterCustomOpsLibrary, options, paths[1], &handle);
    OSC_TRY(osc_file_map(paths[2], SIZE_MAX, &model, err));
    CALL(CreateSessionFromArray, env, model.at, model.len, options, session);
    return OSC_OK;
}

/* The outputs are float32 or float16. */
static osc_status save(OrtValue *value, size_t index, osc_error *err)
{
    OrtTensorTypeAndShapeInfo *shape;
    unsigned type;
    size_t rank;
    int64_t dims[MOST_AXES];
    void *data;
    CALL(GetTensorTypeAndShape, value, &shape);
    CALL(GetTensorElementType, shape, &type);
    CALL(GetDimensionsCount, shape, &rank);
    CALL(GetDimensions, shape, dims, MOST_AXES);
    CALL(GetTensorMutableData, value, &data);
    size_t bytes = type == FLOAT16 ? sizeof(uint16_t) : sizeof(float);
    for (size_t axis = 0; axis < OSC_MIN(rank, MOST_AXES); axis++)
        bytes *= (size_t)dims[axis];
    char name[32];
    snprintf(name, sizeof name, "output%d", (int)index);
    return osc_file_write(name, (osc_str){data, bytes}, err);
}

static osc_status serve(OrtSession *session, osc_error *err)
{
    OrtAllocator *allocator;
    char *names[MOST_OUTPUTS], *profile;
    OrtValue *outputs[MOST_OUTPUTS] = {0};
    size_t count;
    CALL(GetAllocatorWithDefaultOptions, &allocator);
    CALL(SessionGetOutputCount, session, &count);
    count = OSC_MIN(count, MOST_OUTPUTS);
    for (size_t i = 0; i < count; i++)
        CALL(SessionGetOutputName, session, i, allocator, &names[i]);
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        for (size_t i = 0; i < count; outputs[i++] = NULL)
            ort.ReleaseValue(outputs[i]);
        CALL(Run, session, NULL, NULL, NULL, 0, (osc_ort_names)names, count, outputs);
        puts("done");
    }
    for (size_t i = 0; i < count && outputs[i]; i++)
        OSC_TRY(save(outputs[i], i, err));
    CALL(SessionEndProfiling, session, allocator, &profile);
    return OSC_OK;
}

int main(int argc, char **argv)
{
    osc_error err = {"usage: run_model RUNTIME OPERATORS MODEL [THREADS]"};
    OrtSession *session;
    int threads = argc > 4 ? (int)strtol(argv[4], NULL, 10) : 1;
    if (argc >= 4 && load(argv + 1, threads, &session, &err) == OSC_OK &&
        serve(session, &err) == OSC_OK)
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return 1;
}

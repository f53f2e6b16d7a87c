/* Runs a model 200 times, profiles runs 101 to 140, and prints the report.
 *
 *     cc window.c $(pkg-config --cflags --libs ortscope libonnxruntime) -o window
 *     ./window model.onnx [TRACE.json]
 *
 * The model has one float input, which gets zeros. Free dimensions are 1. */
#include <onnxruntime_c_api.h>
#include <ortscope.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST = 101, LAST = 140, RUNS = 200, MAX_RANK = 8 };

static const OrtApi *ort;
static ortscope_error err;

static void fail(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static void check(ortscope_status status)
{
    if (status != ORTSCOPE_OK)
        fail(err.message);
}

static void check_ort(OrtStatus *status)
{
    if (status)
        fail(ort->GetErrorMessage(status));
}

/* On Windows, ONNX Runtime takes paths in wide characters. ortscope takes UTF-8 on every system, so
 * there this example needs a path in ASCII. */
static const ORTCHAR_T *ort_path(const char *path)
{
    static ORTCHAR_T copy[4096];
    if (strlen(path) >= sizeof copy / sizeof *copy)
        fail("the model's path is too long");
    for (size_t i = 0; i <= strlen(path); i++)
        copy[i] = (ORTCHAR_T)path[i];
    return copy;
}

static OrtValue *make_input(const OrtSession *session, OrtAllocator *allocator)
{
    OrtTypeInfo *type;
    const OrtTensorTypeAndShapeInfo *tensor;
    size_t rank = 0, bytes = sizeof(float);
    int64_t dims[MAX_RANK];
    check_ort(ort->SessionGetInputTypeInfo(session, 0, &type));
    check_ort(ort->CastTypeInfoToTensorInfo(type, &tensor));
    if (!tensor || ort->GetDimensionsCount(tensor, &rank) || rank > MAX_RANK)
        fail("the model's input must be a tensor of at most 8 dimensions");
    check_ort(ort->GetDimensions(tensor, dims, rank));
    ort->ReleaseTypeInfo(type);
    for (size_t i = 0; i < rank; i++) {
        dims[i] = dims[i] < 0 ? 1 : dims[i];
        bytes *= (size_t)dims[i];
    }

    OrtValue *input;
    void *data;
    check_ort(ort->CreateTensorAsOrtValue(allocator, dims, rank,
                                          ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
    check_ort(ort->GetTensorMutableData(input, &data));
    memset(data, 0, bytes);
    return input;
}

static ortscope_trace *serve(OrtSession *session, ortscope_model *model)
{
    OrtAllocator *allocator;
    char *input_name, *output_name;
    check_ort(ort->GetAllocatorWithDefaultOptions(&allocator));
    check_ort(ort->SessionGetInputName(session, 0, allocator, &input_name));
    check_ort(ort->SessionGetOutputName(session, 0, allocator, &output_name));
    OrtValue *input = make_input(session, allocator);

    ortscope_window *window = NULL;
    ortscope_trace *trace = NULL;
    for (int run = 1; run <= RUNS; run++) {
        if (run == FIRST)
            check(ortscope_window_start(model, &window, &err));
        OrtValue *output = NULL;
        check_ort(ort->Run(session, NULL, (const char *[]){input_name}, (const OrtValue *[]){input},
                           1, (const char *[]){output_name}, 1, &output));
        ort->ReleaseValue(output);
        if (run == LAST)
            check(ortscope_window_end(window, &trace, &err));
    }

    ort->ReleaseValue(input);
    allocator->Free(allocator, input_name);
    allocator->Free(allocator, output_name);
    return trace;
}

static void print_report(const ortscope_trace *trace, const char *model_path)
{
    ortscope_report_options options = {.size = sizeof options, .model = model_path};
    ortscope_report *report;
    char *text;
    check(ortscope_report_create(trace, &options, &report, &err));
    check(ortscope_report_render(report, "text", &text, &err));
    printf("%s\nThe window held %.0f runs.\n", text,
           ortscope_report_number(report, "trace", 0, "runs"));
    ortscope_text_free(text);
    ortscope_report_close(report);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        fail("usage: window MODEL [TRACE]");

    /* In place of OrtGetApiBase()->GetApi(ORT_API_VERSION). */
    check(ortscope_ort_wrap(OrtGetApiBase(), &ort, &err));

    OrtEnv *env;
    OrtSessionOptions *options;
    OrtSession *session;
    check_ort(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "window", &env));
    check_ort(ort->CreateSessionOptions(&options));
    check_ort(ort->CreateSession(env, ort_path(argv[1]), options, &session));

    ortscope_model *model;
    check(ortscope_model_create(&model, &err));
    check(ortscope_model_add_session(model, session, NULL, &err));
    ortscope_trace *trace = serve(session, model);
    print_report(trace, argv[1]);
    if (argc > 2)
        check(ortscope_trace_save(trace, argv[2], &err));

    ortscope_trace_close(trace);
    ortscope_model_close(model);
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(env);
    return 0;
}

/* An application that knows nothing of ortscope. It is linked against ONNX Runtime if LINKED is
 * defined, and loads it otherwise.
 * usage: plain_app LIBRARY MODEL RUNS [HOW]; run n has an input of n elements. */
#include "app.h"

#include <semaphore.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

const api_base *OrtGetApiBase(void);

static void on_done(void *done, OrtValue **outputs, size_t count, OrtStatus *status)
{
    must(status);
    sem_post(done);
}

static void run_async(OrtSession *session, int64_t number)
{
    OrtValue *x = input_of(number), *y = NULL;
    sem_t done;
    sem_init(&done, 0, 0);
    MUST(RunAsync, session, NULL, input_names, (const OrtValue *const *)&x, 1, output_names, 1, &y,
         on_done, &done);
    sem_wait(&done);
}

static void run_bound(OrtSession *session, int64_t number)
{
    OrtIoBinding *binding;
    OrtValue *x = input_of(number), *y = input_of(number);
    float *result;
    MUST(CreateIoBinding, session, &binding);
    MUST(BindInput, binding, "x", x);
    MUST(BindOutput, binding, "y", y);
    MUST(RunWithBinding, session, NULL, binding);
    MUST(GetTensorMutableData, y, (void **)&result);
    if (result[0] == 0)
        exit(97);
    CALL(ReleaseIoBinding, binding);
}

static void run_on_words(OrtSession *session)
{
    const char *words[] = {"caf\xc3\xa9", "", "tea"};
    OrtAllocator *allocator;
    OrtValue *x, *y = NULL;
    MUST(GetAllocatorWithDefaultOptions, &allocator);
    MUST(CreateTensorAsOrtValue, allocator, (int64_t[]){3}, 1, 8, &x);
    MUST(FillStringTensor, x, words, 3);
    MUST(Run, session, NULL, input_names, (const OrtValue *const *)&x, 1, output_names, 1, &y);
    CALL(ReleaseValue, x);
    CALL(ReleaseValue, y);
}

static OrtSession *create_session(const char *model, const char *how)
{
    static char bytes[1 << 16];
    OrtSessionOptions *options = with_threads(strcmp(how, "async") == 0 ? 2 : 1);
    OrtSession *session;
    if (strcmp(how, "own-profile") == 0)
        MUST(EnableProfiling, options, "mine");
    FILE *file = strcmp(how, "memory") == 0 ? fopen(model, "rb") : NULL;
    if (file) {
        MUST(CreateSessionFromArray, env, bytes, fread(bytes, 1, sizeof bytes, file), options,
             &session);
        memset(bytes, 0, sizeof bytes);
        fclose(file);
    } else {
        MUST(CreateSession, env, model, options, &session);
    }
    CALL(ReleaseSessionOptions, options);
    return session;
}

int main(int argc, char **argv)
{
    const char *how = argc > 4 ? argv[4] : "";
#ifdef LINKED
    api = OrtGetApiBase()->GetApi(13);
#else
    api = open_runtime(argv[1])->GetApi(13);
#endif
    create_env();
    OrtSession *session = create_session(argv[2], how);
    OrtRunOptions *options;
    MUST(CreateRunOptions, &options);
    for (int64_t number = 1; number <= strtol(argv[3], NULL, 10); number++) {
        char prefix[32];
        snprintf(prefix, sizeof prefix, "mine%d", (int)number);
        if (strcmp(how, "own-runs") == 0)
            MUST(RunOptionsEnableProfiling, options, prefix);
        if (strcmp(how, "async") == 0)
            run_async(session, number);
        else if (strcmp(how, "bound") == 0)
            run_bound(session, number);
        else if (strcmp(how, "words") == 0)
            run_on_words(session);
        else
            run(session, number % 2 && strcmp(how, "own-runs") != 0 ? NULL : options, number);
    }
    puts("done");
    fflush(stdout);
    if (strcmp(how, "exit") == 0)
        exit(7);
    if (strncmp(how, "signal", 6) == 0) {
        raise((int)strtol(how + 6, NULL, 10));
        sleep(60);
    }
    CALL(ReleaseSession, session);
    CALL(ReleaseEnv, env);
    return 0;
}

/* Uses the capturing half of the C API, and saves each window as NAME.json in the current folder.
 * usage: api_windows LIBRARY MODEL SCENARIO */
#include "app.h"

#include <ortscope.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static const char *model_path;
static ortscope_model *model;

static void check(ortscope_status status, const ortscope_error *err)
{
    if (status != ORTSCOPE_OK) {
        fprintf(stderr, "%s\n", err->message);
        exit(1);
    }
}

static OrtSession *add_session(ortscope_model *owner, const char *label)
{
    OrtSession *session;
    OrtSessionOptions *options = with_threads(1);
    ortscope_error err;
    MUST(CreateSession, env, ort_path(model_path), options, &session);
    CALL(ReleaseSessionOptions, options);
    check(ortscope_model_add_session(owner, session, label, &err), &err);
    return session;
}

static ortscope_window *start(ortscope_model *owner)
{
    ortscope_window *window;
    ortscope_error err;
    check(ortscope_window_start(owner, &window, &err), &err);
    return window;
}

static void end(ortscope_window *window, const char *name)
{
    char path[64];
    ortscope_trace *trace;
    ortscope_error err;
    snprintf(path, sizeof path, "%s.json", name);
    check(ortscope_window_end(window, &trace, &err), &err);
    check(ortscope_trace_save(trace, path, &err), &err);
    ortscope_trace_close(trace);
}

static void run_range(OrtSession *session, int first, int last)
{
    for (int number = first; number <= last; number++)
        run(session, NULL, number);
}

static void in_order(void)
{
    ortscope_model *other;
    ortscope_error err;
    check(ortscope_model_create(&other, &err), &err);
    OrtSession *encoder = add_session(model, "encoder"), *decoder = add_session(model, "decoder"),
               *stranger = add_session(other, NULL);
    run_range(encoder, 1, 100);
    ortscope_window *window = start(model);
    run_range(encoder, 101, 140);
    run_range(stranger, 1, 3);
    end(window, "forty");
    run_range(encoder, 141, 150);
    end(start(model), "empty");

    ortscope_window *outer = start(model), *theirs = start(other);
    run_range(encoder, 1, 2);
    ortscope_window *inner = start(model);
    run_range(decoder, 3, 4);
    run_range(stranger, 4, 5);
    end(outer, "outer");
    run_range(decoder, 5, 6);
    CALL(ReleaseSession, decoder);
    decoder = add_session(model, "late");
    ortscope_model_close(model);
    run_range(decoder, 7, 7);
    end(inner, "inner");
    end(theirs, "theirs");

    printf("%d ", ortscope_model_add_session(other, (OrtSession *)&err, NULL, &err));
    puts(err.message);
    check(ortscope_model_add_session(other, encoder, NULL, &err), &err);
    ortscope_model_close(other);
    CALL(ReleaseSession, encoder);
    CALL(ReleaseSession, decoder);
    CALL(ReleaseSession, stranger);
}

/* Each event takes a tick of one clock, and the test checks the traces against that order. */
static atomic_int ticks, numbers, open_loops;
static OrtSession *shared_session;
static OrtRunOptions *shared_options;

static void ticked_run(OrtSession *session, const OrtRunOptions *options)
{
    int number = ++numbers, began = ++ticks;
    run(session, options, number);
    printf("run %d %d %d\n", number, began, ++ticks);
    usleep(500);
}

static void *keep_running(void *options)
{
    while (open_loops)
        ticked_run(shared_session, options);
    return NULL;
}

static void *come_and_go(void *unused)
{
    while (open_loops) {
        OrtSession *session = add_session(model, "passing");
        ticked_run(session, NULL);
        ticked_run(session, shared_options);
        CALL(ReleaseSession, session);
    }
    return unused;
}

static void *open_windows(void *prefix)
{
    for (int i = 0; i < 8; i++) {
        char name[16];
        snprintf(name, sizeof name, "%s%d", (const char *)prefix, i);
        int starting = ++ticks;
        ortscope_window *window = start(model);
        int started = ++ticks;
        for (int wanted = numbers + 12; numbers < wanted;)
            usleep(200);
        int ending = ++ticks;
        end(window, name);
        printf("window %s %d %d %d %d\n", name, starting, started, ending, ++ticks);
    }
    open_loops--;
    return NULL;
}

static void at_once(void)
{
    shared_session = add_session(model, "shared");
    MUST(CreateRunOptions, &shared_options);
    open_loops = 2;
    struct {
        void *(*work)(void *);
        void *context;
        pthread_t thread;
    } threads[] = {{keep_running, NULL},
                   {keep_running, shared_options},
                   {keep_running, shared_options},
                   {come_and_go, NULL},
                   {open_windows, "a"},
                   {open_windows, "b"}};
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        pthread_create(&threads[i].thread, NULL, threads[i].work, threads[i].context);
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        pthread_join(threads[i].thread, NULL);
    ortscope_model_close(model);
    CALL(ReleaseRunOptions, shared_options);
    CALL(ReleaseSession, shared_session);
}

static void without_windows(void)
{
    OrtSession *session = add_session(model, NULL);
    run_range(session, 1, 30);
    ortscope_model_close(model);
    CALL(ReleaseSession, session);
}

int main(int argc, char **argv)
{
    ortscope_error err;
    const struct OrtApi *table;
    check(ortscope_ort_wrap((const struct OrtApiBase *)open_runtime(argv[1]), &table, &err), &err);
    api = (const any_call *)table;
    model_path = argv[2];
    create_env();
    check(ortscope_model_create(&model, &err), &err);
    if (strcmp(argv[3], "at-once") == 0)
        at_once();
    else if (strcmp(argv[3], "in-order") == 0)
        in_order();
    else
        without_windows();
    CALL(ReleaseEnv, env);
    return 0;
}

/* Creating and releasing native sessions, and their twins. */
#include "capture/native.h"

#include "capture/state.h"
#include "io/file.h"

#include <stdio.h>
#include <stdlib.h>

/* How a session was made. The bytes and the options are kept only where a twin may be needed. */
typedef struct recipe {
    struct recipe *next;
    osc_arena arena;
    OrtSession *session;
    osc_watched *watched;
    const OrtEnv *env;
    const char *path;
    osc_str bytes;
    OrtPrepackedWeightsContainer *weights;
    OrtSessionOptions *options;
} recipe;

static recipe *recipes;

static OrtStatus *create(const recipe *r, const OrtSessionOptions *options, OrtSession **out)
{
    if (r->weights && r->path)
        return osc_real.CreateSessionWithPrepackedWeightsContainer(r->env, r->path, options,
                                                                   r->weights, out);
    if (r->weights)
        return osc_real.CreateSessionFromArrayWithPrepackedWeightsContainer(
            r->env, r->bytes.at, r->bytes.len, options, r->weights, out);
    return r->path
               ? osc_real.CreateSession(r->env, r->path, options, out)
               : osc_real.CreateSessionFromArray(r->env, r->bytes.at, r->bytes.len, options, out);
}

static OrtSessionOptions *copy_options(const OrtSessionOptions *options)
{
    OrtSessionOptions *copy = NULL;
    osc_real_succeeds(options ? osc_real.CloneSessionOptions(options, &copy)
                              : osc_real.CreateSessionOptions(&copy));
    return copy;
}

static OrtSession *create_profiled(const recipe *r, const char *prefix, bool is_twin)
{
    OrtSession *session = NULL;
    OrtSessionOptions *options = r->options ? copy_options(r->options) : NULL;
    if (options && osc_real_succeeds(osc_real.EnableProfiling(options, prefix)) &&
        (!is_twin || osc_real_succeeds(osc_real.SetOptimizedModelFilePath(options, ""))))
        osc_real_succeeds(create(r, options, &session));
    osc_real.ReleaseSessionOptions(options);
    return session;
}

static void *make_twin(void *handle, const char *prefix)
{
    return create_profiled(handle, prefix, true);
}

static int64_t origin_ns(void *handle, void *twin)
{
    uint64_t ns = 0;
    osc_real_succeeds(
        osc_real.SessionGetProfilingStartTimeNs(twin ? twin : ((recipe *)handle)->session, &ns));
    return (int64_t)ns;
}

static void end_profiling(void *handle, void *twin, char *path, size_t size)
{
    OrtAllocator *allocator;
    char *name;
    if (osc_real_succeeds(osc_real.GetAllocatorWithDefaultOptions(&allocator)) &&
        osc_real_succeeds(osc_real.SessionEndProfiling(twin ? twin : ((recipe *)handle)->session,
                                                       allocator, &name))) {
        snprintf(path, size, "%s", name);
        osc_real_succeeds(osc_real.AllocatorFree(allocator, name));
    }
}

static void release_twin(void *twin)
{
    osc_real.ReleaseSession(twin);
}

static const osc_driver driver = {make_twin, origin_ns, end_profiling, release_twin};

static void discard(recipe *r)
{
    if (!r)
        return;
    osc_real.ReleaseSessionOptions(r->options);
    osc_arena_free(&r->arena);
    free(r);
}

static int runtime_flags(void)
{
    return osc_real.RunOptionsEnableProfiling ? OSC_DOOR_BY_RUN : 0;
}

static osc_watched *watch(recipe *r, osc_birth *birth, int flags)
{
    const char *label =
        r->bytes.len ? osc_arena_printf(&r->arena, "a model of %zu bytes", r->bytes.len) : NULL;
    osc_watched *watched = r->watched = ortscope_door_watch(
        birth, &driver, r->session ? r : NULL, flags, osc_real.version, r->path, label);
    if (!watched) {
        discard(r);
        return NULL;
    }
    osc_capture_lock();
    r->next = recipes;
    recipes = r;
    osc_capture_unlock();
    return watched;
}

/* A link keeps its name, and its place beside the external data. */
static const char *anchored(osc_arena *arena, const char *path)
{
    const char *folder = osc_real_path(arena, osc_folder_of(arena, path));
    return folder ? osc_arena_printf(arena, "%s/%s", folder[1] ? folder : "", osc_basename(path))
                  : NULL;
}

static OrtStatus *create_watched(recipe asked, const OrtSessionOptions *options, OrtSession **out)
{
    recipe *r = malloc(sizeof *r);
    if (!r)
        return create(&asked, options, out);
    *r = asked;
    int flags = runtime_flags() | osc_native_flags(options);
    osc_birth birth;
    ortscope_door_expect(&birth, flags);
    r->options = flags & OSC_DOOR_BY_RUN ? NULL : copy_options(options);
    r->session = birth.prefix ? create_profiled(r, birth.prefix, false) : NULL;
    OrtStatus *status = r->session ? NULL : create(r, options, &r->session);
    *out = r->session = status ? NULL : r->session;

    /* The application's strings and buffers are its own again when this returns. */
    r->path = r->path ? anchored(&r->arena, r->path) : NULL;
    r->bytes.at = r->session && r->options && r->bytes.len && !(flags & OSC_DOOR_NO_TWIN)
                      ? osc_arena_copy(&r->arena, r->bytes.at, r->bytes.len)
                      : NULL;
    watch(r, &birth, flags | (r->path || r->bytes.at ? 0 : OSC_DOOR_NO_TWIN));
    return status;
}

OrtStatus *osc_wrapped_CreateSession(const OrtEnv *env, const char *path,
                                     const OrtSessionOptions *options, OrtSession **out)
{
    return create_watched((recipe){.env = env, .path = path}, options, out);
}

OrtStatus *osc_wrapped_CreateSessionFromArray(const OrtEnv *env, const void *bytes, size_t size,
                                              const OrtSessionOptions *options, OrtSession **out)
{
    return create_watched((recipe){.env = env, .bytes = {bytes, size}}, options, out);
}

OrtStatus *osc_wrapped_CreateSessionWithPrepackedWeightsContainer(
    const OrtEnv *env, const char *path, const OrtSessionOptions *options,
    OrtPrepackedWeightsContainer *weights, OrtSession **out)
{
    return create_watched((recipe){.env = env, .path = path, .weights = weights}, options, out);
}

OrtStatus *osc_wrapped_CreateSessionFromArrayWithPrepackedWeightsContainer(
    const OrtEnv *env, const void *bytes, size_t size, const OrtSessionOptions *options,
    OrtPrepackedWeightsContainer *weights, OrtSession **out)
{
    return create_watched((recipe){.env = env, .bytes = {bytes, size}, .weights = weights}, options,
                          out);
}

static recipe *find(const void *session, bool to_remove)
{
    osc_capture_lock();
    recipe **link = &recipes;
    while (*link && (*link)->session != session)
        link = &(*link)->next;
    recipe *r = *link;
    if (r && to_remove)
        *link = r->next;
    osc_capture_unlock();
    return r;
}

osc_watched *osc_table_session(const void *session)
{
    const recipe *r = find(session, false);
    return r ? r->watched : NULL;
}

osc_watched *osc_native_session(OrtSession *session)
{
    static pthread_mutex_t adopting = PTHREAD_MUTEX_INITIALIZER;
    osc_watched *watched = osc_table_session(session);
    if (watched || !session || !osc_capture.recorded)
        return watched;
    pthread_mutex_lock(&adopting);
    recipe *r = (watched = osc_table_session(session)) ? NULL : calloc(1, sizeof *r);
    if (r) {
        r->session = session;
        watched = watch(r, NULL, runtime_flags() | OSC_DOOR_NO_TWIN);
    }
    pthread_mutex_unlock(&adopting);
    return watched;
}

OrtStatus *osc_wrapped_SessionEndProfiling(OrtSession *session, OrtAllocator *allocator, char **out)
{
    osc_watched *watched = osc_table_session(session);
    ortscope_door_ending(watched);
    OrtStatus *status = osc_real.SessionEndProfiling(session, allocator, out);
    if (!status)
        ortscope_door_ended(watched, *out);
    return status;
}

void osc_wrapped_ReleaseSession(OrtSession *session)
{
    recipe *r = find(session, true);
    ortscope_door_forget(r ? r->watched : NULL);
    osc_real.ReleaseSession(session);
    discard(r);
}

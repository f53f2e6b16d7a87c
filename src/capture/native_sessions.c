/* Creating and releasing native sessions, and their profiling sessions. */
#include "capture/native.h"

#include "capture/state.h"
#include "os/places.h"

#include <stdio.h>
#include <stdlib.h>

/* How a session was made. The bytes and the options are kept only where a profiling session may be
 * needed. */
typedef struct native_session {
    struct native_session *next;
    osc_arena arena;
    OrtSession *session;
    osc_watched_session *watched;
    const OrtEnv *env;
    osc_ort_path path;
    const char *model; /* the same file, by its absolute path in UTF-8 */
    osc_str bytes;
    OrtPrepackedWeightsContainer *weights;
    OrtSessionOptions *options;
} native_session;

static native_session *native_sessions;

static OrtStatus *create(const native_session *native, const OrtSessionOptions *options,
                         OrtSession **out)
{
    if (native->weights && native->path)
        return osc_real.CreateSessionWithPrepackedWeightsContainer(native->env, native->path,
                                                                   options, native->weights, out);
    if (native->weights)
        return osc_real.CreateSessionFromArrayWithPrepackedWeightsContainer(
            native->env, native->bytes.at, native->bytes.len, options, native->weights, out);
    return native->path ? osc_real.CreateSession(native->env, native->path, options, out)
                        : osc_real.CreateSessionFromArray(native->env, native->bytes.at,
                                                          native->bytes.len, options, out);
}

static OrtSessionOptions *copy_options(const OrtSessionOptions *options)
{
    OrtSessionOptions *copy = NULL;
    osc_real_succeeds(options ? osc_real.CloneSessionOptions(options, &copy)
                              : osc_real.CreateSessionOptions(&copy));
    return copy;
}

static OrtSession *create_profiled(const native_session *native, const char *prefix, bool is_second)
{
    OrtSession *session = NULL;
    OrtSessionOptions *options = native->options ? copy_options(native->options) : NULL;
    osc_arena arena = {0};
    osc_ort_path profile = osc_path_for_system(&arena, prefix);
    static const osc_system_char no_file[1];
    if (options && !arena.failed && osc_real_succeeds(osc_real.EnableProfiling(options, profile)) &&
        (!is_second || osc_real_succeeds(osc_real.SetOptimizedModelFilePath(options, no_file))))
        osc_real_succeeds(create(native, options, &session));
    osc_arena_free(&arena);
    osc_real.ReleaseSessionOptions(options);
    return session;
}

static void *create_profiling_session(void *handle, const char *prefix, bool has_custom_operators)
{
    (void)has_custom_operators; /* The copy of the options has their libraries. */
    return create_profiled(handle, prefix, true);
}

static int64_t origin_ns(void *handle, void *profiling_session)
{
    uint64_t ns = 0;
    osc_real_succeeds(osc_real.SessionGetProfilingStartTimeNs(
        profiling_session ? profiling_session : ((native_session *)handle)->session, &ns));
    return (int64_t)ns;
}

static void end_profiling(void *handle, void *profiling_session, char *path, size_t size)
{
    OrtAllocator *allocator;
    char *name;
    if (osc_real_succeeds(osc_real.GetAllocatorWithDefaultOptions(&allocator)) &&
        osc_real_succeeds(osc_real.SessionEndProfiling(
            profiling_session ? profiling_session : ((native_session *)handle)->session, allocator,
            &name))) {
        snprintf(path, size, "%s", name);
        osc_real_succeeds(osc_real.AllocatorFree(allocator, name));
    }
}

static void release_profiling_session(void *profiling_session)
{
    osc_real.ReleaseSession(profiling_session);
}

static const osc_hook_callbacks callbacks = {.create_profiling_session = create_profiling_session,
                                             .origin_ns = origin_ns,
                                             .end_profiling = end_profiling,
                                             .release_profiling_session =
                                                 release_profiling_session};

static void discard(native_session *native)
{
    if (!native)
        return;
    osc_real.ReleaseSessionOptions(native->options);
    osc_arena_free(&native->arena);
    free(native);
}

static int runtime_flags(void)
{
    return osc_real.RunOptionsEnableProfiling ? OSC_HOOK_BY_RUN : 0;
}

static osc_watched_session *watch(native_session *native, osc_session_creation *creation, int flags,
                                  osc_snapshot *snapshot)
{
    const char *label =
        native->bytes.len
            ? osc_arena_printf(&native->arena, OSC_SPOOL_FROM_BYTES "%zu bytes", native->bytes.len)
            : NULL;
    osc_watched_session *watched = native->watched =
        ortscope_hook_watch(creation, &callbacks, native->session ? native : NULL, flags,
                            osc_real.version, native->model, label, snapshot);
    if (!watched) {
        discard(native);
        return NULL;
    }
    osc_capture_lock();
    native->next = native_sessions;
    native_sessions = native;
    osc_capture_unlock();
    return watched;
}

/* Only the folder is resolved, so that a link keeps its name and its place beside the external
 * data. */
static const char *absolute_path(osc_arena *arena, const char *path)
{
    const char *folder = osc_real_path(arena, osc_folder_of(arena, path));
    return folder ? osc_path_join(arena, folder, osc_basename(path)) : NULL;
}

static OrtStatus *create_watched(native_session arguments, const OrtSessionOptions *options,
                                 OrtSession **out)
{
    native_session *native = malloc(sizeof *native);
    if (!native)
        return create(&arguments, options, out);
    *native = arguments;
    const char *given = native->path ? osc_path_from_system(&native->arena, native->path) : NULL;
    int flags = runtime_flags() | osc_native_flags(options);
    bool may_need_profiling_session = !(flags & (OSC_HOOK_BY_RUN | OSC_HOOK_NO_PROFILING_SESSION));
    osc_snapshot *snapshot =
        may_need_profiling_session
            ? ortscope_hook_snapshot(given, native->bytes.at, native->bytes.len)
            : NULL;
    flags |= snapshot ? 0 : OSC_HOOK_NO_PROFILING_SESSION;
    osc_session_creation creation;
    ortscope_hook_before_creation(&creation, flags);
    native->options = flags & OSC_HOOK_BY_RUN ? NULL : copy_options(options);
    native->session = creation.prefix ? create_profiled(native, creation.prefix, false) : NULL;
    OrtStatus *status = native->session ? NULL : create(native, options, &native->session);
    *out = native->session = status ? NULL : native->session;

    /* The application's strings and buffers are its own again when this returns. */
    native->model = given ? absolute_path(&native->arena, given) : NULL;
    native->path = native->model ? osc_path_for_system(&native->arena, native->model) : NULL;
    native->bytes.at = native->session && native->options && native->bytes.len &&
                               !(flags & OSC_HOOK_NO_PROFILING_SESSION)
                           ? osc_arena_copy(&native->arena, native->bytes.at, native->bytes.len)
                           : NULL;
    watch(native, &creation,
          flags | (native->path || native->bytes.at ? 0 : OSC_HOOK_NO_PROFILING_SESSION), snapshot);
    return status;
}

OrtStatus *osc_wrapped_CreateSession(const OrtEnv *env, osc_ort_path path,
                                     const OrtSessionOptions *options, OrtSession **out)
{
    return create_watched((native_session){.env = env, .path = path}, options, out);
}

OrtStatus *osc_wrapped_CreateSessionFromArray(const OrtEnv *env, const void *bytes, size_t size,
                                              const OrtSessionOptions *options, OrtSession **out)
{
    return create_watched((native_session){.env = env, .bytes = {bytes, size}}, options, out);
}

OrtStatus *osc_wrapped_CreateSessionWithPrepackedWeightsContainer(
    const OrtEnv *env, osc_ort_path path, const OrtSessionOptions *options,
    OrtPrepackedWeightsContainer *weights, OrtSession **out)
{
    return create_watched((native_session){.env = env, .path = path, .weights = weights}, options,
                          out);
}

OrtStatus *osc_wrapped_CreateSessionFromArrayWithPrepackedWeightsContainer(
    const OrtEnv *env, const void *bytes, size_t size, const OrtSessionOptions *options,
    OrtPrepackedWeightsContainer *weights, OrtSession **out)
{
    return create_watched((native_session){.env = env, .bytes = {bytes, size}, .weights = weights},
                          options, out);
}

static native_session *find(const void *session, bool to_remove)
{
    osc_capture_lock();
    native_session **link = &native_sessions;
    while (*link && (*link)->session != session)
        link = &(*link)->next;
    native_session *native = *link;
    if (native && to_remove)
        *link = native->next;
    osc_capture_unlock();
    return native;
}

osc_watched_session *osc_table_session(const void *session)
{
    const native_session *native = find(session, false);
    return native ? native->watched : NULL;
}

osc_watched_session *osc_native_session(OrtSession *session)
{
    static osc_mutex adopting;
    osc_watched_session *watched = osc_table_session(session);
    if (watched || !session || !osc_capture.recorded)
        return watched;
    osc_mutex_lock(&adopting);
    native_session *native =
        (watched = osc_table_session(session)) ? NULL : calloc(1, sizeof *native);
    if (native) {
        native->session = session;
        watched = watch(native, NULL, runtime_flags() | OSC_HOOK_NO_PROFILING_SESSION, NULL);
    }
    osc_mutex_unlock(&adopting);
    return watched;
}

OrtStatus *osc_wrapped_SessionEndProfiling(OrtSession *session, OrtAllocator *allocator, char **out)
{
    osc_watched_session *watched = osc_table_session(session);
    ortscope_hook_before_end_profiling(watched);
    OrtStatus *status = osc_real.SessionEndProfiling(session, allocator, out);
    if (!status)
        ortscope_hook_after_end_profiling(watched, *out);
    return status;
}

void osc_wrapped_ReleaseSession(OrtSession *session)
{
    native_session *native = find(session, true);
    ortscope_hook_forget(native ? native->watched : NULL);
    osc_real.ReleaseSession(session);
    discard(native);
}

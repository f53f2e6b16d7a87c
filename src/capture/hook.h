/* The interface between the capture and its hooks. A hook (the wrapped table of ORT's C calls, or
 * our Python module) reports an application's sessions, and the start and end of each run. The
 * capture decides which runs are in a window, and writes them to a spool (see trace/spool.h).
 *
 * From ORT 1.25 each run is profiled into a file of its own. Before that, only a whole session can
 * be profiled. If the window is open when a session is created, that session itself is profiled.
 * Otherwise the window's runs are sent to a profiling session: a second session of the same model,
 * made for the window. Where that might give other results, the application's session is profiled
 * from its creation if that is still possible, and else not at all.
 *
 * python/ortscope/_hook.py calls the exported functions. They are no part of the public API.
 * All are safe from any thread, and no callback is made under a lock. */
#ifndef OSC_CAPTURE_HOOK_H
#define OSC_CAPTURE_HOOK_H

#include "base/arena.h"
#include "capture/npz.h"
#include "capture/snapshot.h"
#include "os/thread.h"

#include <ortscope.h>

typedef struct osc_watched_session osc_watched_session;
typedef struct osc_session_profile osc_session_profile;

/* `session` is the handle given to `ortscope_hook_watch`, and a NULL `profiling_session` means that
 * session itself. */
typedef struct {
    void *(*create_profiling_session)(void *session, const char *prefix,
                                      bool has_custom_operators); /* NULL on failure */
    int64_t (*origin_ns)(void *session,
                         void *profiling_session); /* of its profile; 0 if it has none */
    void (*end_profiling)(void *session, void *profiling_session, char *path, size_t size);
    void (*release_profiling_session)(void *profiling_session);
} osc_hook_callbacks;

enum {
    OSC_HOOK_BY_RUN = 1,               /* the runtime can profile single runs */
    OSC_HOOK_CALLS = 2,                /* each "run" is a call of onnxruntime-genai */
    OSC_HOOK_NO_PROFILING_SESSION = 4, /* a second session might give other results */
    OSC_HOOK_PROFILED = 8,             /* the application turned its profiler on */
};

/* A session that is being created. */
typedef struct {
    const char *prefix; /* if set, the hook turns the session's profiler on with it */
    uint64_t profile;
    osc_thread_search pool_search;
    int64_t start_ns;
} osc_session_creation;

/* A run in flight. All zeros is one that has not started. */
typedef struct osc_watched_run {
    const char *prefix;      /* if set, the hook turns the run's profiler on with it */
    void *profiling_session; /* if set, the hook runs this in place of the session */

    struct osc_watched_run *next;
    osc_watched_session *session;
    osc_session_profile *profile;
    const void *options;
    char *file_prefix, *own_prefix, *request_path;
    uint64_t number, ordinal, changes;
    int64_t start_ns, other_pools_ns;
    int64_t entry_ns; /* when the program called, which may be long before the run started */
    int32_t thread;
    bool admitted, changes_options, waited_for_options, slowed, cold, has_failed;
} osc_watched_run;

/* The size of the larger of those two structs, for Python to allocate. */
ORTSCOPE_API size_t ortscope_hook_size(void);

/* Called on the creating thread, before the session is created. */
ORTSCOPE_API void ortscope_hook_before_creation(osc_session_creation *creation, int flags);

/* Called on the same thread afterwards, with a NULL `session` if it failed; `creation` is NULL for
 * a session that is already there. `model` and `label` are optional. It takes over `snapshot`,
 * without which no profiling session is made. Returns NULL when memory runs out. */
ORTSCOPE_API osc_watched_session *ortscope_hook_watch(osc_session_creation *creation,
                                                      const osc_hook_callbacks *callbacks,
                                                      void *session, int flags, const char *runtime,
                                                      const char *model, const char *label,
                                                      osc_snapshot *snapshot);

/* Renames it, unless `label` is NULL. Accepts a NULL session, as do the following. */
ORTSCOPE_API void ortscope_hook_label(osc_watched_session *session, const char *label);

/* Called before the session is released. */
ORTSCOPE_API void ortscope_hook_forget(osc_watched_session *session);

/* Called before the application ends the session's profiling, and then with the file's path. */
ORTSCOPE_API void ortscope_hook_before_end_profiling(osc_watched_session *session);
ORTSCOPE_API void ortscope_hook_after_end_profiling(osc_watched_session *session, const char *path);

/* `options` identifies the run's options, or is NULL. ORT cannot copy them, so a profiled run
 * changes them for its duration, and other runs with them wait. `own_prefix` is set if they already
 * ask for a profile.
 */
ORTSCOPE_API void ortscope_hook_before_run(osc_watched_run *run, osc_watched_session *session,
                                           const void *options, const char *own_prefix,
                                           bool asynchronous);

/* If the first says so after `ortscope_hook_before_run`, the hook hands the run's inputs to the
 * second: all of them, or none if it cannot read some. The run's time starts when that returns. */
ORTSCOPE_API bool ortscope_hook_wants_request(const osc_watched_run *run);
ORTSCOPE_API void ortscope_hook_save_request(osc_watched_run *run, const osc_npz_array *inputs,
                                             size_t count);

/* Called before the next, so that no request is kept which the model rejects. */
ORTSCOPE_API void ortscope_hook_run_failed(osc_watched_run *run);

/* Called once the run is over, and its options are as they were. */
ORTSCOPE_API void ortscope_hook_after_run(osc_watched_run *run);

/* Writes out every session profile. Called at exit, while the callbacks still work. */
ORTSCOPE_API void ortscope_hook_close(void);

/* A window over these sessions. */
ORTSCOPE_API ortscope_status ortscope_hook_start_window(osc_watched_session *const *sessions,
                                                        size_t count, ortscope_window **out,
                                                        ortscope_error *err);

/* Ends it, and writes its trace to `path` unless that is NULL. */
ORTSCOPE_API ortscope_status ortscope_hook_end_window(ortscope_window *window, const char *path,
                                                      ortscope_error *err);

/* Joins the spool of `record`. Without this call, only windows started in this process count. */
void osc_capture_attach(const char *folder);

/* A sentence for the report of `record`. */
void osc_capture_note(const char *format, ...) OSC_PRINTF(1);

#endif

/* What every way into a running application shares. A door (ORT's C table, or Python) tells of its
 * sessions and brackets their runs; this side decides which runs are in a window, and spools them.
 *
 * From ORT 1.25 each run is profiled into a file of its own. Before that, only a whole session can
 * be: its recorder is then the session itself if the window is open when it is created, and
 * otherwise a twin, made for the window, to which the window's runs are sent.
 *
 * python/ortscope/_door.py calls the exported functions. They are no part of the public API.
 * All are safe from any thread, and no driver call is made under a lock. */
#ifndef OSC_CAPTURE_DOOR_H
#define OSC_CAPTURE_DOOR_H

#include "base/arena.h"

#include <ortscope.h>

typedef struct osc_watched osc_watched;
typedef struct osc_recorder osc_recorder;

/* `session` is the handle given to `ortscope_door_watch`, and `twin` is NULL to mean it. */
typedef struct {
    void *(*make_twin)(void *session, const char *prefix); /* NULL on failure */
    int64_t (*origin_ns)(void *session, void *twin);       /* of its profile; 0 if it has none */
    void (*end_profiling)(void *session, void *twin, char *path, size_t size);
    void (*release_twin)(void *twin);
} osc_driver;

enum {
    OSC_DOOR_BY_RUN = 1,   /* the runtime can profile single runs */
    OSC_DOOR_CALLS = 2,    /* each "run" is a call of onnxruntime-genai */
    OSC_DOOR_NO_TWIN = 4,  /* it was made from memory that may be gone later */
    OSC_DOOR_PROFILED = 8, /* the application turned its profiler on */
};

/* A session that is being created. */
typedef struct {
    const char *prefix; /* if set, the door turns the session's profiler on with it */
    uint64_t recorder;
    char own_name[16], pool_name[16];
} osc_birth;

/* A run in flight. All zeros is one that has not entered. */
typedef struct osc_ticket {
    const char *prefix; /* if set, the door turns the run's profiler on with it */
    void *twin;         /* if set, the door runs this in place of the session */

    struct osc_ticket *next;
    osc_watched *session;
    osc_recorder *recorder;
    const void *options;
    char *file_prefix, *own_prefix;
    uint64_t number, ordinal, changes;
    int64_t start_ns, rival_ns;
    int32_t thread;
    bool admitted, borrows, took_turn, slowed, cold;
} osc_ticket;

/* The room that either struct needs. */
ORTSCOPE_API size_t ortscope_door_size(void);

/* Called on the creating thread, before the session is created. */
ORTSCOPE_API void ortscope_door_expect(osc_birth *birth, int flags);

/* Called on the same thread afterwards, with a NULL `session` if it failed; `birth` is NULL for a
 * session that is already there. `model` and `label` are optional. NULL when memory runs out. */
ORTSCOPE_API osc_watched *ortscope_door_watch(osc_birth *birth, const osc_driver *driver,
                                              void *session, int flags, const char *runtime,
                                              const char *model, const char *label);

/* Renames it, unless `label` is NULL. Accepts a NULL session, as do the following. */
ORTSCOPE_API void ortscope_door_label(osc_watched *session, const char *label);

/* Called before the session is released. */
ORTSCOPE_API void ortscope_door_forget(osc_watched *session);

/* Called before the application ends the session's profiling, and then with the file's path. */
ORTSCOPE_API void ortscope_door_ending(osc_watched *session);
ORTSCOPE_API void ortscope_door_ended(osc_watched *session, const char *path);

/* `options` identifies the run's options, or is NULL. ORT cannot copy them, so a profiled run
 * borrows them and others wait their turn. `own_prefix` is set if they already ask for a profile.
 */
ORTSCOPE_API void ortscope_door_enter(osc_ticket *ticket, osc_watched *session, const void *options,
                                      const char *own_prefix, bool asynchronous);

/* Called once the run is over, and its options are as they were. */
ORTSCOPE_API void ortscope_door_leave(osc_ticket *ticket);

/* Writes out every recorder. Called at exit, while the drivers still work. */
ORTSCOPE_API void ortscope_door_close(void);

/* A window over these sessions. */
ORTSCOPE_API ortscope_status ortscope_door_start(osc_watched *const *sessions, size_t count,
                                                 ortscope_window **out, ortscope_error *err);

/* Ends it, and writes its trace to `path` unless that is NULL. */
ORTSCOPE_API ortscope_status ortscope_door_end(ortscope_window *window, const char *path,
                                               ortscope_error *err);

/* Joins the spool of `record`. Without this call, only windows started in this process count. */
void osc_capture_attach(const char *folder);

/* A sentence for the report of `record`. */
void osc_capture_note(const char *format, ...) OSC_PRINTF(1);

#endif

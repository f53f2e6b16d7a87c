/* The state of the capture in one process. ORT's table gives its callers no context, so this is
 * global. One lock guards all of it, and every change that someone may wait for is broadcast. */
#ifndef OSC_CAPTURE_STATE_H
#define OSC_CAPTURE_STATE_H

#include "capture/door.h"
#include "trace/spool.h"

#include <pthread.h>
#include <sys/stat.h>

enum { OSC_RECENT_RUNS = 64 };

/* A session whose own profiler is on. */
struct osc_recorder {
    void *twin;
    uint64_t serial;
    int64_t origin_ns;
    size_t users;    /* runs in flight on it */
    bool own, used;  /* the application started it; it holds a run of a window */
    bool calls_back; /* it was run asynchronously, so its pool runs the application's code */
};

struct osc_watched {
    osc_watched *next;
    osc_arena arena;
    const osc_driver *driver;
    void *handle;
    int flags;
    const char *runtime, *model, *label;
    struct stat model_file; /* as it was when the session was first seen */
    uint64_t serial, model_number, runs;
    osc_recorder *recorder;
    void *_Atomic spent_twin; /* see `osc_recorder_retire` */
    size_t in_flight;
    size_t busy; /* driver calls on it that are under way */
    bool making_twin, seen_from_birth;
    osc_ints pool; /* thread ids */
    int64_t recent_ns[OSC_RECENT_RUNS];
    size_t unprofiled_runs;
};

struct ortscope_window {
    ortscope_window *next;
    osc_arena arena;
    uint64_t model_number;
    osc_ints sessions, numbers; /* serials; the runs that it holds */
    int process;
    bool ending;
};

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    osc_watched *sessions;
    osc_ticket *tickets;
    ortscope_window *windows;
    osc_gate *gate; /* `record`'s, or a private one that admits nothing */
    char *folder;   /* the spool, or NULL */
    bool recorded, closed;
    size_t writing;   /* recorders that have left their sessions, and are not in the spool yet */
    uint64_t changes; /* counts what spoils a reading of the idle pools */
    int64_t cores;
} osc_capture_state;

extern osc_capture_state osc_capture;

void osc_capture_lock(void);
void osc_capture_unlock(void);
void osc_capture_wait(void);

/* Everything below is called with the lock held. */

/* Whether the next run would be in the window of `record`. */
bool osc_capture_is_open(void);

/* Adds a run to the windows that cover its session, and says whether any does. */
bool osc_windows_admit(const osc_watched *session, uint64_t number);

/* A path in the spool for the caller to free, or NULL. */
char *osc_spool_prefix(bool of_recorder, uint64_t number);
void osc_spool_write(osc_spool_entry *entry);

/* Copies a profile of the application's own into the spool. */
void osc_spool_copy(const char *path, const char *prefix);

/* The session's recorder, for which a twin is made if need be. NULL if none can be. It and the
 * next let go of the lock meanwhile. */
osc_recorder *osc_recorder_need(osc_watched *session);

/* Takes the session's recorder away, waits for its runs, and puts its file in the spool.
 * Releasing a twin joins its pool. If that calls back, it may be this thread or wait for it, so
 * such a twin is kept until the next one is spent or the session goes. */
void osc_recorder_retire(osc_watched *session);

/* Retires each recorder of ours that holds runs, or at the process's end every one that does.
 * Before that end it waits for no asynchronous run, which may be queued behind the caller. */
void osc_recorders_retire(bool at_end);

/* Under `record`, sees that recorders are retired when the window closes or the process dies. */
void osc_guard_start(void);
void osc_guard_stop(void);
void osc_guard_forked(void);

/* If the signal would end the process, has the recorders written first. Called with no lock. */
void osc_guard_before_raise(int number);

/* A new thread inherits the name of its creator, which is how a session's pool is told from other
 * threads. Between these two calls the calling thread has a name of its own. No lock is needed. */
void osc_pool_mark(osc_birth *birth);
void osc_pool_collect(const osc_birth *birth, osc_arena *arena, osc_ints *pool);

/* The CPU time so far of every other session's pool, or -1 if one of them is running. */
int64_t osc_pools_rival_ns(const osc_watched *session);

#endif

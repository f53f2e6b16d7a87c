/* The state of the capture in one process. ORT's table gives its callers no context, so this is
 * global. One lock guards all of it, and every change that someone may wait for is broadcast. */
#ifndef OSC_CAPTURE_STATE_H
#define OSC_CAPTURE_STATE_H

#include "capture/hook.h"
#include "os/lock.h"
#include "trace/spool.h"

enum { OSC_RECENT_RUNS = 64 };

/* The profile of a session whose own profiler is on. */
struct osc_session_profile {
    void *profiling_session; /* NULL if the application's session itself is profiled */
    uint64_t serial;
    int64_t origin_ns;
    size_t users;    /* runs in flight on it */
    bool own;        /* the application started it */
    bool used;       /* it holds a run of a window */
    bool calls_back; /* it was run asynchronously, so its pool runs the application's code */
};

struct osc_watched_session {
    osc_watched_session *next;
    osc_arena arena;
    const osc_hook_callbacks *callbacks;
    void *handle;
    int flags;
    const char *runtime, *model, *label;
    const char *requests_folder; /* once one of its requests has been saved */
    osc_snapshot *snapshot;      /* NULL if the model cannot be loaded a second time */
    uint64_t serial, model_number, runs;
    osc_session_profile *profile;
    void *_Atomic finished_profiling_session; /* see `osc_session_profile_finish` */
    size_t in_flight;
    size_t busy; /* callbacks on it that are under way */
    bool creating_profiling_session, seen_from_creation;
    osc_ints pool; /* thread ids */
    int64_t recent_ns[OSC_RECENT_RUNS];
    size_t unprofiled_runs;
};

struct ortscope_window {
    ortscope_window *next;
    osc_arena arena;
    uint64_t model_number;
    osc_ints sessions; /* by their serials */
    osc_ints numbers;  /* of the runs that it holds */
    int process;
    bool ending;
};

/* Signal handlers use this too, so the lock does not guard it. */
typedef struct {
    osc_thread thread;
    atomic_bool running, stopping, written;
    atomic_int fatal_signal;
    atomic_uint rounds; /* of its loop */
} osc_watchdog_state;

typedef struct {
    osc_mutex lock;
    osc_condition changed;
    osc_watched_session *sessions;
    osc_watched_run *runs_in_flight;
    ortscope_window *windows;
    osc_shared_window *shared_window; /* that of `record`, or a private one that never opens */
    char *folder;                     /* the spool, or NULL */
    bool recorded, closed, python_is_hooked;
    size_t writing;   /* profiles that have left their sessions, and are not in the spool yet */
    uint64_t changes; /* counts the events that invalidate a reading of other pools' CPU time */
    int64_t cores;
    osc_watchdog_state watchdog;
} osc_capture_state;

extern osc_capture_state osc_capture;

void osc_capture_lock(void);
void osc_capture_unlock(void);
void osc_capture_wait(void);

/* Leaves what was done since `ortscope_hook_before_run` out of the run's times. */
void osc_run_restart_clocks(osc_watched_run *run);

/* Everything below is called with the lock held. */

/* Whether the next run would be in the window of `record`. */
bool osc_capture_is_open(void);

/* Adds a run to the windows that cover its session, and says whether any does. */
bool osc_windows_admit(const osc_watched_session *session, uint64_t number);

/* A path in the spool for the caller to free, or NULL. */
char *osc_spool_prefix(bool of_whole_session, uint64_t number);
void osc_spool_write(osc_spool_entry *entry);

/* Notes a load or a pause, so that it is not taken for the program's own time. */
void osc_spool_write_span(osc_spooled what, int64_t from_ns, int64_t until_ns);

/* Copies a profile of the application's own into the spool. */
void osc_spool_copy(const char *path, const char *prefix);

/* Returns the session's profile, and creates a profiling session for it if need be. Returns NULL if
 * none can be created. This function and the next two release the lock meanwhile. */
osc_session_profile *osc_session_profile_ensure(osc_watched_session *session);

/* Takes the profile away from the session, waits for its runs, and puts its file in the spool.
 * Releasing a profiling session joins its pool. A pool that calls the application back may be this
 * very thread, or wait for it, so such a session is kept until the next one is finished or the
 * watched session is released. */
void osc_session_profile_finish(osc_watched_session *session);

/* Finishes each profile that we started and that holds runs. When the process ends, it finishes the
 * application's own too. Until then it waits for no asynchronous run, which may be queued behind
 * the caller. */
void osc_session_profiles_finish(bool at_end);

/* Under `record`, starts the thread that finishes profiles when the window closes or the process
 * dies. */
void osc_watchdog_start(void);

/* If the signal would end the process, has the profiles written first. Called with no lock. */
void osc_watchdog_before_raise(int number);

#endif

/* A spool is the folder in which a running application leaves what it captures: ORT's own profile
 * files, and a journal with an entry for each run. Both are written as each run ends, so they
 * outlive a crash. Under `record` it also holds the state of the window, which every process
 * maps. */
#ifndef OSC_TRACE_SPOOL_H
#define OSC_TRACE_SPOOL_H

#include "io/wire/codec.h"
#include "os/file.h"

#include <stdatomic.h>

#define OSC_SPOOL_VARIABLE "ORTSCOPE_SPOOL"
/* Where the capture library cannot be preloaded, this tells the C API its path. */
#define OSC_CAPTURE_LIBRARY_VARIABLE "ORTSCOPE_CAPTURE_LIBRARY"
#define OSC_SPOOL_WINDOW "window"
#define OSC_SPOOL_JOURNAL "journal"

/* The prefixes of profile files, to which ORT adds "_<date>.json". */
#define OSC_SPOOL_RUN_PREFIX "%s/r%llu"     /* folder, run number */
#define OSC_SPOOL_SESSION_PREFIX "%s/s%llu" /* folder, session profile */

/* A file that holds the path of the model whose requests are saved in a subfolder of this name. */
#define OSC_SPOOL_MODEL_OF "%s/model-of-%s" /* folder, name */

/* How the hooks begin the label of a model that has no file, before its size. */
#define OSC_SPOOL_FROM_BYTES "a model of "

#define OSC_SPOOL_MAGIC UINT32_C(0x4f534331)

/* Where the inputs of the window's runs are saved, and what went wrong with that. */
typedef struct {
    char folder[OSC_PATH_BYTES]; /* empty if they are not */
    uint64_t most_bytes;
    atomic_ullong bytes;
    atomic_bool is_full;
    atomic_ullong unreadable, unwritten; /* runs */
    atomic_int problem;                  /* the errno value of the latest that was not written */
} osc_shared_requests;

/* Numbers the runs of all processes, and says which are in the window. */
typedef struct {
    uint64_t first, last; /* run numbers, from 1 */
    uint64_t most_runs;
    int64_t from_ns, until_ns; /* on the monotonic clock */
    atomic_bool open;
    atomic_ullong runs, admitted, serials, processes, sessions;
    osc_shared_requests requests;
} osc_shared_window;

/* Returns whether this run falls inside the window. */
bool osc_shared_window_admits(const osc_shared_window *shared_window, uint64_t run, int64_t now_ns);

/* Where the events of a run are. */
typedef enum {
    OSC_SPOOLED_NOTE,       /* no run: the entry's `label` is a sentence for the report */
    OSC_SPOOLED_BY_RUN,     /* in a file of its own */
    OSC_SPOOLED_BY_CALL,    /* a call of onnxruntime-genai, which makes any number of runs */
    OSC_SPOOLED_BY_SESSION, /* among others, in a session's profile that we started */
    OSC_SPOOLED_OWN,        /* the same, in one that the application started */
    OSC_SPOOLED_NOWHERE,    /* the session could not be profiled */
    OSC_SPOOLED_LOAD,       /* no run: the time in which a session was created */
    OSC_SPOOLED_PAUSE,      /* no run: the time in which the capture held the program up */
} osc_spooled;

typedef struct {
    struct {
        osc_spooled where;
        int32_t process, thread; /* `thread` is 0 for an asynchronous run */
        bool waited_for_options; /* it waited for another run with the same options */
        bool cold;               /* the first run of its session, or of a profiling session */
        bool has_failed;         /* the call returned an error */
        uint64_t number, session;
        uint64_t profile;            /* of a whole session; 0 if the run has a file of its own */
        uint64_t ordinal;            /* among its session's runs; 0 if earlier ones were not seen */
        int64_t start_ns, origin_ns; /* of the call and its profile, by the profiler's clock */
        int64_t wall_ns;
        int64_t other_pools_ns; /* the CPU time of idle sessions' pools meanwhile, or -1 */
        int64_t unprofiled_ns, unprofiled_runs; /* the median of the session's latest such runs */
        int64_t cores;
    } is;
    const char *label, *model, *runtime; /* each may be NULL */
} osc_spool_entry;

/* Includes a signature, so that a journal of another release is not misread. */
void osc_code_spool_entry(osc_codec *codec, osc_spool_entry *entry);

#endif

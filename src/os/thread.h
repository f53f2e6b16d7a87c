/* Threads of this process. */
#ifndef OSC_OS_THREAD_H
#define OSC_OS_THREAD_H

#include "base/arena.h"

typedef struct {
    uint64_t opaque;
} osc_thread;

typedef void *osc_thread_main(void *context);

/* Both return whether it started. A background thread is never given the process's signals. */
bool osc_thread_start(osc_thread *thread, osc_thread_main *run, void *context);
bool osc_thread_start_background(osc_thread *thread, osc_thread_main *run, void *context);
void osc_thread_join(osc_thread thread);

/* The system's number for the calling thread, which ONNX Runtime also writes into profiles. */
int32_t osc_thread_id(void);

/* The CPU time that a thread of this process has used, or 0 once it has ended. */
int64_t osc_thread_cpu_ns(int32_t thread_id);

/* Finds the threads that a library creates on our thread between the two calls below. */
typedef struct {
    char usual_name[16], marker[16]; /* where a thread inherits the name of its creator */
    osc_arena arena;
    osc_ints earlier_ids; /* elsewhere */
} osc_thread_search;

void osc_thread_search_begin(osc_thread_search *search);
void osc_thread_search_end(osc_thread_search *search, osc_arena *arena, osc_ints *thread_ids);

/* Has these called around every later fork of this process. Only the first call counts. */
typedef struct {
    void (*before)(void), (*in_parent)(void), (*in_child)(void);
} osc_fork_handlers;

void osc_fork_handlers_install(const osc_fork_handlers *handlers);

#endif

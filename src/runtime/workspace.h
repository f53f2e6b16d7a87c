/* What every worker and tool of one command shares: a temporary folder, a timeout and a task. */
#ifndef OSC_RUNTIME_WORKSPACE_H
#define OSC_RUNTIME_WORKSPACE_H

#include "base/task.h"
#include "base/text.h"

/* Set the members before `arena`, and leave the rest zero. */
typedef struct {
    const char *program; /* ortscope itself, which also is the worker */
    int64_t timeout_ns;  /* for one step of a worker: a load, or one run */
    const osc_task *task;
    osc_texts outputs;  /* the report and the trace that will be written, so no input may be one */
    size_t max_events;  /* that a trace may hold; 0 for the usual limit */
    bool only_installs; /* what is fetched may be for another machine, as in a container's build */
    osc_arena arena;
    const char *folder;
    unsigned files;
    unsigned engine_cache_users; /* workers that were given the command's cache for TensorRT */
    bool reused_engines;         /* a session was created on that cache after another one */
} osc_workspace;

/* A fresh path in the temporary folder, which is created on first use. */
osc_status osc_workspace_path(osc_workspace *workspace, const char *suffix, const char **out,
                              osc_error *err);

/* A file that is installed with the program, such as a library of ours. */
osc_status osc_workspace_private_file(osc_workspace *workspace, const char *name, const char **out,
                                      osc_error *err);

/* What a tool prints, or NULL if it is missing, fails or runs out of time. */
const char *osc_workspace_ask(osc_workspace *workspace, const char *const *argv,
                              int64_t timeout_ns);

/* The last lines of a tool's output as one line, for a message. Empty if there are none. */
const char *osc_workspace_last_words(osc_workspace *workspace, const char *log_path);

/* Removes the folder, and frees all that was allocated in the workspace. */
void osc_workspace_close(osc_workspace *workspace);

#endif

/* What every worker and tool of one command shares: a temporary folder, a timeout and a task. */
#ifndef OSC_RUNNER_LAB_H
#define OSC_RUNNER_LAB_H

#include "base/task.h"
#include "base/text.h"

/* Set the first three members, and leave the rest zero. */
typedef struct {
    const char *program; /* ortscope itself, which also is the worker */
    int64_t timeout_ns;  /* for one step of a worker: a load, or one run */
    const osc_task *task;
    osc_arena arena;
    const char *folder;
    unsigned files;
} osc_lab;

/* A fresh path in the temporary folder, which is created on first use. */
osc_status osc_lab_path(osc_lab *lab, const char *suffix, const char **out, osc_error *err);

/* A file that is installed with the program, such as a library of ours. */
osc_status osc_lab_private_file(osc_lab *lab, const char *name, const char **out, osc_error *err);

/* What a tool prints, or NULL if it is missing, fails or runs out of time. */
const char *osc_lab_ask(osc_lab *lab, const char *const *argv, int64_t timeout_ns);

/* The last lines of a tool's output as one line, for a message. Empty if there are none. */
const char *osc_lab_last_words(osc_lab *lab, const char *log_path);

/* Removes the folder, and frees all that was allocated in the lab. */
void osc_lab_close(osc_lab *lab);

#endif

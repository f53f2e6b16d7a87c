/* How long work reports its progress and learns that it should stop. */
#ifndef OSC_BASE_TASK_H
#define OSC_BASE_TASK_H

#include "base/error.h"

#include <signal.h>
#include <stdint.h>

/* The members are optional, and so is the task itself. */
typedef struct {
    const volatile sig_atomic_t *cancelled;
    void (*progress)(const char *text);
    void (*tell)(const char *text); /* a line that stays, on a terminal or not */
    int64_t (*clock)(void); /* if set, the task is cancelled once this reads `deadline_ns` */
    int64_t deadline_ns;
} osc_task;

bool osc_task_is_cancelled(const osc_task *task);

/* Fails with OSC_CANCELLED once the task has been cancelled. */
osc_status osc_task_check(const osc_task *task, osc_error *err);

void osc_task_progress(const osc_task *task, const char *format, ...) OSC_PRINTF(2);
void osc_task_tell(const osc_task *task, const char *format, ...) OSC_PRINTF(2);

#endif

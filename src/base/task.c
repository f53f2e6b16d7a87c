/* Progress and cancellation. */
#include "base/task.h"

#include <stdarg.h>
#include <stdio.h>

osc_status osc_task_check(const osc_task *task, osc_error *err)
{
    if (task && task->cancelled && *task->cancelled)
        return OSC_FAIL(err, OSC_CANCELLED, "interrupted");
    return OSC_OK;
}

void osc_task_progress(const osc_task *task, const char *format, ...)
{
    if (!task || !task->progress)
        return;
    char text[256];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    task->progress(text);
}

/* Progress and cancellation. */
#include "base/task.h"

#include <stdarg.h>
#include <stdio.h>

bool osc_task_is_cancelled(const osc_task *task)
{
    if (!task)
        return false;
    return (task->cancelled && *task->cancelled) ||
           (task->clock && task->clock() >= task->deadline_ns);
}

osc_status osc_task_check(const osc_task *task, osc_error *err)
{
    if (osc_task_is_cancelled(task))
        return OSC_FAIL(err, OSC_CANCELLED, "interrupted");
    return OSC_OK;
}

__attribute__((format(OSC_PRINTF_DIALECT, 2, 0))) static void say(void (*listener)(const char *),
                                                                  const char *format, va_list args)
{
    char text[1024];
    vsnprintf(text, sizeof text, format, args);
    if (listener)
        listener(text);
}

void osc_task_progress(const osc_task *task, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say(task ? task->progress : NULL, format, args);
    va_end(args);
}

void osc_task_tell(const osc_task *task, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say(task ? task->tell : NULL, format, args);
    va_end(args);
}

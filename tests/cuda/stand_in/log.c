/* The log, of which each library has a copy. */
#include "stand_in.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static int log_file = -1;

__attribute__((constructor)) static void open_log(void)
{
    const char *path = getenv("STAND_IN_LOG");
    if (path)
        log_file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
}

void stand_in_log(const char *event, const char *format, ...)
{
    if (log_file < 0)
        return;
    char detail[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    dprintf(log_file, "%d %s %s\n", getpid(), event, detail);
}

int stand_in_launch(const char *kernel, const void *stream)
{
    stand_in_log("launch", "%s %s %p", stream ? "own-stream" : "default-stream", kernel, stream);
    charge_launch();
    return 0;
}

/* Streams over POSIX descriptors. */
#include "os/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

static FILE *stream_of(int fd, bool reads)
{
    FILE *stream = fd < 0 ? NULL : fdopen(fd, reads ? "r" : "w");
    if (fd >= 0 && !stream) {
        int problem = errno;
        close(fd);
        errno = problem;
    }
    return stream;
}

FILE *osc_stream_open(const char *path, osc_stream_mode mode)
{
    static const int flags[] = {[OSC_STREAM_READ] = O_RDONLY,
                                [OSC_STREAM_READ_NO_WAIT] = O_RDONLY | O_NONBLOCK,
                                [OSC_STREAM_WRITE] = O_WRONLY,
                                [OSC_STREAM_CREATE] = O_WRONLY | O_CREAT | O_EXCL};
    int fd = open(path, flags[mode] | O_CLOEXEC, 0666);
    FILE *stream = stream_of(fd, (flags[mode] & O_ACCMODE) == O_RDONLY);
    if (fd >= 0 && !stream && mode == OSC_STREAM_CREATE)
        unlink(path);
    return stream;
}

FILE *osc_stream_duplicate(FILE *standard)
{
    return stream_of(fcntl(fileno(standard), F_DUPFD_CLOEXEC, 0), standard == stdin);
}

int64_t osc_stream_read_some(FILE *stream, void *buffer, size_t capacity)
{
    return read(fileno(stream), buffer, capacity);
}

int64_t osc_stream_read_at(FILE *stream, void *buffer, size_t capacity, int64_t offset)
{
    return pread(fileno(stream), buffer, capacity, (off_t)offset);
}

bool osc_stream_sync(FILE *stream)
{
    return fflush(stream) == 0 && (fsync(fileno(stream)) == 0 || errno == EINVAL || errno == EROFS);
}

bool osc_stream_is_terminal(FILE *stream)
{
    return isatty(fileno(stream));
}

size_t osc_stream_columns(FILE *stream)
{
    struct winsize size;
    return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

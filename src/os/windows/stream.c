/* Streams over Windows' handles. All are binary, so no line ending is changed. */
#include "os/stream.h"

#include "os/windows/win32.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>

enum { LARGEST_READ = 1 << 30 };

static HANDLE handle_of(FILE *stream)
{
    return (HANDLE)_get_osfhandle(_fileno(stream));
}

static FILE *stream_of(HANDLE handle, bool reads)
{
    int fd = _open_osfhandle((intptr_t)handle, (reads ? _O_RDONLY : _O_WRONLY) | _O_NOINHERIT);
    FILE *stream = fd < 0 ? NULL : _fdopen(fd, reads ? "rb" : "wb");
    if (stream)
        return stream;
    if (fd < 0)
        CloseHandle(handle);
    else
        _close(fd);
    errno = EMFILE;
    return NULL;
}

FILE *osc_stream_open(const char *path, osc_stream_mode mode)
{
    bool reads = mode == OSC_STREAM_READ || mode == OSC_STREAM_READ_NO_WAIT;
    HANDLE handle = osc_handle_open(path, reads ? GENERIC_READ : GENERIC_WRITE,
                                    mode == OSC_STREAM_CREATE ? CREATE_NEW : OPEN_EXISTING, 0);
    FILE *stream = handle ? stream_of(handle, reads) : NULL;
    if (handle && !stream && mode == OSC_STREAM_CREATE)
        osc_file_remove(path);
    return stream;
}

FILE *osc_stream_duplicate(FILE *standard)
{
    HANDLE self = GetCurrentProcess(), copy;
    if (_fileno(standard) >= 0 &&
        DuplicateHandle(self, handle_of(standard), self, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS))
        return stream_of(copy, standard == stdin);
    errno = EBADF;
    return NULL;
}

static int64_t read_handle(FILE *stream, void *buffer, size_t capacity, OVERLAPPED *position)
{
    DWORD count;
    if (ReadFile(handle_of(stream), buffer, (DWORD)OSC_MIN(capacity, LARGEST_READ), &count,
                 position))
        return count;
    DWORD code = GetLastError();
    if (code == ERROR_HANDLE_EOF || code == ERROR_BROKEN_PIPE)
        return 0;
    errno = osc_errno_of(code);
    return -1;
}

int64_t osc_stream_read_some(FILE *stream, void *buffer, size_t capacity)
{
    return read_handle(stream, buffer, capacity, NULL);
}

int64_t osc_stream_read_at(FILE *stream, void *buffer, size_t capacity, int64_t offset)
{
    OVERLAPPED position = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
    return read_handle(stream, buffer, capacity, &position);
}

bool osc_stream_sync(FILE *stream)
{
    if (fflush(stream) != 0)
        return false;
    if (GetFileType(handle_of(stream)) != FILE_TYPE_DISK || FlushFileBuffers(handle_of(stream)))
        return true;
    errno = osc_errno_of(GetLastError());
    return false;
}

/* A console that would print escape sequences as text does not count. */
bool osc_stream_is_terminal(FILE *stream)
{
    DWORD mode;
    return GetConsoleMode(handle_of(stream), &mode) &&
           (stream == stdin || mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

size_t osc_stream_columns(FILE *stream)
{
    CONSOLE_SCREEN_BUFFER_INFO info;
    if (!GetConsoleScreenBufferInfo(handle_of(stream), &info))
        return 0;
    int columns = info.srWindow.Right - info.srWindow.Left + 1;
    return (size_t)columns;
}

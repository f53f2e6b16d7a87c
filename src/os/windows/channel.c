/* Moves bytes through a pipe with overlapped calls, which can be given up. */
#include "os/channel.h"

#include "os/clock.h"
#include "os/windows/win32.h"

enum { CANCEL_POLL_MS = 200, LARGEST_PIECE = 1 << 20 };

static osc_channel_result wait_for(HANDLE event, int64_t deadline_ns, const osc_task *task)
{
    for (DWORD wait_ms = 0; WaitForSingleObject(event, wait_ms) == WAIT_TIMEOUT;) {
        if (osc_task_is_cancelled(task))
            return OSC_CHANNEL_CANCELLED;
        int64_t left_ms = (deadline_ns - osc_now_ns()) / OSC_MS;
        if (left_ms < 0)
            return OSC_CHANNEL_TIMED_OUT;
        wait_ms = (DWORD)OSC_MIN(left_ms + 1, CANCEL_POLL_MS);
    }
    return OSC_CHANNEL_OK;
}

osc_channel_result osc_channel_transfer(osc_channel channel, bool receives, char *bytes,
                                        size_t size, int64_t deadline_ns, const osc_task *task)
{
    if (channel == OSC_NO_CHANNEL)
        return OSC_CHANNEL_CLOSED;
    HANDLE pipe = (HANDLE)channel, event = CreateEventW(NULL, TRUE, FALSE, NULL);
    osc_channel_result result = event ? OSC_CHANNEL_OK : OSC_CHANNEL_NO_MEMORY;
    for (DWORD count = 0; size && result == OSC_CHANNEL_OK; bytes += count, size -= count) {
        OVERLAPPED call = {.hEvent = event};
        DWORD piece = (DWORD)OSC_MIN(size, LARGEST_PIECE);
        BOOL is_done = receives ? ReadFile(pipe, bytes, piece, NULL, &call)
                                : WriteFile(pipe, bytes, piece, NULL, &call);
        if (!is_done && GetLastError() != ERROR_IO_PENDING) {
            result = OSC_CHANNEL_CLOSED;
            break;
        }
        if (!is_done && (result = wait_for(event, deadline_ns, task)) != OSC_CHANNEL_OK)
            CancelIoEx(pipe, &call);
        /* Even a cancelled call uses `bytes` until this returns. */
        if (!GetOverlappedResult(pipe, &call, &count, TRUE) && result == OSC_CHANNEL_OK)
            result = OSC_CHANNEL_CLOSED;
    }
    osc_handle_close(event);
    return result;
}

/* Moves bytes through a stream socket. */
#include "os/channel.h"

#include "os/clock.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

enum { CANCEL_POLL_MS = 200 };

osc_channel_result osc_channel_transfer(osc_channel channel, bool receives, char *bytes,
                                        size_t size, int64_t deadline_ns, const osc_task *task)
{
    while (size) {
        ssize_t count = receives ? recv((int)channel, bytes, size, MSG_DONTWAIT)
                                 : send((int)channel, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count > 0) {
            bytes += count;
            size -= (size_t)count;
            continue;
        }
        if (count == 0 || (errno != EAGAIN && errno != EINTR))
            return OSC_CHANNEL_CLOSED;
        if (osc_task_is_cancelled(task))
            return OSC_CHANNEL_CANCELLED;
        int64_t left_ms = (deadline_ns - osc_now_ns()) / OSC_MS;
        if (left_ms < 0)
            return OSC_CHANNEL_TIMED_OUT;
        poll(&(struct pollfd){.fd = (int)channel, .events = receives ? POLLIN : POLLOUT}, 1,
             (int)OSC_MIN(left_ms + 1, CANCEL_POLL_MS));
    }
    return OSC_CHANNEL_OK;
}

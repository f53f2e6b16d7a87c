/* Messages over a stream socket, each after its length. */
#include "os/channel.h"

#include "os/clock.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

enum { CANCEL_POLL_MS = 200 };

static osc_channel_result transfer(osc_channel channel, short direction, char *bytes, size_t size,
                                   int64_t deadline_ns, const osc_task *task)
{
    while (size) {
        ssize_t count = direction == POLLIN
                            ? recv((int)channel, bytes, size, MSG_DONTWAIT)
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
        poll(&(struct pollfd){.fd = (int)channel, .events = direction}, 1,
             (int)OSC_MIN(left_ms + 1, CANCEL_POLL_MS));
    }
    return OSC_CHANNEL_OK;
}

osc_channel_result osc_channel_send(osc_channel channel, osc_str message, int64_t deadline_ns,
                                    const osc_task *task)
{
    osc_channel_result result =
        transfer(channel, POLLOUT, (char *)&message.len, sizeof message.len, deadline_ns, task);
    if (result != OSC_CHANNEL_OK)
        return result;
    return transfer(channel, POLLOUT, (char *)message.at, message.len, deadline_ns, task);
}

osc_channel_result osc_channel_receive(osc_channel channel, osc_buf *message, int64_t deadline_ns,
                                       const osc_task *task)
{
    size_t size;
    message->len = 0;
    osc_channel_result result =
        transfer(channel, POLLIN, (char *)&size, sizeof size, deadline_ns, task);
    if (result != OSC_CHANNEL_OK)
        return result;
    if (!OSC_RESERVE(message->arena, *message, size))
        return OSC_CHANNEL_NO_MEMORY;
    message->len = size;
    return transfer(channel, POLLIN, message->at, size, deadline_ns, task);
}

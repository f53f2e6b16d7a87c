/* Each message follows its length. */
#include "os/channel.h"

osc_channel_result osc_channel_send(osc_channel channel, osc_str message, int64_t deadline_ns,
                                    const osc_task *task)
{
    osc_channel_result result = osc_channel_transfer(channel, false, (char *)&message.len,
                                                     sizeof message.len, deadline_ns, task);
    if (result != OSC_CHANNEL_OK)
        return result;
    return osc_channel_transfer(channel, false, (char *)message.at, message.len, deadline_ns, task);
}

osc_channel_result osc_channel_receive(osc_channel channel, osc_buf *message, int64_t deadline_ns,
                                       const osc_task *task)
{
    size_t size;
    message->len = 0;
    osc_channel_result result =
        osc_channel_transfer(channel, true, (char *)&size, sizeof size, deadline_ns, task);
    if (result != OSC_CHANNEL_OK)
        return result;
    if (!OSC_RESERVE(message->arena, *message, size))
        return OSC_CHANNEL_NO_MEMORY;
    message->len = size;
    return osc_channel_transfer(channel, true, message->at, size, deadline_ns, task);
}

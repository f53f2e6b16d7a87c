/* Whole messages between a process and its child. */
#ifndef OSC_OS_CHANNEL_H
#define OSC_OS_CHANNEL_H

#include "base/task.h"
#include "base/text.h"

typedef intptr_t osc_channel;
enum { OSC_NO_CHANNEL = -1 };

typedef enum {
    OSC_CHANNEL_OK,
    OSC_CHANNEL_CLOSED,
    OSC_CHANNEL_TIMED_OUT,
    OSC_CHANNEL_CANCELLED,
    OSC_CHANNEL_NO_MEMORY,
} osc_channel_result;

/* `deadline_ns` is on the clock of `osc_now_ns`. */
osc_channel_result osc_channel_send(osc_channel channel, osc_str message, int64_t deadline_ns,
                                    const osc_task *task);
osc_channel_result osc_channel_receive(osc_channel channel, osc_buf *message, int64_t deadline_ns,
                                       const osc_task *task);

/* Each system's part of those two: moves exactly `size` bytes. */
osc_channel_result osc_channel_transfer(osc_channel channel, bool receives, char *bytes,
                                        size_t size, int64_t deadline_ns, const osc_task *task);

#endif

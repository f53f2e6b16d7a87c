/* Times the stages of a load by the messages that ONNX Runtime logs between them. */
#ifndef OSC_RUNTIME_WORKER_LOAD_CLOCK_H
#define OSC_RUNTIME_WORKER_LOAD_CLOCK_H

#include "runtime/protocol/startup.h"

/* All zeros is a clock that has not started. */
typedef struct {
    bool started;
    osc_load_stage stage; /* OSC_LOAD_STAGES once the session is ready */
    int64_t since_ns;
} osc_load_clock;

/* Call it just before the session is created. */
void osc_load_clock_start(osc_load_clock *clock);

/* Takes each message of the session's log. One that ends a stage adds its time to `startup`. */
void osc_load_clock_hear(osc_load_clock *clock, const char *message, osc_startup *startup);

#endif

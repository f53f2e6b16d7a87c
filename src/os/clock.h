/* Clocks, in nanoseconds. */
#ifndef OSC_OS_CLOCK_H
#define OSC_OS_CLOCK_H

#include "base/units.h"

/* A clock that never jumps, and that all processes share. */
int64_t osc_now_ns(void);

/* The time since the Unix epoch. */
int64_t osc_calendar_ns(void);

/* The CPU time that all threads of this process have used. */
int64_t osc_process_cpu_ns(void);

/* A signal may cut it short. Safe in a signal handler. */
void osc_sleep_ms(int milliseconds);

#endif

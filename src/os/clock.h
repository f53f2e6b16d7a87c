/* Clocks, in nanoseconds. */
#ifndef OSC_OS_CLOCK_H
#define OSC_OS_CLOCK_H

#include "base/units.h"

/* A clock that never jumps, and that all processes share. */
int64_t osc_now_ns(void);

/* The clock by which ONNX Runtime says when a profile began: C++'s high_resolution_clock. It is the
 * calendar on Linux, and the clock above on Windows. */
int64_t osc_profiler_clock_ns(void);

/* The CPU time that all threads of this process have used. */
int64_t osc_process_cpu_ns(void);

/* A signal may cut it short. Safe in a signal handler. */
void osc_sleep_ms(int milliseconds);

#endif

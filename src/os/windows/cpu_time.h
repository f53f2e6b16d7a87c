/* The CPU time of a thread or a process, from the two ways in which Windows counts it. */
#ifndef OSC_OS_WINDOWS_CPU_TIME_H
#define OSC_OS_WINDOWS_CPU_TIME_H

#include "os/windows/win32.h"

/* `cycles` is 0 if it is unknown. */
int64_t osc_cpu_time_ns(ULONG64 cycles, FILETIME kernel, FILETIME user);

#endif

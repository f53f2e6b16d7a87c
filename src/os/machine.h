/* Clocks, and what this machine and this process have. */
#ifndef OSC_OS_MACHINE_H
#define OSC_OS_MACHINE_H

#include "base/units.h"

#include <time.h>

static inline int64_t osc_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * OSC_SECOND + now.tv_nsec;
}

static inline int64_t osc_now_ns(void)
{
    return osc_clock_ns(CLOCK_MONOTONIC);
}

typedef struct {
    char cpu_name[96];    /* empty if unknown */
    int cpus;             /* online */
    int allowed_cpus;     /* in this process's affinity mask */
    double quota_cpus;    /* the tightest cgroup quota; NaN if there is none */
    int64_t memory_bytes; /* physical, or the cgroup's limit if that is lower */
} osc_machine;

/* `root` is "" for this machine, or a folder that holds recorded proc/ and sys/ files. */
osc_machine osc_machine_detect(const char *root);

/* This process's peak resident memory, or -1. */
int64_t osc_peak_memory_bytes(void);

#endif

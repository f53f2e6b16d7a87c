/* What this machine and this process have. */
#ifndef OSC_OS_MACHINE_H
#define OSC_OS_MACHINE_H

#include "os/clock.h"

typedef struct {
    char cpu_name[96];                 /* empty if unknown */
    int cpus;                          /* online */
    int allowed_cpus;                  /* in this process's affinity mask */
    double quota_cpus;                 /* the tightest cgroup quota; NaN if there is none */
    int64_t memory_bytes;              /* physical, or the cgroup's limit if that is lower */
    int64_t cache_bytes;               /* of the last level; 0 if unknown */
    char system[65], architecture[65]; /* such as "Linux" and "x86_64" */
} osc_machine;

/* `root` is "" for this machine, or a folder that holds recorded proc/ and sys/ files. */
osc_machine osc_machine_detect(const char *root);

/* The cores that this process may keep busy. */
int osc_usable_cores(void);

/* This process's peak resident memory, or -1. */
int64_t osc_peak_memory_bytes(void);

/* The time that the CPUs this process may use have spent on any process since boot, or NaN. */
double osc_busy_ns(void);

#endif

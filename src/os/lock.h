/* Mutexes and condition variables. All zeros is a valid one, and none needs to be destroyed. */
#ifndef OSC_OS_LOCK_H
#define OSC_OS_LOCK_H

#include <stdint.h>

typedef struct {
    uint64_t opaque[8];
} osc_mutex;

typedef struct {
    uint64_t opaque[8];
} osc_condition;

void osc_mutex_lock(osc_mutex *mutex);
void osc_mutex_unlock(osc_mutex *mutex);

/* Releases `mutex` while it waits. It may also return for no reason. */
void osc_condition_wait(osc_condition *condition, osc_mutex *mutex);
void osc_condition_wake_all(osc_condition *condition);

#endif

/* Windows' slim locks and condition variables, which start as all zeros. */
#include "os/lock.h"

#include <windows.h>

void osc_mutex_lock(osc_mutex *mutex)
{
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void osc_mutex_unlock(osc_mutex *mutex)
{
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void osc_condition_wait(osc_condition *condition, osc_mutex *mutex)
{
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, INFINITE, 0);
}

void osc_condition_wake_all(osc_condition *condition)
{
    WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

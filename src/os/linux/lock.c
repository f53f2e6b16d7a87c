/* POSIX locks, whose static initializers are all zeros in every C library of Linux. */
#include "os/lock.h"

#include <pthread.h>

_Static_assert(sizeof(pthread_mutex_t) <= sizeof(osc_mutex), "a mutex must fit");
_Static_assert(sizeof(pthread_cond_t) <= sizeof(osc_condition), "a condition must fit");

void osc_mutex_lock(osc_mutex *mutex)
{
    pthread_mutex_lock((pthread_mutex_t *)mutex);
}

void osc_mutex_unlock(osc_mutex *mutex)
{
    pthread_mutex_unlock((pthread_mutex_t *)mutex);
}

void osc_condition_wait(osc_condition *condition, osc_mutex *mutex)
{
    pthread_cond_wait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex);
}

void osc_condition_wake_all(osc_condition *condition)
{
    pthread_cond_broadcast((pthread_cond_t *)condition);
}

/* What Linux adds to POSIX's processes and signals. */
#include "os/process.h"

#include "os/posix/beyond_posix.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

void osc_child_tie_to_parent(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* If memory runs out, the system is to end a child, and not us or the user's own service. */
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score >= 0 && write(score, "1000", 4) < 0)
        close(score);
}

osc_taken_signal osc_signal_take(const sigset_t *signals, int seconds)
{
    siginfo_t info;
    int number = sigtimedwait(signals, &info, &(struct timespec){.tv_sec = seconds});
    if (number < 0)
        return (osc_taken_signal){0};
    return (osc_taken_signal){.number = number, .is_from_terminal = info.si_code == SI_KERNEL};
}

int osc_current_cpu(void)
{
    return sched_getcpu();
}

void osc_process_pin(const osc_process *process, int cpu)
{
    if (!process->pid || cpu < 0 || cpu >= CPU_SETSIZE)
        return;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)cpu, &one);
    (void)sched_setaffinity(process->pid, sizeof one, &one);
}

/* posix_spawn, with our signals blocked so that they can be taken one at a time. */
#include "os/foreground.h"

#include "os/posix/beyond_posix.h"
#include "os/posix/wait_status.h"

#include <errno.h>
#include <spawn.h>

static osc_status start(const osc_foreground_spec *spec, const sigset_t *mask, pid_t *child,
                        osc_error *err)
{
    sigset_t ignored_by_us;
    sigemptyset(&ignored_by_us);
    sigaddset(&ignored_by_us, SIGXFSZ);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, mask);
    posix_spawnattr_setsigdefault(&attributes, &ignored_by_us);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    const char *name = spec->argv[0];
    int problem =
        posix_spawnp(child, name, NULL, &attributes, (char *const *)spec->argv, spec->env);
    posix_spawnattr_destroy(&attributes);
    if (problem)
        return OSC_FAIL(err, OSC_BAD_INPUT, "cannot run %s: %s; %s", name, strerror(problem),
                        problem == ENOENT ? "check its name, and put ./ before one in this folder"
                                          : "if it is a script, put its interpreter before it");
    return OSC_OK;
}

static osc_exit wait_for(const osc_foreground_spec *spec, const sigset_t *signals, pid_t child)
{
    int wait_status = 0;
    while (waitpid(child, &wait_status, WNOHANG) == 0) {
        osc_taken_signal taken = osc_signal_take(signals, 1);
        int number = taken.number;
        osc_foreground_event event = !number                       ? OSC_FOREGROUND_IDLE
                                     : number == spec->kept_signal ? OSC_FOREGROUND_KEPT_SIGNAL
                                                                   : OSC_FOREGROUND_OTHER_SIGNAL;
        /* What the terminal sends has reached the whole group already. */
        if (event == OSC_FOREGROUND_OTHER_SIGNAL && number != SIGCHLD && !taken.is_from_terminal)
            kill(child, number);
        spec->on_event(spec->context, event);
    }
    return osc_exit_of(wait_status);
}

osc_status osc_foreground_run(const osc_foreground_spec *spec, osc_exit *out, osc_error *err)
{
    static const int awaited[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD};
    sigset_t signals, before;
    sigemptyset(&signals);
    for (size_t i = 0; i < OSC_COUNT_OF(awaited); i++)
        sigaddset(&signals, awaited[i]);
    sigprocmask(SIG_BLOCK, &signals, &before);
    *out = (osc_exit){0};
    pid_t child;
    osc_status status = osc_task_check(spec->task, err);
    if (status == OSC_OK)
        status = start(spec, &before, &child, err);
    if (status == OSC_OK) {
        spec->on_start(spec->context);
        *out = wait_for(spec, &signals, child);
    }
    /* The Ctrl-C that ended the program must not end us too, and neither must a late signal. */
    while (osc_signal_take(&signals, 0).number)
        continue;
    if (spec->kept_signal)
        sigaddset(&before, spec->kept_signal);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}

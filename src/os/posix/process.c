/* fork, exec and a socket pair. */
#include "os/process.h"

#include "os/clock.h"
#include "os/environment.h"
#include "os/posix/beyond_posix.h"
#include "os/posix/wait_status.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

/* The descriptor on which a child finds its channel. */
enum { CHANNEL_FD = 3 };

static _Noreturn void become_child(const osc_process_spec *spec, char *const *env, pid_t parent,
                                   int channel)
{
    setpgid(0, 0);
    osc_child_tie_to_parent();
    /* A crashing release must not leave a core file of the model's size behind. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGPIPE, SIG_DFL);
    if (channel >= 0)
        channel = fcntl(channel, F_DUPFD_CLOEXEC, CHANNEL_FD + 1);
    int input = open("/dev/null", O_RDONLY);
    int output = open(spec->output_path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    environ = (char **)env;
    if (getppid() == parent && dup2(input, 0) == 0 && dup2(output, 1) == 1 &&
        dup2(output, 2) == 2 && (channel < 0 || dup2(channel, CHANNEL_FD) >= 0))
        execvp(spec->argv[0], (char *const *)spec->argv);
    _exit(127);
}

static bool open_channel(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 &&
           fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 && fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
}

osc_status osc_process_start(const osc_process_spec *spec, osc_process *out, osc_error *err)
{
    *out = (osc_process){.channel = OSC_NO_CHANNEL};
    osc_arena arena = {0};
    char *const *env = osc_environment_with(&arena, spec->env);
    int ends[2] = {-1, -1};
    pid_t parent = getpid(), pid = -1;
    if (!arena.failed && (!spec->with_channel || open_channel(ends)))
        pid = fork();
    if (pid == 0)
        become_child(spec, env, parent, ends[1]);
    int problem = errno;
    osc_arena_free(&arena);
    if (ends[1] >= 0)
        close(ends[1]);
    if (pid < 0) {
        if (ends[0] >= 0)
            close(ends[0]);
        return OSC_FAIL(err, OSC_RUNTIME, "cannot start %s: %s; check this account's limits",
                        spec->argv[0], strerror(problem));
    }
    setpgid(pid, pid);
    *out = (osc_process){.pid = pid, .channel = ends[0]};
    return OSC_OK;
}

/* Leaves the child unreaped, so that its group id cannot be reused before it is signalled. */
static bool has_exited(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

bool osc_process_stop(osc_process *process, int64_t grace_ns, const osc_task *task)
{
    if (process->channel >= 0)
        close((int)process->channel);
    process->channel = OSC_NO_CHANNEL;
    if (!process->pid)
        return true;
    int64_t deadline_ns = osc_now_ns() + grace_ns;
    bool exited;
    while (!(exited = has_exited(process->pid)) && osc_now_ns() < deadline_ns &&
           !osc_task_is_cancelled(task))
        osc_sleep_ms(2);
    kill(-process->pid, SIGKILL);
    int wait_status = 0;
    while (waitpid(process->pid, &wait_status, 0) < 0 && errno == EINTR)
        continue;
    process->pid = 0;
    process->exit = osc_exit_of(wait_status);
    return exited;
}

bool osc_process_exists(int32_t pid)
{
    return pid > 0 && (kill(pid, 0) == 0 || errno == EPERM);
}

void osc_process_freeze(osc_process *process, bool frozen)
{
    if (process->pid && kill(process->pid, frozen ? SIGSTOP : SIGCONT) == 0)
        process->is_frozen = frozen;
}

osc_channel osc_process_channel_to_parent(void)
{
    /* Nothing that this process starts may keep the channel open after a crash. */
    return fcntl(CHANNEL_FD, F_SETFD, FD_CLOEXEC) == 0 ? CHANNEL_FD : OSC_NO_CHANNEL;
}

/* fork, exec and a socket pair on Linux. */
#include "os/process.h"

#include "os/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CANCEL_POLL_MS = 200 };

static bool overridden(const char *entry, const char *const *added)
{
    for (; added && *added; added++)
        if (strncmp(entry, *added, strcspn(*added, "=") + 1) == 0)
            return true;
    return false;
}

char *const *osc_environment_with(osc_arena *arena, const char *const *added)
{
    osc_texts entries = {0};
    for (char **entry = environ; *entry; entry++)
        if (!overridden(*entry, added))
            OSC_PUSH(arena, entries, *entry);
    for (; added && *added; added++)
        OSC_PUSH(arena, entries, *added);
    OSC_PUSH(arena, entries, NULL);
    return (char *const *)entries.at;
}

static _Noreturn void become_child(const osc_process_spec *spec, char *const *env, pid_t parent,
                                   int channel)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* A crashing release must not leave a core file of the model's size behind. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGPIPE, SIG_DFL);
    if (channel >= 0)
        channel = fcntl(channel, F_DUPFD_CLOEXEC, OSC_CHANNEL_FD + 1);
    int input = open("/dev/null", O_RDONLY);
    int output = open(spec->output_path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (getppid() == parent && dup2(input, 0) == 0 && dup2(output, 1) == 1 &&
        dup2(output, 2) == 2 && (channel < 0 || dup2(channel, OSC_CHANNEL_FD) >= 0))
        execvpe(spec->argv[0], (char *const *)spec->argv, env);
    _exit(127);
}

osc_status osc_process_start(const osc_process_spec *spec, osc_process *out, osc_error *err)
{
    *out = (osc_process){.channel = -1};
    osc_arena arena = {0};
    char *const *env = osc_environment_with(&arena, spec->env);
    int ends[2] = {-1, -1};
    pid_t parent = getpid(), pid = -1;
    if (!arena.failed &&
        (!spec->with_channel || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0))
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

static bool is_cancelled(const osc_task *task)
{
    osc_error ignored;
    return osc_task_check(task, &ignored) != OSC_OK;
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
        close(process->channel);
    process->channel = -1;
    if (!process->pid)
        return true;
    int64_t deadline_ns = osc_now_ns() + grace_ns;
    bool exited;
    while (!(exited = has_exited(process->pid)) && osc_now_ns() < deadline_ns &&
           !is_cancelled(task))
        poll(NULL, 0, 2);
    kill(-process->pid, SIGKILL);
    while (waitpid(process->pid, &process->wait_status, 0) < 0 && errno == EINTR)
        continue;
    process->pid = 0;
    return exited;
}

void osc_process_freeze(const osc_process *process, bool frozen)
{
    if (process->pid)
        kill(process->pid, frozen ? SIGSTOP : SIGCONT);
}

bool osc_process_run(const osc_process_spec *spec, int64_t timeout_ns, const osc_task *task)
{
    osc_process process;
    osc_error ignored;
    return osc_process_start(spec, &process, &ignored) == OSC_OK &&
           osc_process_stop(&process, timeout_ns, task) && process.wait_status == 0;
}

bool osc_program_exists(const char *name)
{
    for (const char *at = getenv("PATH"); at && *at; at += *at == ':') {
        char path[PATH_MAX];
        int len = (int)strcspn(at, ":");
        snprintf(path, sizeof path, "%.*s/%s", len, at, name);
        if (len && access(path, X_OK) == 0)
            return true;
        at += len;
    }
    return false;
}

static osc_channel_result transfer(int channel, short direction, char *bytes, size_t size,
                                   int64_t deadline_ns, const osc_task *task)
{
    while (size) {
        ssize_t count = direction == POLLIN
                            ? recv(channel, bytes, size, MSG_DONTWAIT)
                            : send(channel, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count > 0) {
            bytes += count;
            size -= (size_t)count;
            continue;
        }
        if (count == 0 || (errno != EAGAIN && errno != EINTR))
            return OSC_CHANNEL_CLOSED;
        if (is_cancelled(task))
            return OSC_CHANNEL_CANCELLED;
        int64_t left_ms = (deadline_ns - osc_now_ns()) / OSC_MS;
        if (left_ms < 0)
            return OSC_CHANNEL_TIMED_OUT;
        poll(&(struct pollfd){.fd = channel, .events = direction}, 1,
             (int)OSC_MIN(left_ms + 1, CANCEL_POLL_MS));
    }
    return OSC_CHANNEL_OK;
}

osc_channel_result osc_channel_send(int channel, osc_str message, int64_t deadline_ns,
                                    const osc_task *task)
{
    osc_channel_result result =
        transfer(channel, POLLOUT, (char *)&message.len, sizeof message.len, deadline_ns, task);
    if (result != OSC_CHANNEL_OK)
        return result;
    return transfer(channel, POLLOUT, (char *)message.at, message.len, deadline_ns, task);
}

osc_channel_result osc_channel_receive(int channel, osc_buf *message, int64_t deadline_ns,
                                       const osc_task *task)
{
    size_t size;
    message->len = 0;
    osc_channel_result result =
        transfer(channel, POLLIN, (char *)&size, sizeof size, deadline_ns, task);
    if (result != OSC_CHANNEL_OK)
        return result;
    if (!OSC_RESERVE(message->arena, *message, size))
        return OSC_CHANNEL_NO_MEMORY;
    message->len = size;
    return transfer(channel, POLLIN, message->at, size, deadline_ns, task);
}

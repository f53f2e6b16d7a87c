/* The program keeps our terminal, process group and streams, and so behaves as if run by itself. */
#include "capture/supervisor/supervisor.h"

#include "io/file.h"
#include "os/environment.h"
#include "os/machine.h"
#include "os/process.h"
#include "trace/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define CAPTURE_LIBRARY "libortscope_capture.so"

static osc_status create_gate(osc_workspace *workspace, const osc_recording *r, osc_gate **out,
                              osc_error *err)
{
    const char *path = osc_arena_printf(&workspace->arena, "%s/" OSC_SPOOL_GATE, r->spool);
    int64_t from_ns = osc_now_ns() + r->after_ns;
    osc_gate gate = {.first = r->first,
                     .last = r->last,
                     .most_runs = r->most_runs,
                     .from_ns = from_ns,
                     .until_ns = r->for_ns ? from_ns + r->for_ns : INT64_MAX,
                     .open = !r->signal};
    OSC_TRY(osc_file_write(osc_arena_printf(&workspace->arena, "%s/" OSC_SPOOL_JOURNAL, r->spool),
                           OSC_STR(""), err));
    OSC_TRY(osc_file_write(path, (osc_str){(const char *)&gate, sizeof gate}, err));
    int fd = open(path, O_RDWR | O_CLOEXEC);
    *out = fd < 0 ? MAP_FAILED : mmap(NULL, sizeof gate, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int problem = errno;
    if (fd >= 0)
        close(fd);
    return *out == MAP_FAILED ? osc_file_cannot_write(path, problem, err) : OSC_OK;
}

static const char *prepended(osc_arena *arena, const char *name, const char *value)
{
    const char *old = getenv(name);
    return osc_arena_printf(arena, "%s=%s%s%s", name, value, old && *old ? ":" : "",
                            old ? old : "");
}

static osc_status prepare_environment(osc_workspace *workspace, const char *spool,
                                      char *const **out, osc_error *err)
{
    osc_arena *arena = &workspace->arena;
    const char *library, *link;
    OSC_TRY(osc_workspace_private_file(workspace, CAPTURE_LIBRARY, &library, err));
    const char *folder = osc_folder_of(arena, library);
    /* LD_PRELOAD has no way to quote a space or a colon. */
    if (strpbrk(folder, " :")) {
        OSC_TRY(osc_workspace_path(workspace, "", &link, err));
        if (strpbrk(link, " :") || symlink(folder, link) != 0)
            return OSC_FAIL(err, OSC_RUNTIME,
                            "%s: a path with a space or a colon cannot be preloaded; set TMPDIR to "
                            "a folder with neither",
                            library);
        folder = link;
    }
    const char *added[] = {
        prepended(arena, "LD_PRELOAD", osc_arena_printf(arena, "%s/" CAPTURE_LIBRARY, folder)),
        prepended(arena, "PYTHONPATH", osc_arena_printf(arena, "%s/python", folder)),
        /* A sanitized program refuses to start unless its own library comes first. */
        prepended(arena, "ASAN_OPTIONS", "verify_asan_link_order=0"),
        osc_arena_printf(arena, OSC_SPOOL_VARIABLE "=%s", spool),
        getenv("ORT_DISABLE_TELEMETRY") ? NULL : "ORT_DISABLE_TELEMETRY=1", NULL};
    *out = osc_environment_with(arena, added);
    return osc_arena_status(arena, err);
}

static osc_status launch(osc_workspace *workspace, const osc_recording *r, const sigset_t *mask,
                         pid_t *child, osc_error *err)
{
    char *const *env;
    OSC_TRY(prepare_environment(workspace, r->spool, &env, err));
    sigset_t ignored_by_us;
    sigemptyset(&ignored_by_us);
    sigaddset(&ignored_by_us, SIGXFSZ);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, mask);
    posix_spawnattr_setsigdefault(&attributes, &ignored_by_us);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int problem = posix_spawnp(child, r->argv[0], NULL, &attributes, (char *const *)r->argv, env);
    posix_spawnattr_destroy(&attributes);
    if (problem)
        return OSC_FAIL(err, OSC_BAD_INPUT, "cannot run %s: %s; %s", r->argv[0], strerror(problem),
                        problem == ENOENT ? "check its name, and put ./ before one in this folder"
                                          : "if it is a script, put its interpreter before it");
    return OSC_OK;
}

static int64_t spool_bytes(const char *spool)
{
    osc_arena arena = {0};
    osc_texts files = {0};
    int64_t bytes = 0;
    osc_find_files(&arena, spool, "*", &files);
    struct stat info;
    for (size_t i = 0; i < files.len; i++)
        bytes += stat(files.at[i], &info) == 0 ? info.st_size : 0;
    osc_arena_free(&arena);
    return bytes;
}

static int wait_for(osc_workspace *workspace, const osc_recording *r, osc_gate *gate,
                    const sigset_t *signals, pid_t child, osc_recorded *out)
{
    int status = 0;
    bool told = false;
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigtimedwait(signals, &info, &(struct timespec){.tv_sec = 1});
        if (number == r->signal && number) {
            gate->open = !gate->open;
            osc_task_tell(workspace->task, "the window is %s", gate->open ? "open" : "closed");
        } else if (number > 0 && number != SIGCHLD && info.si_code != SI_KERNEL) {
            /* What the terminal sends has reached the whole group already. */
            kill(child, number);
        }
        if (r->most_bytes && gate->open && gate->admitted < gate->most_runs &&
            spool_bytes(r->spool) > r->most_bytes) {
            gate->open = false;
            out->filled = true;
        }
        bool over = out->filled || gate->admitted >= gate->most_runs || gate->runs >= gate->last ||
                    osc_now_ns() >= gate->until_ns;
        if (over && !told && number < 0 && workspace->task && workspace->task->progress) {
            osc_task_tell(workspace->task, "the window has closed; the report follows when %s ends",
                          r->argv[0]);
            told = true;
        }
    }
    return status;
}

osc_status osc_supervise(osc_workspace *workspace, const osc_recording *recording,
                         osc_recorded *out, osc_error *err)
{
    static const int passed_on[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD};
    osc_gate *gate;
    *out = (osc_recorded){0};
    OSC_TRY(create_gate(workspace, recording, &gate, err));
    sigset_t signals, before;
    sigemptyset(&signals);
    for (size_t i = 0; i < OSC_COUNT_OF(passed_on); i++)
        sigaddset(&signals, passed_on[i]);
    sigprocmask(SIG_BLOCK, &signals, &before);
    int64_t start_ns = osc_now_ns();
    pid_t child;
    osc_status status = osc_task_check(workspace->task, err);
    if (status == OSC_OK)
        status = launch(workspace, recording, &before, &child, err);
    if (status == OSC_OK) {
        if (recording->signal)
            osc_task_tell(workspace->task, "`kill -%s %ld` opens the window, and closes it",
                          recording->signal == SIGUSR1 ? "USR1" : "USR2", (long)getpid());
        int ended = wait_for(workspace, recording, gate, &signals, child, out);
        out->fatal_signal = WIFSIGNALED(ended) ? WTERMSIG(ended) : 0;
        out->exit_status = out->fatal_signal ? 128 + out->fatal_signal : WEXITSTATUS(ended);
    }
    gate->open = false;
    out->wall_ns = osc_now_ns() - start_ns;
    out->runs = gate->runs;
    out->admitted = gate->admitted;
    out->processes = gate->processes;
    out->sessions = gate->sessions;
    munmap(gate, sizeof *gate);
    /* The Ctrl-C that ended the program must not end the report too, nor a late window signal. */
    while (sigtimedwait(&signals, NULL, &(struct timespec){0}) > 0)
        continue;
    if (recording->signal)
        sigaddset(&before, recording->signal);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}

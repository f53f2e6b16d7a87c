/* Turns a list of arguments into the one line that Windows gives a program. */
#include "os/windows/launch.h"

#include "os/environment.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <wchar.h>

/* By the rules of Microsoft's C library: backslashes are doubled only before a quote. */
static void add_word(osc_buf *line, const char *word, bool always_quoted)
{
    if (*word && !always_quoted && !strpbrk(word, " \t\n\v\"")) {
        osc_buf_text(line, word);
        return;
    }
    osc_buf_text(line, "\"");
    for (const char *at = word;; at++) {
        size_t backslashes = strspn(at, "\\");
        at += backslashes;
        osc_buf_repeat(line, '\\', (*at && *at != '"' ? 1 : 2) * backslashes + (*at == '"'));
        if (!*at)
            break;
        osc_buf_add(line, at, 1);
    }
    osc_buf_text(line, "\"");
}

static int compare_entries(const void *a, const void *b)
{
    const wchar_t *first = *(wchar_t *const *)a, *second = *(wchar_t *const *)b;
    return CompareStringOrdinal(first, (int)wcscspn(first, L"="), second,
                                (int)wcscspn(second, L"="), TRUE) -
           CSTR_EQUAL;
}

/* The entries lie one after another, sorted by name, and an empty one ends them. */
static wchar_t *environment_block(osc_arena *arena, char *const *env)
{
    OSC_ARRAY(wchar_t *) entries = {0};
    size_t len = 2;
    for (; env && *env; env++) {
        wchar_t *entry = osc_wide(arena, *env);
        len += wcslen(entry) + 1;
        OSC_PUSH(arena, entries, entry);
    }
    if (entries.len)
        qsort(entries.at, entries.len, sizeof *entries.at, compare_entries);
    wchar_t *block = OSC_NEW(arena, wchar_t, len), *at = block;
    for (size_t i = 0; block && i < entries.len; at += wcslen(entries.at[i++]) + 1)
        wmemcpy(at, entries.at[i], wcslen(entries.at[i]));
    return block;
}

int osc_launch_prepare(osc_arena *arena, const char *const *argv, char *const *env, osc_launch *out)
{
    const char *path = osc_program_find(arena, argv[0]);
    if (!path)
        return arena->failed ? ENOMEM : ENOENT;
    const char *extension = strrchr(path, '.');
    bool is_batch = extension && (osc_same_ignoring_case(extension, ".cmd") ||
                                  osc_same_ignoring_case(extension, ".bat"));
    const char *program = osc_narrow(arena, osc_wide_path_of(path).text);
    osc_buf line = {.arena = arena};
    if (is_batch)
        osc_buf_text(&line, "cmd.exe /d /v:off /s /c \"");
    for (size_t i = 0; argv[i]; i++) {
        const char *word = i ? argv[i] : program;
        /* The command interpreter acts on these even between quotes. */
        if (is_batch && strpbrk(word, "\"%\r\n"))
            return EINVAL;
        osc_buf_text(&line, i ? " " : "");
        add_word(&line, word, !i || (is_batch && strpbrk(word, "&|<>^()!,;=")));
    }
    if (is_batch) {
        wchar_t system[MAX_PATH] = L"";
        GetSystemDirectoryW(system, MAX_PATH);
        program = osc_arena_printf(arena, "%s\\cmd.exe", osc_narrow(arena, system));
        osc_buf_text(&line, "\"");
    }
    *out = (osc_launch){.program = osc_wide(arena, program),
                        .command_line = osc_wide(arena, osc_buf_string(&line)),
                        .environment = environment_block(arena, env)};
    return arena->failed ? ENOMEM : 0;
}

HANDLE osc_job_create(void)
{
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                       JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE |
                                                       JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION};
    HANDLE job = CreateJobObjectW(NULL, NULL);
    if (job &&
        SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits))
        return job;
    osc_handle_close(job);
    return NULL;
}

osc_exit osc_exit_of(HANDLE process)
{
    DWORD code = 1;
    GetExitCodeProcess(process, &code);
    if (code == STATUS_CONTROL_C_EXIT)
        return (osc_exit){.status = 128 + SIGINT, .signal = SIGINT};
    /* The codes of errors start with the digit C, that of a C++ exception with E, and that of a
     * breakpoint with 8. A program's own exit(-1) starts with F. */
    DWORD digit = code >> 28;
    bool has_crashed = digit == 0xC || digit == 0xE || digit == 0x8;
    return (osc_exit){.status = (int)code,
                      .signal = has_crashed ? (int)code : 0,
                      .was_killed = code == STATUS_NO_MEMORY};
}

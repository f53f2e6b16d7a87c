/* Gives the main program what it has on POSIX: UTF-8, untranslated streams and escape sequences. */
#include "os/program.h"

#include "os/windows/console.h"
#include "os/windows/win32.h"

#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>

/* How the C library splits the command line for wmain. No header of MinGW declares it. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __wgetmainargs(int *argc, wchar_t ***argv, wchar_t ***env, int expands_wildcards, int *options);

static UINT usual_code_page;
static struct {
    HANDLE screen;
    DWORD mode;
} usual;

void osc_console_restore(void)
{
    fflush(NULL);
    if (usual_code_page)
        SetConsoleOutputCP(usual_code_page);
    if (usual.screen)
        SetConsoleMode(usual.screen, usual.mode);
}

void osc_console_prepare(void)
{
    HANDLE output = GetStdHandle(STD_OUTPUT_HANDLE), errors = GetStdHandle(STD_ERROR_HANDLE);
    usual.screen = GetConsoleMode(output, &usual.mode)   ? output
                   : GetConsoleMode(errors, &usual.mode) ? errors
                                                         : NULL;
    if (!usual.screen)
        return;
    usual_code_page = GetConsoleOutputCP();
    SetConsoleOutputCP(CP_UTF8);
    SetConsoleMode(usual.screen,
                   usual.mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

char **osc_program_begin(int *argc, char **argv)
{
    enum { BUFFER_BYTES = 1 << 14 };
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    /* Or else each byte would be written by itself, even one that is a part of a letter. */
    setvbuf(stdout, NULL, _IOFBF, BUFFER_BYTES);
    setvbuf(stderr, NULL, _IOFBF, BUFFER_BYTES);
    osc_console_prepare();
    atexit(osc_console_restore);

    static osc_arena arena;
    wchar_t **wide, **env;
    int count, options = 0;
    if (__wgetmainargs(&count, &wide, &env, false, &options) != 0)
        return argv;
    char **words = OSC_NEW(&arena, char *, (size_t)count + 1);
    for (int i = 0; words && i < count; i++)
        words[i] = osc_narrow(&arena, wide[i]);
    if (arena.failed)
        return argv;
    *argc = count;
    return words;
}

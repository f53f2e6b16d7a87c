/* The environment and this process's identity on Windows. */
#include "os/environment.h"

#include "os/windows/win32.h"

#include <stdlib.h>
#include <wchar.h>

/* Each distinct value is converted once and then kept, since callers never free one. */
static const char *kept_copy(const char *value)
{
    static SRWLOCK lock = SRWLOCK_INIT;
    static osc_arena arena;
    static osc_texts kept;
    AcquireSRWLockExclusive(&lock);
    const char *copy = NULL;
    for (size_t i = 0; !copy && i < kept.len; i++)
        if (osc_same(kept.at[i], value))
            copy = kept.at[i];
    if (!copy)
        OSC_PUSH(&arena, kept, copy = osc_str_copy(&arena, osc_str_of(value)));
    ReleaseSRWLockExclusive(&lock);
    return copy;
}

const char *osc_environment_get(const char *name)
{
    osc_arena arena = {0};
    const wchar_t *wide_name = osc_wide(&arena, name);
    DWORD room = GetEnvironmentVariableW(wide_name, NULL, 0);
    wchar_t *wide = room ? OSC_NEW(&arena, wchar_t, room) : NULL;
    const char *value = wide && GetEnvironmentVariableW(wide_name, wide, room) < room
                            ? kept_copy(osc_narrow(&arena, wide))
                            : NULL;
    osc_arena_free(&arena);
    return value;
}

void osc_environment_set(const char *name, const char *value)
{
    osc_arena arena = {0};
    const wchar_t *wide_name = osc_wide(&arena, name), *wide_value = osc_wide(&arena, value);
    /* Each loaded C library has a copy of its own: that of our operators, and ONNX Runtime's. */
    _wputenv_s(wide_name, wide_value);
    HMODULE library = GetModuleHandleW(L"ucrtbase.dll");
    FARPROC put = library ? GetProcAddress(library, "_wputenv_s") : NULL;
    if (put)
        ((int (*)(const wchar_t *, const wchar_t *))(void (*)(void))put)(wide_name, wide_value);
    /* Last, since to them an empty value means to remove the variable. */
    SetEnvironmentVariableW(wide_name, wide_value);
    osc_arena_free(&arena);
}

static bool overridden(const char *entry, const char *const *added)
{
    for (; added && *added; added++)
        if (osc_starts_ignoring_case(entry, (osc_str){*added, strcspn(*added, "=") + 1}))
            return true;
    return false;
}

char *const *osc_environment_with(osc_arena *arena, const char *const *added)
{
    osc_texts entries = {0};
    wchar_t *block = GetEnvironmentStringsW();
    for (const wchar_t *at = block; at && *at; at += wcslen(at) + 1) {
        const char *entry = osc_narrow(arena, at);
        if (!overridden(entry, added))
            OSC_PUSH(arena, entries, entry);
    }
    if (block)
        FreeEnvironmentStringsW(block);
    for (; added && *added; added++)
        OSC_PUSH(arena, entries, *added);
    OSC_PUSH(arena, entries, NULL);
    return (char *const *)entries.at;
}

static const char *with_extension(osc_arena *arena, const char *path)
{
    static const char *const extensions[] = {".exe", ".com", ".cmd", ".bat"};
    const char *given = strrchr(path, '.');
    for (size_t i = 0; i < OSC_COUNT_OF(extensions); i++) {
        const char *whole = given && osc_same_ignoring_case(given, extensions[i])
                                ? path
                                : osc_arena_printf(arena, "%s%s", path, extensions[i]);
        /* Programs from the Microsoft Store are links that cannot be opened as files. */
        if (osc_path_exists(whole) && osc_file_info_of(whole).kind != OSC_PATH_FOLDER)
            return whole;
    }
    return NULL;
}

const char *osc_program_find(osc_arena *arena, const char *name)
{
    if (strpbrk(name, "/\\:"))
        return with_extension(arena, name);
    for (const char *at = osc_environment_get("PATH"); at && *at; at += *at == ';') {
        osc_str folder = {at, strcspn(at, ";")};
        at += folder.len;
        if (folder.len >= 2 && *folder.at == '"')
            folder = (osc_str){folder.at + 1, folder.len - 2};
        const char *path = osc_arena_printf(arena, "%.*s/%s", (int)folder.len, folder.at, name);
        if (folder.len && (path = with_extension(arena, path)))
            return path;
    }
    return NULL;
}

const char *osc_program_path(osc_arena *arena)
{
    osc_wide_path wide = {{0}};
    GetModuleFileNameW(NULL, wide.text, OSC_PATH_BYTES - 1);
    const char *path = osc_narrow_path(arena, wide.text), *real = osc_real_path(arena, path);
    return real ? real : path;
}

int32_t osc_process_id(void)
{
    return (int32_t)GetCurrentProcessId();
}

/* Lists, searches, makes and removes folders on Windows. */
#include "os/clock.h"
#include "os/environment.h"
#include "os/file.h"
#include "os/windows/permissions.h"

#include <errno.h>
#include <stdlib.h>

/* Adds every name in a folder but "." and "..". */
static int list_names(osc_arena *arena, const char *path, osc_texts *names)
{
    WIN32_FIND_DATAW entry;
    HANDLE search = FindFirstFileExW(osc_wide_path_of(osc_path_join(arena, path, "*")).text,
                                     FindExInfoBasic, &entry, FindExSearchNameMatch, NULL, 0);
    if (search == INVALID_HANDLE_VALUE) /* The top folder of a drive may have no entry at all. */
        return osc_errno_unless(GetLastError() == ERROR_FILE_NOT_FOUND);
    do {
        const char *name = osc_narrow(arena, entry.cFileName);
        if (*name && !osc_among(name, ". .."))
            OSC_PUSH(arena, *names, name);
    } while (FindNextFileW(search, &entry));
    int problem = osc_errno_unless(GetLastError() == ERROR_NO_MORE_FILES);
    FindClose(search);
    return arena->failed ? ENOMEM : problem;
}

int osc_folder_list(const char *path, void (*visit)(void *context, const char *name), void *context)
{
    osc_arena arena = {0};
    osc_texts names = {0};
    int problem = list_names(&arena, path, &names);
    for (size_t i = 0; i < names.len; i++)
        if (names.at[i][0] != '.')
            visit(context, names.at[i]);
    osc_arena_free(&arena);
    return problem;
}

static char lower(char c)
{
    return c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c;
}

/* If the pattern's first character, or its set such as [0-9], matches `c`, gives what follows. */
static const char *after_match(const char *pattern, char c)
{
    const char *set_end = *pattern == '[' ? strchr(pattern, ']') : NULL;
    c = lower(c);
    if (!set_end)
        return *pattern == '?' || lower(*pattern) == c ? pattern + 1 : NULL;
    for (const char *at = pattern + 1; at < set_end; at++) {
        char first = lower(*at);
        if (at[1] == '-' && at + 2 < set_end)
            at += 2;
        if (first <= c && c <= lower(*at))
            return set_end + 1;
    }
    return NULL;
}

static bool matches(const char *pattern, const char *name)
{
    const char *after_star = NULL, *star_end = NULL;
    while (*name) {
        const char *next;
        if (*pattern == '*') {
            after_star = ++pattern;
            star_end = name;
        } else if ((next = after_match(pattern, *name))) {
            pattern = next;
            name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++star_end;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Adds the paths that consist of `prefix` and of what matches `step`, which has no slash. */
static void add_matches(osc_arena *arena, const char *prefix, const char *step, osc_texts *paths)
{
    const char *start = osc_basename(prefix);
    const char *folder = osc_str_copy(arena, osc_str_span(prefix, start));
    bool wants_hidden = (*start ? *start : *step) == '.';
    osc_texts names = {0};
    list_names(arena, folder, &names);
    for (size_t i = 0; i < names.len; i++) {
        const char *name = names.at[i];
        if ((*name != '.' || wants_hidden) && osc_starts_ignoring_case(name, osc_str_of(start)) &&
            matches(step, name + strlen(start)))
            OSC_PUSH(arena, *paths, osc_arena_printf(arena, "%s%s", folder, name));
    }
}

void osc_find_prefixed(osc_arena *arena, const char *prefix, const char *pattern, osc_texts *found)
{
    osc_arena scratch = {0};
    osc_texts paths = {0};
    OSC_PUSH(&scratch, paths, prefix);
    while (*pattern) {
        size_t len = *pattern == '/' ? 1 : strcspn(pattern, "/");
        const char *step = osc_str_copy(&scratch, (osc_str){pattern, len});
        osc_texts longer = {0};
        for (size_t i = 0; i < paths.len; i++) {
            if (strpbrk(step, "*?["))
                add_matches(&scratch, paths.at[i], step, &longer);
            else if (*step != '/' || osc_file_info_of(paths.at[i]).kind == OSC_PATH_FOLDER)
                OSC_PUSH(&scratch, longer, osc_arena_printf(&scratch, "%s%s", paths.at[i], step));
        }
        paths = longer;
        pattern += len;
    }
    if (paths.len)
        qsort(paths.at, paths.len, sizeof *paths.at, compare_texts);
    for (size_t i = 0; i < paths.len; i++)
        if (osc_path_exists(paths.at[i]))
            OSC_PUSH(arena, *found, osc_str_copy(arena, osc_str_of(paths.at[i])));
    osc_arena_finish(&scratch, arena);
}

int osc_folder_enter(const char *path)
{
    return osc_errno_unless(SetCurrentDirectoryW(osc_wide_path_of(path).text));
}

int osc_folder_make_new(const char *path)
{
    return osc_errno_unless(CreateDirectoryW(osc_wide_path_of(path).text, NULL));
}

int osc_folder_make_private(const char *path)
{
    SECURITY_ATTRIBUTES only_us;
    if (!osc_permissions_private(&only_us))
        return EACCES;
    int problem = osc_errno_unless(CreateDirectoryW(osc_wide_path_of(path).text, &only_us));
    LocalFree(only_us.lpSecurityDescriptor);
    return problem;
}

osc_status osc_folder_make(const char *path, osc_error *err)
{
    /* From the end, since a drive or a server at the start is not something that can be made. */
    osc_arena arena = {0};
    osc_texts missing = {0};
    for (const char *at = path, *parent; *at && !osc_path_exists(at); at = parent) {
        OSC_PUSH(&arena, missing, at);
        if (osc_same(parent = osc_folder_of(&arena, at), at))
            break;
    }
    osc_status status = osc_arena_status(&arena, err);
    while (status == OSC_OK && missing.len) {
        const char *folder = missing.at[--missing.len];
        int problem = osc_folder_make_new(folder);
        if (problem && problem != EEXIST)
            status = osc_file_cannot_write(folder, problem, err);
    }
    osc_arena_free(&arena);
    return status;
}

static const char *temporary_folder(osc_arena *arena)
{
    const char *chosen = osc_environment_get("TMPDIR");
    if (chosen && *chosen)
        return chosen;
    wchar_t usual[MAX_PATH + 2] = L"";
    GetTempPathW(OSC_COUNT_OF(usual), usual);
    return osc_narrow_path(arena, usual);
}

osc_status osc_folder_make_temporary(osc_arena *arena, const char *parent, const char **out,
                                     osc_error *err)
{
    enum { MOST_TRIES = 100 };
    const char *folder = parent ? parent : temporary_folder(arena), *path = NULL;
    int problem = EEXIST;
    for (unsigned tries = 0; problem == EEXIST && tries < MOST_TRIES; tries++) {
        unsigned number = ((unsigned)(osc_now_ns() / 100) + tries) ^ (unsigned)osc_process_id()
                                                                         << 8;
        path = osc_arena_printf(arena, "%s/.ortscope-%06x", folder, number & 0xffffffU);
        OSC_TRY(osc_arena_status(arena, err));
        problem = osc_folder_make_private(path);
    }
    if (problem)
        return OSC_FAIL(err, OSC_BAD_INPUT, "cannot create a folder in %s: %s; %s", folder,
                        strerror(problem),
                        parent ? "check its permissions" : "set TMPDIR to a writable folder");
    *out = osc_real_path(arena, path);
    if (*out && **out)
        return OSC_OK;
    *out = NULL;
    osc_folder_remove(path);
    return OSC_FAIL_MEMORY(err);
}

void osc_folder_remove(const char *path)
{
    if (!path || osc_file_remove(path) != EISDIR)
        return;
    osc_arena arena = {0};
    osc_texts folders = {0};
    OSC_PUSH(&arena, folders, path);
    for (size_t i = 0; i < folders.len; i++) {
        osc_texts names = {0};
        list_names(&arena, folders.at[i], &names);
        for (size_t k = 0; k < names.len; k++) {
            const char *inner = osc_arena_printf(&arena, "%s/%s", folders.at[i], names.at[k]);
            if (osc_file_remove(inner) == EISDIR)
                OSC_PUSH(&arena, folders, inner);
        }
    }
    while (folders.len)
        RemoveDirectoryW(osc_wide_path_of(folders.at[--folders.len]).text);
    osc_arena_free(&arena);
}

/* Converts text, paths and errors between our form and Windows'. */
#include "os/windows/win32.h"

#include <errno.h>
#include <stdio.h>
#include <wchar.h>

wchar_t *osc_wide(osc_arena *arena, const char *text)
{
    static wchar_t empty[1];
    int len = MultiByteToWideChar(CP_UTF8, 0, text, -1, NULL, 0);
    wchar_t *wide = OSC_NEW(arena, wchar_t, (size_t)len + 1);
    if (!wide)
        return empty;
    MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, len);
    return wide;
}

char *osc_narrow(osc_arena *arena, const wchar_t *text)
{
    static char empty[1];
    int len = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *narrow = OSC_NEW(arena, char, (size_t)len + 1);
    if (!narrow)
        return empty;
    WideCharToMultiByte(CP_UTF8, 0, text, -1, narrow, len, NULL, NULL);
    return narrow;
}

/* These lift the limit on a path's length, for a drive and for a network share. */
static const wchar_t long_prefix[] = L"\\\\?\\", long_share_prefix[] = L"\\\\?\\UNC\\";

static bool starts(const wchar_t *text, const wchar_t *prefix)
{
    return wcsncmp(text, prefix, wcslen(prefix)) == 0;
}

osc_wide_path osc_wide_path_of(const char *path)
{
    /* A folder's path must leave room for a name of 12 characters. */
    enum { LONGEST_PLAIN = MAX_PATH - 13, ROOM = OSC_PATH_BYTES - OSC_COUNT_OF(long_share_prefix) };
    osc_wide_path given, full;
    DWORD len = MultiByteToWideChar(CP_UTF8, 0, path, -1, given.text, OSC_PATH_BYTES)
                    ? GetFullPathNameW(given.text, ROOM, full.text, NULL)
                    : 0;
    if (len == 0 || len >= ROOM)
        return (osc_wide_path){{0}};
    if (len <= LONGEST_PLAIN || starts(full.text, long_prefix) || starts(full.text, L"\\\\.\\"))
        return full;
    bool is_share = starts(full.text, L"\\\\");
    const wchar_t *prefix = is_share ? long_share_prefix : long_prefix;
    const wchar_t *rest = is_share ? full.text + 2 : full.text;
    wmemcpy(given.text, prefix, wcslen(prefix));
    wmemcpy(given.text + wcslen(prefix), rest, wcslen(rest) + 1);
    return given;
}

const char *osc_narrow_path(osc_arena *arena, const wchar_t *path)
{
    bool is_share = starts(path, long_share_prefix);
    bool is_drive = starts(path, long_prefix) && path[4] && path[5] == L':';
    char *text = osc_narrow(arena, path + (is_share   ? wcslen(long_share_prefix)
                                           : is_drive ? wcslen(long_prefix)
                                                      : 0));
    for (char *at = text; (at = strchr(at, '\\'));)
        *at = '/';
    return is_share ? osc_arena_printf(arena, "//%s", text) : text;
}

HANDLE osc_handle_open(const char *path, DWORD access, DWORD disposition, DWORD flags)
{
    osc_wide_path wide = osc_wide_path_of(path);
    HANDLE handle =
        CreateFileW(wide.text, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                    disposition, flags, NULL);
    if (handle != INVALID_HANDLE_VALUE)
        return handle;
    DWORD code = GetLastError(), attributes = GetFileAttributesW(wide.text);
    /* Windows only says that access is denied when a folder is opened as a file. */
    bool is_folder = attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY;
    if (is_folder && !(flags & FILE_FLAG_BACKUP_SEMANTICS))
        errno = disposition == CREATE_NEW ? EEXIST : EISDIR;
    else
        errno = strlen(path) >= OSC_PATH_BYTES ? ENAMETOOLONG : osc_errno_of(code);
    SetLastError(code);
    return NULL;
}

void osc_handle_close(HANDLE handle)
{
    if (handle)
        CloseHandle(handle);
}

int osc_errno_of(DWORD code)
{
    switch (code) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_INVALID_NAME:
    case ERROR_BAD_PATHNAME:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME:
    case ERROR_CANT_RESOLVE_FILENAME:
    case ERROR_NOT_READY:
        return ENOENT;
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
    case ERROR_USER_MAPPED_FILE:
    case ERROR_DELETE_PENDING:
        return EACCES;
    case ERROR_PRIVILEGE_NOT_HELD:
        return EPERM;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
        return EEXIST;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
        return ENOSPC;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT:
        return ENOMEM;
    case ERROR_BROKEN_PIPE:
    case ERROR_NO_DATA:
        return EPIPE;
    case ERROR_DIRECTORY:
        return ENOTDIR;
    case ERROR_DIR_NOT_EMPTY:
        return ENOTEMPTY;
    case ERROR_FILENAME_EXCED_RANGE:
        return ENAMETOOLONG;
    case ERROR_NOT_SAME_DEVICE:
        return EXDEV;
    case ERROR_WRITE_PROTECT:
        return EROFS;
    case ERROR_OPERATION_ABORTED:
        return EINTR;
    case ERROR_INVALID_PARAMETER:
        return EINVAL;
    default:
        return EIO;
    }
}

int osc_errno_unless(BOOL succeeded)
{
    return succeeded ? 0 : osc_errno_of(GetLastError());
}

osc_error_words osc_error_words_of(DWORD code)
{
    osc_error_words words = {{0}};
    wchar_t wide[sizeof words.text / 3];
    DWORD len = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS |
                                   FORMAT_MESSAGE_MAX_WIDTH_MASK,
                               NULL, code, 0, wide, OSC_COUNT_OF(wide), NULL);
    while (len && wcschr(L". \r\n", wide[len - 1]))
        len--;
    if (!len || !WideCharToMultiByte(CP_UTF8, 0, wide, (int)len, words.text, sizeof words.text - 1,
                                     NULL, NULL))
        snprintf(words.text, sizeof words.text, "Windows error %lu", code);
    return words;
}

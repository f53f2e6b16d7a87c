/* Files by name on Windows. */
#include "os/file.h"

#include "base/intern.h"
#include "os/clock.h"
#include "os/windows/permissions.h"

#include <errno.h>
#include <wchar.h>
#include <wctype.h>

const char osc_null_device[] = "NUL";
const char osc_stdin_path[] = "<stdin>"; /* Windows has no such name, and no file can take this. */

/* Opens a folder too, and a link itself instead of what it leads to. */
enum { ANY_KIND = FILE_FLAG_BACKUP_SEMANTICS, NO_FOLLOW = ANY_KIND | FILE_FLAG_OPEN_REPARSE_POINT };

osc_status osc_file_cannot_read(const char *path, int errno_value, osc_error *err)
{
    if (errno_value == ENOMEM)
        return OSC_FAIL_MEMORY(err);
    const char *advice = errno_value == EISDIR ? "name a file in it"
                         : errno_value == EACCES
                             ? "check its permissions, and close any program that has it open"
                             : "check the path";
    return OSC_FAIL(err, OSC_BAD_INPUT, "%s: %s; %s", path, strerror(errno_value), advice);
}

osc_status osc_file_cannot_write(const char *path, int errno_value, osc_error *err)
{
    const char *advice =
        errno_value == ENOSPC ? "free some space, or choose another place"
        : errno_value == EACCES
            ? "close any program that has it open, or choose a place that you may write to"
            : "choose a file in a folder that exists and that you may write to";
    return OSC_FAIL(err, OSC_BAD_INPUT, "cannot write %s: %s; %s", path, strerror(errno_value),
                    advice);
}

/* WebDAV and some virtual drives give every file the number 0. */
static uint64_t number_from_path(HANDLE file)
{
    osc_wide_path path;
    DWORD len = GetFinalPathNameByHandleW(file, path.text, OSC_PATH_BYTES, VOLUME_NAME_NT);
    if (len == 0 || len >= OSC_PATH_BYTES)
        return 0;
    /* Such a drive may repeat a name in the case in which it was asked for. */
    for (DWORD i = 0; i < len; i++)
        path.text[i] = towlower(path.text[i]);
    return osc_hash((osc_str){(const char *)path.text, len * sizeof *path.text});
}

static osc_file_info info_of_handle(HANDLE file)
{
    BY_HANDLE_FILE_INFORMATION info;
    if (GetFileType(file) != FILE_TYPE_DISK || !GetFileInformationByHandle(file, &info))
        return (osc_file_info){.kind = OSC_PATH_SPECIAL};
    osc_file_info out = {.kind = info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? OSC_PATH_FOLDER
                                                                                  : OSC_PATH_FILE,
                         .device = info.dwVolumeSerialNumber,
                         .number = (uint64_t)info.nFileIndexHigh << 32 | info.nFileIndexLow,
                         .bytes = (int64_t)((uint64_t)info.nFileSizeHigh << 32 | info.nFileSizeLow),
                         .modified_ns = osc_filetime_date_ns(info.ftLastWriteTime)};
    /* On ReFS, as on a Dev Drive, only a number of 128 bits tells files apart. */
    FILE_ID_INFO id;
    uint64_t halves[2] = {0};
    if (GetFileInformationByHandleEx(file, FileIdInfo, &id, sizeof id))
        memcpy(halves, &id.FileId, sizeof halves);
    if (halves[0] || halves[1]) {
        out.device = id.VolumeSerialNumber ^ halves[1];
        out.number = halves[0];
    }
    if (!out.number && !halves[1])
        out.number = number_from_path(file);
    return out;
}

/* By the name alone, since to open a pipe would use up the connection that it waits for. */
static bool names_a_device(const char *path)
{
    osc_wide_path full = osc_wide_path_of(path);
    const wchar_t *name = full.text + 4;
    return wcsncmp(full.text, L"\\\\.\\", 4) == 0 &&
           (!wcschr(name, L'\\') || _wcsnicmp(name, L"pipe\\", 5) == 0);
}

osc_file_info osc_file_info_of(const char *path)
{
    if (osc_same(path, osc_stdin_path))
        return info_of_handle(GetStdHandle(STD_INPUT_HANDLE));
    if (names_a_device(path))
        return (osc_file_info){.kind = OSC_PATH_SPECIAL};
    HANDLE file = osc_handle_open(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, ANY_KIND);
    if (!file)
        return (osc_file_info){0};
    osc_file_info info = info_of_handle(file);
    CloseHandle(file);
    return info;
}

int64_t osc_free_disk_bytes(const char *path)
{
    osc_arena arena = {0};
    const char *folder =
        osc_file_info_of(path).kind == OSC_PATH_FILE ? osc_folder_of(&arena, path) : path;
    ULARGE_INTEGER bytes;
    bool is_known = GetDiskFreeSpaceExW(
        osc_wide_path_of(osc_arena_printf(&arena, "%s/", folder)).text, &bytes, NULL, NULL);
    osc_arena_free(&arena);
    return is_known ? (int64_t)bytes.QuadPart : -1;
}

bool osc_path_exists(const char *path)
{
    return GetFileAttributesW(osc_wide_path_of(path).text) != INVALID_FILE_ATTRIBUTES;
}

int osc_path_check_writable(const char *path)
{
    if (osc_file_info_of(path).kind == OSC_PATH_SPECIAL)
        return 0;
    /* For a folder, the same right is that to add a file. */
    HANDLE file = osc_handle_open(path, FILE_WRITE_DATA, OPEN_EXISTING, ANY_KIND);
    osc_handle_close(file);
    return file ? 0 : errno;
}

const char *osc_real_path(osc_arena *arena, const char *path)
{
    HANDLE file = osc_handle_open(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, ANY_KIND);
    if (!file)
        return NULL;
    osc_wide_path real;
    DWORD len = GetFinalPathNameByHandleW(file, real.text, OSC_PATH_BYTES, VOLUME_NAME_DOS);
    CloseHandle(file);
    /* Some drivers, such as those of RAM disks, cannot tell. */
    if (len == 0 || len >= OSC_PATH_BYTES)
        real = osc_wide_path_of(path);
    return osc_narrow_path(arena, real.text);
}

const char *osc_link_follow(osc_arena *arena, const char *path)
{
    DWORD attributes = GetFileAttributesW(osc_wide_path_of(path).text);
    if (attributes == INVALID_FILE_ATTRIBUTES || !(attributes & FILE_ATTRIBUTE_REPARSE_POINT))
        return path;
    const char *real = osc_real_path(arena, path);
    if (real || GetLastError() == ERROR_CANT_RESOLVE_FILENAME)
        return real;
    /* A link that leads nowhere stands for itself. */
    return path;
}

int osc_link_make(const char *target, const char *path)
{
    /* It needs Developer Mode or an administrator, so callers must cope with EPERM. */
    DWORD flags =
        SYMBOLIC_LINK_FLAG_ALLOW_UNPRIVILEGED_CREATE |
        (osc_file_info_of(target).kind == OSC_PATH_FOLDER ? SYMBOLIC_LINK_FLAG_DIRECTORY : 0);
    if (!CreateSymbolicLinkW(osc_wide_path_of(path).text, osc_wide_path_of(target).text, flags))
        return osc_errno_of(GetLastError());
    return osc_path_exists(path) ? 0 : EPERM; /* Wine reports success and makes none. */
}

/* A virus scanner or the search index opens a new file, for seconds if it is large. Meanwhile
 * nobody may rename or remove it, or its folder. A failed rename loses a command's whole work. */
enum { REMOVING_PATIENCE_MS = 500, RENAMING_PATIENCE_MS = 10000 };

/* Waits a little, and returns true, if the last failure may have been of that kind. */
static bool waited_for_others(int *waited_ms, int patience_ms)
{
    enum { LONGEST_PAUSE_MS = 200 };
    DWORD code = GetLastError();
    bool may_pass = code == ERROR_SHARING_VIOLATION || code == ERROR_ACCESS_DENIED ||
                    code == ERROR_USER_MAPPED_FILE;
    if (!may_pass || *waited_ms >= patience_ms)
        return false;
    int pause_ms = OSC_MIN(*waited_ms + 2, LONGEST_PAUSE_MS);
    osc_sleep_ms(pause_ms);
    *waited_ms += pause_ms;
    return true;
}

/* NTFS can remove or replace a name at once, as POSIX does, even while its file is open. MinGW's
 * headers lack the names of these requests. */
enum { DISPOSITION_INFO_EX = 21, RENAME_INFO_EX = 22 };

static bool remove_at_once(const char *path)
{
    enum { REMOVE = 0x1, AS_POSIX = 0x2, EVEN_READ_ONLY = 0x10 };
    DWORD flags = REMOVE | AS_POSIX | EVEN_READ_ONLY;
    HANDLE file = osc_handle_open(path, DELETE, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
    bool removed =
        file && SetFileInformationByHandle(file, (FILE_INFO_BY_HANDLE_CLASS)DISPOSITION_INFO_EX,
                                           &flags, sizeof flags);
    osc_handle_close(file);
    return removed;
}

int osc_file_remove(const char *path)
{
    osc_wide_path wide = osc_wide_path_of(path);
    DWORD attributes = GetFileAttributesW(wide.text);
    if (attributes == INVALID_FILE_ATTRIBUTES)
        return osc_errno_of(GetLastError());
    if (attributes & FILE_ATTRIBUTE_DIRECTORY) {
        /* A link is always empty itself. OneDrive's folders are reparse points too, but no links.
         */
        int problem = attributes & FILE_ATTRIBUTE_REPARSE_POINT
                          ? osc_errno_unless(RemoveDirectoryW(wide.text))
                          : EISDIR;
        return problem == ENOTEMPTY ? EISDIR : problem;
    }
    for (int waited_ms = 0; !remove_at_once(path) && !DeleteFileW(wide.text);)
        if (!waited_for_others(&waited_ms, REMOVING_PATIENCE_MS))
            return osc_errno_of(GetLastError());
    return 0;
}

static bool replace_at_once(const char *from, const osc_wide_path *to)
{
    enum { REPLACE = 0x1, AS_POSIX = 0x2 };
    struct {
        DWORD flags;
        HANDLE root;
        DWORD name_bytes;
        osc_wide_path name;
    } request = {.flags = REPLACE | AS_POSIX,
                 .name_bytes = (DWORD)(wcslen(to->text) * sizeof(wchar_t)),
                 .name = *to};
    HANDLE file = osc_handle_open(from, DELETE, OPEN_EXISTING, NO_FOLLOW);
    bool renamed =
        file && SetFileInformationByHandle(file, (FILE_INFO_BY_HANDLE_CLASS)RENAME_INFO_EX,
                                           &request, sizeof request);
    osc_handle_close(file);
    return renamed;
}

static int move(const char *from, const char *to, bool replaces)
{
    osc_wide_path source = osc_wide_path_of(from), target = osc_wide_path_of(to);
    for (int waited_ms = 0;
         !(replaces && replace_at_once(from, &target)) &&
         !MoveFileExW(source.text, target.text, replaces ? MOVEFILE_REPLACE_EXISTING : 0);)
        if (!waited_for_others(&waited_ms, RENAMING_PATIENCE_MS))
            return osc_errno_of(GetLastError());
    osc_arena arena = {0};
    if (!osc_same(osc_folder_of(&arena, from), osc_folder_of(&arena, to)))
        osc_permissions_inherit(to);
    osc_arena_free(&arena);
    return 0;
}

int osc_file_rename(const char *from, const char *to)
{
    if (osc_file_info_of(from).kind != OSC_PATH_FOLDER || !osc_path_exists(to))
        return move(from, to, true);
    /* As on POSIX, a folder replaces only an empty folder. Here that takes two steps. */
    if (osc_file_info_of(to).kind != OSC_PATH_FOLDER)
        return ENOTDIR;
    int problem = osc_errno_unless(RemoveDirectoryW(osc_wide_path_of(to).text));
    if (!problem && (problem = move(from, to, false)))
        CreateDirectoryW(osc_wide_path_of(to).text, NULL);
    return problem;
}

int osc_file_rename_no_replace(const char *from, const char *to)
{
    return move(from, to, false);
}

static int write_all(HANDLE file, osc_str bytes)
{
    DWORD written;
    for (size_t done = 0; done < bytes.len; done += written)
        if (!WriteFile(file, bytes.at + done, (DWORD)OSC_MIN(bytes.len - done, 1U << 30), &written,
                       NULL))
            return osc_errno_of(GetLastError());
    return 0;
}

int osc_file_create_private(const char *path, const osc_str *pieces, size_t count)
{
    SECURITY_ATTRIBUTES only_us;
    if (!osc_permissions_private(&only_us))
        return EACCES;
    HANDLE file = CreateFileW(osc_wide_path_of(path).text, GENERIC_WRITE,
                              FILE_SHARE_READ | FILE_SHARE_DELETE, &only_us, CREATE_NEW, 0, NULL);
    int problem = osc_errno_unless(file != INVALID_HANDLE_VALUE);
    LocalFree(only_us.lpSecurityDescriptor);
    if (problem)
        return problem;
    for (size_t i = 0; !problem && i < count; i++)
        problem = write_all(file, pieces[i]);
    CloseHandle(file);
    if (problem)
        osc_file_remove(path);
    return problem;
}

int osc_file_append(const char *path, osc_str bytes)
{
    HANDLE file = osc_handle_open(path, FILE_APPEND_DATA, OPEN_EXISTING, 0);
    if (!file)
        return errno;
    int problem = write_all(file, bytes);
    CloseHandle(file);
    return problem;
}

/* Files and folders on POSIX. */
#include "os/file.h"

#include "base/units.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

const char osc_null_device[] = "/dev/null";
const char osc_stdin_path[] = "/dev/stdin";

static int errno_of(int result)
{
    return result == 0 ? 0 : errno;
}

osc_status osc_file_cannot_read(const char *path, int errno_value, osc_error *err)
{
    if (errno_value == ENOMEM)
        return OSC_FAIL_MEMORY(err);
    const char *advice = errno_value == EISDIR   ? "name a file in it"
                         : errno_value == EACCES ? "check its permissions"
                                                 : "check the path";
    return OSC_FAIL(err, OSC_BAD_INPUT, "%s: %s; %s", path, strerror(errno_value), advice);
}

osc_status osc_file_cannot_write(const char *path, int errno_value, osc_error *err)
{
    const char *advice = errno_value == ENOSPC || errno_value == EDQUOT
                             ? "free some space, or choose another place"
                             : "choose a file in a folder that exists and that you may write to";
    return OSC_FAIL(err, OSC_BAD_INPUT, "cannot write %s: %s; %s", path, strerror(errno_value),
                    advice);
}

osc_file_info osc_file_info_of(const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return (osc_file_info){0};
    /* Unsigned, since a file may carry a date that nanoseconds cannot hold. */
    uint64_t modified_ns =
        (uint64_t)info.st_mtim.tv_sec * OSC_SECOND + (uint64_t)info.st_mtim.tv_nsec;
    return (osc_file_info){.kind = S_ISREG(info.st_mode)   ? OSC_PATH_FILE
                                   : S_ISDIR(info.st_mode) ? OSC_PATH_FOLDER
                                                           : OSC_PATH_SPECIAL,
                           .device = info.st_dev,
                           .number = info.st_ino,
                           .bytes = info.st_size,
                           .modified_ns = (int64_t)modified_ns};
}

int64_t osc_free_disk_bytes(const char *path)
{
    struct statvfs disk;
    return statvfs(path, &disk) == 0 ? (int64_t)(disk.f_bavail * disk.f_frsize) : -1;
}

bool osc_path_exists(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0;
}

int osc_path_check_writable(const char *path)
{
    return errno_of(access(path, W_OK));
}

const char *osc_real_path(osc_arena *arena, const char *path)
{
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? osc_str_copy(arena, osc_str_of(resolved)) : NULL;
}

void osc_find_prefixed(osc_arena *arena, const char *prefix, const char *pattern, osc_texts *found)
{
    osc_buf full = {.arena = arena};
    for (const char *at = prefix; *at; at++)
        osc_buf_printf(&full, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    osc_buf_text(&full, pattern);
    glob_t matches;
    if (glob(osc_buf_string(&full), 0, NULL, &matches) == 0)
        for (size_t i = 0; i < matches.gl_pathc; i++)
            OSC_PUSH(arena, *found, osc_str_copy(arena, osc_str_of(matches.gl_pathv[i])));
    globfree(&matches);
}

const char *osc_link_follow(osc_arena *arena, const char *path)
{
    enum { MOST_LINKS = 40 }; /* as many as Linux follows */
    for (int links = 0; links <= MOST_LINKS; links++) {
        char target[PATH_MAX];
        int len = (int)readlink(path, target, sizeof target);
        if (len <= 0)
            return path;
        path = *target == '/'
                   ? osc_arena_printf(arena, "%.*s", len, target)
                   : osc_arena_printf(arena, "%s/%.*s", osc_folder_of(arena, path), len, target);
    }
    return NULL;
}

int osc_link_make(const char *target, const char *path)
{
    return errno_of(symlink(target, path));
}

int osc_file_remove(const char *path)
{
    return errno_of(unlink(path));
}

int osc_file_rename(const char *from, const char *to)
{
    return errno_of(rename(from, to));
}

int osc_file_copy_permissions(const char *from, const char *to)
{
    struct stat info;
    if (stat(from, &info) != 0)
        return errno;
    mode_t mode = info.st_mode & 0777;
    /* What the old group might do must not pass to another group. */
    if (chown(to, info.st_uid, info.st_gid) != 0 && chown(to, (uid_t)-1, info.st_gid) != 0)
        mode &= (mode_t)~S_IRWXG | (mode & S_IRWXO) << 3;
    return errno_of(chmod(to, mode));
}

static int write_all(int fd, osc_str bytes)
{
    for (size_t done = 0; done < bytes.len;) {
        ssize_t written = write(fd, bytes.at + done, bytes.len - done);
        if (written < 0 && errno != EINTR)
            return errno;
        done += written > 0 ? (size_t)written : 0;
    }
    return 0;
}

int osc_file_create_private(const char *path, const osc_str *pieces, size_t count)
{
    struct rlimit limit;
    rlim_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += pieces[i].len;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur)
        return EFBIG;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), problem = 0;
    if (fd < 0)
        return errno;
    for (size_t i = 0; !problem && i < count; i++)
        problem = write_all(fd, pieces[i]);
    if (close(fd) != 0 && !problem)
        problem = errno;
    if (problem)
        unlink(path);
    return problem;
}

int osc_file_append(const char *path, osc_str bytes)
{
    int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0)
        return errno;
    ssize_t written = write(fd, bytes.at, bytes.len);
    int problem = written < 0 ? errno : (size_t)written < bytes.len ? ENOSPC : 0;
    close(fd);
    return problem;
}

int osc_folder_list(const char *path, void (*visit)(void *context, const char *name), void *context)
{
    DIR *folder = opendir(path);
    if (!folder)
        return errno;
    for (const struct dirent *entry; errno = 0, (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            visit(context, entry->d_name);
    int problem = errno;
    closedir(folder);
    return problem;
}

int osc_folder_enter(const char *path)
{
    return errno_of(chdir(path));
}

int osc_folder_make_new(const char *path)
{
    return mkdir(path, 0777) == 0 ? 0 : errno;
}

int osc_folder_make_private(const char *path)
{
    return errno_of(mkdir(path, 0700));
}

osc_status osc_folder_make(const char *path, osc_error *err)
{
    char prefix[PATH_MAX];
    size_t len = strlen(path);
    if (len >= sizeof prefix)
        return osc_file_cannot_write(path, ENAMETOOLONG, err);
    for (size_t i = 1; i <= len; i++) {
        if (path[i] != '/' && path[i] != '\0')
            continue;
        memcpy(prefix, path, i);
        prefix[i] = '\0';
        if (mkdir(prefix, 0777) != 0 && errno != EEXIST)
            return osc_file_cannot_write(prefix, errno, err);
    }
    return OSC_OK;
}

osc_status osc_folder_make_temporary(osc_arena *arena, const char *parent, const char **out,
                                     osc_error *err)
{
    const char *chosen = getenv("TMPDIR");
    const char *folder = parent ? parent : chosen && *chosen ? chosen : "/tmp";
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.ortscope-XXXXXX", folder);
    if (!mkdtemp(path))
        return OSC_FAIL(err, OSC_BAD_INPUT, "cannot create a folder in %s: %s; %s", folder,
                        strerror(errno),
                        parent ? "check its permissions" : "set TMPDIR to a writable folder");
    *out = osc_real_path(arena, path);
    if (*out && **out)
        return OSC_OK;
    *out = NULL;
    rmdir(path);
    return OSC_FAIL_MEMORY(err);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *position)
{
    (void)info, (void)kind, (void)position;
    remove(path);
    return 0;
}

void osc_folder_remove(const char *path)
{
    if (path)
        nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

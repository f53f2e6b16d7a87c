/* Whole-file operations on POSIX. */
#include "io/file.h"

#include "io/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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

static osc_status map_descriptor(int fd, const char *path, size_t max_bytes, osc_str *out,
                                 osc_error *err)
{
    struct stat info;
    if (fstat(fd, &info) != 0)
        return osc_file_cannot_read(path, errno, err);
    if (S_ISDIR(info.st_mode))
        return osc_file_cannot_read(path, EISDIR, err);
    if (!S_ISREG(info.st_mode))
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: is a pipe or a device; save it to a file first",
                        path);
    size_t size = (size_t)info.st_size;
    if (size == 0 || size > max_bytes) {
        *out = (osc_str){size ? NULL : "", size};
        return OSC_OK;
    }
    const char *at = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (at == MAP_FAILED)
        return osc_file_cannot_read(path, errno, err);
    *out = (osc_str){at, size};
    return OSC_OK;
}

osc_status osc_file_map(const char *path, size_t max_bytes, osc_str *out, osc_error *err)
{
    *out = (osc_str){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return osc_file_cannot_read(path, errno, err);
    osc_status status = map_descriptor(fd, path, max_bytes, out, err);
    close(fd);
    return status;
}

void osc_file_unmap(osc_str mapping)
{
    if (mapping.at && mapping.len)
        munmap((void *)mapping.at, mapping.len);
}

bool osc_is_file(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

bool osc_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool osc_is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

const char *osc_folder_of(osc_arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    return !slash ? "." : slash == path ? "/" : osc_str_copy(arena, osc_str_span(path, slash));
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

void osc_find_files(osc_arena *arena, const char *folder, const char *pattern, osc_texts *found)
{
    osc_find_prefixed(arena, osc_arena_printf(arena, "%s/", folder), pattern, found);
}

bool osc_is_special(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode);
}

osc_status osc_file_check_writable(const char *path, osc_error *err)
{
    if (osc_is_folder(path))
        return osc_file_cannot_write(path, EISDIR, err);
    osc_arena arena = {0};
    const char *needed = osc_is_special(path) ? path : osc_folder_of(&arena, path);
    osc_status status =
        access(needed, W_OK) == 0 ? OSC_OK : osc_file_cannot_write(path, errno, err);
    osc_arena_free(&arena);
    return status;
}

osc_status osc_file_write(const char *path, osc_str bytes, osc_error *err)
{
    osc_writer writer;
    OSC_TRY(osc_writer_open(&writer, path, err));
    osc_writer_add(&writer, bytes);
    return osc_writer_finish(&writer, OSC_OK, err);
}

osc_status osc_file_copy(const char *from, const char *to, osc_error *err)
{
    osc_writer writer;
    OSC_TRY(osc_writer_open(&writer, to, err));
    return osc_writer_finish(&writer, osc_writer_add_file(&writer, from, err), err);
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

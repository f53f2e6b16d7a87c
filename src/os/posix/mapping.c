/* Mappings through mmap. */
#include "os/mapping.h"

#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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

osc_status osc_mapping_open(const char *path, size_t max_bytes, osc_str *out, osc_error *err)
{
    *out = (osc_str){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return osc_file_cannot_read(path, errno, err);
    osc_status status = map_descriptor(fd, path, max_bytes, out, err);
    close(fd);
    return status;
}

void osc_mapping_close(osc_str mapping)
{
    if (mapping.at && mapping.len)
        munmap((void *)mapping.at, mapping.len);
}

bool osc_mapping_release_file(osc_str *mapping)
{
    (void)mapping;
    return true;
}

void osc_mapping_evict(osc_str mapping)
{
    if (mapping.at && mapping.len)
        madvise((void *)mapping.at, mapping.len, MADV_DONTNEED);
}

void *osc_mapping_open_shared(const char *path, size_t bytes)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    bool fits = lseek(fd, 0, SEEK_END) == (off_t)bytes;
    void *at = fits ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;
    int problem = fits ? errno : EINVAL;
    close(fd);
    errno = problem;
    return at == MAP_FAILED ? NULL : at;
}

void *osc_mapping_allocate(size_t bytes)
{
    void *at = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (at == MAP_FAILED)
        return NULL;
#ifdef MADV_HUGEPAGE
    madvise(at, bytes, MADV_HUGEPAGE);
#endif
    return at;
}

/* Mappings as views of sections. */
#include "os/mapping.h"

#include "os/windows/win32.h"

#include <errno.h>

/* Without a file, the memory is zeroed. NULL sets errno. */
static void *view_of(HANDLE file, size_t bytes, bool writable)
{
    HANDLE section = CreateFileMappingW(file, NULL, writable ? PAGE_READWRITE : PAGE_READONLY,
                                        (DWORD)((uint64_t)bytes >> 32), (DWORD)bytes, NULL);
    void *at = section
                   ? MapViewOfFile(section, writable ? FILE_MAP_WRITE : FILE_MAP_READ, 0, 0, bytes)
                   : NULL;
    if (!at)
        errno = osc_errno_of(GetLastError());
    osc_handle_close(section);
    return at;
}

static osc_status map_file(HANDLE file, const char *path, size_t max_bytes, osc_str *out,
                           osc_error *err)
{
    if (GetFileType(file) != FILE_TYPE_DISK)
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: is a pipe or a device; save it to a file first",
                        path);
    LARGE_INTEGER bytes;
    if (!GetFileSizeEx(file, &bytes))
        return osc_file_cannot_read(path, osc_errno_of(GetLastError()), err);
    size_t size = (size_t)bytes.QuadPart;
    if (size == 0 || size > max_bytes) {
        *out = (osc_str){size ? NULL : "", size};
        return OSC_OK;
    }
    const char *at = view_of(file, size, false);
    if (!at)
        return osc_file_cannot_read(path, errno, err);
    *out = (osc_str){at, size};
    return OSC_OK;
}

osc_status osc_mapping_open(const char *path, size_t max_bytes, osc_str *out, osc_error *err)
{
    *out = (osc_str){0};
    HANDLE file = osc_handle_open(path, GENERIC_READ, OPEN_EXISTING, 0);
    if (!file)
        return osc_file_cannot_read(path, errno, err);
    osc_status status = map_file(file, path, max_bytes, out, err);
    CloseHandle(file);
    return status;
}

void osc_mapping_close(osc_str mapping)
{
    if (mapping.at && mapping.len)
        UnmapViewOfFile(mapping.at);
}

bool osc_mapping_release_file(osc_str *mapping)
{
    if (!mapping->at || !mapping->len)
        return true;
    char *copy = osc_mapping_allocate(mapping->len);
    if (!copy)
        return false;
    memcpy(copy, mapping->at, mapping->len);
    osc_mapping_close(*mapping);
    mapping->at = copy;
    return true;
}

void osc_mapping_evict(osc_str mapping)
{
    /* Unlocking pages that are not locked takes them out of the working set. */
    if (mapping.at && mapping.len)
        VirtualUnlock((void *)mapping.at, mapping.len);
}

void *osc_mapping_open_shared(const char *path, size_t bytes)
{
    HANDLE file = osc_handle_open(path, GENERIC_READ | GENERIC_WRITE, OPEN_EXISTING, 0);
    if (!file)
        return NULL;
    LARGE_INTEGER size;
    bool fits = GetFileSizeEx(file, &size) && (size_t)size.QuadPart == bytes;
    void *at = fits ? view_of(file, bytes, true) : NULL;
    CloseHandle(file);
    if (!fits)
        errno = EINVAL;
    return at;
}

void *osc_mapping_allocate(size_t bytes)
{
    return view_of(INVALID_HANDLE_VALUE, bytes, true);
}

/* Goes through the loader's list of libraries and their segments. */
#include "os/patch.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    char start[128];
    const char *path;
} name_search;

static int match_name(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    name_search *search = context;
    search->path = library->dlpi_name;
    return strstr(search->path, search->start) != NULL;
}

bool osc_patch_find(const char *library, const char *name, void *function)
{
    name_search search = {.path = NULL};
    if (library) {
        snprintf(search.start, sizeof search.start, "/lib%s.so", library);
        if (!dl_iterate_phdr(match_name, &search))
            return false;
    }
    /* The handle stays open, since the caller keeps the address. */
    void *handle = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = handle ? dlsym(handle, name) : NULL;
    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

/* The loader makes a page constant if the page ends inside a segment of this type. */
static int protects_page(struct dl_phdr_info *library, size_t size, void *page)
{
    (void)size;
    uintptr_t page_end = (uintptr_t)page + (uintptr_t)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO && start < page_end &&
            page_end <= start + segment->p_memsz)
            return true;
    }
    return false;
}

bool osc_patch_entry(void (*const *entry)(void), void (*function)(void))
{
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    char *page = (char *)entry - (uintptr_t)entry % page_bytes;
    if (mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0)
        return false;
    *(void (**)(void))entry = function;
    return !dl_iterate_phdr(protects_page, page) || mprotect(page, page_bytes, PROT_READ) == 0;
}

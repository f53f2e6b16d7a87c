/* Asks the ELF loader what it has loaded. */
#include "os/library.h"

#include "base/text.h"

#include <link.h>

typedef struct {
    osc_arena *arena;
    osc_texts *paths;
} path_list;

static int add_path(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    path_list *list = context;
    if (*object->dlpi_name)
        OSC_PUSH(list->arena, *list->paths,
                 osc_str_copy(list->arena, osc_str_of(object->dlpi_name)));
    return 0;
}

void osc_libraries_loaded(osc_arena *arena, osc_texts *paths)
{
    dl_iterate_phdr(add_path, &(path_list){.arena = arena, .paths = paths});
}

typedef struct {
    uintptr_t address;
    size_t bytes_after;
} segment_search;

static int search_segments(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    segment_search *search = context;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t offset = search->address - (object->dlpi_addr + segment->p_vaddr);
        if (segment->p_type == PT_LOAD && offset < segment->p_memsz)
            search->bytes_after = segment->p_memsz - offset;
    }
    return 0;
}

size_t osc_library_bytes_after(const void *address)
{
    segment_search search = {.address = (uintptr_t)address};
    dl_iterate_phdr(search_segments, &search);
    return search.bytes_after;
}

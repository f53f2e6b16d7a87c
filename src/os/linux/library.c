/* Asks the ELF loader what it has loaded, and reads the files that it goes by. */
#include "os/library.h"

#include "base/text.h"
#include "os/file.h"
#include "os/mapping.h"

#include <dlfcn.h>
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

void osc_library_keep(const void *address)
{
    Dl_info library;
    if (dladdr(address, &library))
        dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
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

/* Copies item `index` of the table at `offset`, if the file holds it. */
static bool read_item(osc_str file, uint64_t offset, uint64_t index, void *item, size_t size)
{
    if (offset > file.len || index >= (file.len - offset) / size)
        return false;
    memcpy(item, file.at + offset + index * size, size);
    return true;
}

static void add_needed(osc_arena *arena, osc_str file, const Elf64_Shdr *dynamic,
                       const Elf64_Shdr *strings, osc_texts *names)
{
    Elf64_Dyn entry;
    for (uint64_t i = 0;
         read_item(file, dynamic->sh_offset, i, &entry, sizeof entry) && entry.d_tag != DT_NULL;
         i++) {
        uint64_t at = strings->sh_offset + entry.d_un.d_val;
        if (entry.d_tag != DT_NEEDED || at >= file.len)
            continue;
        osc_str name = {file.at + at, osc_length_at_most(file.at + at, file.len - at)};
        OSC_PUSH(arena, *names, osc_str_copy(arena, name));
    }
}

void osc_library_needs(osc_arena *arena, const char *path, osc_texts *names)
{
    osc_str file;
    osc_error ignored;
    if (osc_mapping_open(path, SIZE_MAX, &file, &ignored) != OSC_OK)
        return;
    Elf64_Ehdr header;
    Elf64_Shdr section, strings;
    bool is_elf = read_item(file, 0, 0, &header, sizeof header) &&
                  osc_str_starts(file, OSC_STR(ELFMAG)) && header.e_ident[EI_CLASS] == ELFCLASS64;
    for (unsigned i = 0; is_elf && i < header.e_shnum; i++)
        if (read_item(file, header.e_shoff, i, &section, sizeof section) &&
            section.sh_type == SHT_DYNAMIC &&
            read_item(file, header.e_shoff, section.sh_link, &strings, sizeof strings)) {
            add_needed(arena, file, &section, &strings, names);
            break;
        }
    osc_mapping_close(file);
}

/* Every format of the loader's cache ends with the libraries' paths, as C strings. */
static const char *in_loader_cache(osc_arena *arena, const char *name)
{
    osc_str cache;
    osc_error ignored;
    if (osc_mapping_open("/etc/ld.so.cache", SIZE_MAX, &cache, &ignored) != OSC_OK)
        return NULL;
    const char *path = NULL;
    for (size_t at = 0; at < cache.len && !path;) {
        osc_str text = {cache.at + at, osc_length_at_most(cache.at + at, cache.len - at)};
        const char *slash = osc_str_find_last(text, '/');
        if (slash && osc_str_equal(osc_str_span(slash + 1, text.at + text.len), osc_str_of(name)))
            path = osc_str_copy(arena, text);
        at += text.len + 1;
    }
    osc_mapping_close(cache);
    return path;
}

const char *osc_library_in_system(osc_arena *arena, const char *name)
{
    const char *path = in_loader_cache(arena, name);
    if (path)
        return path;
    osc_texts found = {0};
    osc_find_files(arena, "/usr/lib64", name, &found);
    osc_find_files(arena, "/usr/lib", osc_arena_printf(arena, "*-linux-gnu/%s", name), &found);
    osc_find_files(arena, "/usr/lib", name, &found);
    return found.len ? found.at[0] : NULL;
}

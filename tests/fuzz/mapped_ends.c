/* Lets AddressSanitizer see a read past the end of a mapped file, into the rest of its last page.
 * The linker sends our calls of mmap and munmap here. */
#include <sys/mman.h>
#include <unistd.h>

/* The sanitizer's own header is installed only with its runtime, which `make lint` does not need.
 */
void forbid(const volatile void *at, size_t size) __asm__("__asan_poison_memory_region");
void allow(const volatile void *at, size_t size) __asm__("__asan_unpoison_memory_region");

void *real_mmap(void *wish, size_t size, int access, int flags, int fd,
                off_t offset) __asm__("__real_mmap");
int real_munmap(void *at, size_t size) __asm__("__real_munmap");
void *wrapped_mmap(void *wish, size_t size, int access, int flags, int fd,
                   off_t offset) __asm__("__wrap_mmap");
int wrapped_munmap(void *at, size_t size) __asm__("__wrap_munmap");

static size_t rest_of_page(size_t size)
{
    return -size % (size_t)getpagesize();
}

void *wrapped_mmap(void *wish, size_t size, int access, int flags, int fd, off_t offset)
{
    char *at = real_mmap(wish, size, access, flags, fd, offset);
    if (at != MAP_FAILED)
        forbid(at + size, rest_of_page(size));
    return at;
}

int wrapped_munmap(void *at, size_t size)
{
    allow((char *)at + size, rest_of_page(size));
    return real_munmap(at, size);
}

/* Memory that ends at a page which cannot be touched, on each system that runs the checks. */
#include "check.h"

#ifdef _WIN32
#include <windows.h>

char *guarded_end(void)
{
    char *at = VirtualAlloc(NULL, ROOM + 1, MEM_RESERVE, PAGE_NOACCESS);
    if (!at || !VirtualAlloc(at, ROOM, MEM_COMMIT, PAGE_READWRITE))
        exit(2);
    return at + ROOM;
}
#else
#include <sys/mman.h>
#include <unistd.h>

char *guarded_end(void)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *at = mmap(NULL, ROOM + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (at == MAP_FAILED || mprotect(at + ROOM, page, PROT_NONE))
        exit(2);
    return at + ROOM;
}
#endif

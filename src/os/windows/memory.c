/* Adds up the pages of this process's working set, by the kind of region that holds them. */
#include "os/memory.h"

#include "os/machine.h"
#include "os/windows/win32.h"

#include <math.h>
#include <psapi.h>

enum { PAGE_BYTES = 4096, PAGES_AT_ONCE = 1024 };

static double resident_bytes(const MEMORY_BASIC_INFORMATION *region)
{
    PSAPI_WORKING_SET_EX_INFORMATION pages[PAGES_AT_ONCE];
    char *at = region->BaseAddress;
    double bytes = 0;
    for (size_t left = region->RegionSize / PAGE_BYTES, count; left; left -= count) {
        count = OSC_MIN(left, PAGES_AT_ONCE);
        for (size_t i = 0; i < count; i++, at += PAGE_BYTES)
            pages[i] = (PSAPI_WORKING_SET_EX_INFORMATION){.VirtualAddress = at};
        if (!QueryWorkingSetEx(GetCurrentProcess(), pages, (DWORD)(count * sizeof *pages)))
            return NAN;
        for (size_t i = 0; i < count; i++)
            bytes += pages[i].VirtualAttributes.Valid ? PAGE_BYTES : 0;
    }
    return bytes;
}

static bool is_of_file(const MEMORY_BASIC_INFORMATION *region)
{
    osc_wide_path path;
    return region->Type == MEM_MAPPED &&
           GetMappedFileNameW(GetCurrentProcess(), region->BaseAddress, path.text, OSC_PATH_BYTES);
}

osc_memory_use osc_memory_use_now(void)
{
    /* Windows' heap gives large blocks back at once, and does not tell cheaply what else it keeps.
     */
    osc_memory_use use = {.freed_bytes = NAN};
    MEMORY_BASIC_INFORMATION region;
    for (uintptr_t at = 0; VirtualQuery((void *)at, &region, sizeof region);
         at = (uintptr_t)region.BaseAddress + region.RegionSize) {
        if (region.State != MEM_COMMIT)
            continue;
        double bytes = resident_bytes(&region);
        if (region.Type == MEM_IMAGE) {
            use.code_bytes += bytes;
        } else if (is_of_file(&region)) {
            use.mapped_bytes += bytes;
            use.mappable_bytes += (double)region.RegionSize;
        } else {
            use.heap_bytes += bytes;
        }
    }
    /* This very code is resident, so a sum of nothing means that the system does not tell. */
    if (!(use.code_bytes > 0))
        use.code_bytes = use.mapped_bytes = use.heap_bytes = NAN;
    int64_t peak_bytes = osc_peak_memory_bytes();
    use.peak_bytes = peak_bytes < 0 ? NAN : (double)peak_bytes;
    return use;
}

bool osc_memory_reset_peak(void)
{
    return false;
}

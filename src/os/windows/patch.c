/* Finds a loaded DLL by its name, and lifts the protection of one of its pages for a moment. */
#include "os/patch.h"

#include <string.h>
#include <windows.h>

bool osc_patch_find(const char *library, const char *name, void *function)
{
    /* The module is pinned, since the caller keeps the address. Windows adds ".dll" to the name. */
    HMODULE module;
    if (!GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_PIN, library, &module))
        return false;
    FARPROC symbol = GetProcAddress(module, name);
    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

bool osc_patch_entry(void (*const *entry)(void), void (*function)(void))
{
    void (**writable)(void) = (void (**)(void))entry;
    DWORD usual;
    if (!VirtualProtect((void *)writable, sizeof *writable, PAGE_READWRITE, &usual))
        return false;
    *writable = function;
    return VirtualProtect((void *)writable, sizeof *writable, usual, &usual);
}

/* Loads DLLs, and reads what they import. */
#include "os/library.h"

#include "os/dll.h"
#include "os/mapping.h"
#include "os/windows/win32.h"

#include <psapi.h>

static _Thread_local DWORD last_error;

/* What a DLL imports is looked for in its own folder first, and so before System32, which has an
 * old onnxruntime.dll. A bare name is looked for only there and beside the program. */
osc_library *osc_library_open(const char *path)
{
    osc_arena arena = {0};
    DWORD usual_mode;
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &usual_mode);
    HMODULE module =
        strpbrk(path, "/\\")
            ? LoadLibraryExW(osc_wide_path_of(path).text, NULL, LOAD_WITH_ALTERED_SEARCH_PATH)
            : LoadLibraryExW(osc_wide(&arena, path), NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    DWORD code = GetLastError();
    SetThreadErrorMode(usual_mode, NULL);
    osc_arena_free(&arena);
    last_error = code == ERROR_MOD_NOT_FOUND && !osc_is_file(path) ? ERROR_FILE_NOT_FOUND : code;
    return (osc_library *)module;
}

/* This also takes the current folder out of the search. */
void osc_libraries_prefer_beside(const char *path)
{
    osc_arena arena = {0};
    const char *real = osc_real_path(&arena, path);
    SetDllDirectoryW(real ? osc_wide_path_of(osc_folder_of(&arena, real)).text : L"");
    osc_arena_free(&arena);
}

const char *osc_library_error(void)
{
    static _Thread_local osc_error_words words;
    if (last_error == ERROR_MOD_NOT_FOUND)
        return "a DLL that it needs is missing, perhaps one of the Microsoft Visual C++ "
               "Redistributable";
    if (last_error == ERROR_BAD_EXE_FORMAT)
        return "it is not a DLL for this kind of processor";
    words = osc_error_words_of(last_error);
    return words.text;
}

bool osc_library_find(osc_library *library, const char *name, void *function)
{
    FARPROC symbol = GetProcAddress((HMODULE)library, name);
    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

void osc_library_keep(const void *address)
{
    HMODULE module;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       address, &module);
}

void osc_libraries_loaded(osc_arena *arena, osc_texts *paths)
{
    HMODULE modules[2048];
    DWORD bytes;
    if (!EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &bytes))
        return;
    /* The first is the program. */
    for (size_t i = 1; i < OSC_MIN(bytes, sizeof modules) / sizeof(HMODULE); i++) {
        osc_wide_path path;
        if (GetModuleFileNameW(modules[i], path.text, OSC_PATH_BYTES))
            OSC_PUSH(arena, *paths, osc_narrow_path(arena, path.text));
    }
}

size_t osc_library_bytes_after(const void *address)
{
    MEMORY_BASIC_INFORMATION region;
    if (!VirtualQuery(address, &region, sizeof region) || region.Type != MEM_IMAGE ||
        region.State != MEM_COMMIT || region.Protect & (PAGE_NOACCESS | PAGE_GUARD))
        return 0;
    return (uintptr_t)region.BaseAddress + region.RegionSize - (uintptr_t)address;
}

void osc_library_needs(osc_arena *arena, const char *path, osc_texts *names)
{
    osc_str file;
    osc_error ignored;
    if (osc_mapping_open(path, SIZE_MAX, &file, &ignored) != OSC_OK)
        return;
    osc_dll_imports(arena, file, names);
    osc_mapping_close(file);
}

const char *osc_library_in_system(osc_arena *arena, const char *name)
{
    wchar_t system[MAX_PATH] = L"";
    GetSystemDirectoryW(system, MAX_PATH);
    const char *path = osc_arena_printf(arena, "%s/%s", osc_narrow_path(arena, system), name);
    return osc_is_file(path) ? path : NULL;
}

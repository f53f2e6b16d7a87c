/* Keeps the DLL that holds this file loaded after FreeLibrary, as `-z nodelete` does on Linux. */
#include <windows.h>

__attribute__((constructor)) static void stay_loaded(void)
{
    static const wchar_t inside;
    HMODULE module;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       &inside, &module);
}

/* usage: free_library DLL
 * Loads a DLL and frees it, and says whether it is gone. */
#include <stdio.h>
#include <windows.h>

int main(int argc, char **argv)
{
    HMODULE module = argc == 2 ? LoadLibraryA(argv[1]) : NULL;
    char path[MAX_PATH];
    if (!module || !FreeLibrary(module))
        return 1;
    puts(GetModuleFileNameA(module, path, sizeof path) ? "still loaded" : "gone");
    return 0;
}

/* A real ONNX Runtime (FAULTY_REAL) whose Run does what FAULTY_MODE says: crash, overflow, exit or
 * hang. Before it hangs, it creates the file FAULTY_LOG with the number of its Windows process. */
#include "ort/abi.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#define SLOT(slot, since, result, name, ...) SLOT_##name = (slot),
enum { OSC_ORT_CALLS(SLOT) SLOT_COUNT = 419 };

typedef void (*any_call)(void);
typedef struct {
    const any_call *(*GetApi)(uint32_t);
    const char *(*GetVersionString)(void);
} api_base;

static any_call table[SLOT_COUNT];

static void fail(void)
{
    const char *mode = getenv("FAULTY_MODE"), *log = getenv("FAULTY_LOG");
    fputs("about to fail in a kernel\n", stderr);
    fflush(stderr);
    if (mode && strcmp(mode, "crash") == 0)
        RaiseException(EXCEPTION_ACCESS_VIOLATION, EXCEPTION_NONCONTINUABLE, 0, NULL);
    if (mode && strcmp(mode, "overflow") == 0)
        RaiseException(EXCEPTION_STACK_OVERFLOW, EXCEPTION_NONCONTINUABLE, 0, NULL);
    if (mode && strcmp(mode, "exit") == 0)
        ExitProcess(7);
    FILE *file = log ? fopen(log, "wb") : NULL;
    if (file) {
        fprintf(file, "%lu\n", GetCurrentProcessId());
        fclose(file);
    }
    Sleep(INFINITE);
}

static const any_call *get_api(uint32_t number)
{
    (void)number;
    return table;
}

__declspec(dllexport) const api_base *OrtGetApiBase(void)
{
    static api_base base;
    HMODULE real = LoadLibraryExW(_wgetenv(L"FAULTY_REAL"), NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
    const api_base *(*get_base)(void) =
        (const api_base *(*)(void))(any_call)GetProcAddress(real, "OrtGetApiBase");
    base = (api_base){get_api, get_base()->GetVersionString};
    memcpy(table, get_base()->GetApi(24), sizeof table);
    table[SLOT_Run] = fail;
    return &base;
}

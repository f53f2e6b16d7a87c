/* Reads the file of a Windows DLL. It calls no system, so that it can be fuzzed on Linux. */
#ifndef OSC_OS_DLL_H
#define OSC_OS_DLL_H

#include "base/text.h"

/* Adds the names of the DLLs that a 64-bit DLL imports, at once or on first use. */
void osc_dll_imports(osc_arena *arena, osc_str file, osc_texts *names);

#endif

/* Where our library cannot be preloaded, only Python's hook and the C API load it. */
#include "capture/supervisor/unseen.h"

#include "os/environment.h"
#include "os/library.h"
#include "os/mapping.h"
#include "os/path.h"

const char *const osc_unseen_advice =
    OSC_CAN_PRELOAD
        ? "A runtime that is linked into the program, or in a process that drops LD_PRELOAD, is "
          "out of sight: use the C API there."
        : "On Windows, record sees Python (unless it runs with -I, -E or -S) and programs that use "
          "our C API. In C or C++, include <ortscope.h>, link ortscope.dll, and get ONNX Runtime's "
          "table with `ortscope_ort_wrap(OrtGetApiBase(), &api, NULL)` in place of GetApi. In C++, "
          "pass that table to Ort::InitApi. Then record the program again. In another language, "
          "turn on profiling in the session's options, and give that file to `ortscope report`.";

static bool is_linked_to_runtime(osc_arena *arena, const char *path)
{
    osc_texts needs = {0};
    osc_library_needs(arena, path, &needs);
    for (size_t i = 0; i < needs.len; i++)
        if (osc_starts_ignoring_case(needs.at[i], OSC_STR("onnxruntime")))
            return true;
    return false;
}

/* A program holds these names whether it links to those libraries or loads them later. */
static bool may_load_our_library(const char *path)
{
    osc_str file;
    osc_error ignored;
    if (osc_mapping_open(path, SIZE_MAX, &file, &ignored) != OSC_OK)
        return true;
    bool may = osc_str_find(file, OSC_STR("ortscope")) || osc_str_find(file, OSC_STR("python"));
    osc_mapping_close(file);
    return may;
}

osc_status osc_unseen_check(osc_arena *arena, const char *program, osc_error *err)
{
    const char *path = OSC_CAN_PRELOAD ? NULL : osc_program_find(arena, program);
    if (!path || !is_linked_to_runtime(arena, path) || may_load_our_library(path))
        return OSC_OK;
    return OSC_FAIL(err, OSC_BAD_INPUT,
                    "%s calls ONNX Runtime directly, so it cannot be recorded and was not started. "
                    "%s",
                    program, osc_unseen_advice);
}

/* The output that a printed `ortscope optimize` command names. */
#include "diagnose/output_name.h"

#include "os/path.h"
#include "os/shell.h"

const char *osc_optimized_name(osc_arena *arena, const char *input, bool is_folder,
                               const char *prefix)
{
    const char *ending = is_folder ? "" : ".onnx";
    bool is_taken = osc_path_same(osc_basename(input),
                                  osc_arena_printf(arena, "%soptimized%s", prefix, ending));
    /* A folder's output must lie outside it. */
    const char *parent = osc_same(input, ".") ? "../" : "";
    return osc_shell_word(arena, osc_arena_printf(arena, "%s%soptimized%s%s", parent, prefix,
                                                  is_taken ? "2" : "", ending));
}

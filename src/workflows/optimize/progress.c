/* The lines that say which stage `optimize` is at. */
#include "workflows/optimize/optimizer.h"

void osc_tell_stage(osc_workspace *workspace, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *text = osc_arena_vprintf(&workspace->arena, format, args);
    va_end(args);
    osc_task_progress(workspace->task, "%s", "");
    osc_task_tell(workspace->task, "%s", text);
}

const char *osc_rewrite_set_text(osc_arena *arena, osc_rewrite_set set)
{
    osc_buf names = {.arena = arena};
    OSC_EACH_REWRITE (r, set)
        osc_buf_join(&names, ", ", osc_rewrites[r]->name);
    return osc_buf_string(&names);
}

/* Finds the running program through the proc file system. */
#include "os/environment.h"

#include "os/file.h"

const char *osc_program_path(osc_arena *arena)
{
    static const char link[] = "/proc/self/exe";
    const char *real = osc_real_path(arena, link);
    return real ? real : link;
}

/* On POSIX a program starts as we need it. */
#include "os/program.h"

/* NOLINTNEXTLINE(readability-non-const-parameter) */
char **osc_program_begin(int *argc, char **argv)
{
    (void)argc;
    return argv;
}
